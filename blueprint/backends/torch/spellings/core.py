"""Constants, the caller's tensors, relations, and calls of layers."""

from __future__ import annotations

from typing import Any

from blueprint.backends.torch.code import (
    Code,
    Definition,
    F,
    as_code,
    helper,
    like,
    model_like,
    rt,
    starred,
    this,
    torch,
)
from blueprint.backends.torch.shortcuts import is_from_degrees
from blueprint.backends.torch.spellings.table import (
    as_fields,
    layer_at,
    norm_caller,
    rows_of,
    spelling,
    spells,
    unless_default,
)
from blueprint.domains.layout import channel_axes, component_shape
from blueprint.ir import loops, ops
from blueprint.ir.graph import Value

spells(ops.Literal, lambda op: as_code(op.number))
spells(ops.Range, lambda op: torch.arange(op.width, dtype=like.dtype, device=like.device))
spells(ops.Weight, lambda op, layer: getattr(layer, op.attribute))
spells(ops.Pick, lambda op, results: results[op.number])


@spelling.register
def _numbers(op: ops.Numbers, value: Value) -> Code:
    numbers = Code(Definition("NUMBERS", as_code(op.numbers)))
    return rt.numbers_like(numbers, like)


@spelling.register
def _submodule(op: ops.Submodule, value: Value, *counters: Code) -> Code:
    rounds = iter(counters)
    return layer_at([next(rounds) if key is None else key for key in op.path])


@spelling.register
def _zeros(op: ops.Zeros, value: Value) -> Code:
    return (
        like.new_zeros(op.rep.size, op.width) if op.rep.has_components else like.new_zeros(op.width)
    )


@spelling.register
def _broadcast(op: ops.Broadcast, value: Value, x: Code, site: Code) -> Code:
    others = (-1, -1) if value.rep.has_components else (-1,)
    return x.expand(rows_of(value.args[1]), *others)


def _input_shape(op: ops.Input, site: Value) -> tuple[Any, ...]:
    channels = [op.type.width] if op.has_channel_axis else []
    if op.axes in (ops.Axes.CHANNELS_FIRST, ops.Axes.AS_GIVEN):
        return as_code(site).size, *channels, *op.components, starred(as_code(site).shape[1:])
    rows = starred(as_code(site).shape) if op.axes is ops.Axes.PACKED else rows_of(site)
    return rows, *channels, *op.components


def _channel_places(axes: int) -> tuple[Any, Any]:
    """Where so many axes lie in an image, and where they lie in rows."""
    return (1, -1) if axes == 1 else (tuple(range(1, axes + 1)), tuple(range(-axes, 0)))


@spelling.register
def _input(op: ops.Input, value: Value, argument: Code, site: Code) -> Code:
    shape = _input_shape(op, value.args[1])
    if value.categories:
        x = rt.integers(argument, op.parameter, shape)
    else:
        x = rt.floats(argument, op.parameter, shape, like)
    if op.axes is ops.Axes.AS_GIVEN:
        return x
    if op.axes is ops.Axes.CHANNELS_FIRST:
        x = x.movedim(*_channel_places(op.has_channel_axis + len(op.components)))
    if op.axes is ops.Axes.PACKED and value.categories > 0 and not op.type.columns:
        return rt.real_labels(x, op.parameter, value.categories, site)
    if op.axes is not ops.Axes.ROWS:
        x = site.pack(x)
    if op.type.columns:
        return rt.columns_below(x, op.parameter, op.type.columns)
    if value.categories:
        return rt.below(x, op.parameter, value.categories) if value.categories > 0 else x
    if len(op.components) > value.rep.has_components:
        x = x.flatten(-2) if op.has_channel_axis or value.rep.has_components else x[:, 0]
    if not op.has_channel_axis:
        return x.unsqueeze(-1)
    return x.mT if value.rep.has_components else x


def part_of_bundle(part: Value, whole: Value, start: int) -> Code:
    x = as_code(whole)[:, start : start + part.width * part.rep.size]
    return x.unflatten(1, (-1, part.rep.size)).mT if part.rep.has_components else x


@spelling.register
def _flat(op: ops.Flat, value: Value, *parts: Code) -> Code:
    pairs = zip(value.args, parts, strict=True)
    # Counted from the end, since a `param` has no axis of rows.
    flat = [code.mT.flatten(-2) if x.rep.has_components else code for x, code in pairs]
    return torch.cat(flat, -1)


@spelling.register
def _output(op: ops.Output, value: Value, x: Code, site: Code, *ends: Code) -> Code:
    if op.is_copied:
        x = x.clone()
    if op.axes is ops.Axes.AS_GIVEN:
        return x.contiguous()
    if op.field.count is None and not op.field.parts:
        x = x.squeeze(-1)
    elif value.rep.has_components:
        x = x.mT.contiguous()
    if op.field.component_axes > value.rep.has_components:
        x = (
            x.unflatten(-1, component_shape(op.field, value.tensor))
            if value.rep.has_components
            else x[..., None]
        )
    if op.axes is ops.Axes.SPARSE_PAIRS:
        return rt.sparse_pairs(x, site)
    if op.axes is ops.Axes.DENSE_PAIRS:
        return rt.dense_pairs(x, site, *ends)
    if op.axes is not ops.Axes.ROWS:
        x = site.unpack(x)
    if op.axes is ops.Axes.CHANNELS_FIRST:
        return x.movedim(*reversed(_channel_places(channel_axes(op.field)))).contiguous()
    return x


@spelling.register
def _given_edges(op: ops.GivenEdges, value: Value, edges: Code, nodes: Code, *batch: Code) -> Code:
    return (rt.checked_edges if batch else rt.given_edges)(edges, op.parameter, nodes, *batch)


