"""A value's level is the number of loops that must run, one after another, before it is known."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from blueprint.ir.graph import Value
from blueprint.kernels.storing import is_aggregate


def levels_of(values: Sequence[Value], looped: Mapping[Value, Value]) -> dict[Value, int]:
    """`looped` has each value that a loop computes, with what the loop runs over."""
    levels: dict[Value, int] = {}

    def level_after(x: Value, arg: Value) -> int:
        is_same_loop = looped.get(x) is looped.get(arg) and not is_aggregate(arg)
        return levels[arg] if is_same_loop or arg not in looped else levels[arg] + 1

    for x in values:
        levels[x] = max((level_after(x, arg) for arg in x.args), default=0)
    return levels
