"""The words that may stand at a place, and what the one that stands there means."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from blueprint.checker.messages import AGGREGATORS
from blueprint.frontend.spec import Body, Layer
from blueprint.ir.declarations import OWN
from blueprint.library.table import Parameter, usage
from blueprint.lsp import names, vocabulary
from blueprint.lsp.drafts import Draft, extent
from blueprint.lsp.entries import Entry, Target
from blueprint.lsp.places import Place
from blueprint.lsp.vocabulary import words

_TYPED = ("inputs", "outputs", "modules", "state")
_CONSTANT = ("repeat", "shared", "attention_dropout")
_PROSE = ("name", "description")
# The kinds of parameter that may be given a type, and those that may be given a neighbourhood.
_TAKING_TYPES = ("Size", "Part", "Expr")
_TAKING_EDGES = ("EdgeSet", "Expr")


def _by_name(entries: Iterable[Entry]) -> dict[str, Entry]:
    """The first of a name hides the others."""
    found: dict[str, Entry] = {}
    for entry in entries:
        found.setdefault(entry.name, entry)
    return found


def _callables(place: Place) -> Iterator[Entry]:
    draft = place.draft
    if place.path[:1] == ("domain",):
        yield from vocabulary.domains()
    if place.key == "over":
        yield from vocabulary.table(draft, "coarsenings")
    if place.key == "unpool":
        yield from vocabulary.table(draft, "refinements")
    if place.key == "neighbors":
        yield from vocabulary.table(draft, "neighborhoods")
    yield from _functions(draft)
    yield from vocabulary.table(draft, "neighborhoods")


def _functions(draft: Draft) -> Iterator[Entry]:
    yield from names.declared(draft, "modules", "function").values()
    yield from names.definitions(draft).values()
    yield from vocabulary.functions(draft)


def called_at(place: Place) -> tuple[Entry, Parameter | None] | None:
    """The function whose bracket is open here, and the parameter that is being given."""
    call = place.call
    function = _by_name(_callables(place)).get(call.function) if call else None
    if call is None or function is None:
        return None
    if keyword := place.word if place.is_keyword else call.keyword:
        return function, next((x for x in function.parameters if x.name == keyword), None)
    positional = [x for x in function.parameters if not x.keyword_only]
    if call.keywords or not positional:
        return function, None
    if call.argument < len(positional):
        return function, positional[call.argument]
    return function, positional[-1] if positional[-1].variadic else None


def _keyword(function: Entry, parameter: Parameter) -> Entry:
    target = None
    if function.target:
        file, (start, _) = function.target
        key = next(p[1] for p, at in file.document.keys.items() if at.start <= start < at.end)
        own = names.arguments_of(file, str(key)).get(parameter.name)
        target = own.target if own else None
    detail = usage("", [parameter])[1:-1]
    return Entry(f"{parameter.name}=", "argument", detail, f"Of `{function.detail}`.", target)


def _keywords(place: Place, function: Entry) -> Iterator[Entry]:
    """Those that the call hasn't given yet, where an argument starts."""
    call = place.call
    if call and place.before.rstrip().endswith(("(", ",")):
        given = [x for x in function.parameters if not x.keyword_only]
        given = given[: call.argument - len(call.keywords)]
        for parameter in function.parameters:
            if not (parameter.variadic or parameter in given or parameter.name in call.keywords):
                yield _keyword(function, parameter)


def _sets(draft: Draft) -> list[Entry]:
    declared = names.declared(draft, "nodes", "word").values()
    return [*declared, *words([OWN], "the domain's own nodes")]


def _edge_inputs(draft: Draft) -> list[Entry]:
    return [x for x in names.inputs(draft).values() if _is_edge_set(x)]


def _is_edge_set(entry: Entry) -> bool:
    return entry.role == "word"


def _neighborhoods(draft: Draft) -> Iterator[Entry]:
    yield from _edge_inputs(draft)
    yield from words(draft.domain.layout.edge_sets if draft.domain else ["edges"], "an edge set")
    yield from vocabulary.table(draft, "neighborhoods")
    yield Entry("self", "word", "X + self", "A loop for each node that lacks one.")


def _values(place: Place) -> Iterator[Entry]:
    fields = names.fields_at(place.draft, place.path).values()
    builtins = vocabulary.table(place.draft, "builtins", "field")
    for entry in (x for x in (*fields, *builtins) if not _is_edge_set(x)):
        yield entry
        if entry.value is None or entry.value.place == "node":
            yield replace(entry, name=f"{entry.name}_i", doc=f"At the receiver. {entry.doc}")
            yield replace(entry, name=f"{entry.name}_j", doc=f"At the sender. {entry.doc}")


def _constants(draft: Draft) -> list[Entry]:
    return [*names.params(draft).values(), *words(["pi"], role="constant")]


def _in_formula(place: Place, parameter: Parameter | None) -> Iterator[Entry]:
    draft, kind = place.draft, parameter.kind if parameter else "Value"
    if kind in _TAKING_EDGES and place.key == "neighbors":
        yield from _neighborhoods(draft)
    values = _by_name(_values(place))
    # A param hides `m`, `alpha` and the built-in values, but no field.
    yield from (x for x in values.values() if x.target and x.name not in ("m", "alpha"))
    yield from _constants(draft)
    yield from values.values()
    if kind in _TAKING_TYPES:
        yield from vocabulary.types(draft)
    if kind in ("Nodes", "Part", "Expr"):
        yield from _sets(draft)
    yield from _functions(draft)
    if kind in _TAKING_EDGES:
        yield from _neighborhoods(draft)


