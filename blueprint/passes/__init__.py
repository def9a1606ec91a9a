"""IR to IR rewrites."""

from __future__ import annotations

from collections.abc import Sequence

from blueprint.ir.program import Program
from blueprint.ir.rewrite import Firing, Rule, rewrite
from blueprint.passes import hoist, identities, recognise, reorder, sink, split

ALGEBRA = (
    *identities.RULES,
    *recognise.RULES,
    *hoist.RULES,
    *split.RULES,
    *sink.RULES,
    *reorder.RULES,
)


def simplify(program: Program, domain_rules: Sequence[Rule]) -> tuple[Program, list[Firing]]:
    """Moves work to the cheapest site that can do it."""
    # Merging equal values first lets every rule see who else reads one.
    return rewrite(rewrite(program, ())[0], (*domain_rules, *ALGEBRA))


def specialise(program: Program) -> tuple[Program, list[Firing]]:
    """Picks torch's best calls for the work on edges that no kernel has taken."""
    return rewrite(program, (*recognise.UNFUSED_RULES, *split.UNFUSED_RULES))
