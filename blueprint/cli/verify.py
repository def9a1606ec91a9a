import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from blueprint.cli.files import fail, require_own, write_over_own
from blueprint.cli.options import (
    REFUSED,
    Force,
    Format,
    FormatOption,
    Settings,
    SpecFiles,
    overrides,
)
from blueprint.cli.printing import print_diagnostics, styled
from blueprint.compiler import Backend
from blueprint.explain.diagram import MARK
from blueprint.frontend.diagnostics import SpecError

if TYPE_CHECKING:
    from blueprint.testing import Result


def _model_from(reference: str) -> Callable[..., Any]:
    """Calls the factory that `package.module:factory` names."""
    module, _, name = reference.partition(":")
    if not (module and name):
        raise typer.BadParameter(f"{reference!r} is not MODULE:FACTORY", param_hint="--model")
    # As under `python -m`, the user's own folder comes first.
    sys.path.insert(0, str(Path.cwd()))
    try:
        import torch

        found: Any = reduce(getattr, name.split("."), import_module(module))
        torch.manual_seed(0)
        model = found if isinstance(found, torch.nn.Module) else found()
    except Exception as error:
        message = f"{reference} failed with {type(error).__name__}: {error}"
        raise typer.BadParameter(message, param_hint="--model") from None
    if not callable(model):
        message = f"{reference} must return a model, but gave {type(model).__name__}"
        raise typer.BadParameter(message, param_hint="--model")
    return model


def _sides(size: str | None) -> list[int] | None:
    sides = [] if size is None else size.lower().split("x")
    if not all(side.isdecimal() for side in sides):
        raise typer.BadParameter(f"{size!r} is not like 28 or 28x32", param_hint="--size")
    return [int(side) for side in sides] or None


def _require_drawable(picture: Path, specs: list[Path], force: bool) -> None:
    """Before the search, which may be long."""
    if picture.suffix.lower() != ".svg":
        fail(f"a picture is an SVG file, so {picture} should end in .svg")
    if len(specs) > 1:
        fail("a picture shows one spec's failure, so give -o a single spec")
    if not picture.parent.is_dir():
        fail(f"{picture}: there is no folder {picture.parent}")
    require_own(picture, MARK, force)
    from blueprint.testing.pictures import require_matplotlib

    try:
        require_matplotlib()
    except ImportError as error:
        fail(str(error))


def _draw(picture: Path, result: "Result | None", force: bool) -> str:
    """Gives what to tell the user."""
    if result is not None and result.counterexample:
        write_over_own(picture, result.counterexample.to_svg(), MARK, force)
        return f"{styled('wrote', 'green')} {picture}"
    why = "the spec was refused before it ran" if result is None else "nothing failed"
    kept = "; the file that is there is from before" if picture.exists() else ""
    return f"{why}, so {picture} was not written{kept}"


def verify(
    specs: SpecFiles,
    settings: Settings = None,
    unchecked: Annotated[
        bool, typer.Option("--unchecked", help="Run a refused spec, to see it fail.")
    ] = False,
    examples: Annotated[
        int,
        typer.Option(
            min=1, help="How many ordinary ones for each claim; hard ones come in proportion."
        ),
    ] = 25,
    seed: Annotated[int, typer.Option(help="The same seed gives the same examples.")] = 0,
    model: Annotated[
        str | None,
        typer.Option(metavar="MODULE:FACTORY", help="Test the model that this function returns."),
    ] = None,
    weights: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="A saved state_dict to test.")
    ] = None,
    redraw: Annotated[
        bool | None,
        typer.Option(help="Draw new weights for each example; usual without --weights."),
    ] = None,
    backend: Annotated[Backend, typer.Option(help="Which one builds the spec's model.")] = "auto",
    size: Annotated[
        str | None, typer.Option(metavar="N[xN...]", help="Fix the nodes, or a grid's sides.")
    ] = None,
    radius: Annotated[
        float | None,
        typer.Option(
            min=0,
            help="A model's receptive radius on a grid, or its cutoff in a crystal.",
        ),
    ] = None,
    tolerance: Annotated[
        float | None, typer.Option(help="The relative error that an exact claim may have.")
    ] = None,
    output: FormatOption = Format.text,
    picture: Annotated[
        Path | None, typer.Option("--output", "-o", help="Draw a failure in this .svg file.")
    ] = None,
    force: Force = False,
) -> None:
    """Test each spec's claims on random inputs, and shrink any failure to a small case."""
    params, sides, all_hold = overrides(settings), _sides(size), True
    if picture is not None:
        _require_drawable(picture, specs, force)
    # What a user's model prints must not end up in the JSON.
    with redirect_stdout(sys.stderr):
        own_model = None if model is None else _model_from(model)
    from blueprint import testing

    for path in specs:
        result, diagnostics = None, []
        try:
            with redirect_stdout(sys.stderr):
                result = testing.verify(
                    path,
                    own_model,
                    params=params,
                    backend=backend,
                    unchecked=unchecked,
                    examples=examples,
                    seed=seed,
                    weights=weights,
                    redraw=redraw,
                    size=sides,
                    radius=radius,
                    tolerance=tolerance,
                    progress=sys.stderr.isatty(),
                )
        except SpecError as error:
            diagnostics = error.diagnostics
        except ValueError as error:
            fail(f"{path}: {error}")
        all_hold &= bool(result)
        if output is Format.json:
            refusal = {
                "ok": False,
                "checks": [],
                "warnings": [],
                "notes": [],
                "counterexample": None,
            }
            found = refusal if result is None else result.to_dict()
            listed = [x.to_dict() for x in diagnostics]
            typer.echo(json.dumps({"file": str(path), **found, "diagnostics": listed}))
        elif result is None:
            print_diagnostics(diagnostics)
            typer.echo(f"{styled('refused', 'red')} {path}")
        else:
            verdict = styled("ok", "green") if result.ok else styled("violated", "red")
            typer.echo(f"{verdict} {path}: {result}")
        if picture is not None:
            typer.echo(_draw(picture, result, force), err=output is Format.json)
    if not all_hold:
        raise typer.Exit(REFUSED)
