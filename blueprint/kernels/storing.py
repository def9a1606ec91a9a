"""Which values a loop stores for each of its rows, and which a later loop computes again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Value
from blueprint.ir.patterns import aggregator, factors
from blueprint.kernels.limits import Limits
from blueprint.kernels.lowering import is_matrix_product

# In operations on each row: fewer gain nothing from a loop, and more aren't computed twice.
WORTH_A_LOOP = 3
_WORTH_STORING = 24
_WORTH_STORING_IF_NARROW = 6
_NARROW = 17
_WIDENING = 4  # a product that widens by more is quicker to work out again than to read


def is_aggregate(x: Value) -> bool:
    return aggregator(x) is not None or isinstance(x.op, ops.SumAtSender)


def _numbers(x: Value) -> int:
    return x.width * x.rep.size


class Storing:
    """What has a row for each path of a tensor product is far wider than all that it is made from,
    so it is never stored. Nor is a product that widens a few bases to many channels. Whatever is
    made from them is, so that no loop has to go through them twice.
    """

    def __init__(
        self, values: Sequence[Value], looped: Mapping[Value, Value], limits: Limits
    ) -> None:
        self.looped, self.limits = looped, limits
        self.wide: set[Value] = set()
        self.from_wide: set[Value] = set()
        is_cut = {x.args[0] for x in looped if isinstance(x.op, ops.Slice)}
        for x in looped:
            # Each piece of a `concat` meets a part of the other factor.
            is_cut.update(y for y, other in factors(x) if isinstance(other.op, ops.Concat))
        for x in (x for x in values if x in looped and not is_aggregate(x)):
            if is_matrix_product(x, limits):
                is_wide = x.width > x.args[0].width * (1 if x in is_cut else _WIDENING)
            else:
                is_wide = self._spreads(x) or not self.wide.isdisjoint(x.args)
            if is_wide and _numbers(x) > _NARROW:
                self.wide.add(x)
            elif any(arg in self.wide or arg in self.from_wide for arg in x.args):
                self.from_wide.add(x)

    def _spreads(self, x: Value) -> bool:
        if isinstance(x.op, ops.Contract):
            return not x.op.is_inner_product
        return x.op is pw.MUL and _numbers(x) > max(map(_numbers, x.args))

    def _takes(self, x: Value, work: int) -> bool:
        """Whether the loop needs at least so many operations to compute x."""
        seen, pending = {x}, [x]
        while pending and work > 0:
            y = pending.pop()
            work -= _WORTH_STORING if is_matrix_product(y, self.limits) else 1
            own = {arg for arg in y.args if self.looped.get(arg) is self.looped[x]} - seen
            pending += (arg for arg in own if not is_aggregate(arg))
            seen |= own
        return work <= 0

    def pays(self, x: Value, escapes: bool, is_repeated: bool, is_late: bool) -> bool:
        """Whether to store x. It `escapes` if something outside the loops reads it."""
        if escapes:
            return self._takes(x, WORTH_A_LOOP) or isinstance(x.op, ops.Contract)
        if x in self.wide:
            return False
        if x in self.from_wide:
            return is_repeated or is_late
        is_narrow = _numbers(x) <= _NARROW and x.rep.has_components
        work = _WORTH_STORING_IF_NARROW if is_narrow else _WORTH_STORING
        return is_repeated and self._takes(x, work)
