"""IR to IR rewrites."""

from __future__ import annotations

from collections.abc import Sequence

from blueprint.ir.program import Program
from blueprint.ir.rewrite import Firing, Rule, rewrite


def optimise(
    program: Program, domain_rules: Sequence[Rule], fusing: bool = False
) -> tuple[Program, list[Firing]]:
    """With `fusing`, work on edges stays in shared primitives, for `native` to take over."""
    return rewrite(program, domain_rules)
