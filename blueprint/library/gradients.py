"""`grad`: one primitive while claims are proved, and forward code from then on.

The derivative of an invariant by a field transforms as that field does, since every group here
acts by orthogonal maps and shifts. The energy is an argument, so its own proof comes with it.
"""

from __future__ import annotations

from dataclasses import replace

from blueprint.frontend.diagnostics import Refusal
from blueprint.ir import build
from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Primitive, Value
from blueprint.ir.patterns import is_bias_layer
from blueprint.ir.program import Program
from blueprint.ir.reverse import between, differentiated, gradient
from blueprint.ir.rewrite import transform
from blueprint.library.table import Call, Table

DERIVATIVES = Table()

# Each order multiplies the size of the model.
_HIGHEST_ORDER = 3

GRAD = Primitive("grad", "", equivariant=True, relative=True, differentiates=True)
GRAD_WITH_CORNERS = replace(
    GRAD, ties="at a corner of the energy, such as relu or norm at 0, where its gradient jumps"
)
GRADS = (GRAD, GRAD_WITH_CORNERS)


def _is_offset_of_inputs(x: Value) -> bool:
    """Such a difference is exactly 0 for nodes in one place, however they are moved."""
    ends = [y.args[0] if y.op is p.GATHER else y for y in x.args]
    return x.op is pw.SUB and all(y.op is p.INPUT for y in ends)


def _has_corner(value: Value) -> bool:
    op, x = value.op, value.args[0]
    if op in (pw.ROOT, pw.SQRT):
        is_lifted = x.op is pw.ADD and any((build.number_of(y) or 0) > 0 for y in x.args)
        return not (is_lifted or (x.op is p.INNER and all(map(_is_offset_of_inputs, x.args))))
    if op in (pw.MAXIMUM, pw.MINIMUM):
        return not value.attrs.get("smooth")
    if op in (p.AGGREGATE, p.POOL):
        return value["how"] in ("max", "min", "std")
    return op in (pw.RELU, pw.LEAKY_RELU, pw.ABS, *GRADS)


def _check_operands(energy: Value, x: Value, names: list[str]) -> None:
    if build.numeric(energy).rep.has_components or energy.width != 1:
        scalars = f"norm({names[0]})" if energy.rep.turns else names[0]
        advice = f"write linear({scalars}, 1) in place of {names[0]}"
        raise Refusal(f"an energy is one scalar, not {energy.type_name}", advice)
    if energy.place != "sample":
        raise Refusal(
            f"an energy is per sample, and this one is {'per ' * bool(energy.site)}{energy.place}",
            "sum it in a layer before this one, as in `- pool: {energy: sum(e)}`",
        )
    if build.numeric(x).site is None or build.is_zero(x):
        raise Refusal(
            f"`{names[1]}` is a constant, the same for every sample",
            "differentiate by a field, such as pos",
        )


@DERIVATIVES.add("geometry")
def grad(call: Call, energy: Value, x: Value) -> Value:
    """The derivative of each sample's energy by a field. Works under `no_grad`, and trains."""
    names = [*call.operands, *["energy", "x"][len(call.operands) :]]
    _check_operands(energy, x, names)
    path = between(x, energy)
    if not path and x.op is not p.INPUT:
        raise Refusal(
            f"`{names[0]}` was not computed from this value of `{names[1]}`",
            "name a field that the energy reads; to keep one that later layers assign anew, "
            "copy it first, as in `start: pos`",
        )
    if not path:
        call.warn(f"`{names[0]}` does not depend on `{names[1]}`", "so this gradient is 0")
    elif x.rep.affine and x.op is not p.INPUT:
        call.note(f"is by `{names[1]}` as it was last assigned, not by the input")
    for value in path[1:]:
        if not value.width or (value.op.stochastic and value.op not in (p.DROPOUT, p.BATCH_NORM)):
            what = value.origin.what if value.origin else value.op.name
            raise Refusal(f"grad can't differentiate through {what}")
    order = 1 + max((y["order"] for y in path[1:] if y.op in GRADS), default=0)
    if order > _HIGHEST_ORDER:
        raise Refusal(f"grad can be nested {_HIGHEST_ORDER} deep", kind="limit")
    gradient(energy, x)  # a slope that has no value is refused here, where it has a line
    op = GRAD_WITH_CORNERS if any(map(_has_corner, path[1:])) else GRAD
    rep = replace(x.rep, affine=False, odd=x.rep.odd != energy.rep.odd)
    return Value(op, (energy, x), x.site, x.width, rep, {"order": order})


def with_gradients_written_out(program: Program) -> Program:
    crossed = differentiated(program.values)

    def write_out(old: Value, value: Value) -> Value:
        if value.op is p.DROPOUT and old in crossed:
            # The energy and its derivative must drop the same channels.
            return build.masked(value)
        if is_bias_layer(value) and old in crossed:
            # The derivative takes the layer for a plain shift, which only its weights are.
            return replace(value, attrs={})
        return gradient(*value.args) if value.op in GRADS else value

    return transform(program, write_out)
