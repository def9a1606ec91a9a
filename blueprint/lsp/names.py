"""The user's own names that are in reach of a formula.

They are read off the YAML, so they are known in a library, in a definition that nothing calls yet,
and past a formula that the checker refused. Their types come from the checker.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from blueprint.frontend.diagnostics import Refusal, Span
from blueprint.frontend.spec.reader import KeyPath
from blueprint.frontend.syntax.parser import parse_formula
from blueprint.frontend.syntax.text import Text
from blueprint.frontend.syntax.tree import Apply, Name
from blueprint.ir.declarations import OWN
from blueprint.library.table import Parameter, type_and_site, usage
from blueprint.lsp.drafts import Draft, extent
from blueprint.lsp.entries import Entry, Role, Target

Names = dict[str, Entry]

# The order of evaluation of a layer's keys. Any other, such as `neighbors`, comes after `let`.
_ORDER = ("state", "let", "", "attention", "message", "update", "pool", "unpool")
_RESULTS = {"attention": "alpha", "message": "m"}
_LASTING = ("update", "pool", "unpool")
_UNPOOLED = re.compile(r"(?:\w+\(\s*)?(\w+)")  # `g` and `kernel(g, 8)` both assign g
WEIGHTS_NAME = Parameter("name", "Word", False, None, False, True)


def declared(draft: Draft, section: str, role: Role) -> Names:
    """The entries of a top-level key such as `inputs`, each with its value as written."""
    document, found = draft.document, {}
    for name in draft.keys_at((section,)):
        target = Target(draft, extent(document.key_span((section, name))))
        written = document.values[section, name].value or str(draft.data_at((section, name)) or "")
        found[name] = Entry(name, role, written, f"Declared under `{section}`.", target)
    return found


def params(draft: Draft) -> Names:
    signature, found = draft.analysis.signature, declared(draft, "params", "constant")
    for name, constant in signature.params.items() if signature else ():
        if name in found and isinstance(constant, int | float) and not isinstance(constant, bool):
            found[name] = replace(found[name], detail=str(constant))
    return found


def _head(draft: Draft, key: str) -> Apply | None:
    with suppress(Refusal):
        head = parse_formula(Text(key, draft.document.key_span(("define", key))))
        return head if isinstance(head, Apply) else None
    return None


def _arguments(head: Apply) -> list[tuple[Name, Parameter]]:
    written = [*((x, None) for x in head.args), *head.keywords]
    return [
        (name, Parameter(name.name, "Expr", default is None, default, False, False))
        for name, default in written
        if isinstance(name, Name)
    ]


def definitions(draft: Draft) -> Names:
    """Those of the file and of all that it uses. The nearest of a name hides the others."""
    found: Names = {}
    for file in draft.files:
        for key in file.keys_at(("define",)):
            if (head := _head(file, key)) is None:
                continue
            name, body = head.function.name, file.data_at(("define", key))
            doc = body.get("description") if isinstance(body, dict) else body and f"`{body}`"
            own = [parameter for _, parameter in _arguments(head)]
            target = Target(file, extent(head.function.span))
            entry = Entry(name, "function", usage(name, own), str(doc or "").strip(), target)
            found.setdefault(name, replace(entry, parameters=[*own, WEIGHTS_NAME]))
    return found


def arguments_of(draft: Draft, key: str) -> Names:
    """Of the definition under this key."""
    head, found = _head(draft, key), {}
    for name, _ in _arguments(head) if head else ():
        doc = f"An argument of `{key.partition('(')[0].strip()}`."
        found[name.name] = Entry(name.name, "field", "", doc, Target(draft, extent(name.span)))
    return found


def inputs(draft: Draft) -> Names:
    found = declared(draft, "inputs", "field")
    for name, entry in found.items():
        assert entry.target
        if entry.detail.startswith("edges"):
            found[name] = replace(entry, role="word")
        elif value := draft.assigned.get((name, entry.target.extent)):
            found[name] = replace(entry, detail=type_and_site(value), value=value)
    return found


def _field(draft: Draft, name: str, span: Span, formula: KeyPath | None) -> Entry:
    """A constant's type is known only by its `formula`."""
    value = draft.assigned.get((name, extent(span)))
    if value is None and formula:
        with suppress(Refusal):
            value = draft.terms.get(extent(parse_formula(draft.document.values[formula]).span))
    detail = type_and_site(value) if value else ""
    doc = f"Assigned on line {span.line}."
    return Entry(name, "field", detail, doc, Target(draft, extent(span)), value)


def assignments(draft: Draft, layer: KeyPath) -> Iterator[tuple[str, KeyPath, Entry]]:
    """What a layer names, in order of evaluation: under which key, by which formula, and what."""
    document, keys = draft.document, draft.keys_at(layer)
    for key in (x for x in _ORDER if x and x in keys):
        data, here = draft.data_at((*layer, key)), (*layer, key)
        for path in [(*here, n) for n in range(len(data))] if isinstance(data, list) else [here]:
            names = draft.keys_at(path)
            for name in names:
                formula = (*path, name)
                yield key, formula, _field(draft, name, document.key_span(formula), formula)
            if not names and key in (*_RESULTS, *_LASTING):
                source = _UNPOOLED.match(document.values[path].value) if key == "unpool" else None
                name = source[1] if source else _RESULTS.get(key, "h")
                own = path if key == "update" else None
                yield key, path, _field(draft, name, document.span(path), own)
    if "message" in keys and "update" not in keys:
        path = (*layer, "message")
        yield "update", path, _field(draft, "h", document.span(path), None)


def _layers(draft: Draft, owner: KeyPath) -> Iterator[KeyPath]:
    layers = draft.data_at((*owner, "layers"))
    for number in range(len(layers) if isinstance(layers, list) else 0):
        yield (*owner, "layers", number)
        yield from _layers(draft, (*owner, "layers", number))


def _at_every_scale(fields: Names) -> Names:
    """A field whose type is unknown is kept."""
    kept = (x for x in fields.values() if not (x.value and x.value.site_name in (OWN, "edge")))
    return {x.name: x for x in kept}


def _earlier_in_layer(draft: Draft, layer: KeyPath, path: KeyPath) -> Names:
    own_key, found = path[len(layer)], {}
    rank = _ORDER.index(own_key if own_key in _ORDER else "")
    for key, formula, entry in assignments(draft, layer):
        if path[: len(formula)] == formula or _ORDER.index(key) > rank or key == "unpool":
            break
        found[entry.name] = entry
    return found


def fields_at(draft: Draft, path: KeyPath) -> Names:
    """The inputs, or a definition's arguments, and all that is assigned before this path."""
    owner = path[:2] if path[:1] == ("define",) else ()
    fields = arguments_of(draft, str(owner[1])) if owner[1:] else inputs(draft)
    finer: list[Names] = []
    for layer in _layers(draft, owner):
        if path[: len(layer)] == layer and path[len(layer) : len(layer) + 1] != ("layers",):
            return fields | _earlier_in_layer(draft, layer, path) if path != layer else fields
        keys = draft.keys_at(layer)
        if "over" in keys:
            finer.append(fields)
            fields = _at_every_scale(fields)
        elif "unpool" in keys and finer:
            fields = finer.pop() | _at_every_scale(fields)
        fields = fields | {x.name: x for key, _, x in assignments(draft, layer) if key in _LASTING}
    return fields
