"""The branch that `where` doesn't take adds exactly 0 to every derivative.

    where(d > 0, 1 / d, 0)   becomes   where(d > 0, 1 / where(d > 0, d, 1), 0)

The chain rule multiplies the branch's gradient of 0 by its slope, and 0 times infinity is NaN. So
where a branch isn't taken, whatever could make it infinite is given a 1 to work on.
"""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, replace

from blueprint.ir import build
from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Value, current_origin, walk
from blueprint.ir.program import Program
from blueprint.ir.rewrite import transform
from blueprint.passes.patterns import is_total

_ROUTES = (p.GATHER, p.SPREAD)
_REDUCTIONS = (p.AGGREGATE, p.POOL)
_ONLY_ONCE = (*_REDUCTIONS, p.DROPOUT)
_ACROSS_CHANNELS = (
    *(p.CONCAT, p.SLICE, p.REPEAT, p.TILE, p.SUM_BLOCKS, p.SUM_TILES, p.INNER, p.CROSS),
    *(p.COMPONENTS, p.ON_EACH_COMPONENT, p.SOFTMAX, p.LOG_SOFTMAX, p.LINEAR, p.LAYER_NORM),
    p.SINUSOID,
)
# No derivative of these reads an argument's value.
_AFFINE = (pw.ADD, pw.SUB, pw.NEG, pw.WHERE, p.CONCAT, p.SLICE, p.REPEAT, p.TILE, p.SUM_BLOCKS)

# A formula that others read too is computed again for the branch, if it has at most so many steps.
_MOST_REPEATED = 32
_DEEPEST = 150


def _has_slope(x: Value) -> bool:
    return isinstance(x.op, pw.Pointwise) and not x.op.jumps


def _is_singular(x: Value) -> bool:
    return _has_slope(x) and not is_total(x) and x.op is not pw.INV_LENGTH


def _is_affine(x: Value) -> bool:
    is_scaled = x.op in (pw.MUL, pw.DIV) and any(arg.op is p.LITERAL for arg in x.args)
    return x.op in _AFFINE or (is_scaled and not _is_singular(x))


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
        terms, groups = total.args
        assert terms.site is not None
        condition = build.to_site(self.condition, total.site)
        if total.op is p.AGGREGATE:
            return replace(self, condition=build.gather(condition, groups, "i"))
        return replace(self, condition=build.spread(condition, groups, terms.site))

    def follows(self, copy: Value) -> bool:
        """Whether the condition is decided by the end of the edge that this gather reads."""
        on_edges = walk([self.condition], stop=lambda x: x.place != "edge")
        leaves = [x for x in on_edges if not x.op.rowwise]
        return all(x.op is p.GATHER and x["end"] == copy.attrs.get("end") for x in leaves)


