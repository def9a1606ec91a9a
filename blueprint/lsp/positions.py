"""Between the protocol's lines and columns, and the checker's offsets."""

from __future__ import annotations

from bisect import bisect_right
from itertools import accumulate

from lsprotocol.types import Position, Range
from pygls.workspace import PositionCodec

from blueprint.lsp.drafts import BYTE_ORDER_MARK, plain_text


class Positions:
    """Of a text as the editor has it. Offsets are into its `plain_text`.

    pygls's own documents won't do: they also end a line at a form feed or at U+2028.
    """

    def __init__(self, sent: str, codec: PositionCodec) -> None:
        self._units = codec.client_num_units
        self._lines = plain_text(sent).split("\n")
        self._starts = list(accumulate((len(x) + 1 for x in self._lines[:-1]), initial=0))
        self._mark = self._units(BYTE_ORDER_MARK) if sent.startswith(BYTE_ORDER_MARK) else 0
        self.newline = "\r\n" if "\r\n" in sent else "\n"

    def offset(self, position: Position) -> int:
        """A position past the end of its line, or of the text, stands for that end."""
        if position.line >= len(self._lines):
            return self._starts[-1] + len(self._lines[-1])
        wanted = position.character - (0 if position.line else self._mark)
        ends = list(accumulate(map(self._units, self._lines[position.line])))
        return self._starts[position.line] + bisect_right(ends, wanted)

    def position(self, offset: int) -> Position:
        line = bisect_right(self._starts, max(offset, 0)) - 1
        before = self._lines[line][: max(offset, 0) - self._starts[line]]
        return Position(line, self._units(before) + (0 if line else self._mark))

    def range(self, start: int, end: int) -> Range:
        return Range(self.position(start), self.position(max(start, end)))
