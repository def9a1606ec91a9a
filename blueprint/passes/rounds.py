"""Finding the rounds of a `repeat` that compute the same thing, value for value.

Rounds may differ. The first may read a narrower input, and nothing may read a result of the last.
So neighbouring rounds are compared, and each stretch of equal ones is a `Run`.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from blueprint.ir import ops
from blueprint.ir.graph import Op, Value
from blueprint.ir.loops import depth_of

# An argument from outside a round: the position of its reader, and its number there.
Slot = tuple[int, int]


class Same(NamedTuple):
    """Every round reads this one value."""

    value: Value


class NextLayer(NamedTuple):
    """Every round reads its own submodule. Its number is at this place in the path."""

    index_in_path: int


@dataclass(frozen=True)
class FromResult:
    """The value at this position of the round before."""

    position: int


@dataclass(frozen=True)
class FromSlot:
    """What the round before read in this slot."""

    slot: Slot


@dataclass(frozen=True)
class FromRun:
    """The value at this position of an earlier run, in round number + `shift`."""

    run: Run
    position: int
    shift: int


Source = Same | NextLayer | FromResult | FromSlot | FromRun


@dataclass(eq=False)
class Run:
    """`rounds[r][p]` is the value at position p of the r-th round that runs."""

    numbers: list[int]
    rounds: list[list[Value]]
    sources: dict[Slot, Source]

    @property
    def outer(self) -> Value | None:
        """The counter of the loop that it lies in."""
        return max((x.loop for x in self.rounds[0]), key=depth_of)

    def first_read(self, slot: Slot) -> Value:
        return self.rounds[0][slot[0]].args[slot[1]]


class Home(NamedTuple):
    run: Run
    number: int
    position: int


def _term(x: Value) -> Hashable:
    assert x.origin is not None
    places = (
        x.origin.span.start,
        *(call.span.start for call in x.origin.calls if call.is_definition),
    )
    return x.op, places, x.origin.hint, len(x.args), x.as_written, x.is_wide


def _shape(x: Value) -> Hashable:
    return x.width, x.rep.size, x.rep.has_components, x.categories


def _layer_index(later: Op, earlier: Op, numbers: tuple[int, int]) -> int | None:
    if not (isinstance(later, ops.Submodule) and isinstance(earlier, ops.Submodule)):
        return None
    if len(later.path) != len(earlier.path) or later.module != earlier.module:
        return None
    pairs = list(zip(later.path, earlier.path, strict=True))
    differing = [index for index, (a, b) in enumerate(pairs) if a != b]
    return differing[0] if len(differing) == 1 and pairs[differing[0]] == numbers else None


def _aligned(
    later: Sequence[Value], earlier: Sequence[Value], numbers: tuple[int, int]
) -> list[Value] | None:
    """For each value of the later round, the one of the earlier that does the same."""
    candidates: dict[Hashable, list[Value]] = {}
    for x in earlier:
        candidates.setdefault(_term(x), []).append(x)
    twins: dict[Value, Value] = {}

    def fits(x: Value, candidate: Value) -> bool:
        for a, b in zip(x.args, candidate.args, strict=True):
            if a in twins:
                if twins[a] is not b:
                    return False
                continue
            is_other_layer = isinstance(a.op, ops.Submodule) and a is not b
            if is_other_layer and _layer_index(a.op, b.op, numbers) is None:
                return False
        return True

    for x in later:
        own = candidates.get(_term(x), [])
        fitting = [candidate for candidate in own if fits(x, candidate)]
        if not fitting:
            return None
        if len(fitting) > 1:
            fitting.sort(key=lambda candidate: len(set(x.args) - set(candidate.args)))
        twins[x] = fitting[0]
        own.remove(fitting[0])
    return list(twins.values())


def _sources(
    later: Sequence[Value],
    earlier: Sequence[Value],
    numbers: tuple[int, int],
    homes: Mapping[Value, Home],
) -> dict[Slot, Source] | None:
    """Where the later round gets each value that it doesn't compute, if a loop can supply it."""
    own, positions = set(later), {x: position for position, x in enumerate(earlier)}
    read = {
        (position, number): (arg, earlier[position].args[number])
        for position, x in enumerate(later)
        for number, arg in enumerate(x.args)
        if arg not in own
    }
    read_before = {b: slot for slot, (a, b) in read.items() if a is not b}
    sources: dict[Slot, Source] = {}
    for slot, (a, b) in read.items():
        if b in positions:
            return None
        if a is b:
            sources[slot] = Same(a)
        elif (index := _layer_index(a.op, b.op, numbers)) is not None and a.args == b.args:
            sources[slot] = NextLayer(index)
        elif a.is_structure or a.site is not b.site or _shape(a) != _shape(b):
            return None
        elif a in positions and a.width:
            sources[slot] = FromResult(positions[a])
        elif a in homes and b in homes and homes[a].run is homes[b].run:
            (run, number, position), before = homes[a], homes[b]
            if (position, number - numbers[0]) != (before.position, before.number - numbers[1]):
                return None
            sources[slot] = FromRun(run, position, number - numbers[0])
        elif a in read_before and a.width and read_before[a] != slot:
            sources[slot] = FromSlot(read_before[a])
        else:
            return None
    return sources


