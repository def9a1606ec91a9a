"""Where an emitted method puts `one_wait`, so that a device is waited for once.

The block ends with the arguments' checks if nothing later checks a value or needs a size. Then what
is remembered of the edges is at hand before the first layer.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from blueprint.backends.torch.runtime_source import Definition, member_of, runtime
from blueprint.backends.torch.statements import Statement

# `recur` pads its rows, and so needs the longest group.
_READERS = {"when_read", "places_of", "rows_and_columns", "recur"}
# These only take part in a wait that something else asks for.
_PASSIVE = {"read_now", "remembered"}


def _run_by(name: str) -> Definition | None:
    """A helper, or a class's `__init__`."""
    own = runtime().definitions.get(name)
    return member_of(name, "__init__") if own and own.is_class else own


@cache
def may_read(name: str) -> bool:
    """Whether this helper or method may check a value, or need a size that the data decide."""
    left = [_run_by(name), *(x.methods.get(name) for x in runtime().definitions.values())]
    reached: set[Definition] = set()
    while left:
        x = left.pop()
        if x is None or x in reached or x.name in _PASSIVE:
            continue
        if x.name in _READERS:
            return True
        reached.add(x)
        left += map(_run_by, x.called)
        members = (member_of(receiver.rstrip("."), read) for receiver, read in x.reads)
        left += (y for y in members if y and y.name != "__init__")
    return False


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
