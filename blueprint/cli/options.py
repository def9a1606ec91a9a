"""Arguments that several commands take."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

REFUSED = 1
WRONG_USAGE = 2


class Format(StrEnum):
    text = "text"
    json = "json"


class BackendChoice(StrEnum):
    torch = "torch"
    native = "native"
    triton = "triton"
    reference = "reference"


SpecFile = Annotated[
    Path, typer.Argument(metavar="SPEC", exists=True, dir_okay=False, help="A YAML spec.")
]
SpecFiles = Annotated[
    list[Path], typer.Argument(metavar="SPEC", exists=True, dir_okay=False, help="YAML specs.")
]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Override a param.")
]
FormatOption = Annotated[Format, typer.Option("--format", help="json prints one object a line.")]
Force = Annotated[bool, typer.Option("--force", help="Replace a file that Blueprint didn't write.")]
Unchecked = Annotated[bool, typer.Option("--unchecked", help="Go on despite symmetry errors.")]


def overrides(settings: list[str] | None) -> dict[str, str]:
    params = {}
    for setting in settings or ():
        name, equals, value = setting.partition("=")
        if not (name.strip() and equals and value.strip()):
            raise typer.BadParameter(f"{setting!r} is not NAME=VALUE", param_hint="--set")
        if "=" in value:
            raise typer.BadParameter("give each param a --set of its own", param_hint="--set")
        params[name.strip()] = value.strip()
    return params
