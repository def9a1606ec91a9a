"""Hoist and split before `grad` is written out, so that the way back is on the nodes too."""

from __future__ import annotations

from dataclasses import dataclass

from blueprint.ir import build
from blueprint.ir import pointwise as pw
from blueprint.ir.account import Firing
from blueprint.ir.graph import Op, Value
from blueprint.ir.patterns import end_of
from blueprint.ir.program import Program
from blueprint.ir.reverse import differentiated
from blueprint.ir.rewrite import rewrite, transform
from blueprint.passes import hoist, split
from blueprint.passes.patterns import WhereRead, may_be_infinite


@dataclass(frozen=True)
class _GradField(Op):
    """(value): itself. No rule looks through it, and so none opens a path around it."""

    number: int  # so that it is merged with no other


def _guarded(program: Program) -> Program:
    """Work that moves to the nodes also runs on those without edges. Their gradient must stay 0,
    even if they hold a NaN."""
    numbers = {x: number for number, x in enumerate(program.grad_fields)}
    crossed = differentiated(program.values)

    def is_at_risk(gather: Value) -> bool:
        x, edges = gather.args
        return not edges.relation.has_loops and (gather in crossed or may_be_infinite(x))

    def guard(old: Value, x: Value) -> Value:
        if (end := end_of(old)) and is_at_risk(old):
            x = x.changed(args=(WhereRead(end)(*x.args), x.args[1]))
        return _GradField(numbers[old])(x) if old in numbers else x

    return transform(program, guard)


def _without_idle_guards(_: Value, x: Value) -> Value:
    """The fields' marks go, and so does each guard that no work has moved behind."""
    if isinstance(x.op, _GradField):
        # A copy, since the rewrite has merged what lies inside with any value that equals it.
        return x.args[0].changed()
    if (end := end_of(x)) and x.args[0].op == WhereRead(end) and x.args[0].args[1] is x.args[1]:
        return x.changed(args=x.args[0].args)
    return x


def _guard_as_formula(_: Value, x: Value) -> Value:
    """A formula joins the loops over the nodes, and all layers share its mask."""
    if not isinstance(x.op, WhereRead):
        return x
    is_read = x.op(build.to_site(build.literal(1), x.site), x.args[1])
    return build.pointwise(pw.WHERE, is_read, x.args[0], 0)


def with_work_on_nodes(program: Program) -> tuple[Program, list[Firing]]:
    program, firings = rewrite(_guarded(program), (*hoist.RULES, *split.DIFFERENTIABLE_RULES))
    return transform(transform(program, _without_idle_guards), _guard_as_formula), firings
