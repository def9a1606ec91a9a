"""A `linear` of several parts becomes a smaller product at each part's own site."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from blueprint.ir import build
from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Primitive, Value
from blueprint.ir.rewrite import Rule, Shared
from blueprint.passes.patterns import source
from blueprint.passes.reorder import neighbor_sum

_COPIES = (p.GATHER, p.SPREAD, p.BROADCAST)
# Times and coordinates nearly cancel on some edge of most graphs, and are cheap to multiply there.
_NARROW = 3

ENDS_CANCEL = Primitive("cancels", lambda value: f"ends_cancel({p.operands(value)})")
JOINED_IF = Primitive("joined", "{0} {sign} {1} if {2} else {0}")
UNLESS = Primitive("columns", "unless({0}, {1})")
PRODUCT_ON_EDGES = Primitive("on_edges", lambda value: f"product_on_edges({p.operands(value)})")


@dataclass(frozen=True)
class _Term:
    x: Value
    columns: Value
    negative: bool = False


def _distributes(x: Value) -> bool:
    """Whether x joins the two ends of an edge, and is too wide to multiply on each edge."""
    if x.op not in (pw.ADD, pw.SUB) or x.width <= _NARROW:
        return False
    return {arg.attrs.get("end") for arg in x.args} == {"i", "j"} and all(
        arg.op is p.GATHER
        and (arg.width, arg.rep.size) == (x.width, x.rep.size)
        and not arg.rep.affine
        for arg in x.args
    )


def _distributed(whole: _Term, others: list[_Term], width: int) -> tuple[list[_Term], Value, bool]:
    """A term for each end, and the product on the edges that takes over if the ends cancel.

    The last result says whether that product is negated.
    """
    x, columns = whole.x, whole.columns
    at_i, at_j = sorted(x.args, key=lambda arg: arg["end"])
    edges, negative = at_j.args[1], x.op is pw.SUB and x.args[0] is at_i
    a, b = source(at_j), source(at_i)
    if x.op is pw.ADD:
        b = build.pointwise(pw.NEG, b)
    beside = [term.columns for term in others if term.x is at_i][:1]
    cancels = Value(ENDS_CANCEL, (a, b, columns, edges, *beside))
    on_nodes = Value(UNLESS, (cancels, columns), width=columns.width)
    terms = [_Term(x.args[0], on_nodes), _Term(x.args[1], on_nodes, negative=x.op is pw.SUB)]
    args = (cancels, a, b, columns, edges)
    return terms, Value(PRODUCT_ON_EDGES, args, edges, width, x.rep), negative


def _parts(x: Value, matrix: Value) -> Iterator[_Term]:
    start = 0
    for part in x.args if x.op is p.CONCAT else (x,):
        yield _Term(part, build.channels(matrix, start, start + part.width))
        start += part.width


def _signed_sum(terms: list[tuple[Value, bool]]) -> tuple[Value, bool]:
    """Each term, and the result, comes with whether it is negated."""
    (total, negative), *rest = sorted(terms, key=lambda term: term[1])
    for x, is_negative in rest:
        total = build.add(total, x) if is_negative == negative else build.sub(total, x)
    return total, negative


def _split(value: Value, shared: Shared) -> Value | None:
    if value.op is not p.LINEAR or value["groups"] != 1 or value.site is None:
        return None
    x, matrix = value.args
    if (x.op is not p.CONCAT and not _distributes(x)) or matrix.width != x.width:
        return None

    def is_cheaper_alone(part: Value) -> bool:
        narrows = value.width < part.width and neighbor_sum(part, shared) is not None
        return part.op in _COPIES or narrows

    parts = list(_parts(x, matrix))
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
    if not alone:
        return None
    # Products that are copied to these rows in the same way are added first.
    by_route: dict[object, tuple[Value, list[tuple[Value, bool]]]] = {}
    for part, terms in alone.items():
        columns, negative = _signed_sum([(term.columns, term.negative) for term in terms])
        is_copy = part.op in _COPIES
        product = build.linear(source(part) if is_copy else part, columns, value.width)
        route = (part.op, part.args[1], part.attrs.get("end")) if is_copy else part
        by_route.setdefault(route, (part, []))[1].append((product, negative))
    summands = []
    for part, products in by_route.values():
        total, negative = _signed_sum(products)
        if part.op in _COPIES:
            rep = replace(total.rep, far=part.rep.far)
            total = replace(part, args=(total, part.args[1]), width=total.width, rep=rep)
        summands.append((total, negative))
    if rest:
        columns = build.concat([term.columns for term in rest])
        product = build.linear(build.concat([term.x for term in rest]), columns, value.width)
        summands.append((product, False))
    total, negative = _signed_sum(summands + on_edges)
    return build.pointwise(pw.NEG, total) if negative else total


def _skip_zeros(value: Value, shared: Shared) -> Value | None:
    if value.op not in (pw.ADD, pw.SUB) or value.args[1].op is not PRODUCT_ON_EDGES:
        return None
    rest, product = value.args
    if (rest.site, rest.width, rest.rep.size) != (value.site, value.width, value.rep.size):
        return None
    attrs = {"sign": "+" if value.op is pw.ADD else "-"}
    return replace(value, op=JOINED_IF, args=(rest, product, product.args[0]), attrs=attrs)


UNFUSED_RULES = (Rule("split", "x + 0 = x, where no edge's ends cancel", _skip_zeros),)
RULES = (Rule("split", "W [a_i, b_j, e] = (W1 a)_i + (W2 b)_j + W3 e", _split),)
