"""What `verify` needs to know of a domain."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from blueprint.checker.signature import Signature
from blueprint.domains.layout import argument_for
from blueprint.ir.declarations import OWN, PAIRS, Claim, Field
from blueprint.testing.choices import Choices
from blueprint.testing.styles import Style
from blueprint.testing.worlds.bounds import Bounds
from blueprint.testing.worlds.edges import draw_edges
from blueprint.testing.worlds.joining import Joined, join
from blueprint.testing.worlds.sample import Sample
from blueprint.testing.worlds.shapes import Shape, draw_shape
from blueprint.testing.worlds.types import channel_axes, is_geometric
from blueprint.testing.worlds.values import large_cloud, scaled, tied


@dataclass(frozen=True)
class Batch:
    """A model's arguments, and how to find one sample's part of an output."""

    arguments: dict[str, Any]
    world: World
    joined: Joined
    focus: int
    pieces: tuple[int, ...] = ()  # if any, `step` gets the sequence in pieces of these lengths

    def read(self, field: Field, x: Tensor) -> Tensor:
        """Raises `BadOutput`."""
        return self.world.read(field, x, self.joined, self.focus)


class BadOutput(ValueError):
    """What a model returned is not what its spec declares."""


class Element:
    """A change to a sample that the model should not notice: mostly, an element of a group."""

    rounds: ClassVar[bool] = True  # if not, it only moves numbers about, so exact ties stay exact

    def move(self, field: Field, x: Tensor) -> Tensor:
        """Applies this change to an input or output."""
        return x

    def act(self, sample: Sample) -> Sample:
        return replace(sample, tensors={f: self.move(f, x) for f, x in sample.tensors.items()})

    def batch(self, world: World, sample: Sample) -> Batch:
        return world.collate([self.act(sample)])

    def companions(self, sample: Sample) -> Sequence[Sample]:
        """The new data that it brings in. A model that can't take these alone is not at fault."""
        return ()

    def constrains(self, site: str) -> bool:
        """Whether the change says what becomes of an output on this site."""
        return True

    def compare(self, field: Field, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        """As `World.compare`, for an output on one site that is no union."""
        return self.move(field, before), after

    def compare_senders(self, field: Field, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        """As `compare`, along the senders of a table of pairs."""
        return self.compare(field, before, after)

    def tolerates(self, field: Field, after: Tensor) -> bool:
        """Whether a hidden value that does not follow the change may still be sound."""
        return False


Case = tuple[Sample, Element]


class World:
    """A subclass draws the domain's own set. The further sets are alike on every domain."""

    own_kind: ClassVar[str]  # graph, set, sequence or raster
    reorders_channels: ClassVar[bool] = False  # inside a sound model, as in a group CNN

    def __init__(self, signature: Signature, bounds: Bounds) -> None:
        self.signature, self.bounds = signature, bounds
        self.dimension = signature.domain.dimension
        self.sets = signature.domain.sets
        self.kinds = {OWN: self.own_kind} | {n: x.kind for n, x in self.sets.items() if not x.parts}
        self.listings = [replace(x, per=x.name) for x in signature.inputs if x.kind == "edges"]

    @classmethod
    def sites(cls, signature: Signature) -> set[str]:
        """The sites, such as nodes or edges, that an input or output may have a row for."""
        listed = (x.name for x in signature.inputs if x.kind == "edges")
        return {OWN, "sample", PAIRS, *signature.domain.sets, *listed}

    @classmethod
    def node_axes(cls, signature: Signature) -> int:
        return 1

    def sets_of(self, *kinds: str) -> list[str]:
        return [name for name, kind in self.kinds.items() if kind in kinds]

    def parts(self, site: str) -> tuple[str, ...]:
        """The sets that a union joins, or any other site alone."""
        return self.sets[site].parts or (site,) if site in self.sets else (site,)

    @property
    def padded_sets(self) -> list[str]:
        return self.sets_of("set", "sequence")

    @property
    def renumbered_sets(self) -> list[str]:
        return self.sets_of("graph", "set")

    def arguments_for(self, name: str, sets: Sequence[str]) -> tuple[str, ...]:
        """Such as `mask` and `text_mask`. The own set needs none where it goes unused."""
        used = {OWN} if not self.sets or self.signature.domain.name == "mesh" else set()
        for x in (*self.signature.inputs, *self.signature.outputs):
            sites = x.ends if x.kind == "edges" or x.per == PAIRS else [x.per]
            used |= {part for site in sites for part in self.parts(site)}
        return tuple(argument_for(x, name) for x in sets if x in used or x != OWN)

    @property
    def has_geometry(self) -> bool:
        return any(map(is_geometric, self.signature.inputs))

    @property
    def is_crystal(self) -> bool:
        return self.signature.domain.claimed("lattice") is not None

    def draws(self, style: Style) -> bool:
        """Whether the domain has such examples."""
        return not (style.ties or style.nodes)

    def sample(self, choices: Choices, same_size_as: Sample | None = None) -> Sample:
        """Draws a valid input. Given `same_size_as`, it stacks with that one without padding."""
        raise NotImplementedError

    def mate_to_pad(self, choices: Choices, sample: Sample) -> Sample:
        """Draws one that shares a batch with this one once both are padded."""
        is_free = OWN in self.padded_sets
        return self.sample(choices, None if is_free else Sample(sample.size, {}))

    def filled(
        self,
        choices: Choices,
        size: tuple[int, ...],
        same_size_as: Sample | None = None,
        shape: Shape | None = None,
    ) -> Sample:
        """Draws the rest of a sample whose own set has this size."""
        sets: dict[str, int] = {}
        for name in (name for name in self.kinds if name != OWN):
            if same_size_as and name in same_size_as.sets and name in self.padded_sets:
                sets[name] = same_size_as.sets[name]
            else:
                sets[name] = self._further_count(choices, name, [*size, *sets.values()])
        bare, edges = Sample(size, {}, sets), {}
        for listing in self.listings:
            counts = torch.tensor([bare.axes(end)[0] for end in listing.ends])
            edges[listing] = draw_edges(choices, listing, counts, self.bounds, shape)
        rows = {name: bare.axes(name) for name in self.kinds}
        rows |= {listing.per: x.shape[1:] for listing, x in edges.items()}
        return Sample(size, self.features(choices, rows, shape) | edges, sets)

    def case(self, choices: Choices, claim: Claim) -> Case:
        """An input, and an element of the claim's group."""
        raise NotImplementedError

    def second_opinions(self, check: str) -> Iterator[World]:
        """If a model broke this check only through a guess of ours, it holds in one of these."""
        return iter(())

    def caveat(self, check: str) -> str:
        """What a user should know if this check is violated."""
        return ""

    def _joined(self, samples: Sequence[Sample]) -> Joined:
        return join(samples, [name for name, kind in self.kinds.items() if kind != "graph"])

    def arguments(self, joined: Joined) -> dict[str, Any]:
        arguments: dict[str, Any] = {field.name: x for field, x in joined.tensors.items()}
        # What may be left out is, to take those paths through our own modules too.
        needs_batch = len(joined) > 1 or not self.bounds.strict
        for name in self.sets_of("graph"):
            if needs_batch:
                arguments[argument_for(name, "batch")] = joined.owners[name]
            if needs_batch and name == OWN:
                arguments["num_samples"] = len(joined)
            arguments[argument_for(name, "num_nodes")] = len(joined.owners[name])
        for name in self.padded_sets:
            has_input = any(field.per == name for field in joined.tensors)
            if not (self.bounds.strict and has_input and joined.masks[name].all()):
                arguments[argument_for(name, "mask")] = joined.masks[name]
        is_lone = self.bounds.strict and len(joined) == 1
        if is_lone and self.is_crystal and torch.equal(arguments["pbc"], arguments["cell"].any(-1)):
            del arguments["pbc"]
        return arguments

    def _batch(self, joined: Joined, focus: int) -> Batch:
        return Batch(self.arguments(joined), self, joined, focus)

    def collate(self, samples: Sequence[Sample], focus: int = 0) -> Batch:
        """Joins the samples into a batch, which can pick out the outputs of `samples[focus]`."""
        return self._batch(self._joined(samples), focus)

    def disordered(self, choices: Choices, samples: Sequence[Sample], focus: int) -> Batch:
        """As `collate`, in as awkward a form as the model must accept."""
        joined = self._joined(samples)
        if self.bounds.strict and self.sets_of("graph") and choices.flag():
            joined = joined.riffled(choices)
        return self._batch(joined, focus)

    def _with_padding(
        self, choices: Choices, samples: Sequence[Sample], name: str
    ) -> tuple[list[Sample], Tensor]:
        """The samples with one set padded by what must not be read, and that set's mask."""
        length = max(sample.axes(name)[0] for sample in samples) + choices.integer(1, 3)
        if not self.bounds.strict and name == OWN:
            length = min(length, self.bounds.most_nodes or length, *self.bounds.size or ())
        elif not self.bounds.strict:
            length = min(length, self.bounds.limit(name).most or length)
        # Anyone's model of a set must take padding between its nodes.
        scattered = (self.bounds.strict or self.kinds[name] == "set") and choices.flag()
        poisoned = self.bounds.strict and choices.flag()
        masks, padded = [], []
        for sample in samples:
            drawn = self.features(choices, {name: (length,)})
            tensors = {field: x for field, x in drawn.items() if field.per == name}
            places = choices.shuffled(length) if scattered else torch.arange(length)
            masks.append(places < sample.axes(name)[0])
            for field, x in tensors.items():
                if poisoned:
                    x.fill_(torch.nan if x.is_floating_point() else -1)
                x[masks[-1]] = sample.tensors[field]
            padded.append(
                replace(sample.resized(name, length), tensors={**sample.tensors, **tensors})
            )
        return padded, torch.stack(masks)

    def padded(self, choices: Choices, samples: Sequence[Sample], focus: int) -> Batch:
        """As `collate`, with some padding in every sample of each set that takes any."""
        masks = {}
        for name in self.padded_sets:
            samples, masks[name] = self._with_padding(choices, samples, name)
        joined = self._joined(samples)
        return self._batch(replace(joined, masks={**joined.masks, **masks}), focus)

    def batch(self, choices: Choices, samples: int, padded: bool) -> Batch:
        drawn = [self.sample(choices)]
        draw_mate = self.mate_to_pad if padded else self.sample
        drawn += [draw_mate(choices, drawn[0]) for _ in range(samples - 1)]
        return self.padded(choices, drawn, 0) if padded else self.collate(drawn)

    def _real_rows(self, field: Field, x: Tensor, mask: Tensor, focus: int) -> Tensor:
        self.require_shape(field, x, mask.shape)
        if self.bounds.strict and x[~mask].any():
            raise BadOutput(f"the output `{field.name}` is not 0 on padding")
        return x[focus][mask[focus]]

    def _read_pairs(self, field: Field, x: Tensor, joined: Joined, focus: int) -> Tensor:
        """[receivers, senders, ...]"""
        ends = [self.parts(end) for end in reversed(field.ends)]
        if all(parts[0] in joined.masks for parts in ends):
            i, j = map(joined.mask_of, ends)
            self.require_shape(field, x, (*i.shape, *j.shape[1:]))
            x = x.flatten(i.dim(), i.dim() + j.dim() - 2).flatten(1, i.dim() - 1)
            i, j = i.flatten(1), j.flatten(1)
            own = self._real_rows(field, x, i[:, :, None] & j[:, None], focus)
            return own.unflatten(0, (int(i[focus].sum()), int(j[focus].sum())))
        i, j = map(joined.owners_of, ends)
        x = self.require_shape(field, x, (len(i), len(j))).to_dense()
        if self.bounds.strict and x[i[:, None] != j].any():
            raise BadOutput(f"the output `{field.name}` is not 0 between samples")
        return x[i == focus][:, j == focus]

    def read(self, field: Field, x: Tensor, joined: Joined, focus: int) -> Tensor:
        """One sample's part of an output, node axes first."""
        if field.per == PAIRS:
            return self._read_pairs(field, x, joined, focus)
        if field.per not in joined.owners:
            return self._real_rows(field, x, joined.mask_of(self.parts(field.per)), focus)
        owners = joined.owners[field.per]
        own = self.require_shape(field, x, owners.shape)[owners == focus]
        return own[0] if field.per == "sample" else own

    def own_size(self, sample: Sample, nodes: int) -> tuple[int, ...]:
        """The node axes of the own set, at the scale where it has so many nodes."""
        return (nodes,)

    def _split(self, site: str, x: Tensor, sample: Sample) -> Sequence[Tensor]:
        """Rows on a set or a union, as a tensor for each part."""
        parts = self.parts(site)
        own = len(x) - sum(sample.sets[part] for part in parts if part != OWN)
        pieces = x.split([own if part == OWN else sample.sets[part] for part in parts])
        return [
            piece.unflatten(0, self.own_size(sample, own)) if part == OWN else piece
            for part, piece in zip(parts, pieces, strict=True)
        ]

    def _compare_parts(
        self, case: Case, field: Field, before: Tensor, after: Tensor, of_senders: bool = False
    ) -> tuple[Tensor, Tensor]:
        sample, element = case
        olds = self._split(field.per, before, sample)
        news = self._split(field.per, after, element.act(sample))
        compare = element.compare_senders if of_senders else element.compare
        expected, found = [before[:0]], [after[:0]]
        for part, old, new in zip(self.parts(field.per), olds, news, strict=True):
            if of_senders or element.constrains(part):
                ends = compare(replace(field, per=part), old, new)
                expected.append(ends[0].flatten(0, old.dim() - before.dim()))
                found.append(ends[1].flatten(0, new.dim() - after.dim()))
        return torch.cat(expected), torch.cat(found)

    def compare(
        self, case: Case, field: Field, before: Tensor, after: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The two tensors that must be equal, from the outputs before and after the change."""
        element = case[1]
        if field.per == PAIRS:
            senders, receivers = (replace(field, per=end) for end in field.ends)
            old, new = (
                x.transpose(0, 1) for x in self._compare_parts(case, receivers, before, after)
            )
            old, new = self._compare_parts(case, senders, old, new, of_senders=True)
            return old.transpose(0, 1), new.transpose(0, 1)
        if len(self.parts(field.per)) > 1:
            return self._compare_parts(case, field, before, after)
        if not element.constrains(field.per):
            return before.flatten()[:0], after.flatten()[:0]
        return element.compare(field, before, after)

    def readings(self, x: Tensor, sample: Sample) -> Iterator[tuple[str, Tensor]]:
        """The sites that a hidden tensor of a lone sample may be on, each with its rows."""
        for site, count in {**sample.sets, **sample.edge_counts}.items():
            if len(x) == count:
                yield site, x
            if site in sample.sets and x.dim() > 2 and x.shape[:2] == (1, count):
                yield site, x[0]

    @property
    def fixed_count(self) -> int | None:
        return self.bounds.size[0] if self.bounds.size else self.bounds.nodes

    def shape(self, choices: Choices, nodes: int | None) -> Shape | None:
        """Where ties are wanted, most samples are symmetric shapes."""
        if choices.style.ties and choices.pick((True, True, True, False)):
            return draw_shape(choices, self.dimension, nodes, self.bounds.most_nodes)
        return None

    def _drawn_count(self, choices: Choices, name: str, most: int | None) -> int:
        # Some samples are large, so that `knn` and the like have nodes to leave out.
        ranges = [(1, 4), (1, 10), (1, 10), (1, 40)]
        if self.bounds.large:
            ranges.append((34, 140))
        ends = (min(n, most or n) for n in choices.pick(ranges))
        count = choices.integer(*ends)
        has_others = any(not (x.size or x.parts) for x in self.sets.values())
        may_be_empty = has_others and self.bounds.strict and self.bounds.limit(name).may_be_empty
        # The claims of a sequence need a step to speak of.
        if may_be_empty and (name != OWN or self.own_kind != "sequence"):
            return choices.pick((count, 0, *[count] * 6))
        return count

    def node_count(self, choices: Choices) -> int:
        if self.fixed_count:
            return self.fixed_count
        if choices.style.nodes:
            return min(choices.style.nodes, self.bounds.most_nodes or choices.style.nodes)
        return self._drawn_count(choices, OWN, self.bounds.most_nodes)

    def _further_count(self, choices: Choices, name: str, taken: Sequence[int]) -> int:
        """If it can be, unlike the other sets' sizes, so that a confusion of two sets shows."""
        limit = self.bounds.limit(name)
        if self.sets[name].size:
            return self.sets[name].size
        if limit.exactly is not None:
            return limit.exactly
        if choices.style.nodes:
            count = 1 + choices.style.nodes // 3
        elif not (count := self._drawn_count(choices, name, limit.most)):
            return 0
        taken = [*taken, *(x.size for x in self.sets.values())]
        most = count + len(taken) if limit.most is None else limit.most
        count = min(count, most)
        nearby = (*range(count, most + 1), *range(count, 0, -1))
        return next((n for n in nearby if n not in taken), count)

    def channel_axes(self, field: Field) -> tuple[int, ...]:
        return channel_axes(field, self.dimension)

    def values(self, choices: Choices, field: Field, rows: Sequence[int], spread: float) -> Tensor:
        if field.columns:
            return choices.below(torch.tensor(field.columns), *rows, len(field.columns))
        if field.kind in ("category", "cluster"):
            return choices.below(field.count or rows[0] // 2 + 1, *rows)
        x = choices.normal(*rows, *self.channel_axes(field))
        if field.kind != "position":
            return x.abs() / 2 + 0.1 if field.name in choices.positive else x
        if choices.style.ties and field.per in self.sets:
            return x.round() * choices.stretch
        is_large = choices.style.nodes and field.per in self.kinds
        return large_cloud(choices, x) if is_large else x * spread

    def features(
        self, choices: Choices, rows: Mapping[str, Sequence[int]], shape: Shape | None = None
    ) -> dict[Field, Tensor]:
        """Values for the inputs per sample and on the sites in `rows`, which has their axes."""
        # A model's cutoff is unknown, so points are drawn close together and far apart.
        spread = choices.pick((1.0, 0.3, 3.0, 0.05))
        choices.reseed()
        rows, tensors = {"sample": (), **rows}, {}
        for field in (x for x in self.signature.inputs if x.kind != "edges" and x.per in rows):
            x = self.values(choices, field, rows[field.per], spread)
            if choices.style.ties:
                x = tied(choices, field, x, rows[field.per], shape)
            elif choices.style.scale != 1 and x.is_floating_point():
                x = scaled(choices, x, rows[field.per])
            tensors[field] = x.abs() if field.name in choices.positive else x
        return tensors

    def require_shape(self, field: Field, x: Tensor, rows: Sequence[int]) -> Tensor:
        is_hidden = field.kind == "hidden"  # inside a model, so with any channels
        shape = (*rows, *(x.shape[len(rows) :] if is_hidden else self.channel_axes(field)))
        if x.shape != shape:
            raise BadOutput(
                f"the output `{field.name}` is declared {field}, so it should have shape "
                f"{list(shape)}, but it has {list(x.shape)}"
            )
        return x


def with_reals(arguments: Mapping[str, Any], change: Callable[[Tensor], Tensor]) -> dict[str, Any]:
    """The arguments, with each tensor of real numbers changed."""
    return {
        name: change(x) if isinstance(x, Tensor) and x.is_floating_point() else x
        for name, x in arguments.items()
    }


def brief(x: Tensor) -> str:
    """A small tensor on one line."""
    if x.dim() == 0:
        return f"{x.item():.4g}" if x.is_floating_point() else str(x.item())
    shown = [brief(row) for row in x[:12]]
    if len(x) > 12:
        shown.append("...")
    return f"[{', '.join(shown)}]"
