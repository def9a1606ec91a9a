"""A `linear` of several parts becomes a smaller product at each part's own site."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from blueprint.ir import build
from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Value
from blueprint.ir.rewrite import Rule, Shared
from blueprint.passes.patterns import source
from blueprint.passes.reorder import neighbor_sum

_COPIES = (p.GATHER, p.SPREAD, p.BROADCAST)


@dataclass(frozen=True)
class _Term:
    x: Value
    columns: Value
    negative: bool = False


def _distributes(x: Value) -> bool:
    """Positions are subtracted first: far from the origin, their products would cancel badly."""
    return x.op in (pw.ADD, pw.SUB) and all(
        arg.op is p.GATHER
        and (arg.width, arg.rep.size) == (x.width, x.rep.size)
        and not arg.rep.affine
        for arg in x.args
    )


def _terms(x: Value, matrix: Value) -> Iterator[_Term]:
    start = 0
    for part in x.args if x.op is p.CONCAT else (x,):
        columns = build.channels(matrix, start, start + part.width)
        start += part.width
        if _distributes(part):
            yield _Term(part.args[0], columns)
            yield _Term(part.args[1], columns, negative=part.op is pw.SUB)
        else:
            yield _Term(part, columns)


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

    alone: dict[Value, list[_Term]] = {}
    rest: list[_Term] = []
    for term in _terms(x, matrix):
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
    total, negative = _signed_sum(summands)
    return build.pointwise(pw.NEG, total) if negative else total


RULES = (Rule("split", "W [a_i, b_j, e] = (W1 a)_i + (W2 b)_j + W3 e", _split),)
