"""The branch that `where` doesn't take adds exactly 0 to every derivative.

    where(d > 0, 1 / d, 0)   becomes   where(d > 0, 1 / where(d > 0, d, 1), 0)

The chain rule multiplies the branch's gradient of 0 by its slope, and 0 times infinity is NaN. So
where a branch isn't taken, whatever could make it infinite is given a 1 to work on.
"""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, replace

from blueprint.ir import build, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Value, current_origin, walk
from blueprint.ir.ops.base import finest_site
from blueprint.ir.ops.constants import number_of
from blueprint.ir.patterns import end_of
from blueprint.ir.program import Program
from blueprint.ir.rewrite import transform
from blueprint.passes.patterns import is_total

_ONLY_ONCE = ops.Reduce | ops.Dropout
# No derivative of these reads an argument's value.
_REARRANGING = ops.Concat | ops.Slice | ops.RepeatChannels | ops.Tile | ops.SumBlocks
# A formula that others read too is computed again for the branch, if it has at most so many steps.
_MOST_REPEATED = 32
_DEEPEST = 150


def _has_slope(x: Value) -> bool:
    return isinstance(x.op, pw.Pointwise) and not x.op.jumps


def _is_followed(x: Value) -> bool:
    """Whether a guard can go back through x, to what it reads."""
    if isinstance(x.op, pw.Pointwise):
        return _has_slope(x)
    if isinstance(x.op, ops.Gather | _ONLY_ONCE):
        return True
    is_of_rows = bool(x.args) and x.args[0].site is x.site and not x.args[0].categories
    return x.op.rowwise and x.op.total and not x.op.stochastic and is_of_rows


def _is_singular(x: Value) -> bool:
    return _has_slope(x) and not is_total(x) and x.op is not pw.INV_LENGTH


def _is_affine(x: Value) -> bool:
    is_scaled = x.op in (pw.MUL, pw.DIV) and any(number_of(arg) is not None for arg in x.args)
    if x.op in (pw.ADD, pw.SUB, pw.NEG, pw.WHERE) or isinstance(x.op, _REARRANGING):
        return True
    return is_scaled and not _is_singular(x)


@dataclass(frozen=True)
class _Taken:
    """The rows and channels on which a branch counts: where `condition` is, or is not, 0."""

    condition: Value
    if_true: bool = True

    def only(self, x: Value) -> Value:
        branches = (x, 1) if self.if_true else (1, x)
        return build.pointwise(pw.WHERE, self.condition, *branches)

    def by_row(self) -> _Taken:
        if self.condition.width == 1 and not self.condition.rep.has_components:
            return self
        counts = build.pointwise(pw.NE if self.if_true else pw.EQ, self.condition, 0)
        if counts.rep.has_components:
            counts = build.inner(counts, counts)
        return _Taken(build.sum_blocks(counts, 1))

    def on_channels(self, start: int, stop: int) -> _Taken:
        if self.condition.width == 1:
            return self
        return replace(self, condition=build.channels(self.condition, start, stop))

    def on_terms(self, total: Value) -> _Taken:
        """On the rows that an aggregate or a pool reduces."""
        condition = build.to_site(self.condition, total.site)
        return replace(self, condition=build.gather(condition, total.args[1], "i"))

    def follows(self, copy: Value) -> bool:
        """Whether the condition is decided by the end of the edge that this gather reads."""
        on_edges = walk([self.condition], stop=lambda x: x.place != "edge")
        leaves = [x for x in on_edges if not x.op.rowwise]
        return all(end_of(x) and end_of(x) == end_of(copy) for x in leaves)


def _keeps_channels(x: Value, taken: _Taken) -> bool:
    """Whether each channel of the condition speaks of one channel of x's arguments."""
    condition = taken.condition
    fits = condition.width == x.width and condition.rep.size == x.rep.size
    return fits and isinstance(x.op, ops.Concat | ops.Dropout)


def _tests_for_nan(x: Value) -> bool:
    return x.op in pw.COMPARISONS and x.args[0] is x.args[1]


def _read_only_in_branches(program: Program) -> set[Value]:
    always = set(program.outputs.values())
    for x in reversed(program.values):
        if x in always and not _tests_for_nan(x):
            always.update(x.args[:1] if x.op is pw.WHERE else x.args)
    return set(program.values) - always


