import json

import typer

from blueprint import api
from blueprint.cli.options import REFUSED, Format, FormatOption, Settings, SpecFiles, overrides
from blueprint.cli.printing import print_diagnostics, styled
from blueprint.frontend.diagnostics import SpecError


def infer(specs: SpecFiles, settings: Settings = None, output: FormatOption = Format.text) -> None:
    """List every symmetry that a model has as it is built, and what stands in the way of others."""
    params, all_are_models = overrides(settings), True
    for path in specs:
        try:
            found, diagnostics = api.infer(path, params), []
        except SpecError as error:
            found, diagnostics, all_are_models = None, error.diagnostics, False
        if output is Format.json:
            verdict = {
                "file": str(path),
                "ok": found is not None,
                "diagnostics": [x.to_dict() for x in diagnostics],
                "guarantees": [x.to_dict() for x in found or ()],
                "near_misses": [] if found is None else [x.to_dict() for x in found.near_misses],
            }
            typer.echo(json.dumps(verdict))
        elif found is None:
            print_diagnostics(diagnostics)
            typer.echo(f"{styled('refused', 'red')} {path}")
        else:
            typer.echo(f"{path}: {found}")
    if not all_are_models:
        raise typer.Exit(REFUSED)
