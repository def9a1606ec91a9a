"""What a proof can find. A claim with no findings is exact."""

from __future__ import annotations

from dataclasses import dataclass

from blueprint.ir.graph import Value
from blueprint.ir.program import Claim


@dataclass(frozen=True)
class Break:
    """Prints as "<what made the value> breaks <claim>", at the value's origin."""

    claim: Claim
    value: Value
    reason: str
    help: str


@dataclass(frozen=True)
class Condition:
    claim: Claim
    text: str
    approximate: bool = False


Finding = Break | Condition


def operand(value: Value, number: int = 0) -> str:
    """An argument of the term that made the value, as written, ready to stand in a product."""
    operands = value.origin.operands if value.origin else ()
    text = operands[number] if number < len(operands) else "x"
    depth = 0
    for letter in text:
        depth += (letter in "([") - (letter in ")]")
        if depth == 0 and letter in "+-*/<>=":
            return f"({text})"
    return text
