"""Rewrites that sum a kernel's basis at the nodes, where an ordinary matrix then mixes it."""

from __future__ import annotations

from blueprint.domains.mesh import operations as m
from blueprint.groups.coefficients import reassociated
from blueprint.groups.representations import Rep
from blueprint.ir import build, ops
from blueprint.ir.graph import Value
from blueprint.ir.patterns import factors, is_additive, sent
from blueprint.ir.rewrite import Context, Rule
from blueprint.library.equivariant import Features


def _turn_once(value: Value, context: Context) -> Value | None:
    if not (isinstance(value.op, ops.Contract) and value.op.keeps_lengths and len(value.args) == 2):
        return None
    factor, transported = value.args
    if not isinstance(transported.op, m.Transport) or factor.width > 1:
        return None
    angle, x = transported.args
    first, second = reassociated(value.op.coefficients, transported.op.coefficients)
    both = Rep("angle", "transport", 1 + max(index[-1] for index, _ in first))
    return ops.Contract(second, value.op.rep, True)(ops.Contract(first, both)(factor, angle), x)


def _is_only_on_loops(factor: Value) -> bool:
    if isinstance(factor.op, ops.Contract):
        factor = factor.args[0]
    return isinstance(factor.op, m.OnLoops)


def _sum_each_part(value: Value, context: Context) -> Value | None:
    if not is_additive(value):
        return None
    message, edges = value.args
    weight = None
    for factor, rest in factors(message):
        if factor.width == 1 and not factor.rep.has_components and factor.site is edges:
            weight, message = factor, rest
            break
    after = []
    for kind in (ops.Linear, ops.TransposeBlocks):
        if isinstance(message.op, kind):
            after.append(message)
            message = message.args[0]
    if not isinstance(message.op, Features):
        return None

    def summed(part: Value) -> Value:
        x = sent(part.args[-1])
        if x and _is_only_on_loops(part.args[0]):
            return part.op(summed_as_is(part.args[0]), x)
        return summed_as_is(part)

    def summed_as_is(part: Value) -> Value:
        return value.op(part if weight is None else build.mul(weight, part), edges)

    result = message.op(*map(summed, message.args))
    for step in reversed(after):
        result = step.op(result, *step.args[1:])
    return result


RULES = (
    Rule("reassociate", "B(d, transport(x_j)) = C(d t, x_j), for a turn t", _turn_once),
    Rule("recognise", "sum(w * kernel(x_j)) is a few sums and a linear", _sum_each_part),
)
