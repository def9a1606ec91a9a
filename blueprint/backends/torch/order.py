"""The order of statements: layer by layer, with the values of each fallback in one block."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from blueprint.ir.graph import Value, walk
from blueprint.ir.program import Fallback


def scheduled(
    values: Sequence[Value], stages: Mapping[Value, int], fallbacks: Sequence[Fallback]
) -> list[tuple[int, Value]]:
    """`values` are each after their arguments. Gives each with the stage that it stands under."""
    # A block goes by its first value.
    leaders = {x: fallback.values[0] for fallback in fallbacks for x in fallback.values}
    blocks = {fallback.values[0]: fallback for fallback in fallbacks}

    def needs(x: Value) -> Sequence[Value]:
        block = blocks.get(x)
        args = [*(y for z in block.values for y in z.args), *block.inputs] if block else x.args
        return [leaders.get(y, y) for y in args if y in stages and leaders.get(y) is not x]

    order = walk((leaders.get(x, x) for x in values), reads=needs)
    # A block stands under its earliest layer, so what it needs from a later one moves up.
    starts = {
        x: min(map(stages.__getitem__, blocks[x].values)) if x in blocks else stages[x]
        for x in order
    }
    for x in reversed(order):
        for y in needs(x):
            starts[y] = min(starts[y], starts[x])
    found = []
    for x in sorted(order, key=starts.__getitem__):
        if x in blocks:
            found += sorted(((stages[y], y) for y in blocks[x].values), key=lambda line: line[0])
        else:
            found.append((starts[x], x))
    computed = set(values)
    return [(stage, x) for stage, x in found if x in computed]
