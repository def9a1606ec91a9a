"""What a formula comes to on a repeated step, where `f_j` equals `f_i`."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass

from blueprint.frontend.diagnostics import Refusal
from blueprint.ir import build, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.cells import AfterScan, NextState, Previous
from blueprint.ir.graph import Value
from blueprint.ir.ops.constants import number_of
from blueprint.ir.patterns import is_inner_product

# Equal rows differ by rounding after a matrix product. Dividing by less would magnify that too far.
SAFE_DIVISOR = 0.01

_POSITIVE = (pw.EXP, pw.SIGMOID, pw.SOFTPLUS)
_STEEP = (pw.SQRT, pw.INV_SQRT, pw.INV_LENGTH, pw.LOG, pw.ACOS)


@dataclass(frozen=True)
class OnRepeat:
    term: int  # values with one term are equal on a repeat
    number: float | None = None  # every channel's value there, up to rounding
    floor: float = -math.inf  # no channel is below this, on any step


def steep_argument(value: Value) -> Value | None:
    """The argument in which the slope is unbounded: near 0, or for `acos` near 1 and -1."""
    if value.op in (pw.DIV, pw.FLOOR_DIV, pw.ATAN2):
        return value.args[1]
    if value.op is pw.POW:
        exponent, base = number_of(value.args[1]), value.args[0]
        return base if exponent is None or exponent < 1 else None
    return value.args[0] if value.op in _STEEP else None


class Repeats(dict[Value, OnRepeat]):
    """Filled by `add`, arguments first. It assumes that `f_j` is only read of an f that repeats."""

    def __init__(self) -> None:
        super().__init__()
        self._terms: dict[Hashable, int] = {}

    def add(self, value: Value) -> None:
        self[value] = OnRepeat(self._term(value), self._number(value), self._floor(value))

    def vanishes(self, value: Value) -> bool:
        return self[value].number == 0

    def avoids_zero(self, value: Value) -> bool:
        known = self[value]
        if known.number is not None:
            return abs(known.number) >= SAFE_DIVISOR
        return known.floor >= SAFE_DIVISOR or value.op in _POSITIVE

    def avoids_one(self, value: Value) -> bool:
        number = self[value].number
        return number is not None and abs(number) <= 1 - SAFE_DIVISOR

    def _unchanged(self, value: Value) -> Value | None:
        """The argument that the value equals on a repeat."""
        if isinstance(value.op, Previous | NextState | AfterScan):
            return value.args[0]
        if value.op not in (pw.ADD, pw.SUB, pw.MUL):
            return None
        neutral = 1 if value.op is pw.MUL else 0
        orders = [value.args] if value.op is pw.SUB else [value.args, value.args[::-1]]
        for kept, other in orders:
            if self[other].number == neutral and (kept.width, kept.rep) == (value.width, value.rep):
                return kept
        return None

    def _term(self, value: Value) -> int:
        if same := self._unchanged(value):
            return self[same].term
        key: Hashable = value
        is_copy = isinstance(value.op, ops.Gather | ops.Membership)
        if is_copy or (value.op.rowwise and not value.op.stochastic):
            key = (value.op, *(self[x].term for x in value.args))
        return self._terms.setdefault(key, len(self._terms))

    def _number(self, value: Value) -> float | None:
        op = value.op
        if isinstance(op, ops.Literal | ops.Zeros):
            return number_of(value) or 0
        if not value.args or not (op.rowwise or isinstance(op, ops.Gather | AfterScan)):
            return None
        numbers = [self[x].number for x in value.args]
        if op.copies or isinstance(op, NextState | AfterScan):
            return numbers[0]
        if op is pw.SUB and self[value.args[0]].term == self[value.args[1]].term:
            return 0
        if (op is pw.MUL or isinstance(op, ops.Contract)) and 0 in numbers:
            return 0
        if op is pw.WHERE:
            return numbers[1] if numbers[1] == numbers[2] else None
        if numbers[0] == 0 and (op.linear or op is pw.DIV):
            return 0
        if isinstance(op, ops.Concat | ops.Components):
            return numbers[0] if len(set(numbers)) == 1 else None
        known = [number for number in numbers if number is not None]
        if isinstance(op, pw.Pointwise) and not op.jumps and len(known) == len(numbers):
            try:
                return build.fold(op, *known)
            except Refusal:
                return None
        return None

    def _floor(self, value: Value) -> float:
        op, floors = value.op, [self[x].floor for x in value.args]
        if isinstance(op, ops.Literal):
            return op.number
        if op is pw.ADD:
            return floors[0] + floors[1]
        if op is pw.MAXIMUM:
            return max(floors)
        if op in (pw.SQRT, pw.ROOT):
            return math.sqrt(max(floors[0], 0))
        is_square = (op is pw.MUL or is_inner_product(value)) and value.args[0] is value.args[1]
        is_even_power = op is pw.POW and (number_of(value.args[1]) or 1) % 2 == 0
        if is_square or is_even_power or op.nonnegative:
            return 0
        if op.copies or (isinstance(op, ops.SumBlocks) and floors[0] >= 0):
            return floors[0]
        return -math.inf
