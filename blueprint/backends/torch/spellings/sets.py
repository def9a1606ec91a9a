"""Node sets, their unions, and the relations between them."""

from __future__ import annotations

from blueprint.backends.torch.code import Code, Use, like, model_like, rt
from blueprint.backends.torch.spellings.table import search_limit, spelling, spells, unless_default
from blueprint.domains.layout import BatchedNodes, PaddedNodes, argument_for
from blueprint.ir import ops
from blueprint.ir.graph import Value
from blueprint.library.searches import NearbyBetween
from blueprint.passes.edge_masks import EdgeMask


def _prefix(op: ops.GivenNodes) -> dict[str, str]:
    return unless_default(prefix=(argument_for(op.nodes.name, ""), ""))


@spelling.register
def _padded(op: PaddedNodes, value: Value, x: Code, mask: Code, *samples: Code) -> Code:
    counted = {"samples": samples[0]} if samples else {}
    return rt.padded_nodes(x, op.parameter, op.axes or 2, mask, **_prefix(op), **counted)


@spelling.register
def _batched(op: BatchedNodes, value: Value, x: Code, *rest: Code) -> Code:
    if op.axes:
        return rt.batched_nodes(x, op.parameter, op.axes, *rest, **_prefix(op))
    return rt.counted_nodes(x, *rest, like, **_prefix(op))


@spelling.register
def counted_samples(op: ops.CountedSamples, value: Value, *args: Code, **options: bool) -> Code:
    end = op.batches + op.padded
    sets = list(args[: op.batches]), list(args[op.batches : end])
    return rt.sample_count(*sets, *args[end:], **options)


@spelling.register
def _edges_where(op: ops.EdgesWhere, value: Value, edges: Code, _: Code) -> Code:
    return rt.SomeEdges(edges, Code(Use(value.args[1], as_mask=True))[:, 0])


@spelling.register
def _nearby_between(op: NearbyBetween, value: Value, union: Code, x: Code, *ends: Code) -> Code:
    return rt.nearby_between(x, op.described, union, **search_limit(op))


spells(ops.FixedNodes, lambda op, size: rt.EqualSamples(size, op.nodes.size, model_like.device))
spells(ops.Union, lambda op, *parts: rt.union_of(*parts))
spells(ops.Join, lambda op, *args: rt.join_parts(args[-1], *args[:-1]))
spells(ops.Only, lambda op, x, union, part: rt.only_part(x, union, op.number))
spells(ops.GivenBetween, lambda op, edges, *ends: rt.given_between(edges, op.parameter, *ends))
spells(ops.CrossPairs, lambda op, *ends: rt.pairs_between(*ends))
spells(ops.Reversed, lambda op, edges: rt.reversed_edges(edges))
spells(ops.WithoutLoops, lambda op, edges: rt.without_loops(edges))
spells(ops.OnKept, lambda op, x, edges: x.index_select(0, edges.kept))
spells(ops.OnReversed, lambda op, x, edges: x)


@spelling.register
def _edge_mask(op: EdgeMask, value: Value, masks: Code, edges: Code) -> Code:
    listed = value.args[1].op
    assert isinstance(listed, ops.GivenEdges)
    return rt.edge_mask(masks, listed.parameter, edges, like)
