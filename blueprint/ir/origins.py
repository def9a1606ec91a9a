"""Where in a spec a value comes from, for diagnostics and for the names in emitted code."""

from __future__ import annotations

from typing import NamedTuple

from blueprint.frontend.diagnostics import Span, in_checked_file


class Call(NamedTuple):
    """The call of a definition at `span`, or round `number`, from 0, of the `repeat` there.

    Derivatives keep the calls of what they differentiate, and count how often in `backward`.
    """

    span: Span
    number: int
    backward: int = 0
    is_definition: bool = False


def definition_calls(calls: tuple[Call, ...]) -> tuple[Span, ...]:
    return tuple(call.span for call in calls if call.is_definition)


class Origin(NamedTuple):
    """One term of a formula."""

    span: Span
    what: str  # the function, operator or name
    stage: int  # the layer, from 1, counting each round of a `repeat`; 0 for inputs
    operands: tuple[Span, ...] = ()
    calls: tuple[Call, ...] = ()  # outermost first
    hint: str = ""  # a name for the value, where the term's own would mislead

    @property
    def place(self) -> Span:
        """The term, or if that is in a used file, the call that leads to it."""
        return in_checked_file(self.span, definition_calls(self.calls))

    def operand(self, number: int) -> str:
        """An argument as it is written, or "" if it is implied."""
        return self.operands[number].text if number < len(self.operands) else ""
