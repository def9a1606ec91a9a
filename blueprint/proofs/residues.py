"""Sums that a symmetry can make 0, and the operations that would magnify what rounding leaves.

At the carbon of methane every sum of vectors is 0, but arrives as a residue of 1e-7 that points
anywhere, and `unit` turns that into a vector of length 1. `passes/residues.py` zeroes such sums.
One that is nearly 0 and no more can still be tipped, so the claims become conditional.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Value
from blueprint.ir.ops.constants import is_zero, number_of
from blueprint.ir.patterns import aggregator, is_inner_product
from blueprint.ir.program import Program
from blueprint.ir.reverse import differentiated
from blueprint.proofs.ties import steady_values

_RECIPROCALS = (pw.INV_LENGTH, pw.INV_SQRT)
_ROOTS = (pw.SQRT, pw.INV_SQRT)

# Scalars over a spread that is kept above this are an ordinary normalisation, as in nn.LayerNorm.
_NORM_FLOOR = 1e-3


@dataclass(frozen=True)
class Residue:
    """Where a sum cancels, the value is about `floor + noise ** order`."""

    carriers: tuple[Value, ...] = ()  # the arguments that bring the noise
    order: float = 1
    floor: float = 0
    is_length: bool = False  # it is a length, or may be the square of one
    is_difference: bool = False  # the noise is only that between two equal scalars
    is_partial: bool = False  # other channels lie beside it, and drown it once they are mixed


def is_signed(x: Value) -> bool:
    """Whether a symmetry can turn x or change its sign, and so force it to be 0."""
    return not x.rep.permutes


def is_deviation(x: Value) -> bool:
    return aggregator(x) == "std"


def adds_rows(x: Value) -> bool:
    return x.op.sums or aggregator(x) in ("sum", "mean")


def adds_products(x: Value) -> bool:
    return isinstance(x.op, ops.Contract) and not x.op.keeps_lengths


def hides_its_terms(x: Value) -> bool:
    return x.op.differentiates or x.op.mixes_components


def _is_given(x: Value) -> bool:
    while x.op.copies or x.op is pw.NEG:
        x = x.args[0]
    return isinstance(x.op, ops.Input)


def _keeps_zero(op: pw.Pointwise) -> bool:
    with suppress(ValueError, TypeError):
        return op.fold(0) == 0 and op not in _RECIPROCALS
    return op is pw.LEAKY_RELU


def _exponent(x: Value) -> float | None:
    """The power to which x takes its first argument, if it is one."""
    if x.op is pw.POW:
        return number_of(x.args[1])
    return 0.5 if x.op in (pw.SQRT, pw.ROOT) else None


class Residues:
    """`sums` are to be zeroed. `magnifiers` has each operation that the claims depend on, with the
    nearest sum that it reads. `amplified` values have a large slope where their sum is 0."""

    def __init__(self, program: Program) -> None:
        self.steady = steady_values(program)
        self._differentiated = differentiated(program.values)
        self._residues: dict[Value, Residue] = {}
        self._large: dict[Value, bool] = {}  # true if it is large even at an exact 0
        self._nearest: dict[Value, Value] = {}
        self._reached: set[Value] = set()
        self.sums: set[Value] = set()
        self.magnifiers: dict[Value, Value] = {}
        self.amplified: set[Value] = set()
        for value in program.values:
            self._note_magnifier(value)
            self._note_factor(value)
            self._note_residue(value)

    def _can_cancel(self, x: Value) -> bool:
        if x.site is None or x.affine or x.as_written or isinstance(x.op, ops.Output):
            return False
        if x.op.cancels:
            return True
        if x.op.averages and x.args[0].op.shifts:
            return False  # no symmetry knows that offset
        if is_deviation(x):
            return x.args[0] not in self.steady
        if x.op in (pw.ADD, pw.SUB):
            # Two inputs that are equal stay equal, however they are moved.
            if any(map(is_zero, x.args)) or all(map(_is_given, x.args)):
                return False
            return is_signed(x) or (x.op is pw.SUB and self.steady.isdisjoint(x.args))
        return is_signed(x) and (adds_rows(x) or adds_products(x) or hides_its_terms(x))

    def _note_residue(self, x: Value) -> None:
        found = self._carried(x)
        if self._can_cancel(x):
            carriers, is_spread = found.carriers if found else (), is_deviation(x)
            is_difference = not (is_signed(x) or is_spread or (found and not found.is_difference))
            self._residues[x] = Residue(carriers, is_length=is_spread, is_difference=is_difference)
            self._nearest[x] = x
        elif found and found.carriers and found.floor < 1:
            self._residues[x] = found
            self._nearest[x] = self._nearest[found.carriers[0]]

    def _brings_noise(self, arg: Value, x: Value) -> bool:
        keeps_channels = x.op.channelwise or x.op.copies or isinstance(x.op, ops.Concat)
        return arg in self._residues and (keeps_channels or not self._residues[arg].is_partial)

    def _carried(self, x: Value) -> Residue | None:
        """What x makes of its arguments' residues."""
        carriers = tuple(arg for arg in x.args if self._brings_noise(arg, x))
        if not carriers or not x.width:
            return None
        if is_signed(x):
            return Residue(tuple(y for y in carriers if is_signed(y) or x.op is pw.MUL))
        op, first = x.op, self._residues[carriers[0]]
        known = [self._residues[y] for y in carriers]
        same = replace(first, carriers=carriers, is_difference=all(y.is_difference for y in known))
        same = replace(same, is_partial=all(y.is_partial for y in known))
        other = next((arg for arg in x.args if arg not in carriers), None)
        number = other and number_of(other)
        is_product = op is pw.MUL or is_inner_product(x)
        if is_product and other is None:
            order, floor = known[0].order + known[1].order, known[0].floor * known[1].floor
            return replace(same, order=order, floor=floor, is_length=True)
        if is_product or (op is pw.DIV and other is x.args[1]):
            size = abs(number or 1)
            return replace(same, floor=first.floor / size if op is pw.DIV else first.floor * size)
        if isinstance(op, ops.Concat | ops.Join):
            has_others = other is not None and isinstance(op, ops.Concat)
            return replace(
                same,
                order=min(y.order for y in known),
                floor=min(y.floor for y in known),
                is_length=any(y.is_length for y in known),
                is_partial=has_others or same.is_partial,
            )
        joins = op in (pw.ADD, pw.SUB, pw.MAXIMUM)
        if joins and other is not None:
            # Added to a length, anything may be the small constant that keeps it from 0.
            is_lifted = op in (pw.ADD, pw.MAXIMUM) and first.is_length
            return replace(same, floor=first.floor + max(number or 0, 0)) if is_lifted else None
        if (power := _exponent(x)) is not None and power > 0:
            is_length = power % 2 != 1 or first.is_length
            return replace(
                same, order=first.order * power, floor=first.floor**power, is_length=is_length
            )
        if op is pw.ABS:
            return replace(same, is_length=True)
        if op is pw.NEG or isinstance(op, ops.Linear):
            return None if first.is_difference else replace(same, is_length=False)
        passes = op.linear or joins or op in (pw.WHERE, pw.MINIMUM, pw.CUT_OFF)
        reduces = op.sums or isinstance(op, ops.Reduce)
        is_unary = isinstance(op, pw.Pointwise) and _keeps_zero(op)
        return same if passes or reduces or is_unary else None

    def _note_magnifier(self, x: Value) -> None:
        argument = x.args[1 if x.op is pw.DIV else 0] if x.args else x
        if (residue := self._residues.get(argument)) is None:
            if x.op in pw.COMPARISONS:
                for arg in x.args:
                    self._reach_unless_difference(arg)
            return
        if residue.is_partial and isinstance(x.op, ops.LayerNorm | ops.RmsNorm):
            return
        power = _exponent(x)
        has_corner = x.op is pw.ABS or (power is not None and 0 < power < 1)
        slope_jumps = has_corner and x in self._differentiated
        is_padded = residue.floor >= _NORM_FLOOR**residue.order
        reads_size = residue.is_length or x.op in _ROOTS or slope_jumps
        if residue.is_difference and (is_padded or not reads_size):
            return
        inverts = x.op in (*_RECIPROCALS, pw.DIV) or (x.op is pw.POW and (power or -1) < 0)
        is_steep = x.op is pw.LOG or (power is not None and 0 < power * residue.order < 1)
        if inverts:
            self._large[x] = residue.floor > 0
        if isinstance(x.op, ops.BatchNorm):
            self._large[x] = False
        if inverts or is_steep or slope_jumps:
            self._magnify(x, argument)
        elif residue.is_difference:
            return
        elif isinstance(x.op, ops.LayerNorm | ops.RmsNorm):
            self._magnify(x, argument)
        elif has_corner or x.op in pw.COMPARISONS or isinstance(x.op, ops.BatchNorm):
            # These magnify only in training or under autograd, of which no claim speaks.
            self._reach(argument)

    def _note_factor(self, x: Value) -> None:
        """A residue is magnified by a large factor too, as in `(h - mean) / (deviation + 1e-5)`."""
        factors = [y for y in (x, *x.args) if y in self._large]
        if factors and (x.op in (pw.MUL, pw.DIV) or x.op.copies):
            stays_large = any(self._large[y] for y in factors)
            for arg in x.args:
                self._reach(arg)
            if not is_signed(x):
                self._large[x] = stays_large
            elif stays_large:
                self.amplified.add(x)
        if is_signed(x) and not self.amplified.isdisjoint(x.args):
            self.amplified.add(x)

    def _magnify(self, x: Value, argument: Value) -> None:
        self.magnifiers[x] = self._nearest[argument]
        self._reach(argument)

    def _reach_unless_difference(self, x: Value) -> None:
        if x in self._residues and not self._residues[x].is_difference:
            self._reach(x)

    def _reach(self, x: Value) -> None:
        pending = [x]
        while pending:
            value = pending.pop()
            if value in self._residues and value not in self._reached:
                self._reached.add(value)
                pending += self._residues[value].carriers
                if self._nearest[value] is value:
                    self.sums.add(value)


def near_cancellations(residues: Residues) -> Iterator[str]:
    lines = set()
    for magnifier, total in residues.magnifiers.items():
        if magnifier.origin and total.origin and magnifier.origin.place.line not in lines:
            what, line = magnifier.origin.what, magnifier.origin.place.line
            lines.add(line)
            yield (
                f"no sum that nearly cancels (line {total.origin.place.line}), "
                f"as `{what}` magnifies what is left (line {line})"
            )
