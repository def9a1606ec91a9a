"""Torch's best calls for the work on edges that no kernel has taken. None stores a message.

sum(w * x_j)   becomes   a sparse product
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

from blueprint.groups.coefficients import with_first_fixed
from blueprint.groups.representations import SCALAR
from blueprint.ir import build, loops, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.account import Firing
from blueprint.ir.graph import Op, Tensor, Type, Value
from blueprint.ir.ops.base import RowOp
from blueprint.ir.patterns import aggregator, edge_aggregator, factors, is_additive, received, sent
from blueprint.ir.program import Program
from blueprint.ir.rewrite import Context, Rule, rewrite, transform
from blueprint.ir.traits import Reads
from blueprint.passes.patterns import split_weight, weighted
from blueprint.passes.split import ProductOnEdges


class OverNeighbors(Op):
    reads = Reads.NEIGHBORS

    def result_type(self, args: Sequence[Value]) -> Type:
        return args[0].tensor.on(args[1].relation.target)


@dataclass(frozen=True)
class SparseSum(OverNeighbors):
    """(node value, edges), and perhaps a weight for each edge and head."""

    how: str  # sum or mean
    sums = True


class SparseMax(OverNeighbors):
    """(node value, edges)"""


@dataclass(frozen=True)
class EdgeDot(Op):
    """(the value at i, the value at j, edges)"""

    heads: int
    reads = Reads.LINKED_ROW
    sums = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[2], self.heads)


class ScaleHeads(RowOp):
    """(value, a weight for each contiguous block of its channels)"""


@dataclass(frozen=True)
class JoinedIf(Op):
    """(value, term, whether to add it)"""

    subtracts: bool
    reads = Reads.LINKED_ROW


@dataclass(frozen=True)
class Split(ops.SeveralResults):
    """(value): its channels, in parts of these widths."""

    widths: tuple[int, ...]
    reads = Reads.LINKED_ROW

    def type_of_result(self, args: Sequence[Value], number: int) -> Type:
        return args[0].tensor._replace(width=self.widths[number])


def _sparse_product(value: Value, context: Context) -> Value | None:
    if not is_additive(value) or context.is_shared(value.args[0]):
        return None
    weight, rest = split_weight(value.args[0], context)
    edges = value.args[1]
    if weight is None and isinstance(rest.op, ScaleHeads) and not context.is_shared(rest):
        rest, weight = rest.args
    x = sent(rest)
    if x is None or (context.is_shared(rest) and (weight is None or weight.width == 1)):
        return None
    weights = () if weight is None else (build.to_site(weight, edges),)
    return SparseSum(str(aggregator(value)))(x, edges, *weights)


def _sparse_turn(value: Value, context: Context) -> Value | None:
    """Each component of the factor weighs a sum of its own, and the nodes do the rest."""
    if not is_additive(value) or context.is_shared(value.args[0]):
        return None
    weight, rest = split_weight(value.args[0], context)
    op, edges = rest.op, value.args[1]
    if not (isinstance(op, ops.Contract) and op.keeps_lengths and len(rest.args) == 2):
        return None
    factor, x = build.to_site(rest.args[0], edges), sent(rest.args[1])
    if x is None or factor.width > 1:
        return None
    terms = []
    for n in range(factor.rep.size):
        own = ops.Contract((((n, 0), 1),), SCALAR)(factor) if factor.rep.has_components else factor
        total = SparseSum(str(aggregator(value)))(x, edges, weighted(weight, own))
        if coefficients := with_first_fixed(op.coefficients, n):
            terms.append(ops.Contract(coefficients, op.rep)(total))
    return reduce(build.add, terms)


def _sparse_max(value: Value, context: Context) -> Value | None:
    if edge_aggregator(value) != "max" or value.rep.has_components:
        return None
    x = sent(value.args[0])
    return x and SparseMax()(x, value.args[1])


def _edge_dot(value: Value, context: Context) -> Value | None:
    if not isinstance(value.op, ops.SumBlocks) or value.rep.has_components:
        return None
    for left, right in factors(value.args[0]):
        a, b = received(left), sent(right)
        if a and b and a.width == b.width and not context.is_shared(value.args[0]):
            return EdgeDot(value.width)(a, b, left.args[1])
    return None


def _heads(value: Value, context: Context) -> Value | None:
    for weights, x in factors(value):
        fits = (weights.site, weights.width) == (x.site, x.width) and not value.rep.has_components
        if fits and isinstance(weights.op, ops.RepeatChannels):
            return ScaleHeads()(x, weights.args[0])
    return None


def _skip_zeros(value: Value, context: Context) -> Value | None:
    if value.op not in (pw.ADD, pw.SUB) or not isinstance(value.args[1].op, ProductOnEdges):
        return None
    rest, product = value.args
    if (rest.site, rest.width, rest.rep.size) != (value.site, value.width, value.rep.size):
        return None
    return JoinedIf(subtracts=value.op is pw.SUB)(rest, product, product.args[0])


RULES = (
    Rule("recognise", "sum(w * x_j) is a sparse product", _sparse_product),
    Rule("recognise", "the sum of a turned x_j is a sparse product for each part", _sparse_turn),
    Rule("recognise", "max(x_j) runs on blocks of edges", _sparse_max),
    Rule("recognise", "dot(a_i, b_j) runs on blocks of edges", _edge_dot),
    Rule("recognise", "a weight for each head broadcasts over its channels", _heads),
    Rule("split", "x + 0 = x, where no edge's ends cancel", _skip_zeros),
)


def _cuts(program: Program) -> dict[Value, list[int]]:
    """For each weight, or value in a cell, that is cut into slices that don't overlap, the cuts."""
    scopes = loops.Scopes()
    slices: dict[Value, list[tuple[int, int]]] = {}
    for x in program.values:
        if not isinstance(x.op, ops.Slice):
            continue
        is_in_cell = (scope := scopes[x]) is not None and isinstance(scope.op, loops.Step)
        if is_in_cell or isinstance(x.args[0].op, ops.Weight):
            slices.setdefault(x.args[0], []).append((x.op.start, x.op.stop))
    found = {}
    for whole, ranges in slices.items():
        cuts = sorted({0, whole.width, *(end for ends in ranges for end in ends)})
        if len(ranges) > 1 and set(ranges) <= set(pairwise(cuts)):
            found[whole] = cuts
    return found


def specialise(program: Program) -> tuple[Program, list[Firing]]:
    program, firings = rewrite(program, RULES)
    # The gradient of each slice is a tensor of the whole width, but that of a split is one `cat`.
    cuts, splits = _cuts(program), {}

    def as_split(old: Value, value: Value) -> Value:
        if not isinstance(old.op, ops.Slice) or (own := cuts.get(old.args[0])) is None:
            return value
        if old.args[0] not in splits:
            widths = tuple(stop - start for start, stop in pairwise(own))
            splits[old.args[0]] = Split(widths)(value.args[0])
            if old.site:
                firings.append(Firing("recognise", "a cell's gates are one split", old.origin))
        return ops.Pick(own.index(old.op.start))(splits[old.args[0]])

    return transform(program, as_split) if cuts else program, firings
