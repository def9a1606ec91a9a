"""What a spec's layers say of its inputs: how many nodes of each set, and how far apart."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from blueprint.ir import ops
from blueprint.ir.declarations import OWN
from blueprint.ir.graph import NodeSet, Value
from blueprint.ir.patterns import partition_of
from blueprint.library.images import FindsImages
from blueprint.library.searches import Nearby
from blueprint.report import Report
from blueprint.testing.worlds.bounds import Limit


def _shares(nodes: NodeSet, total: int) -> dict[str, int]:
    """A number of nodes, divided among those parts of a set that the caller gives."""
    parts = nodes.parts or (nodes,)
    given = [part.name for part in parts if not part.size]
    left = max(0, total - sum(part.size for part in parts))
    return {name: (left + n) // len(given) for n, name in enumerate(reversed(given))}


def _numbered(x: Value) -> NodeSet | None:
    """The set that x is the `index` of, perhaps as read at the end of an edge."""
    while isinstance(x.op, ops.Gather):
        x = x.args[0]
    return x.args[0].node_set if isinstance(x.op, ops.Index) else None


def limits_of(report: Report) -> dict[str, Limit]:
    limits: dict[str, Limit] = defaultdict(Limit)
    for value in report.program.values:
        op = value.op
        if isinstance(op, ops.Flatten) and value.place == "sample":
            pooled = partition_of(value)
            for name, n in _shares(pooled.node_set, op.count).items() if pooled else ():
                limits[name] = replace(limits[name], exactly=n)
        if isinstance(op, ops.AsCategory) and (nodes := _numbered(value.args[0])):
            for name, n in _shares(nodes, op.size).items():
                limits[name] = replace(limits[name], most=min(n, limits[name].most or n))
    conditions = {text for guarantee in report.guarantees for text in guarantee.conditions}
    sets = report.signature.domain.sets
    for name in (OWN, *sets):
        if f"every sample has a node of the set `{name}`" in conditions:
            part = sets[name].parts[0] if name in sets and sets[name].parts else name
            limits[part] = replace(limits[part], may_be_empty=False)
    return dict(limits)


def cutoff_of(report: Report) -> float | None:
    """The largest radius of a search in a crystal."""
    searches = (x.op for x in report.program.values if isinstance(x.op, FindsImages))
    return max((x.radius for x in searches if isinstance(x, Nearby) and x.radius), default=None)
