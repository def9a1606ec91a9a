"""Work on edges that only one end decides is done once for each node."""

from __future__ import annotations

from dataclasses import replace

from blueprint.ir import build
from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Value
from blueprint.ir.patterns import is_learned_sum
from blueprint.ir.rewrite import Rule, Shared
from blueprint.passes.patterns import is_total, source


def _is_of_sample(x: Value) -> bool:
    return x.op is p.SPREAD and x.args[0].place == "sample"


def _hoist(value: Value, shared: Shared) -> Value | None:
    edges = value.site
    if edges is None or value.place != "edge" or value.op in (p.REPEAT, p.TILE, p.BROADCAST):
        return None
    # It will also run on nodes that send nothing, from where a NaN would reach the gradient.
    if not value.op.rowwise or value.op.stochastic or not is_total(value):
        return None
    on_edges = [arg for arg in value.args if arg.site is not None]
    gathers = [arg for arg in on_edges if arg.op is p.GATHER]
    if not gathers or any(arg.op not in (p.GATHER, p.BROADCAST) for arg in on_edges):
        return None
    # Both ends of an edge lie in one sample.
    ends = {x["end"] for x in gathers if not _is_of_sample(x.args[0])} or {"i"}
    if len(ends) > 1:
        return None
    args = tuple(build.to_site(source(x), edges.site) if x.site else x for x in value.args)
    on_nodes = replace(value, args=args, site=edges.site, rep=replace(value.rep, far=False))
    return build.gather(on_nodes, edges, ends.pop())


def _with_constant(x: Value, constant: Value, shared: Shared, depth: int = 6) -> Value | None:
    if shared(x) or depth == 0 or x.width < constant.width or x.rep.size < constant.rep.size:
        return None
    if x.op is p.GATHER and not shared(x.args[0]) and is_learned_sum(x):
        return build.gather(build.add(x.args[0], constant), x.args[1], x["end"])
    if x.op is pw.ADD and (left := _with_constant(x.args[0], constant, shared, depth - 1)):
        return build.add(left, x.args[1])
    return None


def _hoist_bias(value: Value, shared: Shared) -> Value | None:
    if value.op is pw.ADD and value.place == "edge" and value.args[1].site is None:
        return _with_constant(value.args[0], value.args[1], shared)
    return None


RULES = (
    Rule("hoist", "f(x_j) = f(x)_j", _hoist),
    Rule("hoist", "(x_i + y) + b = (x + b)_i + y", _hoist_bias),
)
