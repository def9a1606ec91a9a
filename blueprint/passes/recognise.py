"""Edges between all the nodes of a sample are never listed, where a formula can do without.

sum(softmax(dot(q_i, k_j)) * v_j)   becomes   attention(q, k, v)
mean(x_j)                           becomes   the sample's mean of x, on each of its nodes
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Op, Tensor, Type, Value
from blueprint.ir.ops.base import linear_in
from blueprint.ir.ops.constants import number_of
from blueprint.ir.patterns import aggregator, edge_aggregator, factors, received, sent
from blueprint.ir.rewrite import Context, Rule
from blueprint.ir.traits import Reads
from blueprint.passes.bands import UNBOUNDED, Band

_WHOLE = (ops.AllPairs(), ops.CrossPairs())


@dataclass(frozen=True)
class Attention(Op):
    """(queries, keys, values, nodes), and the keys' nodes if those are others: scaled dot-product
    attention within each sample. A `band` has how many places it reaches behind and ahead."""

    heads: int
    scale: float
    dropout: float
    causal: bool
    band: tuple[int, int] | None = None
    by_kernel: bool = False
    reads = Reads.ORDER
    stochastic = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return linear_in(args[2], args[2].width).on(args[3])


@dataclass(frozen=True)
class OverSample(Op):
    """(value, its nodes, the receivers): its aggregate over the sample, on each receiver."""

    how: str
    reads = Reads.ORDER
    sums = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return args[0].tensor.on(args[2])


class SampleSize(Op):
    """(nodes, the receivers)"""

    reads = Reads.SAMPLE
    whole = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[1])


def scaled_dot(score: Value) -> tuple[Value, Value, float] | None:
    """q, k and s, if the score is `s * dot(q_i, k_j)` in each head."""
    scale = 1.0
    while score.op in (pw.MUL, pw.DIV):
        rest, factor = score.args if number_of(score.args[0]) is None else score.args[::-1]
        number = number_of(factor)
        if not number or (score.op is pw.DIV and factor is score.args[0]):
            return None
        score, scale = rest, scale * number if score.op is pw.MUL else scale / number
    for a, b in factors(score.args[0]) if isinstance(score.op, ops.SumBlocks) else ():
        q, k = received(a), sent(b)
        if q and k and q.width == k.width and not (q.rep.has_components or k.rep.has_components):
            # Torch's kernels take the square root of the scale.
            return (q, k, scale) if scale > 0 else None
    return None


def weighted_sum(value: Value, context: Context) -> tuple[Value, Value, float] | None:
    """The scores, v and the rate of dropout, if the value is `sum(softmax(scores) * v_j)`."""
    if edge_aggregator(value) != "sum" or value.rep.has_components:
        return None
    if context.is_shared(message := value.args[0]):
        return None
    for alpha, rest in factors(message):
        v, dropout, chain = sent(rest), 0.0, [alpha]
        if isinstance(alpha.op, ops.RepeatChannels):
            chain.append(alpha := alpha.args[0])
        if isinstance(alpha.op, ops.Dropout):
            dropout = alpha.op.probability
            chain.append(alpha := alpha.args[0])
        if v is None or v.width != value.width or not isinstance(alpha.op, ops.GroupSoftmax):
            continue
        if not any(map(context.is_shared, chain)):
            return alpha.args[0], v, dropout
    return None


def _attention(value: Value, context: Context) -> Value | None:
    if not (found := weighted_sum(value, context)) or not (dot := scaled_dot(found[0])):
        return None
    (score, v, dropout), (q, k, scale), edges = found, dot, value.args[1]
    band = edges.op if isinstance(edges.op, Band) and edges.relation.has_loops else None
    if edges.op not in (*_WHOLE, ops.PastPairs()) and not band:
        return None
    is_causal = edges.op == ops.PastPairs() or band == Band(UNBOUNDED, 0)
    reach = (band.behind, band.ahead) if band and not is_causal else None
    op = Attention(score.width, scale, dropout, is_causal, reach)
    return op(q, k, v, *dict.fromkeys([edges.relation.target, edges.relation.source]))


def _whole_sample(value: Value, context: Context) -> Value | None:
    if not value.args or value.args[-1].op not in _WHOLE:
        return None
    ends = value.args[-1].relation.source, value.args[-1].relation.target
    if isinstance(value.op, ops.Degree):
        return SampleSize()(*ends).changed(is_wide=value.is_wide)
    if (how := aggregator(value)) and (x := sent(value.args[0])):
        return OverSample(how)(x, *ends)
    return None


RULES = (
    Rule(
        "recognise",
        "softmax(q_i . k_j) v_j over a sample is scaled_dot_product_attention",
        _attention,
    ),
    Rule("recognise", "an aggregate of x_j over `all` is one pool for each sample", _whole_sample),
)
