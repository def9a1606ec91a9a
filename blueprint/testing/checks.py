"""What is tested: each claim, and that a sample ignores its batch mates and its padding."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from random import Random

from blueprint.ir.declarations import OWN, Claim
from blueprint.testing.choices import Choices
from blueprint.testing.styles import ORDINARY
from blueprint.testing.worlds.base import Case, Element, World
from blueprint.testing.worlds.batches import Batch
from blueprint.testing.worlds.own_groups import OwnGroups
from blueprint.testing.worlds.sample import Sample

PADDING = "padding"


@dataclass(frozen=True)
class Check:
    name: str
    draw: Callable[[Choices], Case]
    within: float | None = None  # the tolerance of an approximate claim
    needs: tuple[str, ...] = ()  # arguments without which a model can't be held to it
    is_claim: bool = False


@dataclass(frozen=True)
class InBatch(Element):
    mates: Sequence[Sample]
    together: Batch
    description: str
    rounds = False

    def batch(self, world: World, sample: Sample) -> Batch:
        return self.together

    def companions(self, sample: Sample) -> Sequence[Sample]:
        return self.mates

    def __str__(self) -> str:
        return self.description


def _with_mates(world: World, choices: Choices) -> Case:
    sample = world.sample(choices)
    count = choices.pick_or((1, 2), if_large=1)
    place = choices.pick_or(range(count + 1), if_large=1)
    # Where samples may differ in size, one large one is enough.
    others = choices
    if choices.style.nodes and world.own_kind == "graph":
        others = replace(choices, source=Random(choices.reseed()).randint, style=ORDINARY)
    mates = [world.sample(others, same_size_as=sample) for _ in range(count)]
    together = world.disordered(choices, [*mates[:place], sample, *mates[place:]], place)
    return sample, InBatch(mates, together, f"make it sample {place} in a batch of {count + 1}")


def _with_padding(world: World, choices: Choices) -> Case:
    count = choices.pick_or((1, 2), if_large=1)
    drawn = [world.sample(choices)]
    drawn += [world.mate_to_pad(choices, drawn[0]) for _ in range(count - 1)]
    if world.bounds.size and not world.bounds.strict and OWN in world.padded_sets:
        # That size may be the most that the model takes.
        shorter = Sample((choices.integer(1, world.bounds.size[0] - 1),), {})
        drawn = [world.sample(choices, same_size_as=shorter)]
    together = world.padded(choices, drawn, 0)
    mates = drawn[1:]
    if not world.bounds.strict:
        full = Sample(drawn[0].size, {})
        for name in world.padded_sets:
            full = full.resized(name, together.joined.masks[name].shape[1])
        mates.append(world.sample(choices, same_size_as=full))
    change = "pad it, beside another sample" if len(drawn) > 1 else "pad it"
    return drawn[0], InBatch(mates, together, change)


def _in_pieces(world: World, choices: Choices) -> Case:
    sample, mates, where = world.sample(choices), [], ""
    together = world.collate([sample])
    if choices.flag():
        mates, where = [world.mate_to_pad(choices, sample)], "pad it beside another sample, and "
        together = world.padded(choices, [sample, *mates], 0)
    steps = together.joined.masks[OWN].shape[1]
    cuts = sorted(choices.integer(0, steps) for _ in range(choices.integer(1, 4)))
    pieces = [end - start for start, end in pairwise([0, *cuts, steps])]
    change = f"{where}give it to `step` in pieces of {pieces} steps"
    return sample, InBatch(mates, replace(together, pieces=tuple(pieces)), change)


def _under_own_group(world: World, groups: OwnGroups, claim: Claim, choices: Choices) -> Case:
    return world.sample(choices), groups.draw(choices, claim)


def stepping_check(world: World) -> Check:
    """The part of `causal` that only a spec's own model has."""
    return Check("causal", partial(_in_pieces, world))


def checks_of(world: World) -> Iterator[Check]:
    domain, own_groups = world.signature.domain, OwnGroups(world.signature)
    for claim in domain.claims:
        draw = partial(world.case, claim=claim)
        if claim.name in domain.groups:
            draw = partial(_under_own_group, world, own_groups, claim)
        needs = ("cell",) if claim.name == "lattice" else ()
        yield Check(str(claim), draw, claim.tolerance, needs, is_claim=True)
    batches = world.arguments_for("batch", world.sets_of("graph"))
    yield Check("batch mates", partial(_with_mates, world), needs=batches)
    if masks := world.arguments_for("mask", world.padded_sets):
        yield Check(PADDING, partial(_with_padding, world), needs=masks)
