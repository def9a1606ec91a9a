"""Rules on what an operation reads. They follow from that one trait, and keep no list."""

from __future__ import annotations

from collections.abc import Iterator

from blueprint.ir.declarations import Claim
from blueprint.ir.graph import Value
from blueprint.ir.program import Program
from blueprint.ir.traits import IN_ORDER, Reads
from blueprint.proofs import advice
from blueprint.proofs.findings import Break


def is_ordered(value: Value) -> bool:
    return value.op.reads in IN_ORDER


def refuse_undeclared(program: Program, claim: Claim) -> Iterator[Break]:
    """No claim holds of an operation that doesn't say what it reads."""
    for value in program.values:
        if value.op.reads is Reads.UNKNOWN:
            yield Break(claim, value, *advice.UNDECLARED)


def prove_permutation(program: Program, claim: Claim) -> Iterator[Break]:
    """Nothing may depend on how nodes or edges are numbered."""
    for value in program.values:
        if value.op.reads is Reads.WINDOW or is_ordered(value):
            yield Break(claim, value, *advice.on_order(value))
