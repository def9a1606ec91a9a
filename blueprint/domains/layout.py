"""How the caller's tensors become rows, and rows become the caller's tensors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from blueprint.frontend.diagnostics import Refusal
from blueprint.ir import ops
from blueprint.ir.declarations import Argument, Field
from blueprint.ir.graph import Tensor, Value

BATCH_ARGUMENTS = (
    Argument("batch", optional=True, in_data=("batch",)),
    Argument("num_samples", optional=True, in_data=("num_graphs",), annotation="int"),
)


@dataclass(frozen=True)
class PaddedNodes(ops.MakesNodes):
    """(the first input, mask). That input must have so many `axes`."""

    parameter: str
    axes: int


def argument(name: str) -> Value:
    return ops.Argument(name)()


def first_node_input(inputs: Sequence[Field]) -> Field | None:
    return next((x for x in inputs if x.per == "node" and x.kind != "edges"), None)


def has_channel_axis(field: Field) -> bool:
    return field.kind != "category" and field.count is not None


def channel_axes(field: Field) -> int:
    """How many axes follow the node axes in the caller's tensor."""
    has_components = field.kind not in ("category", "cluster", "scalar", "pseudoscalar")
    return [has_channel_axis(field), has_components].count(True)


def required_node_input(inputs: Sequence[Field]) -> Field:
    first = first_node_input(inputs)
    if first is None:
        raise Refusal("this domain needs an input per node, to take its size from")
    return first


class Layout:
    """`node_axes` says where the nodes lie in the caller's tensors. Other sites are rows."""

    def __init__(self, nodes: Value, first_input: str, node_axes: ops.Axes = ops.Axes.ROWS) -> None:
        self.nodes, self.first_input, self.node_axes = nodes, first_input, node_axes
        self.samples = ops.Samples()(nodes)
        self.edge_sets: dict[str, Value] = {}  # by name; the checker adds `edges` inputs

    def _axes(self, field: Field, site: Value) -> ops.Axes:
        if site is self.samples or site.is_edge_set:
            return ops.Axes.ROWS
        if self.node_axes is ops.Axes.CHANNELS_FIRST and not has_channel_axis(field):
            return ops.Axes.PACKED
        return self.node_axes

    def read(self, field: Field, declared: Tensor, site: Value) -> Value:
        op = ops.Input(field.name, declared, has_channel_axis(field), self._axes(field, site))
        return op(argument(field.name), site)

    def output(self, field: Field, declared: Tensor, x: Value) -> Value:
        assert x.site is not None
        return ops.Output(field, declared, self._axes(field, x.site))(x, x.site)

    def write(self, field: Field, declared: Tensor, x: Value) -> Value:
        """The output, from a value of its type and place."""
        if x.place == "node" and x.site is not self.nodes:
            raise Refusal(
                f"{field.name} is on pooled nodes, which have no order that the caller knows",
                f"bring it back with `- unpool: {field.name}`, or pool it over the sample",
            )
        return self.output(field, declared, x)


def padded_layout(inputs: Sequence[Field]) -> Layout:
    """[B, N, ...] with a mask."""
    first = required_node_input(inputs)
    nodes = PaddedNodes(first.name, 2 + channel_axes(first))(argument(first.name), argument("mask"))
    return Layout(nodes, first.name, ops.Axes.PACKED)
