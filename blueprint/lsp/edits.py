"""Changes to a draft's text that keep its layout and its comments."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from blueprint.frontend.spec.reader import KeyPath
from blueprint.lsp.drafts import Draft, Extent
from blueprint.lsp.places import owner_of


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def applied(text: str, edits: Iterable[Edit]) -> str:
    for edit in sorted(edits, reverse=True):
        text = text[: edit.start] + edit.text + text[edit.end :]
    return text


def _column(draft: Draft, offset: int) -> int:
    return offset - draft.text.rfind("\n", 0, offset) - 1


def _line_end(draft: Draft, offset: int) -> int:
    end = draft.text.find("\n", offset)
    return len(draft.text) if end < 0 else end


def _is_flow(draft: Draft, path: KeyPath) -> bool:
    return draft.text.startswith(("{", "["), draft.document.span(path).start)


def value_extent(draft: Draft, path: KeyPath) -> Extent:
    """Without the comments and blank lines after it, which YAML counts to a block."""
    values = draft.document.values
    inside = (x for at, x in values.items() if at[: len(path)] == path)
    ends = (
        x.span.end for x in inside if x.value or draft.text.startswith(("{", "["), x.span.start)
    )
    start = values[path].span.start
    return start, start + len(draft.text[start : max(ends, default=start)].rstrip())


def with_key(draft: Draft, owner: KeyPath, key: str, value: str) -> Edit | None:
    """Sets a key of the spec or of a layer. A new one takes its place in the schema's order."""
    document, present = draft.document, draft.keys_at(owner)
    if key in present:
        return Edit(
            document.key_span((*owner, key)).end,
            value_extent(draft, (*owner, key))[1],
            f": {value}",
        )
    if not present:
        return None
    order = list(owner_of((*owner, key), draft.is_library)[0].model_fields)
    later = [x for x in present if x in order[order.index(key) :]]
    start = document.key_span((*owner, (later or present)[0])).start
    gap = ", " if _is_flow(draft, owner) else "\n" + " " * _column(draft, start)
    if later:
        return Edit(start, start, f"{key}: {value}{gap}")
    end = value_extent(draft, (*owner, present[-1]))[1]
    end = end if _is_flow(draft, owner) else _line_end(draft, end)
    return Edit(end, end, f"{gap}{key}: {value}")


def with_layer(draft: Draft, layer: str, before: KeyPath | None = None) -> Edit | None:
    """Adds a layer before another, or else as the model's last. It is written without its `-`."""
    layers = draft.data_at(("layers",))
    if not (isinstance(layers, list) and layers):
        return None
    beside = before or ("layers", len(layers) - 1)
    start, end = value_extent(draft, beside)
    dash = draft.text.rfind("-", 0, start)
    if _is_flow(draft, beside[:-1]) or dash < 0:
        return None
    indent = " " * _column(draft, dash)
    entry = f"- {layer}".replace("\n", f"\n{indent}  ")
    if before:
        return Edit(dash, dash, f"{entry}\n{indent}")
    return Edit(_line_end(draft, end), _line_end(draft, end), f"\n{indent}{entry}")


def as_list(items: list[str]) -> str:
    """One item stands alone. In a list, YAML would split an item at its comma."""
    if len(items) == 1:
        return items[0]
    return "[" + ", ".join(f'"{x}"' if "," in x else x for x in items) + "]"
