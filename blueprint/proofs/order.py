"""Rules on what an operation reads. They follow from that one trait, and keep no list."""

from __future__ import annotations

from collections.abc import Iterator

from blueprint.ir import ops
from blueprint.ir.declarations import Claim, SetKind
from blueprint.ir.graph import NodeSet, Value
from blueprint.ir.patterns import relation_read, sets_read
from blueprint.ir.program import Program
from blueprint.ir.traits import IN_ORDER, Reads
from blueprint.proofs import advice
from blueprint.proofs.findings import Break, Condition


def is_ordered(value: Value) -> bool:
    return value.op.reads in IN_ORDER


def refuse_undeclared(program: Program, claim: Claim) -> Iterator[Break]:
    """No claim holds of an operation that doesn't say what it reads."""
    for value in program.values:
        if value.op.reads is Reads.UNKNOWN:
            yield Break(claim, value, *advice.UNDECLARED)


def order_read(value: Value) -> list[NodeSet]:
    """The sets whose order an ordered operation may see. Of a relation, that is the senders'."""
    relation = relation_read(value)
    return [relation.relation.source.node_set] if relation else sets_read(value)


def prove_permutation(program: Program, claim: Claim, renumbered: set[SetKind]) -> Iterator[Break]:
    """Nothing may depend on how edges, or the nodes of these kinds of set, are numbered."""
    for value in program.values:
        if value.op.reads is Reads.WINDOW or is_ordered(value):
            sets = order_read(value)
            if not sets or any(x.kinds & renumbered for x in sets):
                yield Break(claim, value, *advice.on_order(value))


def conditions_on_modules(program: Program, claim: Claim) -> Iterator[Condition]:
    for value in program.values:
        if isinstance(value.op, ops.CallSupplied):
            yield Condition(claim, f"the module `{value.op.module}` treats each row alone")
