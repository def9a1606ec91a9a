"""The command line: argument parsing and printing only."""

from typing import Annotated

import typer

from blueprint.cli.check import check
from blueprint.cli.compile import compile_spec
from blueprint.cli.explain import explain
from blueprint.cli.infer import infer
from blueprint.cli.lsp import lsp
from blueprint.cli.new import new, schema
from blueprint.cli.verify import verify

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(check)
app.command()(infer)
app.command("compile")(compile_spec)
app.command()(verify)
app.command()(explain)
app.command()(new)
app.command()(schema)
app.command()(lsp)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"blueprint {version('gdl-blueprint')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """A compiler for geometric deep learning.

    Exit status: 0 if every claim holds, 1 if one is refused or violated, 2 on wrong usage.
    """


def main() -> None:
    app(prog_name="blueprint")
