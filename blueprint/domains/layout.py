"""How the caller's tensors become rows, and rows become the caller's tensors."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Literal

from blueprint.frontend.diagnostics import Refusal
from blueprint.ir import ops
from blueprint.ir.declarations import OWN, PAIRS, Argument, Field, SetDeclaration
from blueprint.ir.graph import NodeSet, Tensor, Value

BATCH_ARGUMENTS = (
    Argument("batch", optional=True, in_data=("batch",), store=(OWN,)),
    Argument("num_samples", optional=True, in_data=("num_graphs",), annotation="int"),
)
CELL_ARGUMENTS = (
    Argument("cell", optional=True, in_data=("cell",)),
    Argument("pbc", optional=True, in_data=("pbc",)),
)


class PaddedNodes(ops.GivenNodes):
    """(the first input, mask), and perhaps the samples, if another set has counted them."""


class BatchedNodes(ops.GivenNodes):
    """(the first input or the number of nodes, batch, num_samples or the samples)"""

    irregular = True


def argument(name: str) -> Value:
    return ops.Argument(name)()


def argument_for(nodes: str, name: str) -> str:
    """`batch`, for the domain's own set, and `item_batch` for the set `item`."""
    return name if nodes == OWN else f"{nodes}_{name}"


def first_node_input(inputs: Sequence[Field], nodes: str = OWN) -> Field | None:
    return next((x for x in inputs if x.per == nodes and x.kind != "edges"), None)


def has_channel_axis(field: Field) -> bool:
    if field.kind == "category":
        return bool(field.columns)
    return field.count is not None or bool(field.parts)


def channel_axes(field: Field) -> int:
    """How many axes follow the node axes in the caller's tensor."""
    return has_channel_axis(field) + field.component_axes


def component_shape(field: Field, declared: Tensor) -> tuple[int, ...]:
    """The caller's axes for one channel."""
    size = declared.rep.size
    return (math.isqrt(size),) * 2 if field.component_axes == 2 else (size,) * field.component_axes


def required_node_input(inputs: Sequence[Field]) -> Field:
    first = first_node_input(inputs)
    if first is None:
        advice = "declare one with no `per`; a plain vector of features is a set of one node"
        raise Refusal("this domain needs an input per node, to take its size from", advice)
    return first


def padded_nodes(inputs: Sequence[Field], nodes: NodeSet, *samples: Value) -> Value:
    """[B, N, ...] with a mask. With no input, the mask gives the size."""
    first, mask = first_node_input(inputs, nodes.name), argument_for(nodes.name, "mask")
    name, axes = (first.name, 2 + channel_axes(first)) if first else (mask, 0)
    return PaddedNodes(name, axes, nodes)(argument(name), argument(mask), *samples)


def batched_nodes(inputs: Sequence[Field], nodes: NodeSet, samples: Value) -> Value:
    """[N, ...] with each node's sample. With no input, `num_nodes` or that gives the size."""
    first, count = first_node_input(inputs, nodes.name), argument_for(nodes.name, "num_nodes")
    name, axes = (first.name, 1 + channel_axes(first)) if first else (count, 0)
    batch = argument(argument_for(nodes.name, "batch"))
    return BatchedNodes(name, axes, nodes)(argument(name), batch, samples)


