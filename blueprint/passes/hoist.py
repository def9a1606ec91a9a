"""Work on edges that only one end decides is done once for each node.

relu(linear(x_j))   becomes   relu(linear(x))_j
"""

from __future__ import annotations

from blueprint.ir import build, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Value
from blueprint.ir.patterns import end_of, is_learned_sum
from blueprint.ir.rewrite import Context, Rule
from blueprint.passes.patterns import is_total, source


def _is_of_sample(x: Value) -> bool:
    return isinstance(x.op, ops.Gather) and x.args[0].place == "sample"


def _hoist(value: Value, context: Context) -> Value | None:
    edges = value.site
    if edges is None or not edges.is_edge_set or not value.op.rowwise or value.op.stochastic:
        return None
    # A wider copy is cheaper on the edges. Work that may be infinite would also run on nodes that
    # send nothing, from where a NaN would reach the gradient.
    if isinstance(value.op, ops.RepeatChannels | ops.Tile | ops.Broadcast) or not is_total(value):
        return None
    on_edges = [arg for arg in value.args if arg.site is not None]
    gathers = [arg for arg in on_edges if end_of(arg)]
    if not gathers or not all(isinstance(x.op, ops.Gather | ops.Broadcast) for x in on_edges):
        return None
    # Both ends of an edge lie in one sample.
    ends = {end_of(x) for x in gathers if not _is_of_sample(x.args[0])} or {"i"}
    if len(ends) > 1:
        return None
    end = ends.pop() or "i"
    nodes = edges.relation.target if end == "i" else edges.relation.source

    def on_nodes(x: Value) -> Value:
        x = source(x)
        return build.to_site(x.args[0] if x.site is not nodes and _is_of_sample(x) else x, nodes)

    args = tuple(on_nodes(x) if x.site else x for x in value.args)
    return build.gather(value.changed(args=args), edges, end)


def _with_constant(x: Value, constant: Value, context: Context, depth: int = 6) -> Value | None:
    if context.is_shared(x) or not depth or x.width < constant.width:
        return None
    if x.rep.size < constant.rep.size:
        return None
    if end_of(x) and not context.is_shared(x.args[0]) and is_learned_sum(x):
        return x.op(build.add(x.args[0], constant), x.args[1])
    if x.op is pw.ADD and (left := _with_constant(x.args[0], constant, context, depth - 1)):
        return build.add(left, x.args[1])
    return None


def _hoist_bias(value: Value, context: Context) -> Value | None:
    if value.op is pw.ADD and value.place == "edge" and value.args[1].site is None:
        return _with_constant(value.args[0], value.args[1], context)
    return None


RULES = (
    Rule("hoist", "f(x_j) = f(x)_j", _hoist),
    Rule("hoist", "(x_i + y) + b = (x + b)_i + y", _hoist_bias),
)
