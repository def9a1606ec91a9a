"""`over: blocks(k)`, with a fixed or an adaptive phase."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from blueprint.domains.base import Coarsening
from blueprint.domains.grid import operations as g
from blueprint.domains.grid.functions import grid_of
from blueprint.domains.grid.reach import strides
from blueprint.domains.grid.shape import GridShape
from blueprint.frontend.diagnostics import Refusal, suggest
from blueprint.ir import ops
from blueprint.ir.graph import Value, walk
from blueprint.ir.patterns import aggregator, relation_read
from blueprint.ir.program import Program
from blueprint.ir.rewrite import substitute, transform
from blueprint.library.table import Call, Count, Table, Word

MOST_PHASES = 512

COARSENINGS = Table()


class FixedBlocks(Coarsening):
    def __init__(self, call: Call, k: int, trial: int | None = None) -> None:
        partition = g.Blocks(k, trial)(call.nodes)
        super().__init__(call.nodes, partition, g.CoarseCells()(partition))
        self.k, self.cells = k, k ** grid_of(call).axes

    def flatten(self, call: Call, x: Value, n: int) -> Value:
        if n != self.cells:
            message = f"a block of side {self.k} has {self.cells} cells, not {n}"
            raise Refusal(message, f"write flatten({self.cells})")
        return super().flatten(call, x, n)


class AdaptiveBlocks(FixedBlocks):
    """The pooled fields are first made at phase 0, and then again at every other phase."""

    def __init__(self, call: Call, k: int) -> None:
        super().__init__(call, k, trial=0)

    def _sources(self, fields: list[Value]) -> list[Value]:
        """The values on the fine cells from which these fields were pooled."""
        phased, sources = {self.partition}, []
        for value in walk(fields):
            if phased.isdisjoint(value.args):
                continue
            if isinstance(value.op, ops.BatchNorm):
                raise Refusal(
                    "batch_norm can't follow the aggregator while the phase is being chosen",
                    "move it to an `update` in the next layer",
                )
            phased.add(value)
            sources += [x for x in value.args if x.site is self.fine and x not in phased]
        return list(dict.fromkeys(sources))

    def settle(self, pooled: Mapping[str, Value]) -> Mapping[str, Value]:
        fields = list(pooled.values())
        if not fields:
            return pooled
        sources, trials = self._sources(fields), list(fields)
        for number in range(1, self.cells):
            trial = self.partition.changed(op=g.Blocks(self.k, number))
            new = substitute(fields, {self.partition: trial})
            trials += [new[x] for x in fields]
        phase = g.Phase(self.k, len(sources), len(fields))(self.fine, *sources, *trials)
        chosen = self.partition.changed(op=g.Blocks(self.k), args=(self.fine, phase))
        new = substitute(fields, {self.partition: chosen})
        self.partition, self.coarse = chosen, new[self.coarse]
        return {name: new[x] for name, x in pooled.items()}


@COARSENINGS.add("over")
def blocks(call: Call, k: Count, *, phase: Word = "fixed") -> Coarsening:
    """Cubes of side k. With `phase=adaptive`, each sample's cubes start where the pooled fields
    have the largest sum of squares, which keeps unit translations on a periodic grid."""
    grid, stride = grid_of(call), k * g.stride_of(call.nodes)
    if not grid.takes_any_size and any(n % stride for n in grid.size):
        raise Refusal(
            f"these blocks span {stride} cells, which doesn't divide the size {list(grid.size)}",
            "a point group or a periodic boundary needs blocks that cover the grid",
        )
    if phase == "fixed":
        return FixedBlocks(call, k)
    if phase != "adaptive":
        advice = suggest(phase, ("fixed", "adaptive"), "it is fixed or adaptive")
        raise Refusal(f"unknown phase `{phase}`", advice, "name")
    if not (grid.periodic or call.domain.own_claims):
        # Under a claim it is the proof that refuses this, so that `unchecked` can show why.
        raise Refusal("an adaptive phase needs a periodic grid", "write boundary=periodic")
    if k**grid.axes > MOST_PHASES:
        advice = "pool in several steps of smaller blocks"
        raise Refusal(f"adaptive blocks may have {MOST_PHASES} cells", advice, "limit")
    return AdaptiveBlocks(call, k)


def _ways_to_pool(program: Program) -> dict[Value, set[bool]]:
    """For each `Blocks`, whether each of its aggregators is `first`."""
    ways: dict[Value, set[bool]] = {}
    for value in program.values:
        if (blocks := g.blocks_of(value)) and relation_read(value):
            ways.setdefault(blocks, set()).add(aggregator(value) == "first")
    return ways


def with_sizes_checked(program: Program, grid: GridShape) -> Program:
    """Sizes are checked on entry, for all levels at once, so that the advice is right.

    A size that blocks don't divide is rounded as in torch: up by a stride, and down by a pool. A
    layer that does both needs one that they divide.
    """
    ways = _ways_to_pool(program)
    layers: dict[int, str] = {}
    for blocks, stride in strides(program).items():
        assert blocks.origin is not None
        if not grid.takes_any_size or len(ways.get(blocks, ())) > 1:
            layers.setdefault(stride, program.stages[blocks.origin.stage - 1].title.lower())

    def changed(old: Value, value: Value) -> Value:
        if isinstance(value.op, g.Cells):
            return value.changed(op=replace(value.op, blocks=tuple(layers.items())))
        if isinstance(value.op, g.Blocks) and grid.takes_any_size and ways.get(old) == {True}:
            return value.changed(op=replace(value.op, keeps_rest=True))
        return value

    return transform(program, changed)