@spelling.register
def _gather(op: ops.Gather, value: Value, x: Code, relation: Code) -> Code:
    if value.place != "edge":
        return relation.spread(x)
    if is_from_degrees(value):
        # With no gradient to add up, plain indexing will do.
        return x[relation.index if op.end == "i" else relation.sender]
    return getattr(relation, f"at_{op.end}")(x)


@spelling.register
def _degree(op: ops.Degree, value: Value, relation: Code) -> Code:
    if value.is_wide and value.args[0].is_edge_set:
        dtype = torch.promote_types(model_like.dtype, torch.float32)
        return relation.counts().to(dtype).unsqueeze(-1)
    return relation.degree(like)


spells(ops.Samples, lambda op, nodes: nodes.size)
spells(ops.Membership, lambda op, partition, fine, coarse: partition)
spells(ops.WithLoops, lambda op, edges: edges.with_loops())
spells(ops.AllPairs, lambda op, x: rt.all_pairs(x) if op.with_self else rt.all_pairs(x, "others"))
spells(ops.PastPairs, lambda op, nodes: rt.all_pairs(nodes, "past"))
spells(ops.Extend, lambda op, x, edges, fill: edges.extend(x, fill))
spells(ops.DropLoops, lambda op, x, edges: x[: edges.rows])
spells(ops.Reduce, lambda op, x, relation: getattr(relation, op.how)(x))
spells(ops.SumAtSender, lambda op, x, edges: rt.sum_at_sender(x, edges))
spells(ops.GroupSoftmax, lambda op, x, relation: relation.softmax(x))
spells(ops.Centred, lambda op, x, relation: rt.centred(x, relation))
spells(ops.IsExtreme, lambda op, x, relation: rt.is_largest(x if op.how == "max" else -x, relation))
spells(ops.Flatten, lambda op, x, relation: relation.concatenate(x, op.count, op.blamed))
spells(ops.Index, lambda op, nodes: nodes.rank().to(like.dtype).unsqueeze(-1))

spells(ops.LayerCall, lambda op, x, layer: layer(x))
spells(ops.LinearBy, lambda op, x, layer, label: layer(x, label))
spells(ops.CellStep, lambda op, x, layer: rt.cell_step(layer, x, *op.widths))
spells(ops.Rank, lambda op, nodes: nodes.rank())
spells(ops.CallConstant, lambda op, layer: layer())
spells(ops.Recur, lambda op, x, rows, layer: rows.recur(layer, x))
spells(ops.Noise, lambda op, nodes: rt.noise(nodes.rows, op.width, like, this.training))


@spelling.register
def _call_linear(op: ops.CallLinear, value: Value, x: Code, layer: Code) -> Code:
    if op.groups > 1:
        return rt.call_in_groups(layer, x, op.groups)
    return layer(x) if value.args[0].site else layer(x[None])[0]


@spelling.register
def _group_linear(op: ops.GroupLinear, value: Value, x: Code, layer: Code, *label: Code) -> Code:
    is_constant = value.site is None and value.width
    return as_fields(layer(x[None])[0] if is_constant else layer(x, *label), value)


@spelling.register
def _call_supplied(op: ops.CallSupplied, value: Value, x: Code, layer: Code) -> Code:
    if value.site is None and value.width:
        return rt.call_supplied(layer, op.module, x[None], op.outputs)[0]
    return rt.call_supplied(layer, op.module, x, op.outputs)


@spelling.register
def _batch_norm(op: ops.BatchNorm, value: Value, x: Code, layer: Code, *steps: Code) -> Code:
    if op.kind:
        return norm_caller(value)(layer, helper(op.kind), x, *steps)
    return layer(x.flatten(0, 1)).view_as(x) if value.rep.has_components else layer(x)


@spelling.register
def _dropout(op: ops.Dropout, value: Value, x: Code) -> Code:
    drop = rt.drop_whole if value.rep.has_components else F.dropout
    return drop(x, op.probability, this.training)


@spelling.register
def _dropout_mask(op: ops.DropoutMask, value: Value, site: Code) -> Code:
    return rt.dropout_mask(rows_of(value.args[0]), op.width, op.probability, like, this.training)


def _margin(op: ops.WithoutResidue | ops.IsMoreThanResidue | ops.ResidueShare) -> dict[str, int]:
    return unless_default(epsilons=(op.epsilons, None))


def _at_end(op: ops.CleanGradient | ops.WithoutCancelling, relation: Code) -> Code:
    return relation.by_sender() if op.end == "j" else relation


@spelling.register
def _is_more(op: ops.IsMoreThanResidue, value: Value, total: Code, terms: Code) -> Code:
    return rt.has_cancelled(total, terms, **_margin(op)).logical_not().to(like.dtype)


spells(ops.WithoutResidue, lambda op, *args: rt.without_residue(*args, **_margin(op)))
spells(ops.ResidueShare, lambda op, *sources: rt.share_for(*sources, **_margin(op)))
spells(ops.Lengths, lambda op, x: rt.lengths(x))
spells(ops.CleanGradient, lambda op, x, pairs: rt.with_clean_gradient(x, _at_end(op, pairs)))
spells(ops.WithoutCancelling, lambda op, x, pairs: rt.without_cancelling(x, _at_end(op, pairs)))


@spelling.register
def _of_round(op: loops.OfRound, value: Value, saved: Code, *counter: Code) -> Code:
    if op.number is not None:
        return saved[op.number]
    if op.shift:
        return saved[counter[0] + op.shift if op.shift > 0 else counter[0] - -op.shift]
    return saved[counter[0]]
