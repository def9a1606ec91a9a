"""`permutation`: nothing may depend on how nodes or edges are numbered."""

from __future__ import annotations

from collections.abc import Iterator

from blueprint.ir import primitives as p
from blueprint.ir.graph import Value
from blueprint.ir.program import Claim, Program
from blueprint.proofs.findings import Break


def picks_by_order(value: Value) -> bool:
    return value.op in (p.AGGREGATE, p.POOL) and value["how"] in ("first", "last")


def is_ordered(value: Value) -> bool:
    return value.op.ordered or picks_by_order(value)


def prove_permutation(program: Program, claim: Claim) -> Iterator[Break]:
    for value in filter(is_ordered, program.values):
        if value.op is p.INDEX:
            reason = "is the node's number, which a renumbering changes"
            advice = "if the order means something, pass it as an input, or claim `symmetry: none`"
        else:
            rows = "neighbours" if value.args[0].place == "edge" else "nodes"
            reason = f"reads the {rows} in the order in which they are listed"
            advice = "use an aggregator that ignores order: sum, mean, max, min or std"
        yield Break(claim, value, reason, advice)
