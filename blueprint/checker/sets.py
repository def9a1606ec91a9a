"""The `nodes` of a spec: its further node sets."""

from __future__ import annotations

from collections.abc import Mapping

from blueprint import limits
from blueprint.checker.evaluator import Evaluator
from blueprint.checker.faults import Faults
from blueprint.checker.names import check_name
from blueprint.domains.base import Domain
from blueprint.frontend.diagnostics import Refusal, Span, suggest
from blueprint.frontend.spec.reader import Document
from blueprint.frontend.syntax.parser import parse_formula
from blueprint.frontend.syntax.tree import Apply, Expr, Name, summands
from blueprint.ir.declarations import OWN, SetDeclaration, SetKind

Sets = Mapping[str, SetDeclaration]

_KINDS: dict[str, SetKind] = {"graph": "graph", "set": "set", "sequence": "sequence"}
_SITES = (OWN, "sample", "edge", "edges")


def unknown_set(name: str, sets: Sets, span: Span) -> Refusal:
    known = [OWN, *sets]
    advice = suggest(name, known, f"the sets are {', '.join(known)}; `nodes` declares more")
    return Refusal(f"unknown node set `{name}`", advice, "name", span)


def _parts(written: list[Expr], earlier: Sets) -> tuple[str, ...]:
    parts: list[str] = []
    for x in written:
        if not isinstance(x, Name) or x.name not in (OWN, *earlier):
            raise unknown_set(x.span.text, earlier, x.span)
        parts += earlier[x.name].parts if x.name in earlier and earlier[x.name].parts else [x.name]
    if len(set(parts)) < len(parts) or len(parts) < 2:
        raise Refusal("a union has two parts or more, each of them once")
    return tuple(parts)


def _declared(evaluator: Evaluator, name: str, expr: Expr, earlier: Sets) -> SetDeclaration:
    if isinstance(expr, Name) and (word := evaluator.word(expr)) in _KINDS:
        return SetDeclaration(name, _KINDS[word], expr.span)
    written = summands(expr)
    if any(isinstance(x, Name) and x.name in (OWN, *earlier) for x in written):
        return SetDeclaration(name, "union", expr.span, parts=_parts(written, earlier))
    if isinstance(expr, Name) and expr.name not in evaluator.params:
        listed = "it is graph, set, sequence, a number of nodes, or a union of the sets above it"
        advice = suggest(expr.name, [*_KINDS, *evaluator.params], listed)
        raise Refusal(f"`{expr.name}` is no kind of node set", advice, "name")
    return SetDeclaration(name, "fixed", expr.span, size=evaluator.count(expr))


def read_sets(evaluator: Evaluator, document: Document, faults: Faults) -> Sets:
    sets: dict[str, SetDeclaration] = {}
    before = faults.refusals
    for name in document.data.get("nodes") or ():
        with faults.caught(document.key_span(("nodes", name))):
            if check_name(name) in _SITES:
                raise Refusal(f"`{name}` is a site already", "choose another name", "name")
            if len(sets) >= limits.NODE_SETS:
                raise Refusal(f"a spec may have {limits.NODE_SETS:,} node sets", kind="limit")
        text = document.values["nodes", name]
        with faults.caught(text.span):
            sets[name] = _declared(evaluator, name, parse_formula(text), sets)
    if faults.refusals > before:
        faults.stop_on_errors()
    return sets


def read_ends(domain: Domain, call: Apply) -> tuple[str, str]:
    """The senders and the receivers in `edges(a, b)` or `pair(a, b)`."""
    what = call.function.name
    advice = f"write {what}, or with several sets {what}(senders, receivers)"
    if call.keywords or not all(isinstance(x, Name) for x in call.args):
        raise Refusal(f"`{what}` takes no count, but only the names of node sets", advice)
    if len(call.args) > 2:
        raise Refusal(f"`{what}` takes two node sets, not {len(call.args)} names", advice)
    names = [x.name for x in call.args if isinstance(x, Name)] or [OWN]
    for name in names:
        if name != OWN and name not in domain.sets:
            raise unknown_set(name, domain.sets, call.span)
        kind = domain.sets[name].kind if name in domain.sets else domain.name
        if what == "edges" and kind not in ("graph", "mesh"):
            advice = "declare it as `graph`, or use `neighbors: all(senders, receivers)`"
            raise Refusal(f"edges number a graph's nodes, and `{name}` is no graph", advice)
    return names[0], names[-1]
