"""float16 ends at 65,504, and a formula often passes that on its way to a small result.

    root((r * r).sum(-2))   becomes   root((widened(r) * r).sum(-2)).to(like.dtype)

So the products, sums and counts that a root, a logarithm or a quotient brings back down are worked
out in float32. In float32 and float64 the casts do nothing. This pass runs last, so that they
stand in the way of no other.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from blueprint.domains.sphere.harmonics import SphereMean
from blueprint.ir import loops, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Value, in_place_of, walk
from blueprint.ir.ops.base import RowOp
from blueprint.ir.ops.constants import number_of
from blueprint.ir.patterns import aggregator, is_inner_product
from blueprint.ir.program import Program
from blueprint.ir.rewrite import rebuilt, remapped
from blueprint.passes.dense_attention import DenseAttention
from blueprint.proofs.residues import adds_products


class Widen(RowOp):
    """To float32, from half precision."""

    changes_dtype = True


class Narrow(RowOp):
    """To the model's dtype."""

    changes_dtype = True


_SHRINKING = (pw.ROOT, pw.SQRT, pw.INV_SQRT, pw.LOG)
_PASSING = (pw.ADD, pw.SUB, pw.NEG, pw.ABS, pw.MAXIMUM, pw.MINIMUM, pw.CUT_OFF, pw.WHERE, pw.DIV)
_REARRANGING = ops.SumBlocks | ops.SumTiles | ops.Concat | ops.Reduce | ops.Extend | ops.Pick


def _numbers(x: Value) -> list[Value]:
    """The arguments that are tensors of numbers, or a kernel's results."""
    if isinstance(x.op, ops.Pick):
        return list(x.args) if _is_kernel(x.args[0]) else []
    return [y for y in x.args if y.width and not y.categories and number_of(y) is None]


def _is_kernel(x: Value) -> bool:
    return isinstance(x.op, ops.SeveralResults) and bool(x.op.functions)


def _multiplies(x: Value) -> bool:
    return x.op is pw.MUL or adds_products(x)


def _is_product(x: Value) -> bool:
    return x.op is pw.POW or (_multiplies(x) and len(_numbers(x)) > 1)


def _adds_channels(x: Value) -> bool:
    return isinstance(x.op, ops.SumBlocks | ops.SumTiles) or is_inner_product(x)


def _rearranges(x: Value) -> bool:
    return x.op in _PASSING or isinstance(x.op, _REARRANGING)


def _shrinks(x: Value) -> bool:
    op = x.op
    if op in (pw.DIV, pw.FLOOR_DIV):
        return number_of(x.args[1]) is None or _adds_channels(x.args[0]) or x.args[0].op.sums
    if op is pw.POW:
        exponent = number_of(x.args[1])
        return exponent is not None and exponent < 1
    if op is pw.MUL:
        return any(arg.op is pw.INV_LENGTH for arg in x.args)
    if _is_kernel(x):
        return any(_shrinks(y) for function in op.functions for y in walk(function.results))
    if isinstance(op, SphereMean):  # a point's share of the area is tiny
        return True
    return op in (*_SHRINKING, ops.GroupSoftmax(), ops.Softmax(), ops.BatchNorm("LengthNorm"))


def _is_count(x: Value) -> bool:
    while x.op.copies or (_rearranges(x) and len(_numbers(x)) == 1):
        x = x.args[0]
    if x.op in (pw.ADD, pw.SUB):  # as index_i - index_j is
        return all((y.args[0] if y.op.copies else y).op.whole for y in x.args)
    return x.op.whole


def _is_density(x: Value) -> bool:
    """Attention on a sphere divides by an integral, so a weight may be 1 over a point's area."""
    while x.op.copies:
        x = x.args[0]
    if x.op is not pw.DIV:
        return False
    steps = walk([x.args[1]], lambda y: not (y.op.copies or y.op is pw.MUL))
    return any(isinstance(arg.op, SphereMean) for y in steps for arg in y.args)


def _biases(x: Value) -> Sequence[Value]:
    """Attention takes its bias as wide as it is, whatever the dtype of its other arguments."""
    return x.args[5:] if isinstance(x.op, DenseAttention) else ()


def _until_settled(found: set[Value], sweep: Callable[[], None], has_loops: bool) -> None:
    """What a round leaves, the next one reads, so one sweep over a loop is not enough."""
    while True:
        before = len(found)
        sweep()
        if not has_loops or len(found) == before:
            return


