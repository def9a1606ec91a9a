"""Places in a spec, what is wrong there, and how that prints."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal["yaml", "schema", "syntax", "name", "type", "symmetry", "limit"]

_SHOWN_COLUMNS = 160


@dataclass(frozen=True)
class Source:
    name: str
    text: str = field(repr=False)


@dataclass(frozen=True)
class Span:
    """The characters from `start` up to `end` of a source."""

    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    @property
    def text(self) -> str:
        return " ".join(self.source.text[self.start : self.end].split())

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"


def in_checked_file(span: Span, calls: Sequence[Span]) -> Span:
    """The innermost of a place and the calls that lead to it that is not in a used file."""
    places = [*calls, span]
    return next(x for x in reversed(places) if x.source == places[0].source)


@dataclass(frozen=True)
class Diagnostic:
    """Inside a definition, `calls` are those that lead to `span`, from the outermost."""

    kind: Kind
    message: str
    span: Span
    reason: str = ""
    help: str = ""
    symmetry: str | None = None
    severity: Literal["error", "warning"] = "error"
    calls: tuple[Span, ...] = ()

    @property
    def place(self) -> Span:
        return in_checked_file(self.span, self.calls)

    @property
    def line(self) -> int:
        return self.place.line

    @property
    def column(self) -> int:
        return self.place.column

    def to_dict(self) -> dict[str, Any]:
        found: dict[str, Any] = {
            "severity": self.severity,
            "kind": self.kind,
            "symmetry": self.symmetry,
            "line": self.line,
            "column": self.column,
            "message": f"{self.message}: {self.reason}" if self.reason else self.message,
            "help": self.help,
        }
        if self.calls:
            found["trace"] = [
                {"file": x.source.name, "line": x.line, "column": x.column, "text": x.text}
                for x in (*self.calls, self.span)
            ]
        return found

    def __str__(self) -> str:
        line, offset = self.span.line, self.span.column - 1
        skipped = max(0, offset - _SHOWN_COLUMNS // 2)
        text = self.span.source.text[self.span.start - offset :].partition("\n")[0]
        text, offset = text[skipped : skipped + _SHOWN_COLUMNS].rstrip(), offset - skipped
        carets = "^" * max(1, min(self.span.end - self.span.start, len(text) - offset))
        gutter = " " * len(str(line))
        rows = [
            f"{self.severity}[{self.kind}]: {self.message}",
            f"{gutter}--> {self.span}",
            f"{gutter} |",
            f"{line} | {text}",
            f"{gutter} | {' ' * offset}{carets} {self.reason}".rstrip(),
            *(f"{gutter} = called as {x.text[:_SHOWN_COLUMNS]} at {x}" for x in self.calls[::-1]),
        ]
        if self.help:
            first, *rest = self.help.split("\n")
            rows += [f"{gutter} = help: {first}", *(f"{gutter}         {row}" for row in rest)]
        return "\n".join(printable(row) for row in rows)


class SpecError(Exception):
    """A spec was refused. `diagnostics` says where and why."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = list(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))


class Refusal(Exception):
    """One fault. Without a span, it is placed at the term that was being checked."""

    def __init__(
        self, message: str, help: str = "", kind: Kind = "type", span: Span | None = None
    ) -> None:
        super().__init__(message)
        self.message, self.help, self.kind, self.span = message, help, kind, span

    def at(self, span: Span) -> Diagnostic:
        return Diagnostic(self.kind, self.message, self.span or span, help=self.help)


def printable(text: str) -> str:
    """The text on one line, with nothing that a terminal or a compiler would act on."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def suggest(word: str, known: Iterable[str], otherwise: str = "") -> str:
    """A help line that names the likeliest spelling of `word`."""
    by_lower_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower()[:100], by_lower_case, n=1, cutoff=0.65)
    return f"did you mean `{by_lower_case[close[0]]}`?" if close else otherwise
