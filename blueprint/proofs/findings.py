"""What a proof can find. A claim with no findings is exact."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from blueprint.ir.declarations import Claim
from blueprint.ir.graph import Value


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


class Fault(NamedTuple):
    reason: str
    help: str


def operand(value: Value, number: int = 0) -> str:
    """An argument of the term that made the value, as written, ready to stand in a product."""
    text = (value.origin and value.origin.operand(number)) or "x"
    depth = 0
    for letter in text:
        if letter in "([":
            depth += 1
        elif letter in ")]":
            depth -= 1
        if depth == 0 and letter in "+-*/<>=":
            return f"({text})"
    return text