class _Ranges:
    """`wide` has the values to work out in float32."""

    def __init__(self, values: Sequence[Value]) -> None:
        self.values = values
        # For a loop's states and results, the loop and the slot that they come through.
        self.slots: dict[Value, tuple[Value, int]] = {}
        for x in values:
            if isinstance(x.op, loops.Repeat):
                self.slots |= {state: (x, n) for n, state in enumerate(x.op.carried(x.args))}
            elif isinstance(x.op, loops.Final):
                self.slots[x] = x.args[0], x.op.number
        self.large: set[Value] = set()  # may be out of range although their inputs are not
        self.wide: set[Value] = set()
        self.wanted: set[Value] = set()
        _until_settled(self.large, self._find_large, bool(self.slots))
        _until_settled(self.wide, self._find_wide, bool(self.slots))
        # A kernel gives all of its results in one dtype, and a slot holds one.
        self.wide |= {x for x in values if isinstance(x.op, ops.Pick) and x.args[0] in self.wide}
        self.wide_slots = {slot for x, slot in self.slots.items() if x in self.wide}
        self.wide |= {x for x, slot in self.slots.items() if slot in self.wide_slots}

    def _sources(self, x: Value) -> list[Value]:
        if x not in self.slots:
            return _numbers(x)
        loop, number = self.slots[x]
        return [*_numbers(x), loops.Final(number).source([loop])]

    def _find_large(self) -> None:
        for x in self.values:
            adds = aggregator(x) == "sum" or x.op.sums or _adds_channels(x)
            grows = x.op.whole or x.op in (pw.EXP, pw.INV_LENGTH) or adds or _is_product(x)
            passes_on = _rearranges(x) or x.op is pw.MUL or x.op.copies or x in self.slots
            if (
                grows
                or _is_kernel(x)
                or (passes_on and not self.large.isdisjoint(self._sources(x)))
            ):
                self.large.add(x)

    def _find_wide(self) -> None:
        for x in reversed(self.values):
            self.wanted.update(y for y in _biases(x) if y in self.large)
            operands = [y for y in self._sources(x) if y in self.large]
            if x not in self.wanted and not (operands and _shrinks(x)):
                continue
            # Factors and terms of a long sum are taken to fit, or all that came before were wide.
            if _is_kernel(x):
                operands = [y for y in operands if _is_count(y) or _is_product(y)]
            elif _is_product(x) and not _shrinks(x):
                operands = [
                    y for y in operands if _is_count(y) or _is_density(y) or y.op is x.op is pw.MUL
                ]
            if operands or x in self.wanted:
                self.wide.add(x)
                self.wanted.update(operands)


def without_overflow(program: Program) -> Program:
    ranges = _Ranges(program.values)
    new: dict[Value, Value] = {}  # in the model's dtype
    exact: dict[Value, Value] = {}

    def in_float32(x: Value) -> Value:
        if x not in exact:
            exact[x] = new[x].changed(op=Widen(), args=(new[x],), as_written=False, is_wide=False)
        return exact[x]

    for x in program.values:
        new[x] = value = rebuilt(x, new)
        if isinstance(x.op, loops.Repeat):
            carried = [exact[y] if y in ranges.wide else new[y] for y in x.op.carried(x.args)]
            results = [
                in_float32(y) if (x, number) in ranges.wide_slots else new[y]
                for number, y in enumerate(x.op.results(x.args))
            ]
            new[x] = x.changed(args=(x.args[0], *carried, *results))
        if biases := [exact[y] for y in _biases(x) if y in ranges.wide]:
            new[x] = value.changed(args=(*value.args[:-1], *biases))
        if x not in ranges.wide:
            continue
        numbers = _numbers(x)
        # Arithmetic takes its widest operand's dtype, so there one is enough.
        if isinstance(x.op, pw.Pointwise) or is_inner_product(x):
            numbers = [y for y in numbers if y in ranges.wide] or numbers[:1]
        args = [in_float32(y) if y in numbers else new[y] for y in x.args]
        is_square = (x.op is pw.MUL or is_inner_product(x)) and x.args[0] is x.args[1]
        if is_square and x.args[0] not in ranges.wide:
            args[1] = new[x.args[1]]
        exact[x] = value.changed(args=tuple(args), is_wide=True)
        if x.width:
            with in_place_of(x):
                new[x] = Narrow()(exact[x])
        else:
            new[x] = exact[x]
    return remapped(program, new)
