"""A sweep as loops whose values fit in a GPU's registers, and the shape of their tiles.

Each row of a tile is one edge, or one run of a node's edges, so no row waits for another.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

from blueprint.backends.triton.schedule import only_for, results_of
from blueprint.frontend.diagnostics import Refusal
from blueprint.ir.graph import walk
from blueprint.kernels import terms as t
from blueprint.kernels.pieces import in_all_pieces
from blueprint.kernels.reductions import earlier, is_state
from blueprint.kernels.sweeps import Sweep, places_in
from blueprint.kernels.terms import Storage, Store, Term

_THREADS = 128
_MOST_THREADS = 256  # with more, a thread gets under 255 registers
_EASY_REGISTERS = 64  # with so few, enough programs run at once to hide the memory's latency
_MOST_REGISTERS = 128  # addresses and masks take most of the others
_WIDEST = 16384


def padded(width: int) -> int:
    return 1 << (width - 1).bit_length()


@dataclass(frozen=True)
class Tile:
    rows: int
    threads: int

    def registers(self, x: Term) -> int:
        """How many a thread spends on this term."""
        if x.op in ("number", "lowest") or (x.op == "expand" and x.args[0].width == 1):
            return 0
        return max(1, self.rows * padded(x.width) // self.threads)


@dataclass(frozen=True)
class Loop:
    """A state in `start` is a register. A store to a `chunk` is a sum over all of a program's
    rows, which is in a register too."""

    start: Sequence[Store]
    step: Sequence[Store]
    finish: Sequence[Store]

    @property
    def stores(self) -> list[Store]:
        return [*self.start, *self.step, *self.finish]

    @property
    def sums(self) -> list[Term]:
        return [x.target for x in self.step if x.target.storage.rows == "chunk"]

    @cached_property
    def _lives(self) -> list[tuple[Term, Sequence[Term]]]:
        """The step's terms in the order that they are written, with those that each reads last."""
        order = walk((x.value for x in self.step), is_state)
        last = {x: x for x in order} | {arg: x for x in order for arg in x.args}
        ends: dict[Term, list[Term]] = {x: [] for x in order}
        for x in order:
            ends[last[x]].append(x)
        return list(ends.items())

    def registers(self, tile: Tile) -> int:
        held = most = sum(map(tile.registers, [*(x.target for x in self.start), *self.sums]))
        for x, ended in self._lives:
            held += tile.registers(x)
            most = max(most, held)
            held -= sum(map(tile.registers, ended))
        return most

    @cached_property
    def tile(self) -> Tile:
        """A thread takes four channels, which it loads at once, if it has the registers."""
        terms = walk(y for x in self.stores for y in (x.target, x.value))
        widest = max(padded(x.width) for x in terms)
        if widest > _WIDEST:
            raise Refusal(f"it has a row of more than {_WIDEST:,} numbers")
        for channels in (4, 2, 1):
            rows = min(max(_THREADS * channels // widest, 1), _THREADS)
            tile = Tile(rows, min(max(widest // channels, _THREADS), _MOST_THREADS))
            if self.registers(tile) <= _EASY_REGISTERS:
                break
        return tile


@dataclass(frozen=True)
class Launch:
    """`hubs` merges the states that `loop` leaves in `partial` for each run of a hub. `parts`
    stores them there."""

    order: str
    loop: Loop
    partial: Storage | None = None
    parts: Sequence[Store] = ()
    hubs: Loop | None = None

    @property
    def stores(self) -> list[Store]:
        return [*self.loop.stores, *self.parts]

    @property
    def loops(self) -> list[Loop]:
        return [self.loop, self.hubs] if self.hubs else [self.loop]


def _in_registers(start: Sequence[Store], step: Sequence[Store], finish: Sequence[Store]) -> Loop:
    """A tile can't be sliced, so each state is cut wherever a `concat` would cut it."""
    cuts = {x.target.storage: {0, x.target.width} for x in start}
    blocks = [t.with_formulas(block) for block in (start, step, finish)]
    while True:
        before = sum(map(len, cuts.values()))
        first, each, last = (in_all_pieces(block, cuts) for block in blocks)
        for x in places_in([*first, *each, *last]):
            if is_state(x):
                cuts[x.storage] |= {x.detail[2], x.detail[2] + x.width}
        if sum(map(len, cuts.values())) == before:
            return Loop(first, each, last)


def _merging(sweep: Sweep, places: dict[Term, Term]) -> Loop:
    """The states so far are in registers, and each run's are read from `places`."""
    runs = {x.target: places.get(x.target) or t.widen(x.value, x.target.width) for x in sweep.start}
    so_far = {x: earlier(x) for x in runs}
    return _in_registers(
        [Store(so_far[x], value) for x, value in runs.items()],
        [Store(so_far[x.target], t.substituted(x.value, runs)) for x in sweep.merge],
        [replace(x, value=t.substituted(x.value, so_far)) for x in sweep.finish],
    )


def _launch(sweep: Sweep) -> Launch:
    if not sweep.start:
        return Launch(sweep.order, _in_registers((), sweep.step, ()))
    loop = _in_registers(sweep.start, sweep.step, sweep.finish)
    changing = [x.target for x in sweep.step if is_state(x.target)]
    starts = list(accumulate((x.width + -x.width % 4 for x in changing), initial=0))
    partial = Storage("partial", "run", starts[-1])
    offsets = dict(zip((x.storage for x in changing), starts, strict=False))

    def place(x: Term) -> Term:
        return t.read(partial, "", offsets[x.storage] + x.detail[2], x.width)

    parts = [Store(place(x.target), x.target) for x in loop.start if x.target.storage in offsets]
    return Launch(
        sweep.order, loop, partial, parts, _merging(sweep, {x: place(x) for x in changing})
    )


def launches(sweep: Sweep) -> Iterator[Launch]:
    """A sweep that needs too many registers becomes several, each with some of its results."""
    launch, results = _launch(sweep), results_of(sweep)
    if len(results) == 1 or all(x.registers(x.tile) <= _MOST_REGISTERS for x in launch.loops):
        yield launch
        return
    for half in (results[: len(results) // 2], results[len(results) // 2 :]):
        yield from launches(only_for(sweep, half))
