"""Collecting faults, so that independent ones are reported together."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from blueprint.frontend.diagnostics import Diagnostic, Refusal, Span, SpecError


class AlreadyReported(Exception):
    """A formula read a name whose own formula was refused."""


class Faults:
    def __init__(self) -> None:
        self._found: dict[object, Diagnostic] = {}
        self.calls: tuple[Span, ...] = ()  # of the definitions that are being expanded
        self.refusals = 0  # repeated ones too

    def add(self, diagnostic: Diagnostic) -> None:
        if self.calls:
            diagnostic = replace(diagnostic, calls=self.calls)
        self.refusals += diagnostic.severity == "error"
        # A repeated layer would say the same thing in every round.
        places = (diagnostic.place.start, diagnostic.span.start)
        key = (diagnostic.severity, diagnostic.kind, diagnostic.symmetry, places)
        self._found.setdefault(key, diagnostic)

    def advise(self, span: Span, help: str) -> None:
        """Replaces the help of a type error at this place."""
        for key, found in self._found.items():
            if (found.span, found.kind, found.severity) == (span, "type", "error"):
                self._found[key] = replace(found, help=help)

    @property
    def all(self) -> list[Diagnostic]:
        return sorted(self._found.values(), key=lambda d: (d.severity != "error", d.place.start))

    @property
    def errors(self) -> list[Diagnostic]:
        return [diagnostic for diagnostic in self.all if diagnostic.severity == "error"]

    def stop_on_errors(self) -> None:
        if self.refusals:
            raise SpecError(self.all)

    def caught(self, span: Span) -> Catching:
        return Catching(self, span)


@dataclass
class Catching:
    """Records a refusal and carries on after the block, unless a limit was passed."""

    faults: Faults
    span: Span

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, Refusal):
            self.faults.add(error.at(self.span))
            if error.kind == "limit":
                raise SpecError(self.faults.all) from None
        return isinstance(error, Refusal | AlreadyReported)


@contextmanager
def placed(span: Span) -> Iterator[None]:
    """A refusal with no place of its own gets this one."""
    try:
        yield
    except Refusal as refusal:
        refusal.span = refusal.span or span
        raise
