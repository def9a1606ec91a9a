"""Plain data to YAML text, in the data's own order."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import Any

import yaml
from pydantic import BaseModel

from blueprint import limits
from blueprint.diagnostics import Refusal


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def write_yaml(data: Any) -> str:
    budget = limits.YAML_VALUES

    def plain(item: Any, depth: int) -> Any:
        nonlocal budget
        budget -= 1
        if depth > limits.YAML_DEPTH or budget < 0:
            raise Refusal(
                f"a spec may nest {limits.YAML_DEPTH} deep, and hold {limits.YAML_VALUES:,} values",
                kind="limit",
            )
        if isinstance(item, BaseModel):
            item = item.to_dict()  # type: ignore[attr-defined]
        if isinstance(item, Mapping):
            return {plain(key, depth + 1): plain(value, depth + 1) for key, value in item.items()}
        if isinstance(item, list | tuple):
            return [plain(value, depth + 1) for value in item]
        if item is None or isinstance(item, bool):
            return item
        if isinstance(item, str):
            return str.__str__(item)
        if isinstance(item, numbers.Integral) and abs(int(item)) <= limits.INTEGER:
            return int(item)
        if isinstance(item, numbers.Integral):
            raise Refusal(f"a whole number may be at most {limits.INTEGER:,}", kind="limit")
        if isinstance(item, numbers.Real):
            return float(item)
        message = f"a spec holds text, numbers, lists and dicts, not {type(item).__name__}"
        raise Refusal(message, kind="schema")

    return yaml.dump(
        plain(data, 0), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=float("inf")
    )
