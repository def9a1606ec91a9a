"""Where an emitted method puts `one_wait`, so that a device is waited for once.

The block ends with the arguments' checks if nothing later checks a value or needs a size. Then what
is remembered of the edges is at hand before the first layer.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from blueprint.backends.torch.runtime_source import Definition, runtime
from blueprint.backends.torch.statements import Statement

# `recur` pads its rows, and so needs the longest group.
_READERS = {"when_read", "places_of", "rows_and_columns", "recur"}
# These only take part in a wait that something else asks for.
_PASSIVE = {"read_now", "remembered"}


@cache
def reading_names() -> frozenset[str]:
    """The helpers and methods that may check a value, or need a size that the data decide."""

    def used(x: Definition) -> set[str]:
        parts = [x, *([x.methods["__init__"]] if "__init__" in x.methods else [])]
        return {name for y in parts for name in (*y.called, *(read for _, read in y.reads))}

    tops = runtime().definitions.values()
    methods = (x for top in tops for x in top.methods.values() if not x.name.startswith("__"))
    uses = [(x.name, used(x)) for x in (*tops, *methods) if x.name not in _PASSIVE]
    found = set(_READERS)
    while more := {name for name, names in uses if names & found} - found:
        found |= more
    return frozenset(found)


def waiting_once(statements: Sequence[Statement], scope: str) -> list[Statement]:
    """The body, of which the first statements or all stand in a `with` block."""
    count = max((n for n, x in enumerate(statements, 1) if x.is_reading), default=0)
    if not count:
        return list(statements)
    if any(x.stage or x.depth or x.starts_loop for x in statements[:count]):
        count = len(statements)
    head = Statement(f"with {scope}:  # a device sends all that is checked in one transfer", 0)
    inside = (x._replace(depth=x.depth + 1) for x in statements[:count])
    return [head, *inside, *statements[count:]]
