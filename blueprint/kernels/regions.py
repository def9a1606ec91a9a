"""Which values share a loop: over a set of edges, over a pool, or over the rows of a node set.

What one relation yields at one level, and at one of its ends, is one region. So no region waits
for itself.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from blueprint.ir import loops, ops
from blueprint.ir.graph import Value, users, walk
from blueprint.ir.ops.constants import number_of
from blueprint.ir.patterns import aggregator
from blueprint.ir.program import Program
from blueprint.kernels.levels import levels_of
from blueprint.kernels.limits import Limits
from blueprint.kernels.lowering import obstacle
from blueprint.kernels.node_work import long_formulas, tensor_products
from blueprint.kernels.prepare import needed_whole, weighed_values
from blueprint.kernels.storing import WORTH_A_LOOP, Storing, is_aggregate

AGGREGATORS = ("sum", "mean", "max", "min", "std")


class Turn(NamedTuple):
    level: int
    scope: Value | None  # the `repeat` that it lies in
    sums_at_senders: bool


@dataclass(frozen=True)
class Region:
    """`results` are aggregates, and values on the pairs that are read elsewhere.

    In a loop over the rows of a node set, that set stands for the `relation`.
    """

    relation: Value
    results: tuple[Value, ...]
    values: tuple[Value, ...]  # all that the loop computes, each after its arguments

    @cached_property
    def inputs(self) -> tuple[Value, ...]:
        own = set(self.values)
        args = (arg for x in self.values for arg in x.args if arg.width and arg not in own)
        return tuple(dict.fromkeys(x for x in args if number_of(x) is None))


def is_fused_aggregate(x: Value, limits: Limits) -> bool:
    is_known = aggregator(x) in AGGREGATORS or isinstance(x.op, ops.SumAtSender)
    return is_known and x.rep.size <= limits.components


def _is_irregular(membership: Value) -> bool:
    """Equal samples and a grid's blocks pool by a reshape, which no kernel would beat."""
    nodes = membership.relation.source.op
    return isinstance(nodes, ops.MakesNodes) and nodes.irregular


def _pooling_work(
    values: Sequence[Value], readers: Mapping[Value, list[Value]], limits: Limits
) -> dict[Value, Value]:
    """Pools, and the work on nodes that only they read. Matrix products stay with BLAS."""
    found: dict[Value, Value] = {}
    whole = needed_whole(values, readers)
    for x in reversed(values):
        if is_fused_aggregate(x, limits) and not x.args[1].is_edge_set:
            if _is_irregular(x.args[1]):
                found[x] = x.args[1]
        elif x.place == "node" and readers[x] and (relation := found.get(readers[x][0])):
            is_private = all(found.get(reader) is relation for reader in readers[x])
            is_own = all(arg is relation for arg in x.args if arg.is_structure)
            is_light = not (isinstance(x.op, ops.Linear) or x in whole or obstacle(x, limits))
            if is_private and is_own and is_light and x.site is relation.pairs:
                found[x] = relation

    def is_worth_it(x: Value) -> bool:
        steps = walk([x], stop=lambda y: y is not x and (y not in found or bool(aggregator(y))))
        return len(steps) >= WORTH_A_LOOP or aggregator(x) in ("max", "min", "std")

    worthwhile = {found[x] for x in found if aggregator(x) and is_worth_it(x)}
    return {x: relation for x, relation in found.items() if relation in worthwhile}


def _relations(
    values: Sequence[Value],
    readers: Mapping[Value, list[Value]],
    limits: Limits,
    joins_products: bool,
) -> dict[Value, Value]:
    """Each value that a loop can compute, with the relation that the loop runs over."""
    found = tensor_products(values, limits) | _pooling_work(values, readers, limits)
    for x in values:
        if x.site and x.place == "edge" and not obstacle(x, limits):
            found[x] = x.site
        elif is_fused_aggregate(x, limits) and x.args[1].is_edge_set:
            found[x] = x.args[1]
    if joins_products:
        found |= long_formulas(values, readers, found, limits, with_products=True)
    return found | long_formulas(values, readers, found, limits, with_products=False)


def find_regions(program: Program, limits: Limits, joins_products: bool) -> list[Region]:
    """Each after those that it reads. `joins_products` is for small matrices on the nodes."""
    values, readers, scopes = program.values, users(program.values), loops.Scopes()
    looped = _relations(values, readers, limits, joins_products)
    levels, weighed = levels_of(values, looped), weighed_values(x for x in values if x in looped)

    storing = Storing(values, looped, limits)
    at_senders = {
        (levels[x], scopes[x], looped[x]) for x in looped if isinstance(x.op, ops.SumAtSender)
    }

    def own_turn(x: Value) -> Turn:
        """The sums at the senders run first, and work out what else is stored at their level."""
        is_first = (levels[x], scopes[x], looped[x]) in at_senders and not aggregator(x)
        return Turn(levels[x], scopes[x], is_first)

    results: dict[Value, Turn] = {}
    computed_at: dict[Value, set[Turn]] = {}
    for x in (x for x in reversed(values) if x in looped):
        inside = [y for y in readers[x] if looped.get(y) is looped[x]]
        needed_at = {turn for y in inside for turn in computed_at[y]}
        escapes = len(inside) < len(readers[x])
        is_repeated = len(needed_at) > 1 or any(turn.scope is not scopes[x] for turn in needed_at)
        is_late = any(turn.level > levels[x] for turn in needed_at)
        if is_aggregate(x) or (x not in weighed and storing.pays(x, escapes, is_repeated, is_late)):
            results[x] = own_turn(x)
        computed_at[x] = {results[x]} if x in results else needed_at

    def order(x: Value) -> tuple[int, int, bool]:
        return levels[x], loops.depth_of(scopes[x]), not results[x].sums_at_senders

    groups: dict[tuple[Turn, Value], list[Value]] = {}
    for x in sorted((x for x in values if x in results), key=order):
        groups.setdefault((results[x], looped[x]), []).append(x)

    def region(turn: Turn, relation: Value, own: list[Value]) -> Region:
        def is_input(x: Value) -> bool:
            return looped.get(x) is not relation or turn not in computed_at[x]

        return Region(relation, tuple(own), tuple(walk(own, stop=is_input)))

    return [region(turn, relation, own) for (turn, relation), own in groups.items()]
