"""Pydantic's errors, as diagnostics in the spec's own words."""

from __future__ import annotations

from collections.abc import Sequence

from pydantic import ValidationError

from blueprint.frontend.diagnostics import Diagnostic, suggest
from blueprint.frontend.spec.reader import Document

_EXPECTED = {
    "model_type": "a mapping of keys to values",
    "dict_type": "a mapping, with `name: value` on each line",
    "list_type": "a list, with `-` before each entry",
    "string_type": "text",
}
_OTHER_WORDS = {
    "aggr": "aggregate",
    "group": "symmetry",
    "readout": "pool",
    "pooling": "pool",
    "edges": "neighbors",
    "import": "use",
    "imports": "use",
    "include": "use",
    "functions": "define",
    "definitions": "define",
    "return": "result",
    "returns": "result",
}
# Pydantic puts these in an error's path, for a definition that is a formula and one that isn't.
BODY_TAGS = ("(formula)", "(layers)")


def schema_faults(
    document: Document,
    error: ValidationError,
    file_keys: Sequence[str],
    body_keys: Sequence[str],
    layer_keys: Sequence[str],
) -> list[Diagnostic]:
    faults = []
    for problem in error.errors():
        path, advice = tuple(key for key in problem["loc"] if key not in BODY_TAGS), ""
        subject = f"`{path[-1]}`" if path else "a spec"
        if path and isinstance(path[-1], int):
            subject, advice = "a layer", "a formula goes under a key: `- update: ...`"
        span = document.span(path)
        if problem["type"] == "extra_forbidden":
            key, keys = str(path[-1]), file_keys if len(path) == 1 else layer_keys
            if path[0] == "define" and len(path) == 3:
                keys = body_keys
            message, span = f"unknown key {subject}", document.key_span(path)
            advice = suggest(_OTHER_WORDS.get(key, key), keys, f"the keys are {', '.join(keys)}")
            if keys is not layer_keys and key in layer_keys:
                advice = "it belongs to a layer, under `layers`"
        elif problem["type"] == "missing":
            message = f"the key {subject} is missing"
            advice = "write `symmetry: none` to claim nothing" if path[-1] == "symmetry" else ""
        elif problem["type"] == "value_error":
            message = f"{subject} {problem['ctx']['error']}"
        else:
            message = f"{subject} must be {_EXPECTED.get(problem['type'], 'something else')}"
        if len(path) == 2 and path[0] in ("inputs", "outputs"):
            advice = "write its type, such as scalar(8) for 8 channels"
        if path[:1] == ("groups",) and len(path) < 3:
            advice = "name the group, and under it each type: `mirror:`, then `legs: [[2, 1]]`"
        if len(path) == 2 and path[0] == "nodes":
            advice = "give the set's kind, which is graph, set or sequence, or its fixed size"
        if path and problem["input"] is None and ":" in str(path[-1]):
            advice = "put a space after the key's colon"
        faults.append(Diagnostic("schema", message, span, help=advice))
    return faults
