"""A convolution that takes in the step before or after it. Its layers are still called, unless
they are plain when the model runs."""

from __future__ import annotations

from blueprint.domains.grid import operations as g
from blueprint.domains.grid.calls import conv_as_call
from blueprint.ir import ops
from blueprint.ir.graph import Value
from blueprint.ir.rewrite import Context, Rule


def _is_direct(conv: Value) -> bool:
    """Whether it is just what its layer in torch computes, between scalars."""
    if not isinstance(conv.op, g.Conv) or conv.op.is_shared or conv.rep.has_components:
        return False
    call = conv if conv.op.calls else conv_as_call(conv, g.boundaries_of(conv.args[1]), False)
    is_direct = call is not None and isinstance(call.op, g.Conv) and call.op.is_direct
    return is_direct and len(g.boundaries_of(conv.args[1])) > 1


def _with_norm(value: Value, context: Context) -> Value | None:
    if value.op != ops.BatchNorm() or len(value.args) > 2:
        return None
    conv, norm = value.args
    if not _is_direct(conv) or context.is_shared(conv):
        return None
    return value.changed(op=g.NormedConv(conv.width), args=(*conv.args[:3], norm))


def _is_unpooled(x: Value) -> bool:
    blocks = g.blocks_of(x) if isinstance(x.op, ops.Gather) else None
    return blocks is not None and not g.is_adaptive(blocks) and g.side_of(blocks) > 1


def _after_unpooling(conv: Value, context: Context) -> Value | None:
    op = conv.op
    if not isinstance(op, g.Conv) or op.size == 1 or (op.dilation, op.groups) != (1, 1):
        return None
    x, _, layer, *_ = conv.args
    parts = x.args if isinstance(x.op, ops.Concat) else (x,)
    place = next((n for n, part in enumerate(parts) if _is_unpooled(part)), None)
    if place is None or context.is_shared(x) or not _is_direct(conv):
        return None
    if any(part.site is not x.site or part.rep.has_components for part in parts):
        return None
    coarse, blocks = parts[place].args
    given = (*parts[:place], coarse, *parts[place + 1 :])
    return conv.changed(op=g.UnpooledConv(conv.width, place), args=(layer, blocks, *given))


RULES = (
    Rule("unpool late", "conv(unpool(x)) is a transposed conv of x", _after_unpooling),
    Rule("fold norm", "in inference, batch_norm(conv(x)) is one conv", _with_norm),
)
