"""A YAML scalar's text, with the way back from each character to the source."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from blueprint.frontend.diagnostics import Span


@dataclass(frozen=True)
class Text:
    value: str
    span: Span
    implied: bool = False  # the text is not in the source, so all its parts share the span

    @cached_property
    def _offsets(self) -> list[int]:
        # Quoting and folding only add or drop characters, so the rest appear in order.
        source, place = self.span.source.text, self.span.start
        offsets = []
        for letter in self.value:
            found = -1 if letter.isspace() else source.find(letter, place, self.span.end)
            offsets.append(found if found >= 0 else min(place, self.span.end - 1))
            place = found + 1 if found >= 0 else place
        return offsets

    def part(self, start: int, end: int) -> Span:
        if self.implied or not self.value:
            return self.span
        first, last = (self._offsets[min(n, len(self.value) - 1)] for n in (start, end - 1))
        return Span(self.span.source, first, last + 1)
