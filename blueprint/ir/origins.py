"""Where in a spec a value comes from, for diagnostics and for the names in emitted code."""

from __future__ import annotations

from typing import NamedTuple

from blueprint.frontend.diagnostics import Span


class Call(NamedTuple):
    """One use of a block of layers: round `number`, from 0, of the `repeat` at `span`.

    Derivatives keep the calls of what they differentiate, and count how often in `backward`.
    """

    span: Span
    number: int
    backward: int = 0


class Origin(NamedTuple):
    """One term of a formula."""

    span: Span
    what: str  # the function, operator or name
    stage: int  # the layer, from 1, counting each round of a `repeat`; 0 for inputs
    operands: tuple[Span, ...] = ()
    calls: tuple[Call, ...] = ()  # outermost first
    hint: str = ""  # a name for the value, where the term's own would mislead

    def operand(self, number: int) -> str:
        """An argument as it is written, or "" if it is implied."""
        return self.operands[number].text if number < len(self.operands) else ""
