"""The command line: argument parsing and printing only."""

import typer

from blueprint.cli.check import check

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(check)


@app.callback()
def _root() -> None:
    """A compiler for geometric deep learning."""


def main() -> None:
    app(prog_name="blueprint")