def _in_type(place: Place) -> Iterable[Entry]:
    draft = place.draft
    if re.search(r"\bper\s+$", place.before):
        tables = ["pair"] if place.key == "outputs" else []
        return [*_sets(draft), *words(["edge", "sample", *tables], "a site"), *_edge_inputs(draft)]
    if place.call:
        is_of_sets = place.call.function in ("edges", "pair")
        return _sets(draft) if is_of_sets else _constants(draft)
    if re.search(r"[\w)]\s+$", place.before):
        return words(["per"], "the site follows")
    return [*vocabulary.types(draft), *names.params(draft).values()]


def _in_value(place: Place, parameter: Parameter | None) -> Iterable[Entry]:
    draft, key, is_outermost = place.draft, place.key, place.call is None
    if key in _TYPED:
        return _in_type(place)
    if parameter and parameter.kind == "Flag":
        return [*vocabulary.flags(), *names.params(draft).values(), *_arguments(place)]
    if parameter and parameter.kind == "Word":
        usual = [parameter.default] if isinstance(parameter.default, str) else []
        return [*words(usual, "the default"), *names.params(draft).values(), *_arguments(place)]
    if is_outermost and key == "neighbors":
        return [*_arguments(place), *_neighborhoods(draft), *names.params(draft).values()]
    if is_outermost and key == "over":
        return vocabulary.table(draft, "coarsenings")
    if is_outermost and key == "aggregate":
        own = (x for x in vocabulary.functions(draft) if x.name in AGGREGATORS)
        return [*_arguments(place), *own, *names.params(draft).values()]
    if is_outermost and key == "unpool":
        fields = names.fields_at(draft, place.path).values()
        return [*fields, *vocabulary.table(draft, "refinements")]
    if key in _CONSTANT:
        return [*_arguments(place), *_constants(draft), *vocabulary.flags()]
    if place.owner[0] in (Layer, Body):
        return _in_formula(place, parameter)
    if is_outermost and key == "domain":
        return vocabulary.domains()
    if is_outermost and key == "symmetry" and "within" not in place.before:
        return vocabulary.claims(draft)
    if key == "nodes":
        return [*vocabulary.set_kinds(), *_sets(draft), *_constants(draft)]
    if key == "use":
        return vocabulary.libraries(draft)
    return [*_constants(draft), *vocabulary.flags(), *vocabulary.functions(draft, "pointwise")]


def _arguments(place: Place) -> Iterable[Entry]:
    """Those of the definition that the place is in."""
    if place.path[:1] != ("define",) or len(place.path) < 2:
        return []
    return names.arguments_of(place.draft, str(place.path[1])).values()


def _words_at(place: Place) -> Iterator[Entry]:
    (model, owner), below = place.owner, place.below_owner
    is_new_key = place.is_new_key and not place.is_key
    if (place.is_key and len(below) == 1) or (is_new_key and not below):
        taken = set(place.draft.keys_at(owner)) - {place.word}
        yield from (x for x in vocabulary.keys_of(model) if x.name not in taken)
    if below[:1] == ("outputs",) and (place.is_key if below[1:] else is_new_key):
        yield from (x for x in names.fields_at(place.draft, below).values() if not _is_edge_set(x))
    needs_a_key = len(below) == 1 and place.key in (*_TYPED, "layers")
    if place.is_key or needs_a_key or place.key in _PROSE or not (below or model is Body):
        return
    function, parameter = called_at(place) or (None, None)
    if function:
        yield from _keywords(place, function)
    yield from _in_value(place, parameter)


def words_at(place: Place) -> list[Entry]:
    """All that may stand here, the likeliest first."""
    return list(_by_name(_words_at(place)).values())


def _declared_by_key(place: Place) -> Entry | None:
    draft, (model, owner) = place.draft, place.owner
    if model is Layer:
        return next((x for _, at, x in names.assignments(draft, owner) if at == place.path), None)
    if model is Body:
        known = names.arguments_of(draft, str(owner[1])) if place.before.strip("\"'") else {}
        return known.get(place.word) or _by_name(_callables(place)).get(place.word)
    if place.key == "inputs":
        return names.inputs(draft).get(str(place.path[-1]))
    return names.params(draft).get(place.word) if place.key == "params" else None


def _as_the_checker_read_it(place: Place, entry: Entry) -> Entry:
    """Which assignment a name reads can hang on types, as under `pool`."""
    if entry.role == "field" and place.path[:1] == ("layers",):
        for use, definition in place.draft.analysis.uses.items():
            if extent(use) == place.word_extent and use.source.name == place.draft.path.name:
                return replace(entry, target=Target(place.draft, extent(definition)))
    return entry


def meaning_at(place: Place) -> Entry | None:
    word, draft = place.word, place.draft
    if place.path[:1] == ("use",) and not place.is_key:
        written = draft.document.values[place.path].value
        file = draft.used_as(written)
        return vocabulary.library_entry(written, file) if file else None
    if place.is_key and (entry := _declared_by_key(place)):
        return entry
    if place.is_keyword:
        word += "="
    elif place.after.startswith("(") and place.key not in (*_TYPED, "symmetry"):
        # A field and a function may have one name.
        known = _by_name([*_arguments(place), *_callables(place)])
        if word in known:
            return known[word]
    entry = _by_name(_words_at(place)).get(word)
    return _as_the_checker_read_it(place, entry) if entry else None
