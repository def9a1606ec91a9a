"""Sequences: padded batches of ordered steps."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from blueprint.domains.base import Domain
from blueprint.domains.layout import Layout, padded_layout
from blueprint.domains.sequence.causal import prove_causal
from blueprint.domains.sequence.functions import FUNCTIONS, NEIGHBORHOODS
from blueprint.domains.sequence.rules import RULES
from blueprint.domains.sequence.warp import prove_time_warp
from blueprint.ir.program import Argument, Field, Program
from blueprint.ir.steps import close_loops
from blueprint.proofs.findings import Finding


class Sequences(Domain):
    name = "sequence"
    claim_forms = ("time_warp", "causal")
    structure = (Argument("mask", optional=True),)
    neighborhoods = NEIGHBORHOODS
    functions = FUNCTIONS
    rules = RULES

    def enter(self, inputs: Sequence[Field]) -> Layout:
        return padded_layout(inputs)

    def prove(self, program: Program) -> Iterable[Finding]:
        if claim := self.claimed("time_warp"):
            yield from prove_time_warp(program, claim)
        if claim := self.claimed("causal"):
            yield from prove_causal(program, claim)

    def finish(self, program: Program) -> Program:
        return close_loops(program)


DOMAIN = Sequences