def _keeps_channels(x: Value, taken: _Taken) -> bool:
    """Whether each channel of the condition speaks of one channel of x's arguments."""
    condition = taken.condition
    fits = condition.width == x.width and condition.rep.size == x.rep.size
    return fits and x.op in (p.CONCAT, p.DROPOUT)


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
        # A gradient by a field must see every path from it, so nothing may go around one.
        self.fields = {x.args[1] for x in program.values if x.op.differentiates}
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
        if x.op is p.INPUT and not x.rep.categories:
            self.given.add(x)
        if not (_has_slope(x) or x.op in _ACROSS_CHANNELS + _ROUTES + _ONLY_ONCE):
            return
        if _is_singular(x) or not self.singular.isdisjoint(x.args):
            self.singular.add(x)
        if x.op not in _REDUCTIONS and not self.given.isdisjoint(x.args):
            self.given.add(x)
        if x not in self.singular and x not in self.given:
            return
        self.steps[x] = math.inf if x.op in _ONLY_ONCE else 1 + sum(self.steps[y] for y in x.args)
        if x.op.calls or "as_written" in x.attrs or not self.learned.isdisjoint(x.args):
            self.learned.add(x)

    def _may_repeat(self, x: Value, taken: _Taken) -> bool:
        if x.op is p.INPUT or x in self.fields:
            return False
        is_short = self.steps[x] <= _MOST_REPEATED
        if x.op in _ROUTES:
            source = x.args[0]
            while source.op in _ROUTES and source not in self.fields:
                source = source.args[0]
            is_formula = source.op is not p.INPUT and source not in self.fields
            return is_formula and is_short and x not in self.learned
        is_finer = build.finest_site([x, taken.condition]) is not x.site
        if is_finer and ("as_written" in x.attrs or not isinstance(x.op, pw.Pointwise)):
            return False
        if x in self.learned:
            # A layer runs a second time only where it may well be infinite, and no one needs that.
            is_short = is_short and x in self.singular and x in self.optional
        return self.readers[x] <= 1 or is_short

    def guarded(self, x: Value, taken: _Taken, is_read: bool = False, depth: int = 0) -> Value:
        """x, unchanged where it is taken. `is_read`: whether a derivative reads its value."""
        self.note(x, x)
        if x.op in _ROUTES and x not in self.singular and not taken.follows(x):
            return x  # a guard on each edge would keep the layers that read it there too
        if x not in self.singular and x not in self.given:
            return x
        # A layer's product and its bias are never parted.
        is_too_deep = depth > _DEEPEST and x.op is not p.LINEAR
        if is_too_deep or not self._may_repeat(x, taken):
            return taken.only(x) if is_read else x
        if x.op in _ROUTES:
            return self.guarded(self._moved(x), taken, is_read, depth + 1)
        if x.op in _REDUCTIONS:
            fits = taken.condition.width <= x.width and taken.condition.rep.size <= x.rep.size
            taken = (taken if fits else taken.by_row()).on_terms(x)
        elif not isinstance(x.op, pw.Pointwise) and not _keeps_channels(x, taken):
            taken = taken.by_row()
        is_read, args, start = is_read or not _is_affine(x), [], 0
        for number, arg in enumerate(x.args):
            own = taken.on_channels(start, start + arg.width) if x.op is p.CONCAT else taken
            start += arg.width
            if arg.width and arg.op is not p.LITERAL and not (x.op is pw.WHERE and number == 0):
                safe = self.guarded(arg, own, is_read, depth + 1)
                is_guarded = safe.op is pw.WHERE and safe.args[0] is own.condition
                arg = own.only(safe) if _is_singular(x) and not is_guarded else safe
            args.append(arg)
        return self._with_arguments(x, args)

    def _moved(self, copy: Value) -> Value:
        """`f(a)_j` as `f(a_j)`."""
        x = copy.args[0]
        if x.op in _ROUTES:
            return replace(copy, args=(self._moved(x), copy.args[1]))
        args = tuple(
            replace(copy, args=(arg, copy.args[1]), width=arg.width, rep=arg.rep)
            if arg.site
            else arg
            for arg in x.args
        )
        return replace(x, args=args, site=copy.site, rep=copy.rep, origin=current_origin())

    def _with_arguments(self, x: Value, args: list[Value]) -> Value:
        if tuple(args) == x.args:
            return x
        if isinstance(x.op, pw.Pointwise):
            return replace(build.pointwise(x.op, *args), attrs=x.attrs)
        return replace(x, args=tuple(args), origin=current_origin())


def with_guarded_branches(program: Program) -> Program:
    if not any(x.op is pw.WHERE for x in program.values):
        return program
    guard = _Guard(program)

    def change(old: Value, value: Value) -> Value:
        if value.op is pw.WHERE:
            condition, if_true, if_false = value.args
            if_true = guard.guarded(if_true, _Taken(condition))
            if_false = guard.guarded(if_false, _Taken(condition, if_true=False))
            value = replace(value, args=(condition, if_true, if_false))
        guard.note(old, value)
        return value

    return transform(program, change)
