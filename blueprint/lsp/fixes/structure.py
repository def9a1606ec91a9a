"""Fixes of claims, of declared types, of a layer's keys and of the list of layers."""

from __future__ import annotations

import re
from collections.abc import Iterator

from blueprint.frontend.spec import Layer
from blueprint.lsp.drafts import extent
from blueprint.lsp.edits import Edit, as_list, value_extent, with_key, with_layer
from blueprint.lsp.fixes.rules import Fault, Fix, Rules

RULES = Rules()

_CLAIM = r"\w+(?:\([\d,]+\))?"
_TYPE = r"\w+(?:\([^()]*\))?(?: \+ \w+(?:\([^()]*\))?)*"


def _listed(fault: Fault, key: str) -> list[str]:
    data = fault.draft.data_at((key,))
    return [x for x in (data if isinstance(data, list) else [data]) if isinstance(x, str)]


def _claim_replaced(fault: Fault, old: str | None, new: str) -> Edit | None:
    """A written claim may stand for several, as `p4` does, and the others stay."""
    draft, domain = fault.draft, fault.draft.domain
    claim = next((x for x in domain.claims if str(x) == old), None) if domain else None
    if domain is None or claim is None:
        return None
    kept = [str(x) for x in domain.claims if x.span == claim.span and x != claim]
    if not kept:
        is_listed = isinstance(draft.data_at(("symmetry",)), list)
        return Edit(*extent(claim.span), f'"{new}"' if is_listed and "," in new else new)
    written = dict.fromkeys(x.span for x in domain.claims)
    claims = [
        y for x in written for y in ([new, *kept] if x == claim.span else [x.text.strip("\"'")])
    ]
    return with_key(draft, (), "symmetry", as_list(claims))


