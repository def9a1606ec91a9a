"""How the caller's tensors become rows, and rows become the caller's tensors."""

from __future__ import annotations

from collections.abc import Sequence

from blueprint.frontend.diagnostics import Refusal
from blueprint.ir import primitives as p
from blueprint.ir.graph import Primitive, Value
from blueprint.ir.program import Argument, Field
from blueprint.ir.reps import Rep

PADDED_NODES = Primitive("nodes", "padded_nodes({0}, {name!r}, {axes}, {1})", makes="node")

BATCH_ARGUMENTS = (
    Argument("batch", optional=True, in_data=("batch",)),
    Argument("num_samples", optional=True, in_data=("num_graphs",), annotation="int"),
)


def argument(name: str) -> Value:
    return Value(p.ARGUMENT, attrs={"name": name})


def first_node_input(inputs: Sequence[Field]) -> Field | None:
    return next((x for x in inputs if x.per == "node" and x.kind != "edges"), None)


def channel_axes(field: Field) -> int:
    """How many axes follow the node axes in the caller's tensor."""
    if field.kind in ("category", "cluster"):
        return 0
    return (field.count is not None) + (not field.kind.endswith("scalar"))


def required_node_input(inputs: Sequence[Field]) -> Field:
    first = first_node_input(inputs)
    if first is None:
        raise Refusal("this domain needs an input per node, to take its size from")
    return first


class Layout:
    """Node tensors are [N, ...], or if `packed`, have the leading axes of `nodes.shape`."""

    def __init__(self, nodes: Value, first_input: str, packed: bool = False) -> None:
        self.nodes, self.first_input, self.packed = nodes, first_input, packed
        self.samples = Value(p.SAMPLES, (nodes,))
        self.edge_sets: dict[str, Value] = {}  # by name; the checker adds `edges` inputs

    def read(self, field: Field, rep: Rep, site: Value) -> Value:
        packed = self.packed and site is self.nodes
        axes = ["*{1}.shape" if packed else p.rows_of(site, "{1}")]
        if not rep.categories:
            axes += [str(field.count)] * (field.count is not None)
            axes += [str(rep.size)] * rep.has_components
        shape = f"({', '.join(axes)},)"
        if rep.categories:
            form = f"integers({{0}}, {field.name!r}, {shape})"
        else:
            form = f"floats({{0}}, {field.name!r}, {shape}, like)"
        if packed:
            form = f"{{1}}.pack({form})"
        if rep.categories > 0:
            form = f"below({form}, {field.name!r}, {rep.categories})"
        elif not rep.categories and field.count is None:
            form += ".unsqueeze(-1)"
        elif rep.has_components:
            form += ".transpose(-1, -2)"
        width = 1 if rep.categories else field.count or 1
        return Value(p.INPUT, (argument(field.name), site), site, width, rep, {"form": form})

    def write(self, field: Field, x: Value) -> Value:
        """The output, from a value of its type and place."""
        assert x.site is not None
        if x.place == "node" and x.site is not self.nodes:
            raise Refusal(
                f"{field.name} is on pooled nodes, which have no order that the caller knows",
                f"bring it back with `- unpool: {field.name}`, or pool it over the sample",
            )
        form = "{0}"
        if not x.rep.categories and field.count is None:
            form += ".squeeze(-1)"
        elif x.rep.has_components:
            form += ".transpose(-1, -2).contiguous()"
        if self.packed and x.place == "node":
            form = f"{{1}}.unpack({form})"
        return output(field, x, form)


def output(field: Field, x: Value, form: str) -> Value:
    """In `form`, `{0}` is the value and `{1}` its site."""
    assert x.site is not None
    return Value(p.OUTPUT, (x, x.site), x.site, x.width, x.rep, {"form": form, "field": field})


def padded_layout(inputs: Sequence[Field]) -> Layout:
    """[B, N, ...] with a mask."""
    first = required_node_input(inputs)
    attrs = {"name": first.name, "axes": 2 + channel_axes(first)}
    nodes = Value(PADDED_NODES, (argument(first.name), argument("mask")), attrs=attrs)
    return Layout(nodes, first.name, packed=True)