class Layout:
    """`node_axes` says where the domain's own nodes lie in the caller's tensors."""

    def __init__(
        self,
        nodes: Value,
        first_input: str,
        node_axes: ops.Axes = ops.Axes.ROWS,
        samples: Value | None = None,
    ) -> None:
        self.nodes, self.first_input, self.node_axes = nodes, first_input, node_axes
        self.samples = samples or ops.Samples()(nodes)
        # By name. The checker adds what the spec declares, but for unions, which follow the scale.
        self.edge_sets: dict[str, Value] = {}
        self.node_sets: dict[str, Value] = {}

    def _is_batch_first(self, nodes: Value) -> bool:
        kinds = nodes.node_set.kinds
        return "graph" not in kinds and ("own" not in kinds or self.node_axes is not ops.Axes.ROWS)

    def _axes(self, field: Field, site: Value) -> ops.Axes:
        if site is self.samples or site.is_edge_set or not self._is_batch_first(site):
            return ops.Axes.ROWS
        if site.node_set.kind == "own" and channel_axes(field):
            return self.node_axes
        return ops.Axes.PACKED

    def read(
        self, field: Field, declared: Tensor, site: Value, within: tuple[int, int] | None = None
    ) -> Value:
        """An input, or the part of a bundle that lies `within` its numbers."""
        axes, components = self._axes(field, site), component_shape(field, declared)
        op = ops.Input(field.name, declared, has_channel_axis(field), axes, components, within)
        return op(argument(field.name), site)

    def output(self, field: Field, declared: Tensor, x: Value) -> Value:
        assert x.site is not None
        return ops.Output(field, declared, self._axes(field, x.site))(x, x.site)

    def knows_order(self, nodes: Value) -> bool:
        """Whether the caller knows the order of the domain's own nodes at this scale."""
        return nodes is self.nodes

    def _require_order(self, field: Field, nodes: Value) -> None:
        parts = nodes.args if isinstance(nodes.op, ops.Union) else [nodes]
        if any(x.node_set.kind == "own" and not self.knows_order(x) for x in parts):
            raise Refusal(
                f"{field.name} is on pooled nodes, which have no order that the caller knows",
                f"bring it back with `- unpool: {field.name}`, or pool it over the sample",
            )
        if len(parts) > 1 and not self._is_batch_first(nodes):
            raise Refusal(
                f"{field.name} is on a union with a graph, which has no tensor of the caller's",
                f"return each part, as in only({field.name}, {parts[0].node_set.name})",
            )

    def write(self, field: Field, declared: Tensor, x: Value) -> Value:
        """The output, from a value of its type and place."""
        assert x.site is not None
        if field.per != PAIRS:
            if x.place == "node":
                self._require_order(field, x.site)
            return self.output(field, declared, x)
        ends = x.site.relation.source, x.site.relation.target
        for nodes in ends:
            self._require_order(field, nodes)
        is_dense = all(map(self._is_batch_first, ends))
        axes = ops.Axes.DENSE_PAIRS if is_dense else ops.Axes.SPARSE_PAIRS
        return ops.Output(field, declared, axes)(x, x.site, *ends)


def counted_samples(
    inputs: Sequence[Field], sets: Mapping[str, SetDeclaration], own: Literal["graph", "set"]
) -> Value:
    """From every set, as the last sample may have no node of some."""
    kinds = {OWN: own} | {name: x.kind for name, x in sets.items() if not (x.size or x.parts)}
    batches = [argument(argument_for(name, "batch")) for name in kinds if kinds[name] == "graph"]
    padded = []
    for name in (name for name in kinds if kinds[name] != "graph"):
        first = first_node_input(inputs, name)
        padded.append(argument(first.name if first else argument_for(name, "mask")))
    given = [argument("num_samples")] if own == "graph" else []
    return ops.CountedSamples(len(batches), len(padded))(*batches, *padded, *given)


def has_given_sets(sets: Mapping[str, SetDeclaration]) -> bool:
    return any(not (x.size or x.parts) for x in sets.values())


def padded_layout(inputs: Sequence[Field], sets: Mapping[str, SetDeclaration]) -> Layout:
    if first_node_input(inputs) or not has_given_sets(sets):
        name = required_node_input(inputs).name
        return Layout(padded_nodes(inputs, NodeSet()), name, ops.Axes.PACKED)
    samples = counted_samples(inputs, sets, "set")
    return Layout(padded_nodes(inputs, NodeSet(), samples), "mask", ops.Axes.PACKED, samples)


def further_nodes(declared: SetDeclaration, inputs: Sequence[Field], samples: Value) -> Value:
    """A declared set that is no union."""
    nodes = NodeSet("node", declared.name, declared.kind, declared.size)
    if declared.kind == "fixed":
        return ops.FixedNodes(nodes)(samples)
    return (padded_nodes if declared.is_padded else batched_nodes)(inputs, nodes, samples)


def further_arguments(declared: SetDeclaration) -> list[Argument]:
    """What a declared set adds to `forward`."""
    store = (declared.name,)
    mask, batch, count = (argument_for(declared.name, x) for x in ("mask", "batch", "num_nodes"))
    if declared.is_padded:
        return [Argument(mask, optional=True, in_data=(mask,))]
    if declared.kind != "graph":
        return []
    return [
        Argument(batch, optional=True, in_data=("batch",), store=store),
        Argument(count, True, ("num_nodes",), only_if_used=True, annotation="int", store=store),
    ]