def _stands_apart(others: set[Value], aligned: Sequence[Value]) -> bool:
    """Whether the rest of a round, such as an edge set that all rounds share, can run first."""
    inside = set(aligned)
    return all(inside.isdisjoint(x.args) for x in others)


def _runs(rounds: Sequence[tuple[int, list[Value]]], homes: Mapping[Value, Home]) -> Iterator[Run]:
    """`rounds` are in the order in which they run. A run grows backward from its last round."""
    run, is_open = Run([rounds[-1][0]], [rounds[-1][1]], {}), True
    for number, values in reversed(rounds[:-1]):
        numbers, later = (run.numbers[-1], number), run.rounds[-1]
        is_next = is_open and abs(numbers[0] - number) == 1
        aligned = _aligned(later, values, numbers) if is_next else None
        others = set(values).difference(aligned or ())
        sources = None
        if aligned and _stands_apart(others, aligned):
            sources = _sources(later, aligned, numbers, homes)
        if aligned and sources is not None and (len(run.rounds) == 1 or sources == run.sources):
            run.numbers.append(number)
            run.rounds.append(aligned)
            run.sources, is_open = sources, not others
        else:
            yield run
            run, is_open = Run([number], [values], {}), True
    yield run


def find_runs(values: Sequence[Value], depth: int) -> dict[Value, Home]:
    """The values in runs of two rounds or more, of the repeats that lie so deep in others."""
    repeats: dict[Hashable, dict[int, list[Value]]] = {}
    passes: dict[Hashable, int] = {}
    known: dict[int, list[Value]] = {}
    for x in values:
        if x.origin is None or len(x.origin.calls) <= depth or isinstance(x.op, ops.Submodule):
            continue
        if (key := id(x.origin.calls)) not in known:
            outer, call = x.origin.calls[:depth], x.origin.calls[depth]
            repeat: Hashable = (
                outer,
                call.span,
                call.backward,
                x.origin.stage if call.backward else 0,
            )
            passes[repeat] = call.backward
            known[key] = repeats.setdefault(repeat, {}).setdefault(call.number, [])
        known[key].append(x)
    homes: dict[Value, Home] = {}
    for repeat in sorted(repeats, key=passes.__getitem__):
        rounds = sorted(repeats[repeat].items(), reverse=passes[repeat] % 2 == 1)
        for run in [run for run in _runs(rounds, homes) if len(run.rounds) > 1]:
            run.numbers.reverse()
            run.rounds.reverse()
            for number, own in zip(run.numbers, run.rounds, strict=True):
                homes.update((x, Home(run, number, position)) for position, x in enumerate(own))
    return homes
