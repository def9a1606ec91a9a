from typing import Annotated

import typer

from blueprint.cli.files import fail


def lsp(
    stdio: Annotated[
        bool, typer.Option("--stdio", help="Changes nothing. Some editors always pass it.")
    ] = False,
) -> None:
    """Run the language server, on standard input and output."""
    try:
        from blueprint.lsp.features import make_server
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in ("pygls", "lsprotocol"):
            raise
        fail("the language server needs pygls: install Blueprint with the extra `lsp`")
    make_server().start_io()
