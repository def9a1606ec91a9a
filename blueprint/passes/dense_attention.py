"""Attention over most of a sample's pairs is dense, whatever is added to its scores.

sum(softmax(dot(q_i, k_j) + b) * v_j)   becomes   attention(q, k, v, mask=b)

Pairs and a bias that follow from the nodes' places alone are made once, for the longest sample.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from blueprint.domains.grid.operations import Cells
from blueprint.domains.layout import PaddedNodes
from blueprint.ir import build, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Op, Tensor, Type, Value, walk
from blueprint.ir.ops.constants import number_of
from blueprint.ir.patterns import end_of
from blueprint.ir.rewrite import Context, Rule, rebuilt
from blueprint.ir.traits import Reads
from blueprint.passes.bands import UNBOUNDED, Band
from blueprint.passes.recognise import scaled_dot, weighted_sum

_DERIVED = ops.WithLoops | ops.WithoutLoops | ops.Reversed | ops.EdgesWhere


class LongestSample(ops.MakesNodes):
    """(nodes): one sample, with as many nodes as the longest of theirs."""


@dataclass(frozen=True)
class DenseAttention(Op):
    """(queries, keys, values, nodes, edges), and any bias on those edges. If the edges are
    `shared`, they are the longest sample's, and every other sample has those that fit."""

    heads: int
    scale: float
    dropout: float
    shared: bool
    by_kernel: bool = False
    reads = Reads.ORDER
    stochastic = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[3], args[2].width, args[2].rep)


def _holds_dot(score: Value) -> bool:
    parts = walk([score], stop=lambda x: x.site is not score.site)
    return any(isinstance(x.op, ops.SumBlocks) and scaled_dot(x) for x in parts)


def _terms(score: Value, factor: float = 1) -> Iterator[Value]:
    """They add up to the score times the factor. A bias stays whole, and so keeps its digits."""
    is_split = _holds_dot(score)
    if is_split and score.op in (pw.ADD, pw.SUB):
        yield from _terms(score.args[0], factor)
        yield from _terms(score.args[1], factor if score.op is pw.ADD else -factor)
    elif is_split and score.op in (pw.MUL, pw.DIV) and (number := number_of(score.args[1])):
        yield from _terms(score.args[0], factor * number if score.op is pw.MUL else factor / number)
    else:
        yield score if factor == 1 else build.mul(score, factor)


def _is_dense(edges: Value) -> bool:
    """Whether listing these edges takes a good part of each sample's pairs anyway."""
    while isinstance(edges.op, _DERIVED):
        edges = edges.args[0]
    if isinstance(edges.op, Band):
        return max(edges.op.behind, edges.op.ahead) >= UNBOUNDED
    return isinstance(edges.op, ops.AllPairs | ops.PastPairs)


def _is_padded(nodes: Value) -> bool:
    """A batch of graphs isn't, and padding its small ones to its largest could cost far more."""
    return any(isinstance(x.op, PaddedNodes | Cells) for x in walk([nodes]))


def _follows_places(x: Value) -> bool:
    if x.is_edge_set:
        return _is_dense(x)
    if x.op.rowwise:
        return not x.op.stochastic and (not x.op.calls or isinstance(x.op, ops.Embed))
    return bool(end_of(x)) or isinstance(x.op, ops.Index | ops.OnKept | ops.OnReversed)


def _on_longest_sample(values: Sequence[Value], nodes: Value) -> list[Value] | None:
    new = {nodes: LongestSample()(nodes)}
    for x in walk(values, stop=lambda y: y is nodes or not (y.site or y.is_structure)):
        if not _follows_places(x):
            return None
        new[x] = rebuilt(x, new)
    return [new[x] for x in values]


def _dense_attention(value: Value, context: Context) -> Value | None:
    if not (found := weighted_sum(value, context)) or not _is_dense(edges := value.args[1]):
        return None
    if not _is_padded(nodes := edges.relation.target):
        return None
    score, v, dropout = found
    terms = list(_terms(score))
    dots = [(x, dot) for x in terms if x.width == score.width and (dot := scaled_dot(x))]
    if len(dots) != 1:
        return None
    product, (q, k, scale) = dots[0]
    terms.remove(product)
    own = [edges, build.to_site(functools.reduce(build.add, terms), edges)] if terms else [edges]
    shared = _on_longest_sample(own, nodes)
    # A condition on the data may keep only a few pairs.
    if not shared and not isinstance(edges.op, ops.AllPairs | ops.PastPairs | Band):
        return None
    return DenseAttention(score.width, scale, dropout, bool(shared))(q, k, v, nodes, *shared or own)


_ALGEBRA = "softmax(q_i . k_j + b) v_j over most pairs is scaled_dot_product_attention with a mask"
RULES = (Rule("recognise", _ALGEBRA, _dense_attention),)
