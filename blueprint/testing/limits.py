"""How many nodes of each set a spec's layers take, where it has several sets."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from blueprint.ir import ops
from blueprint.ir.graph import NodeSet
from blueprint.ir.patterns import partition_of
from blueprint.report import Report
from blueprint.testing.worlds.bounds import Limit


def _shares(nodes: NodeSet, total: int) -> dict[str, int]:
    """A number of nodes, divided among those parts of a set that the caller gives."""
    parts = nodes.parts or (nodes,)
    given = [part.name for part in parts if not part.size]
    left = max(0, total - sum(part.size for part in parts))
    return {name: (left + n) // len(given) for n, name in enumerate(reversed(given))}


def limits_of(report: Report) -> dict[str, Limit]:
    limits: dict[str, Limit] = defaultdict(Limit)
    for value in report.program.values:
        op = value.op
        if isinstance(op, ops.Flatten) and value.place == "sample":
            pooled = partition_of(value)
            for name, n in _shares(pooled.node_set, op.count).items() if pooled else ():
                limits[name] = replace(limits[name], exactly=n)
        if isinstance(op, ops.AsCategory) and isinstance(value.args[0].op, ops.Index):
            for name, n in _shares(value.args[0].args[0].node_set, op.size).items():
                limits[name] = replace(limits[name], most=min(n, limits[name].most or n))
    conditions = {text for guarantee in report.guarantees for text in guarantee.conditions}
    sets = report.signature.domain.sets
    for name in ("node", *sets):
        if f"every sample has a node of the set `{name}`" in conditions:
            part = sets[name].parts[0] if name in sets and sets[name].parts else name
            limits[part] = replace(limits[part], may_be_empty=False)
    return dict(limits)
