from pathlib import Path
from typing import Annotated

import typer

from blueprint.cli.files import exists, fail, failing_on, write_over_own
from blueprint.cli.options import REFUSED, BackendChoice, Force, Settings, SpecFile, overrides
from blueprint.cli.printing import exit_if_refused, print_diagnostics, styled
from blueprint.compiling import compiling
from blueprint.report import judge


def compile_spec(
    spec: SpecFile,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The file to write; else it is printed.")
    ] = None,
    backend: Annotated[
        BackendChoice, typer.Option(help="native adds C kernels, and triton GPU kernels.")
    ] = BackendChoice.torch,
    settings: Settings = None,
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing, and fail if the file is out of date.")
    ] = False,
    force: Force = False,
) -> None:
    """Write a spec's model as a Python file that needs only torch."""
    from blueprint.backends.torch.formatting import formatted
    from blueprint.backends.torch.module import MARK
    from blueprint.compiler import source_of

    if check and output is None:
        fail("--check needs the file to compare with: add -o model.py")
    if output is not None and exists(output) and output.samefile(spec):
        fail(f"{output} is the spec itself")
    with exit_if_refused(), compiling():
        report = judge(spec, overrides(settings))
        print_diagnostics(report.diagnostics)
        source = formatted(source_of(report, backend.value))
    if output is None:
        typer.echo(source.encode(), nl=False)
    elif check:
        with failing_on(output):
            is_current = output.exists() and output.read_text("utf-8-sig", "replace") == source
        if not is_current:
            state = "out of date" if output.exists() else "missing"
            fail(f"{output} is {state}: run this command without --check", REFUSED)
        typer.echo(f"{styled('ok', 'green')} {output} is up to date")
    else:
        write_over_own(output, source, MARK, force)
        typer.echo(f"{styled('wrote', 'green')} {output}: {report}")
