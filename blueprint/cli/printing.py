"""Colour, where a person is looking."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import typer

from blueprint.cli.options import REFUSED
from blueprint.frontend.diagnostics import Diagnostic, SpecError


def styled(text: str, color: str) -> str:
    """`typer.echo` takes the colour out again in a pipe."""
    return text if os.environ.get("NO_COLOR") else typer.style(text, fg=color, bold=True)


def print_diagnostics(diagnostics: Iterable[Diagnostic]) -> None:
    for diagnostic in diagnostics:
        color = "red" if diagnostic.severity == "error" else "yellow"
        lines = str(diagnostic).split("\n")
        lines[0] = styled(lines[0], color)
        gutter, carets = re.split(r"(?=\^)", lines[4], maxsplit=1)
        lines[4] = gutter + styled(carets, color)
        typer.echo("\n".join(lines) + "\n", err=True)


@contextmanager
def exit_if_refused() -> Iterator[None]:
    try:
        yield
    except SpecError as error:
        print_diagnostics(error.diagnostics)
        raise typer.Exit(REFUSED) from None