class _Guard:
    def __init__(self, program: Program) -> None:
        reading = (x for x in program.values if not _tests_for_nan(x))
        self.readers = Counter(arg for x in reading for arg in set(x.args))
        self.optional = _read_only_in_branches(program)
        self.fields = program.grad_fields
        self.singular: set[Value] = set()  # may be infinite, or have an infinite slope
        self.given: set[Value] = set()  # hold whatever the caller put in the rows left out
        self.steps: dict[Value, float] = {}
        self.learned: set[Value] = set()  # a layer is among their steps

    def note(self, old: Value, value: Value) -> None:
        self.readers[value] = self.readers[old]
        for values in (self.fields, self.optional):
            if old in values:
                values.add(value)
        for x in walk([value], stop=self.steps.__contains__):
            self._classify(x)

    def _classify(self, x: Value) -> None:
        self.steps[x] = 0
        if isinstance(x.op, ops.Input) and not x.categories:
            self.given.add(x)
        if not _is_followed(x):
            return
        if _is_singular(x) or not self.singular.isdisjoint(x.args):
            self.singular.add(x)
        if not isinstance(x.op, ops.Reduce) and not self.given.isdisjoint(x.args):
            self.given.add(x)
        if x not in self.singular and x not in self.given:
            return
        self.steps[x] = (
            math.inf if isinstance(x.op, _ONLY_ONCE) else 1 + sum(self.steps[y] for y in x.args)
        )
        if x.op.calls or x.as_written or not self.learned.isdisjoint(x.args):
            self.learned.add(x)

    def _may_repeat(self, x: Value, taken: _Taken) -> bool:
        if isinstance(x.op, ops.Input) or x in self.fields:
            return False
        is_short = self.steps[x] <= _MOST_REPEATED
        if isinstance(x.op, ops.Gather):
            source = x.args[0]
            while isinstance(source.op, ops.Gather) and source not in self.fields:
                source = source.args[0]
            is_formula = not isinstance(source.op, ops.Input) and source not in self.fields
            return is_formula and is_short and x not in self.learned
        is_finer = finest_site([x, taken.condition]) is not x.site
        if is_finer and (x.as_written or not isinstance(x.op, pw.Pointwise)):
            return False
        if x in self.learned:
            # A layer runs a second time only where it may well be infinite, and no one needs that.
            is_short = is_short and x in self.singular and x in self.optional
        return self.readers[x] <= 1 or is_short

    def guarded(self, x: Value, taken: _Taken, is_read: bool = False, depth: int = 0) -> Value:
        """x, unchanged where it is taken. `is_read`: whether a derivative reads its value."""
        self.note(x, x)
        if isinstance(x.op, ops.Gather) and x not in self.singular and not taken.follows(x):
            return x  # a guard on each edge would keep the layers that read it there too
        if x not in self.singular and x not in self.given:
            return x
        # A layer's product and its bias are never parted.
        is_too_deep = depth > _DEEPEST and not isinstance(x.op, ops.Linear)
        if is_too_deep or not self._may_repeat(x, taken):
            return taken.only(x) if is_read else x
        if isinstance(x.op, ops.Gather):
            return self.guarded(self._moved(x), taken, is_read, depth + 1)
        if isinstance(x.op, ops.Reduce):
            fits = taken.condition.width <= x.width and taken.condition.rep.size <= x.rep.size
            taken = (taken if fits else taken.by_row()).on_terms(x)
        elif not isinstance(x.op, pw.Pointwise) and not _keeps_channels(x, taken):
            taken = taken.by_row()
        is_read, args, start = is_read or not _is_affine(x), [], 0
        for number, arg in enumerate(x.args):
            own = (
                taken.on_channels(start, start + arg.width)
                if isinstance(x.op, ops.Concat)
                else taken
            )
            start += arg.width
            if arg.width and number_of(arg) is None and not (x.op is pw.WHERE and number == 0):
                safe = self.guarded(arg, own, is_read, depth + 1)
                is_guarded = safe.op is pw.WHERE and safe.args[0] is own.condition
                arg = own.only(safe) if _is_singular(x) and not is_guarded else safe
            args.append(arg)
        return self._with_arguments(x, args)

    def _moved(self, copy: Value) -> Value:
        """`f(a)_j` as `f(a_j)`."""
        x = copy.args[0]
        if isinstance(x.op, ops.Gather):
            return copy.changed(args=(self._moved(x), copy.args[1]))
        args = (copy.changed(args=(arg, copy.args[1])) if arg.site else arg for arg in x.args)
        return x.changed(args=tuple(args), origin=current_origin())

    def _with_arguments(self, x: Value, args: list[Value]) -> Value:
        if tuple(args) == x.args:
            return x
        if isinstance(x.op, pw.Pointwise | ops.Contract):
            args = build.align(args)
        return x.changed(args=tuple(args), origin=current_origin())


def with_guarded_branches(program: Program) -> Program:
    if not any(x.op is pw.WHERE for x in program.values):
        return program
    guard = _Guard(program)

    def change(old: Value, value: Value) -> Value:
        if value.op is pw.WHERE:
            condition, if_true, if_false = value.args
            if_true = guard.guarded(if_true, _Taken(condition))
            if_false = guard.guarded(if_false, _Taken(condition, if_true=False))
            value = value.changed(args=(condition, if_true, if_false))
        guard.note(old, value)
        return value

    return transform(program, change)
