"""A `linear` of several parts becomes a smaller product at each part's own site.

linear(concat(x_i, x_j, e))   becomes   (W1 x)_i + (W2 x)_j + W3 e
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from blueprint.ir import build, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import OPAQUE, Op, Type, Value
from blueprint.ir.ops.base import linear_in
from blueprint.ir.ops.constants import is_zero
from blueprint.ir.patterns import end_of
from blueprint.ir.rewrite import Context, Rule
from blueprint.ir.traits import Reads
from blueprint.passes.patterns import source
from blueprint.passes.reorder import neighbor_sum

_COPIES = ops.Gather | ops.Broadcast
# Times and coordinates nearly cancel on some edge of most graphs, and are cheap to multiply there.
_NARROW = 3


class EndsCancel(Op):
    """(a, b, matrix, edges), and perhaps a matrix that multiplies `b_i` in the same sum: whether
    `a_j - b_i` is so small beside its ends that multiplying them apart would lose its digits."""

    reads = Reads.SAMPLE

    def result_type(self, args: Sequence[Value]) -> Type:
        return OPAQUE


class Unless(Op):
    """(whether ends cancel, matrix): the matrix, or zeros if they do."""

    reads = Reads.LINKED_ROW

    def result_type(self, args: Sequence[Value]) -> Type:
        return args[1].type


@dataclass(frozen=True)
class ProductOnEdges(Op):
    """(whether ends cancel, a, b, matrix, edges): `W (a_j - b_i)`, or zeros if they don't."""

    outputs: int
    reads = Reads.LINKED_ROW

    def result_type(self, args: Sequence[Value]) -> Type:
        return linear_in(args[1], self.outputs).on(args[4])


@dataclass(frozen=True)
class _Term:
    x: Value
    columns: Value
    negative: bool = False


def _distributes(x: Value) -> bool:
    """Whether x joins the two ends of an edge, and is too wide to multiply on each edge."""
    if x.op not in (pw.ADD, pw.SUB) or x.width <= _NARROW:
        return False
    return set(map(end_of, x.args)) == {"i", "j"} and all(
        (arg.width, arg.rep.size) == (x.width, x.rep.size) and not arg.affine for arg in x.args
    )


def _distributed(whole: _Term, others: list[_Term], width: int) -> tuple[list[_Term], Value, bool]:
    """A term for each end, and the product on the edges that takes over if the ends cancel.

    The last result says whether that product is negated.
    """
    x, columns = whole.x, whole.columns
    at_i, at_j = x.args if end_of(x.args[0]) == "i" else x.args[::-1]
    edges, negative = at_j.args[1], x.op is pw.SUB and x.args[0] is at_i
    a, b = source(at_j), source(at_i)
    if x.op is pw.ADD:
        b = build.pointwise(pw.NEG, b)
    beside = [term.columns for term in others if term.x is at_i][:1]
    cancels = EndsCancel()(a, b, columns, edges, *beside)
    on_nodes = Unless()(cancels, columns)
    terms = [_Term(x.args[0], on_nodes), _Term(x.args[1], on_nodes, negative=x.op is pw.SUB)]
    return terms, ProductOnEdges(width)(cancels, a, b, columns, edges), negative


def _parts(x: Value, matrix: Value) -> Iterator[_Term]:
    start = 0
    for part in x.args if isinstance(x.op, ops.Concat) else (x,):
        yield _Term(part, build.channels(matrix, start, start + part.width))
        start += part.width


def _signed_sum(terms: list[tuple[Value, bool]]) -> tuple[Value, bool]:
    """Each term, and the result, comes with whether it is negated."""
    (total, negative), *rest = sorted(terms, key=lambda term: term[1])
    for x, is_negative in rest:
        total = build.add(total, x) if is_negative == negative else build.sub(total, x)
    return total, negative


def _split(value: Value, context: Context) -> Value | None:
    if not isinstance(value.op, ops.Linear) or value.op.groups > 1 or value.site is None:
        return None
    x, matrix = value.args
    if not (isinstance(x.op, ops.Concat) or _distributes(x)):
        return None

    def is_cheaper_alone(part: Value) -> bool:
        narrows = value.width < part.width and neighbor_sum(part, context) is not None
        return isinstance(part.op, _COPIES) or narrows

    parts = list(_parts(x, matrix))
    # A gradient has zeros for the channels that nothing read.
    parts = [part for part in parts if not is_zero(part.x)] or parts
    all_terms: list[_Term] = []
    on_edges: list[tuple[Value, bool]] = []
    for term in parts:
        if _distributes(term.x):
            ends, product, negative = _distributed(term, parts, value.width)
            all_terms += ends
            on_edges.append((product, negative))
        else:
            all_terms.append(term)
    alone: dict[Value, list[_Term]] = {}
    rest: list[_Term] = []
    for term in all_terms:
        (alone.setdefault(term.x, []) if is_cheaper_alone(term.x) else rest).append(term)
    if not alone and sum(term.x.width for term in parts) == x.width:
        return None
    # Products that are copied to these rows in the same way are added first.
    by_route: dict[object, tuple[Value, list[tuple[Value, bool]]]] = {}
    for part, terms in alone.items():
        columns, negative = _signed_sum([(term.columns, term.negative) for term in terms])
        is_copy = isinstance(part.op, _COPIES)
        product = value.op(source(part) if is_copy else part, columns)
        route = (part.op, part.args[1]) if is_copy else part
        by_route.setdefault(route, (part, []))[1].append((product, negative))
    summands = []
    for part, products in by_route.values():
        total, negative = _signed_sum(products)
        if isinstance(part.op, _COPIES):
            total = part.changed(args=(total, part.args[1]))
        summands.append((total, negative))
    if rest:
        columns = build.concat([term.columns for term in rest])
        product = value.op(build.concat([term.x for term in rest]), columns)
        summands.append((product, False))
    total, negative = _signed_sum(summands + on_edges)
    return build.pointwise(pw.NEG, total) if negative else total


def _split_without_differences(value: Value, context: Context) -> Value | None:
    if not isinstance(value.op, ops.Linear) or not isinstance(value.args[0].op, ops.Concat):
        return None
    return None if any(map(_distributes, value.args[0].args)) else _split(value, context)


_ALGEBRA = "W [a_i, b_j, e] = (W1 a)_i + (W2 b)_j + W3 e"
RULES = (Rule("split", _ALGEBRA, _split),)
# `ProductOnEdges` has no pullback.
DIFFERENTIABLE_RULES = (Rule("split", _ALGEBRA, _split_without_differences),)
