"""The `params` of a spec or of a used file, with the caller's overrides."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from typing import Any

from blueprint import limits
from blueprint.checker.evaluator import Constant, Evaluator
from blueprint.checker.faults import Faults
from blueprint.checker.names import check_name
from blueprint.frontend.diagnostics import Refusal, suggest
from blueprint.frontend.spec.reader import Document
from blueprint.frontend.spec.writer import is_list
from blueprint.frontend.syntax.parser import parse_formula
from blueprint.frontend.syntax.text import Text

Params = dict[str, Constant | None]  # None: it was refused


def _as_formula(name: str, given: Any) -> str:
    if isinstance(given, bool | str):
        return str(given)
    if isinstance(given, numbers.Integral) and abs(int(given)) < 10**18:
        return str(int(given))
    if isinstance(given, numbers.Real) and not isinstance(given, int) and math.isfinite(given):
        return repr(float(given))
    raise Refusal(f"the param `{name}` was set to something that is no usable number, flag or name")


def _override(name: str, given: Any) -> str | list[str]:
    """A formula, or one for each entry of a list. The command line gives a list as `[8, 4]`."""
    given = given.tolist() if hasattr(given, "tolist") else given
    if isinstance(given, str) and given.startswith("[") and given.endswith("]"):
        entries = given[1:-1].split(",")
        if not all(entry.strip() for entry in entries):
            fault = "a list with an empty entry" if len(entries) > 1 else "an empty list"
            advice = "a list holds one number or more, with commas between them, as in [8, 4]"
            raise Refusal(f"the param `{name}` was set to {fault}", advice)
        return entries
    return [_as_formula(name, x) for x in given] if is_list(given) else _as_formula(name, given)


def _written(document: Document, name: str, overrides: Mapping[str, Any]) -> Text | list[Text]:
    text, data = document.values["params", name], document.data_at(("params", name))
    if name not in overrides:
        return (
            [document.values["params", name, n] for n in range(len(data))]
            if is_list(data)
            else text
        )
    given = _override(name, overrides[name])
    if isinstance(given, str):
        return Text(given, text.span, implied=True)
    return [Text(x, text.span, implied=True) for x in given]


def _constant(evaluator: Evaluator, written: Text | list[Text]) -> Constant:
    if isinstance(written, Text):
        return evaluator.constant(parse_formula(written))
    if not 0 < len(written) <= limits.YAML_VALUES:
        raise Refusal(f"a list has from 1 to {limits.YAML_VALUES:,} numbers, not {len(written):,}")
    return tuple(evaluator.number(parse_formula(text)) for text in written)


def read_params(document: Document, overrides: Mapping[str, Any], faults: Faults) -> Params:
    declared = document.data.get("params") or {}
    for name in overrides.keys() - declared.keys():
        with faults.caught(document.key_span(("params",))):
            advice = suggest(str(name), declared, f"it has {', '.join(declared) or 'no params'}")
            raise Refusal(f"there is no param `{name}` to set", advice, "name")
    params: Params = {}
    for name in declared:
        constant = None
        with faults.caught(document.key_span(("params", name))):
            check_name(name)
        with faults.caught(document.span(("params", name))):
            constant = _constant(Evaluator(params), _written(document, name, overrides))
            if isinstance(constant, str) and constant in declared and constant != name:
                raise Refusal(f"`{constant}` is used above its definition", "swap them", "name")
        params[name] = constant
    return params
