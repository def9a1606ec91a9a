"""Sequences: padded batches of ordered steps."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from blueprint.domains.base import Domain
from blueprint.domains.layout import Layout, padded_layout
from blueprint.domains.sequence import cells, recognise
from blueprint.domains.sequence.causal import prove_causal, with_causal_norms
from blueprint.domains.sequence.functions import FUNCTIONS, NEIGHBORHOODS, REVERSE
from blueprint.domains.sequence.warp import prove_time_warp
from blueprint.ir import primitives as p
from blueprint.ir import steps
from blueprint.ir.graph import Value
from blueprint.ir.program import Argument, Field, Program
from blueprint.proofs.findings import Finding


class Sequences(Domain):
    name = "sequence"
    claim_forms = ("time_warp", "causal")
    structure = (Argument("mask", optional=True),)
    neighborhoods = NEIGHBORHOODS
    functions = FUNCTIONS
    rules = (*cells.RULES, *recognise.RULES)

    def enter(self, inputs: Sequence[Field]) -> Layout:
        return padded_layout(inputs)

    def prove(self, program: Program) -> Iterable[Finding]:
        if claim := self.claimed("time_warp"):
            yield from prove_time_warp(program, claim)
        if claim := self.claimed("causal"):
            yield from prove_causal(program, claim)

    def why(self, value: Value) -> str:
        how = value["how"] if value.op in (p.AGGREGATE, p.POOL) else None
        if self.claimed("time_warp"):
            if how == "sum":
                return "the sum's terms vanish on a repeated step"
            if how:
                return f"a repeated step gives `{how}` nothing new to choose"
            if value.op in (p.RECUR, steps.NEXT):
                return "the state stands still on a repeated step"
            if value.op is REVERSE:
                return "a warped sequence, reversed, is a warp of the reversed one"
        if self.claimed("causal"):
            if value.op is p.POOL:
                return "`causal` asks nothing of a value per sample"
            if value.op in (steps.PREVIOUS, steps.NEXT) or (
                value.op is p.RECUR and value.place == "node"
            ):
                return "each step reads only the one before it"
        # The common reasons are about numbering, which a sequence never ignores.
        return "a step hears only itself and earlier steps" * (value.op is p.PAST)

    def finish(self, program: Program) -> Program:
        if self.claimed("causal"):
            program = with_causal_norms(program)
        return steps.close_loops(program)


DOMAIN = Sequences
