"""Sequences: padded batches of ordered steps."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from blueprint.domains.base import Domain
from blueprint.domains.layout import Layout, padded_layout
from blueprint.domains.sequence.causal import prove_causal, with_causal_norms
from blueprint.domains.sequence.functions import FUNCTIONS, NEIGHBORHOODS
from blueprint.domains.sequence.operations import Reverse
from blueprint.domains.sequence.rules import RULES
from blueprint.domains.sequence.warp import prove_time_warp
from blueprint.ir import ops
from blueprint.ir.cells import NextState, Previous
from blueprint.ir.declarations import Argument, Field
from blueprint.ir.graph import Value
from blueprint.ir.patterns import aggregator, edge_aggregator, sets_read
from blueprint.ir.program import Program
from blueprint.proofs.findings import Finding


class Sequences(Domain):
    name = "sequence"
    claim_forms = ("time_warp", "causal")
    structure = (Argument("mask", optional=True),)
    neighborhoods = NEIGHBORHOODS
    functions = FUNCTIONS
    rules = RULES

    def enter(self, inputs: Sequence[Field]) -> Layout:
        return padded_layout(inputs, self.sets)

    def prove_own(self, program: Program) -> Iterable[Finding]:
        if claim := self.claimed("time_warp"):
            yield from prove_time_warp(program, claim)
        if claim := self.claimed("causal"):
            yield from prove_causal(program, claim)

    def why(self, value: Value) -> str:
        how = aggregator(value)
        is_cell = isinstance(value.op, ops.Recur | NextState)
        if self.claimed("time_warp"):
            if how == "sum":
                return "the sum's terms vanish on a repeated step"
            if how:
                return f"a repeated step gives `{how}` nothing new to choose"
            if is_cell:
                return "the state stands still on a repeated step"
            if isinstance(value.op, Reverse):
                return "a warped sequence, reversed, is a warp of the reversed one"
        if self.claimed("causal"):
            if how and not edge_aggregator(value):
                return "`causal` asks nothing of a value per sample"
            if (is_cell or isinstance(value.op, Previous)) and value.place == "node":
                return "each step reads only the one before it"
        if isinstance(value.op, ops.PastPairs):
            return "a step hears only itself and earlier steps"
        # The common reasons are about numbering, which a sequence never ignores.
        return "" if any("own" in x.kinds for x in sets_read(value)) else super().why(value)

    def finish(self, program: Program) -> Program:
        if self.claimed("causal"):
            program = with_causal_norms(program)
        return super().finish(program)


DOMAIN = Sequences
