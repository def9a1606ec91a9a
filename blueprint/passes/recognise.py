"""Patterns that torch has a better way to compute."""

from __future__ import annotations

from dataclasses import replace

from blueprint.ir import build
from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Primitive, Value
from blueprint.ir.patterns import factors, is_additive, received, sent
from blueprint.ir.rewrite import Rule, Shared
from blueprint.passes.patterns import split_weight


def _attend(value: Value) -> str:
    options = ", causal=True" * value["causal"] + ", dropout={p} * self.training" * bool(value["p"])
    return "attend({0}, {1}, {2}, {3}, heads={heads}, scale={scale}" + options + ")"


def _sparse_sum(value: Value) -> str:
    options = ", {2}" * (len(value.args) > 2) + ", mean=True" * (value["how"] == "mean")
    return "neighbor_sum({0}, {1}" + options + ")"


ATTEND = Primitive("attend", _attend, stochastic=True)  # (queries, keys, values, nodes)
OVER_SAMPLE = Primitive("over_sample", "{1}.spread({1}.{how}({0}))", sums=True)
SAMPLE_SIZE = Primitive("sample_size", "{0}.spread({0}.degree(like))", whole=True)
SPARSE_SUM = Primitive("m", _sparse_sum, sums=True)  # (value, edges, weight if any)
SPARSE_MAX = Primitive("m", "neighbor_max({0}, {1})")
EDGE_DOT = Primitive("dots", "edge_dot({0}, {1}, {2}, {heads})", sums=True)  # (at i, at j, edges)
SCALE_HEADS = Primitive("scale_heads", "scale_heads({0}, {1})", rowwise=True, total=True)


def _scaled_dot(score: Value) -> tuple[Value, Value, float] | None:
    """q, k and s, if the score is `s * dot(q_i, k_j)` in each head."""
    scale = 1.0
    while score.op in (pw.MUL, pw.DIV):
        rest, factor = score.args[::-1] if score.args[0].op is p.LITERAL else score.args
        number = build.number_of(factor)
        if not number or (score.op is pw.DIV and factor is score.args[0]):
            return None
        score, scale = rest, scale * number if score.op is pw.MUL else scale / number
    for a, b in factors(score.args[0]) if score.op is p.SUM_BLOCKS else ():
        q, k = received(a), sent(b)
        if q and k and q.width == k.width and not (q.rep.has_components or k.rep.has_components):
            # Torch's kernels take the square root of the scale.
            return (q, k, scale) if scale > 0 else None
    return None


def _attention(value: Value, shared: Shared) -> Value | None:
    if value.op is not p.AGGREGATE or value["how"] != "sum" or value.rep.has_components:
        return None
    message, edges = value.args
    if edges.op not in (p.ALL, p.PAST) or shared(message):
        return None
    for alpha, rest in factors(message):
        v, chance, chain = sent(rest), 0.0, [alpha]
        if alpha.op is p.REPEAT:
            chain.append(alpha := alpha.args[0])
        if alpha.op is p.DROPOUT:
            chance = alpha["p"]
            chain.append(alpha := alpha.args[0])
        if v is None or v.width != value.width or alpha.op is not p.GROUP_SOFTMAX:
            continue
        if not any(map(shared, chain)) and (found := _scaled_dot(alpha.args[0])):
            q, k, scale = found
            attrs = {
                "heads": alpha.width,
                "scale": scale,
                "p": chance,
                "causal": edges.op is p.PAST,
            }
            return Value(ATTEND, (q, k, v, edges.args[0]), value.site, v.width, v.rep, attrs)
    return None


def _whole_sample(value: Value, shared: Shared) -> Value | None:
    if value.op is p.DEGREE and value.args[0].op is p.ALL:
        return Value(SAMPLE_SIZE, value.args[0].args, value.site, 1, attrs=value.attrs)
    if value.op is p.AGGREGATE and value.args[1].op is p.ALL and (x := sent(value.args[0])):
        nodes = value.args[1].args[0]
        return build.like(x, OVER_SAMPLE, nodes, rep=value.rep, how=value["how"])
    return None


def _sparse_product(value: Value, shared: Shared) -> Value | None:
    if not is_additive(value) or shared(value.args[0]):
        return None
    weight, rest = split_weight(value.args[0], shared)
    edges = value.args[1]
    if weight is None and rest.op is SCALE_HEADS and not shared(rest):
        rest, weight = rest.args
    x = sent(rest)
    if x is None or (shared(rest) and (weight is None or weight.width == 1)):
        return None
    weights = () if weight is None else (build.to_site(weight, edges),)
    return build.like(x, SPARSE_SUM, edges, *weights, rep=value.rep, how=value["how"])


def _sparse_max(value: Value, shared: Shared) -> Value | None:
    if value.op is not p.AGGREGATE or value["how"] != "max" or value.rep.has_components:
        return None
    x = sent(value.args[0])
    return x and replace(value, op=SPARSE_MAX, args=(x, value.args[1]))


def _edge_dot(value: Value, shared: Shared) -> Value | None:
    if value.op is not p.SUM_BLOCKS or value.rep.has_components or shared(value.args[0]):
        return None
    for left, right in factors(value.args[0]):
        a, b = received(left), sent(right)
        if a and b and a.width == b.width:
            return replace(
                value, op=EDGE_DOT, args=(a, b, left.args[1]), attrs={"heads": value.width}
            )
    return None


def _heads(value: Value, shared: Shared) -> Value | None:
    for weights, x in factors(value):
        is_plain = weights.site is x.site and not (
            weights.rep.has_components or x.rep.has_components
        )
        if weights.op is p.REPEAT and x.width == weights.width and is_plain:
            return build.like(x, SCALE_HEADS, weights.args[0], rep=value.rep)
    return None


RULES = (
    Rule(
        "recognise",
        "softmax(q_i . k_j) v_j over a sample is scaled_dot_product_attention",
        _attention,
    ),
    Rule("recognise", "an aggregate of x_j over `all` is one pool for each sample", _whole_sample),
)

# Generated kernels do better than these.
UNFUSED_RULES = (
    Rule("recognise", "sum(w * x_j) is a sparse product", _sparse_product),
    Rule("recognise", "max(x_j) runs on blocks of edges", _sparse_max),
    Rule("recognise", "dot(a_i, b_j) runs on blocks of edges", _edge_dot),
    Rule("recognise", "a weight for each head broadcasts over its channels", _heads),
)
