"""Lines of source, in any language."""

from __future__ import annotations

from collections.abc import Iterable


def indented(lines: Iterable[str], depth: int = 1) -> list[str]:
    return ["    " * depth + line if line else "" for line in lines]