@RULES.reading(
    rf"claim ({_CLAIM})(?:, which has no mirrors| in place of)",
    rf"with `symmetry: ({_CLAIM} within [\d.]+)`",
)
def _weaken_the_claim(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    old = fault.diagnostic.symmetry
    yield Fix.of(f"Claim `{match[1]}` in place of `{old}`", _claim_replaced(fault, old, match[1]))


@RULES.reading(r"or claim (\w+)(?: or (\w+))?$")
def _claim_a_subgroup(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    old = fault.diagnostic.symmetry
    for new in filter(None, match.groups()):
        yield Fix.of(f"Claim `{new}` in place of `{old}`", _claim_replaced(fault, old, new))


@RULES.reading(r"^write `(\w+ within [\d.]+)`", r"or claim (\w+), which is exact")
def _rewrite_the_claim(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    yield Fix.of(f"Claim `{match[1]}`", Edit(*fault.extent, match[1]))


@RULES.reading(r"^add `(\w+)` to the symmetries")
def _add_a_claim(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    claims = [x for x in _listed(fault, "symmetry") if x.lower() != "none"]
    edit = with_key(fault.draft, (), "symmetry", as_list([*claims, match[1]]))
    yield Fix.of(f"Claim `{match[1]}`", edit)


@RULES.reading(r"(?:write|claim) `symmetry: none`")
def _claim_nothing(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    yield Fix.of("Write `symmetry: none`", with_key(fault.draft, (), "symmetry", "none"))


@RULES.reading(r"^make it (grid\([^()]*\))")
def _change_the_domain(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    yield Fix.of(f"Write `domain: {match[1]}`", with_key(fault.draft, (), "domain", match[1]))


@RULES.reading(r"add `use: (\w+)`")
def _use_a_library(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    edit = with_key(fault.draft, (), "use", as_list([*_listed(fault, "use"), match[1]]))
    yield Fix.of(f"Use the library `{match[1]}`", edit)


def _declaration(fault: Fault) -> tuple[int, int, int] | None:
    """Where a declared type or a claim starts, where its `per` or `within` does, and its end."""
    if fault.place is None or fault.place.is_key:
        return None
    path, document = fault.place.path, fault.draft.document
    if fault.place.key not in ("inputs", "outputs", "symmetry"):
        return None
    text = document.values[path]
    start, end = extent(text.part(0, len(text.value.rstrip())))
    tail = re.compile(r"\s+(per|within)\b").search(fault.draft.text, start, end)
    return start, tail.start() if tail else end, end


@RULES.reading(rf"declare it as ({_TYPE})(?=$|, or)")
def _redeclare(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    title = f"Declare it as `{match[1]}`"
    if found := _declaration(fault):
        yield Fix.of(title, Edit(found[0], found[1], match[1]))
    elif fault.layer and (name := re.search(r"`(\w+)`", fault.diagnostic.message)):
        state = (*fault.layer, "state", name[1])
        if state in fault.draft.document.values:
            yield Fix.of(title, Edit(*value_extent(fault.draft, state), match[1]))


@RULES.reading(r"declare it (per \w+(?:\([^()]*\))?)$", r"(?:declare it|^write) `(per \w+)`$")
def _move_to_another_site(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    if found := _declaration(fault):
        yield Fix.of(f"Declare it `{match[1]}`", Edit(found[1], found[2], f" {match[1]}"))
    elif (path := ("inputs", fault.text())) in fault.draft.document.values:
        old = fault.draft.document.values[path].value
        edit = with_key(fault.draft, path[:1], path[1], f"{old.partition(' per ')[0]} {match[1]}")
        yield Fix.of(f"Declare `{path[1]}` {match[1]}", edit)


@RULES.reading(r"leave out `(per \w+|within)`")
def _drop_the_ending(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    if found := _declaration(fault):
        yield Fix.of(f"Leave out `{match[1]}`", Edit(found[1], found[2], ""))


@RULES.reading(r"(?:[Ww]rite|add|use|give this layer) `(\w+): ([^`]+)`(?: or `([^`]+)`)?")
def _set_a_key(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    if fault.layer and fault.is_here and match[1] in Layer.model_fields:
        for value in filter(None, match.groups()[1:]):
            edit = with_key(fault.draft, fault.layer, match[1], value)
            yield Fix.of(f"Write `{match[1]}: {value}`", edit)


@RULES.reading(r"^add `\+ self` to the neighbors")
def _add_loops(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    if fault.layer and fault.is_here and (domain := fault.draft.domain):
        old = fault.draft.data_at((*fault.layer, "neighbors")) or domain.default_neighbors
        edit = with_key(fault.draft, fault.layer, "neighbors", f"{old} + self")
        yield Fix.of("Add `+ self` to the neighbors", edit)


@RULES.reading(r"^start another layer, with `- (\w+):`", r"^a new layer starts with `-`")
def _split_the_layer(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    """At the faulty key, or if that is the first, at the key that it can't stand beside."""
    text, start = fault.draft.text, fault.extent[0]
    if fault.layer and fault.draft.keys_at(fault.layer)[:1] == list(match.groups()):
        other = re.findall(r"`(\w+)`", fault.diagnostic.message)[-1]
        start = fault.draft.document.key_span((*fault.layer, other)).start
    if text[:start].endswith("  ") and not text[:start].rpartition("\n")[2].strip():
        yield Fix.of("Start another layer", Edit(start - 2, start, "- "))


@RULES.reading(r"(?:end with|make it scalar with) `?(?:\w+: )?(\w+\((\w+)[^`]*\))`?$")
def _end_with_a_formula(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    formula, name = match[1], match[2]
    layer = f"update: {formula}" if name == "h" else f"update:\n  {name}: {formula}"
    yield Fix.of(f"End with `{formula}`", with_layer(fault.draft, layer))


@RULES.reading(r"(?:add a layer such as|undo the phase with) `- (\w+): (\w+)`")
def _end_with_a_layer(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    key, value, name = match[1], match[2], fault.place.path[-1] if fault.place else "h"
    # A bare aggregator pools only `h`.
    layer = (
        f"pool: {{{name}: {value}({name})}}" if key == "pool" and name != "h" else f"{key}: {value}"
    )
    yield Fix.of(f"End with `- {layer}`", with_layer(fault.draft, layer))
