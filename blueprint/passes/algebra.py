"""The rules that move work to the cheapest site that can do it."""

from __future__ import annotations

from collections.abc import Sequence

from blueprint.ir.account import Firing
from blueprint.ir.program import Program
from blueprint.ir.rewrite import Rule, merged, rewrite
from blueprint.passes import hoist, identities, labels, matrices, recognise, reorder, sink, split

RULES = (
    *identities.RULES,
    *recognise.RULES,
    *hoist.RULES,
    *labels.RULES,
    *matrices.RULES,
    *split.RULES,
    *sink.RULES,
    *reorder.RULES,
)


def simplify(program: Program, domain_rules: Sequence[Rule]) -> tuple[Program, list[Firing]]:
    # Merging equal values first lets every rule see who else reads one.
    return rewrite(merged(program), (*domain_rules, *RULES))
