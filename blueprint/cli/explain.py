from pathlib import Path
from typing import Annotated

import typer

from blueprint.cli.files import fail, write_over_own
from blueprint.cli.options import BackendChoice, Force, Settings, SpecFile, Unchecked, overrides
from blueprint.cli.printing import exit_if_refused, print_diagnostics, styled
from blueprint.report import judge


def explain(
    spec: SpecFile,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Draw a diagram in this .svg file.")
    ] = None,
    backend: Annotated[
        BackendChoice, typer.Option(help="Whose rewrites and kernels to list.")
    ] = BackendChoice.native,
    settings: Settings = None,
    unchecked: Unchecked = False,
    force: Force = False,
) -> None:
    """Show each layer's types, weights and symmetry, and what the compiler did."""
    from blueprint.compiler import compile_program
    from blueprint.explain import diagram, text

    if output is not None and output.suffix.lower() != ".svg":
        fail(f"a diagram is an SVG file, so {output} should end in .svg")
    with exit_if_refused():
        report = judge(spec, overrides(settings), unchecked)
        print_diagnostics(report.diagnostics)
        if output is None:
            compiled = compile_program(report, backend.value)
            typer.echo(text.as_text(report, compiled.firings, compiled.fusions, backend.value))
            return
    write_over_own(output, diagram.as_svg(report), diagram.MARK, force)
    typer.echo(f"{styled('wrote', 'green')} {output}")
