"""Written types, such as `scalar(4)`, `irrep(2, 8)` and `scalar(32) + vector(16)`."""

from __future__ import annotations

from blueprint import limits
from blueprint.checker.evaluator import Evaluator
from blueprint.checker.faults import placed
from blueprint.checker.sets import read_ends
from blueprint.domains.base import Domain
from blueprint.frontend.diagnostics import Refusal, suggest
from blueprint.frontend.syntax.tree import Apply, Expr, as_call, summands
from blueprint.ir.declarations import OWN, Field

UNCOUNTED = ("edges", "cluster")


def as_written_call(expr: Expr, example: str) -> Apply:
    call = as_call(expr)
    if call is None:
        raise Refusal(f"expected something like `{example}`", kind="syntax", span=expr.span)
    return call


def only_count(evaluator: Evaluator, call: Apply) -> int | None:
    if call.keywords or len(call.args) > 1:
        raise Refusal(f"{call.function.name} takes one count at most", span=call.span)
    return evaluator.count(call.args[0]) if call.args else None


def _irrep(evaluator: Evaluator, call: Apply) -> Field:
    keys = [key.name for key, _ in call.keywords]
    if not 1 <= len(call.args) <= 2 or keys not in ([], ["parity"]):
        advice = "write irrep(2, 8), or irrep(2, 8, parity=odd)"
        raise Refusal("an irrep takes a degree, and perhaps a count and a parity", advice)
    parity = evaluator.word(call.keywords[0][1]) if keys else ""
    if parity not in ("", "even", "odd"):
        raise Refusal(f"a parity is even or odd, not `{parity}`", "", "name")
    count = evaluator.count(call.args[1]) if call.args[1:] else None
    degree = evaluator.degree(call.args[0])
    return Field("", "irrep", count, OWN, call.span, degree=degree, parity=parity)


def _irreps(evaluator: Evaluator, call: Apply) -> list[Field]:
    """A count of 0 leaves that degree out."""
    counts = [evaluator.integer(x) and evaluator.count(x) for x in call.args]
    if call.keywords or not any(counts):
        raise Refusal("irreps takes a count for each degree", "write irreps(32, 16, 8)")
    kinds = ("scalar", "vector", *["irrep"] * len(counts))
    return [
        Field("", kinds[degree], count, OWN, call.span, degree=degree)
        for degree, count in enumerate(counts)
        if count
    ]


def _bundle(parts: list[Field], expr: Expr) -> Field:
    for part in parts:
        if part.kind in ("category", "position", *UNCOUNTED):
            raise Refusal(f"`{part.kind}` can't be part of a bundle", span=part.span)
    if sum(part.count or 1 for part in parts) > limits.WIDTH:
        raise Refusal(f"a value may have at most {limits.WIDTH:,} channels", "", "limit", expr.span)
    return Field("", "bundle", None, OWN, expr.span, parts=tuple(parts))


def _of_kind(evaluator: Evaluator, domain: Domain, call: Apply, kind: str) -> Field:
    if kind == "edges":
        return Field("", kind, None, OWN, call.span, read_ends(domain, call))
    if kind == "irrep":
        return _irrep(evaluator, call)
    if kind == "irreps":
        return _bundle(_irreps(evaluator, call), call)
    if kind == "category" and len(call.args) > 1 and not call.keywords:
        columns = tuple(map(evaluator.count, call.args))
        return Field("", kind, max(columns), OWN, call.span, columns=columns)
    count = only_count(evaluator, call)
    if kind == "category" and count is None:
        raise Refusal("a category needs its number of labels", "write category(n)")
    if kind in UNCOUNTED and count is not None:
        raise Refusal(f"`{kind}` takes no count")
    if kind in domain.group_kinds:
        rep = domain.type_of(kind, count).rep
        if not rep.has_components:  # `regular`, with no group
            return Field("", "scalar", count, OWN, call.span)
        return Field("", kind, count, OWN, call.span, components=rep.size)
    return Field("", kind, count, OWN, call.span)


def read_type(evaluator: Evaluator, domain: Domain, expr: Expr) -> Field:
    """A field of this type, with no name yet."""
    if len(written := summands(expr)) > 1:
        types = [read_type(evaluator, domain, x) for x in written]
        return _bundle([part for x in types for part in x.parts or [x]], expr)
    call = as_written_call(expr, "scalar(4)")
    kind = evaluator.word(call.function)
    with placed(expr.span):
        kinds = (*domain.kinds, *domain.group_kinds)
        if any(x.kind == "graph" for x in domain.sets.values()):
            kinds += ("edges",)
        if kind not in kinds:
            advice = suggest(kind, kinds, f"its types are {', '.join(kinds)}")
            if kind == "regular":
                advice = "it needs a finite group: declare one under `groups`"
            elif kind in evaluator.params:
                advice = f"a width goes inside a type, as in scalar({kind})"
            raise Refusal(f"`{kind}` is not a type on a {domain.name}", advice, "name")
        field = _of_kind(evaluator, domain, call, kind)
        if kind != "edges":
            domain.declared_type(field)  # refuses what this space doesn't have
        return field
