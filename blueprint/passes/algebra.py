"""The rules that move work to the cheapest site that can do it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from blueprint.ir.account import Firing
from blueprint.ir.graph import Op, Value
from blueprint.ir.program import Program
from blueprint.ir.rewrite import Rule, merged, rewrite, transform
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


@dataclass(frozen=True)
class _GradField(Op):
    """(value): itself. No rule looks through it, and so none opens a path around it."""

    number: int  # so that it is merged with no other


def with_work_on_nodes(program: Program) -> tuple[Program, list[Firing]]:
    """Before `grad` is written out, so that the way back through that work is on the nodes too."""
    numbers = {x: number for number, x in enumerate(program.grad_fields)}

    def hidden(old: Value, x: Value) -> Value:
        return _GradField(numbers[old])(x) if old in numbers else x

    def shown(_: Value, x: Value) -> Value:
        # A copy, since the rewrite has merged what lies inside with any value that equals it.
        return x.args[0].changed() if isinstance(x.op, _GradField) else x

    program, firings = rewrite(
        transform(program, hidden), (*hoist.RULES, *split.DIFFERENTIABLE_RULES)
    )
    return transform(program, shown), firings
