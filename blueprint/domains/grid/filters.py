"""Filters that are formulas of `offset`. A window has few offsets, so the proof tries them all.

    x_j * (2 - abs(offset[0])) * (2 - abs(offset[1]))

A quarter turn changes each factor here, and keeps their product. So a value that is a sound one
times a filter is followed through further products, until the filter is symmetric or is read.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from blueprint.domains.grid import operations as g
from blueprint.domains.grid.symmetries import QUARTER_TURN, generator_of
from blueprint.groups.actions import moved, only_reorders
from blueprint.groups.finite import Move
from blueprint.groups.representations import SCALAR, Generator, Rep
from blueprint.groups.windows import window_offsets
from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Value
from blueprint.ir.program import Program
from blueprint.proofs.equivariance import keeps

Table = Any  # an array [offset, component, channel], with one row for a constant


def _offsets(offset: Value) -> list[tuple[int, ...]]:
    assert isinstance(offset.op, g.Offset) and isinstance(offset.args[0].op, g.Window)
    return window_offsets(offset.args[0].op.size, offset.op.axes)


def _evaluated(value: Value, args: list[Table]) -> Table | None:
    import numpy as np

    match value.op:
        case ops.Literal(number=number):
            return np.full((1, 1, 1), number, float)
        case ops.Numbers(numbers=numbers):
            return np.array([[numbers]], float)
        case ops.Range(width=width):
            return np.arange(width, dtype=float)[None, None]
        case pw.Pointwise(fold=fold):
            return np.vectorize(fold, [float])(*args)
        case ops.Broadcast():
            return args[0]
        case ops.Slice(start=start, stop=stop):
            return args[0][..., start:stop]
        case ops.Concat():
            rows = max(map(len, args))
            return np.concatenate([np.broadcast_to(x, (rows, *x.shape[1:])) for x in args], -1)
        case ops.Components():
            return args[0].swapaxes(1, 2).reshape(len(args[0]), 1, -1)
        case ops.SumBlocks(blocks=blocks):
            return args[0].reshape(*args[0].shape[:2], blocks, -1).sum(-1)
        case ops.Contract(coefficients=coefficients):
            result = np.zeros((max(map(len, args)), value.rep.size, value.width))
            for (*index, component), number in coefficients:
                factors = np.broadcast_arrays(*(x[:, n] for x, n in zip(args, index, strict=True)))
                result[:, component] += number * np.prod(factors, 0)
            return result
    return None


class Filters:
    """`tables` has each value that follows from one window's offsets and from numbers alone."""

    def __init__(self, program: Program) -> None:
        self.values = program.values
        self.tables: dict[Value, Table] = {}
        self.sources: dict[Value, Value] = {}  # the `offset` that each is a formula of
        if any(isinstance(x.op, g.Offset) for x in self.values):
            for value in self.values:
                self._tabulate(value)

    def _tabulate(self, value: Value) -> None:
        import numpy as np

        args = [x for x in value.args if not x.is_structure]
        if isinstance(value.op, g.Offset):
            self.tables[value] = np.array(_offsets(value), float)[:, :, None]
            self.sources[value] = value
        elif all(x in self.tables for x in args) and value.width <= 1_024:
            try:
                with np.errstate(all="ignore"):
                    table = _evaluated(value, [self.tables[x] for x in args])
            except (ArithmeticError, ValueError):
                return
            if table is not None and np.isfinite(table).all():
                self.tables[value] = table
                for x in filter(self.sources.__contains__, args):
                    self.sources[value] = self.sources[x]

    def _is_kept(
        self, table: Table, rep: Rep, source: Value, moves: Mapping[Generator, Move]
    ) -> bool:
        import numpy as np

        offsets = _offsets(source)
        numbers = {offset: number for number, offset in enumerate(offsets)}
        for generator, motion in moves.items():
            matrix = np.zeros((rep.size, rep.size))
            for row, column, number in rep.matrix(generator):
                matrix[row, column] = number
            after = table[[numbers[moved(motion, offset)] for offset in offsets]]
            if not np.allclose(after, matrix @ table, rtol=1e-13, atol=0):
                return False
        return True

    def breaking(self, moves: Mapping[Generator, Move]) -> Iterator[Value]:
        """Each `offset` from which a filter that these motions change is read."""
        if not self.sources:
            return
        generators = frozenset(moves)
        # A finer turn leaves the window. A filter of scalars is held to the quarter turn instead.
        is_exact = only_reorders(tuple(moves.values()))
        tried = {x: move for x, move in moves.items() if only_reorders((move,))}
        if not is_exact:
            tried[generator_of(QUARTER_TURN)] = QUARTER_TURN
        unsound: dict[Value, tuple[Table, Value]] = {}
        for value in self.values:
            factors = [unsound.get(x, (1, None)) for x in value.args]
            source = self.sources.get(value) or next((x for _, x in factors if x), None)
            if source is None:
                continue
            filters = [x for x in value.args if x in unsound and x in self.sources]
            is_product = value.op in (pw.MUL, pw.DIV) and all(x.rep is SCALAR for x in filters)
            if value in self.sources:
                table, rep = self.tables[value], value.rep
                if not (is_exact or any(x for _, x in factors)) and keeps(value, generators):
                    continue
            elif is_product:
                table, rep = _product(value.op is pw.DIV, factors[0][0], factors[1][0]), SCALAR
            else:
                yield source
                continue
            if not ((is_exact or rep is SCALAR) and self._is_kept(table, rep, source, tried)):
                unsound[value] = table, source


def _product(divides: bool, a: Table, b: Table) -> Table:
    import numpy as np

    with np.errstate(all="ignore"):
        return a / b if divides else a * b
