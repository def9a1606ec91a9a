import json

import typer

from blueprint import api
from blueprint.cli.options import REFUSED, Format, FormatOption, Settings, SpecFiles, overrides
from blueprint.cli.printing import print_diagnostics, styled
from blueprint.frontend.diagnostics import SpecError


def check(specs: SpecFiles, settings: Settings = None, output: FormatOption = Format.text) -> None:
    """Prove each spec's claims, or show the line that breaks one."""
    params, all_hold = overrides(settings), True
    for path in specs:
        try:
            report = api.check(path, params)
            diagnostics = report.diagnostics
        except SpecError as error:
            report, diagnostics, all_hold = None, error.diagnostics, False
        if output is Format.json:
            verdict = {
                "file": str(path),
                "ok": report is not None,
                "diagnostics": [x.to_dict() for x in diagnostics],
                "guarantees": [x.to_dict() for x in report.guarantees] if report else [],
            }
            if report and report.notes:
                verdict["notes"] = [x.to_dict() for x in report.notes]
            typer.echo(json.dumps(verdict))
            continue
        print_diagnostics(diagnostics)
        if report:
            typer.echo(f"{styled('ok', 'green')} {path}: {report}")
        else:
            typer.echo(f"{styled('refused', 'red')} {path}")
    if not all_hold:
        raise typer.Exit(REFUSED)
