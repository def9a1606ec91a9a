"""Loops: `repeat`, and a cell that runs along a sequence.

A loop's body lies in the same graph as all else, so every pass visits it. The body is whatever
depends on the loop's counter, up to the operation that closes the loop:

    round = Round(range(12))()
    h = Carried(0)(round, x)                # x at first, and then `new` from the round before
    new = relu(Linear(8)(h, Weight(..)(Submodule(("w", None))(round))))
    result = Final(0)(Repeat(states=1)(round, h, new))

What doesn't depend on the counter is therefore outside, and is computed once.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from blueprint.groups.representations import Rep
from blueprint.ir.declarations import ModulePath
from blueprint.ir.graph import OPAQUE, Op, Tensor, Type, Value, walk
from blueprint.ir.ops import Submodule
from blueprint.ir.traits import Reads


@dataclass(frozen=True)
class Round(Op):
    """The counter of a `repeat`. A backward pass counts down."""

    rounds: range
    reads = Reads.LINKED_ROW
    opens_loop = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return OPAQUE


@dataclass(frozen=True)
class Carried(Op):
    """(round, first value): what the round before has left in this slot."""

    slot: int
    is_finite: bool = True  # false if it may be infinite on rows that nothing reads
    reads = Reads.LINKED_ROW

    def result_type(self, args: Sequence[Value]) -> Type:
        return args[1].type


@dataclass(frozen=True)
class Loop(Op):
    """(counter, each state, each state's new value, other values that are read afterwards)"""

    states: int
    reads = Reads.LINKED_ROW
    closes_loop = 0

    def result_type(self, args: Sequence[Value]) -> Type:
        return OPAQUE

    def carried(self, args: Sequence[Value]) -> Sequence[Value]:
        return args[1 : 1 + self.states]

    def results(self, args: Sequence[Value]) -> Sequence[Value]:
        return args[1 + self.states :]

    def accepts(self, args: Sequence[Value]) -> bool:
        return args[0].op.opens_loop and all(
            old.args[0] is args[0]
            and (old.site, old.width, old.rep.size) == (new.site, new.width, new.rep.size)
            for old, new in zip(self.carried(args), self.results(args), strict=False)
        )


class Repeat(Loop):
    pass


@dataclass(frozen=True)
class LoopResult(Op):
    """(loop)"""

    number: int
    reads = Reads.LINKED_ROW

    def source(self, args: Sequence[Value]) -> Value:
        """The value in the loop's body that this comes from."""
        (loop,) = args
        assert isinstance(loop.op, Loop)
        return loop.op.results(loop.args)[self.number]

    def result_type(self, args: Sequence[Value]) -> Type:
        return self.source(args).type


class Final(LoopResult):
    """A result of the last round."""


class Saved(LoopResult):
    """A result of every round, for a backward pass to read."""

    def result_type(self, args: Sequence[Value]) -> Type:
        return OPAQUE


@dataclass(frozen=True)
class OfRound(Op):
    """(saved values, and a counter unless `number` is given): those of round counter + `shift`."""

    number: int | None = None
    shift: int = 0
    reads = Reads.LINKED_ROW

    def result_type(self, args: Sequence[Value]) -> Type:
        assert isinstance(args[0].op, Saved)
        return args[0].op.source(args[0].args).type


class Step(Op):
    """(nodes), and in `step` the memory: the counter of a cell, which runs along each sample."""

    reads = Reads.EARLIER
    opens_loop = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return OPAQUE


@dataclass(frozen=True)
class State(Op):
    """(step): a cell's state as the step before has left it, and 0 at the first."""

    field: str
    width: int
    rep: Rep
    reads = Reads.EARLIER
    equivariant = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[0].args[0], self.width, self.rep)


class Scan(Loop):
    """Each value of its body stands for one step's rows."""


class Scanned(LoopResult):
    """A result of every step."""


def depth_of(loop: Value | None) -> int:
    return 0 if loop is None else 1 + depth_of(loop.loop)


def is_within(loop: Value | None, outer: Value | None) -> bool:
    while loop is not None and loop is not outer:
        loop = loop.loop
    return loop is outer


class Scopes:
    """The counter of the innermost loop in which a value must be computed, or None."""

    def __init__(self) -> None:
        self._known: dict[Value, Value | None] = {}

    def __getitem__(self, value: Value) -> Value | None:
        if value not in self._known:
            for x in walk([value], stop=self._known.__contains__):
                self._known[x] = self._from_arguments(x)
        return self._known[value]

    def _from_arguments(self, x: Value) -> Value | None:
        if x.op.opens_loop:
            return x
        if x.op.closes_loop is not None:
            return x.args[x.op.closes_loop].loop
        # A random value is drawn again in each round, even if its arguments stay the same.
        scope = x.loop if x.op.stochastic else None
        for arg in x.args:
            own = self._known[arg]
            if own is not None and own is not scope and depth_of(own) > depth_of(scope):
                scope = own
        return scope

    def lies_in(self, x: Value, loop: Value | None) -> bool:
        """Whether x is computed in this loop, or in one inside it."""
        return is_within(self[x], loop)

    def is_read_repeatedly(self, x: Value, reader: Value) -> bool:
        return depth_of(self[reader]) > depth_of(self[x])


def paths_of(submodule: Value, rounds: Sequence[range]) -> Iterator[ModulePath]:
    """Every layer that a submodule in loops stands for, given the range of each counter."""
    assert isinstance(submodule.op, Submodule)
    for numbers in product(*map(sorted, rounds)):
        fill = iter(numbers)
        yield tuple(next(fill) if key is None else key for key in submodule.op.path)
