"""The operations that passes bring in."""

from __future__ import annotations

from typing import Any

from blueprint.backends.torch.code import CONDITIONAL, Code, F, bound, like, rt, this, tokens_of
from blueprint.backends.torch.shortcuts import is_from_degrees
from blueprint.backends.torch.spellings.native import attention_kernel
from blueprint.backends.torch.spellings.table import spelling, spells, unless_default
from blueprint.ir.graph import Value
from blueprint.ir.pullbacks import ByAutograd, ThroughLinearBy, ThroughNorm
from blueprint.passes import calls, labels, matrices, overflow, recognise, reorder, split, unfused
from blueprint.passes.bands import Band
from blueprint.passes.dense_attention import DenseAttention, LongestSample
from blueprint.passes.narrow import MatrixRows
from blueprint.passes.patterns import WhereRead

spells(overflow.Widen, lambda op, x: rt.widened(x))
spells(overflow.Narrow, lambda op, x: x.to(dtype=like.dtype))
spells(WhereRead, lambda op, x, edges: rt.where_read(x, edges, op.end))
spells(ThroughLinearBy, lambda op, g, matrices, label: rt.linear_by(g, label, matrices.mT))
spells(MatrixRows, lambda op, matrix: matrix[op.start : op.stop])
spells(split.EndsCancel, lambda op, *args: rt.ends_cancel(*args))
spells(split.Unless, lambda op, *args: rt.unless(*args))
spells(split.ProductOnEdges, lambda op, *args: rt.product_on_edges(*args))
spells(recognise.OverSample, lambda op, x, nodes, to: to.spread(getattr(nodes, op.how)(x)))
spells(recognise.SampleSize, lambda op, nodes, to: to.spread(nodes.degree(like)))
spells(Band, lambda op, nodes: rt.band_pairs(nodes, op.behind, op.ahead))
spells(unfused.SparseMax, lambda op, x, edges: rt.neighbor_max(x, edges))
spells(unfused.EdgeDot, lambda op, a, b, edges: rt.edge_dot(a, b, edges, op.heads))
spells(unfused.ScaleHeads, lambda op, x, weights: rt.scale_heads(x, weights))
spells(unfused.Split, lambda op, x: x.split_with_sizes(op.widths, -1))
spells(calls.Affine, lambda op, *args: F.linear(*args))
spells(calls.RecordedResult, lambda op, x, recording: recording.result)
spells(calls.RecordedGradient, lambda op, g, recording: recording.pull_back(g))
spells(ThroughNorm, lambda op, g, x, layer, *_: rt.back_through_norm(g, x, layer))
spells(ByAutograd, lambda op, *args: rt.pull_back(op.function, op.described, op.number, *args))


def attention_dropout(op: recognise.Attention | DenseAttention) -> dict[str, Any]:
    return {"dropout": _either(op.dropout, this.training, 0.0)} if op.dropout else {}


def _attention_options(op: recognise.Attention | DenseAttention) -> dict[str, Any]:
    return attention_dropout(op) | ({"kernel": attention_kernel()} if op.by_kernel else {})


@spelling.register
def _attention(op: recognise.Attention, value: Value, *args: Code) -> Code:
    options = unless_default(causal=(op.causal, False), band=(op.band, None))
    options |= _attention_options(op)
    return (rt.attend_in_band if op.band else rt.attend)(
        *args, heads=op.heads, scale=op.scale, **options
    )


@spelling.register
def _dense_attention(op: DenseAttention, value: Value, *args: Code) -> Code:
    options = unless_default(shared=(op.shared, False)) | _attention_options(op)
    return rt.attend_along(*args, heads=op.heads, scale=op.scale, **options)


spells(LongestSample, lambda op, nodes: rt.longest_sample(nodes))


@spelling.register
def _sparse_sum(op: unfused.SparseSum, value: Value, x: Code, edges: Code, *weight: Code) -> Code:
    is_fixed = all(w.width == 1 and is_from_degrees(w) for w in value.args[2:])
    if weight and is_fixed and op.how == "sum" and not value.rep.has_components:
        return rt.fixed_sum(x, edges, *weight)
    return rt.neighbor_sum(x, edges, *weight, **unless_default(mean=(op.how == "mean", False)))


def _either(if_true: object, condition: Code, if_false: object) -> Code:
    parts = [bound(x, CONDITIONAL + 1) for x in (if_true, condition, if_false)]
    return Code(*parts[0], " if ", *parts[1], " else ", *parts[2], precedence=CONDITIONAL)


@spelling.register
def _joined_if(op: unfused.JoinedIf, value: Value, x: Code, term: Code, condition: Code) -> Code:
    return _either(x - term if op.subtracts else x + term, condition, x)


@spelling.register
def _opaque_call(op: calls.OpaqueCall, value: Value, *args: Code) -> Code:
    return spelling(op.call, value, *args)


@spelling.register
def _recording(op: calls.Recording, value: Value, x: Code, layer: Code, *label: Code) -> Code:
    if label:
        return rt.Recording(layer, x, label=label[0])
    call = spelling(op.call, value, Code("x"), Code("layer"))
    if tokens_of(call) == tokens_of(Code("layer")(Code("x"))):
        return rt.Recording(layer, x)
    return rt.Recording(layer, x, Code("lambda layer, x: ", *bound(call)))


@spelling.register
def _sum_by_label(op: labels.SumByLabel, value: Value, *args: Code) -> Code:
    return rt.sum_by_label(*args, **unless_default(mean=(op.how == "mean", False)))


@spelling.register
def _select_at_end(op: labels.SelectAtEnd, value: Value, x: Code, label: Code, edges: Code) -> Code:
    return rt.select_channel(x, label, edges.index if op.end == "i" else edges.sender)


@spelling.register
def _label_counts(op: labels.LabelCounts, value: Value, label: Code, edges: Code) -> Code:
    return rt.label_counts(label, value.width, edges).to(like.dtype)


spells(matrices.SumOfOuter, lambda op, *args: rt.sum_of_outer(*args, mean=op.how == "mean"))
spells(matrices.TimesSampleMatrix, lambda op, *args: rt.times_sample_matrix(*args))
spells(reorder.IfSmallerEnd, lambda op, matrix, edges: rt.if_smaller_end(matrix, edges, op.end))
spells(reorder.LinearIfGiven, lambda op, x, matrix: rt.linear_if_given(x, matrix))
