"""Plain data to YAML text, in the data's own order."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import yaml
from pydantic import BaseModel

from blueprint import limits
from blueprint.frontend.diagnostics import Refusal
from blueprint.frontend.spec.reader import plain_scalar


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def represent_text(self, text: str) -> yaml.ScalarNode:
        """Quotes what would come back changed: "1e3" is a number in YAML 1.2, but not to PyYAML."""
        is_changed = plain_scalar(text) != text or "\x85" in text
        return self.represent_scalar("tag:yaml.org,2002:str", text, '"' if is_changed else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def is_list(item: Any) -> bool:
    """A list, a tuple, or another library's sequence, such as OmegaConf's."""
    return isinstance(item, Sequence) and not isinstance(item, str | bytes | bytearray)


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
        if hasattr(item, "tolist"):  # an array or a tensor, such as a generator's matrix
            item = item.tolist()
        if is_list(item):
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
