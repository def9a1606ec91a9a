"""Which edge values share a loop.

A value's level is the number of loops that must run, one after another, before it can be computed.
What one edge set yields at one level is one region, so no region waits for itself.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from blueprint.backends.c.lowering import MOST_COMPONENTS, components, is_matrix_product, obstacle
from blueprint.backends.c.prepare import weighed_values
from blueprint.ir import primitives as p
from blueprint.ir.graph import Value, users, walk
from blueprint.ir.program import Program

AGGREGATORS = ("sum", "mean", "max", "min", "std")

# In operations on each edge: fewer gain nothing from a loop, and more aren't computed twice.
_WORTH_A_LOOP = 3
_WORTH_STORING = 24


@dataclass(frozen=True)
class Region:
    """`results` are aggregates, and edge values that are read elsewhere."""

    edges: Value
    results: tuple[Value, ...]
    values: tuple[Value, ...]  # all that the loop computes, each after its arguments
    weighed: Mapping[Value, Value]

    @cached_property
    def inputs(self) -> tuple[Value, ...]:
        own = {self.edges, *self.values}
        args = (arg for x in self.values for arg in x.args)
        return tuple(dict.fromkeys(x for x in args if x not in own and x.op is not p.LITERAL))


def is_fused_aggregate(x: Value) -> bool:
    return x.op is p.AGGREGATE and x["how"] in AGGREGATORS and components(x) <= MOST_COMPONENTS


def _edges_of(x: Value) -> Value:
    edges = x.args[1] if x.op is p.AGGREGATE else x.site
    assert edges is not None
    return edges


def _levels(program: Program, looped: set[Value]) -> dict[Value, int]:
    levels: dict[Value, int] = {}
    for x in walk(program.outputs.values(), sites=True):
        inside = {arg for arg in x.args if x in looped and arg.place == "edge"}
        earlier = (*x.args, x.site) if x.site else x.args
        levels[x] = max((levels[y] + (y in looped and y not in inside) for y in earlier), default=0)
    return levels


def find_regions(program: Program) -> list[Region]:
    """Each after those that it reads."""
    values = program.values
    on_edges = {x for x in values if x.place == "edge" and not obstacle(x)}
    looped = on_edges | {x for x in values if is_fused_aggregate(x)}
    levels, readers, weighed = _levels(program, looped), users(values), weighed_values(values)

    def work(x: Value) -> int:
        cone = walk([x], stop=lambda y: y not in on_edges)
        return sum(_WORTH_STORING if is_matrix_product(y) else 1 for y in cone)

    results: set[Value] = set()
    computed_at: dict[Value, set[int]] = {}
    for x in (x for x in reversed(values) if x in looped):
        needed_at = {level for y in readers[x] for level in computed_at.get(y, ())}
        escapes = any(y not in looped for y in readers[x])
        if x.op is p.AGGREGATE or (
            x not in weighed
            and (escapes or len(needed_at) > 1)
            and work(x) >= (_WORTH_A_LOOP if escapes else _WORTH_STORING)
        ):
            results.add(x)
        computed_at[x] = {levels[x]} if x in results else needed_at

    groups: dict[tuple[int, Value], list[Value]] = {}
    for x in sorted((x for x in values if x in results), key=levels.__getitem__):
        groups.setdefault((levels[x], _edges_of(x)), []).append(x)

    def region(level: int, edges: Value, own: list[Value]) -> Region:
        members = walk(own, stop=lambda x: level not in computed_at.get(x, ()))
        return Region(edges, tuple(own), tuple(members), weighed)

    return [region(level, edges, own) for (level, edges), own in groups.items()]
