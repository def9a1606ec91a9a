import json
import textwrap
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Annotated

import typer

from blueprint.cli.files import fail, failing_on
from blueprint.cli.printing import styled
from blueprint.frontend.diagnostics import suggest
from blueprint.frontend.spec import Spec
from blueprint.frontend.spec.schema import json_schema
from blueprint.resources import shipped_folder

SCHEMA_FILE = "blueprint.schema.json"


def _templates() -> dict[str, Traversable]:
    entries = sorted(shipped_folder("specs").iterdir(), key=lambda entry: entry.name)
    return {x.name.removesuffix(".yaml"): x for x in entries if x.name.endswith(".yaml")}


def _complete(incomplete: str) -> list[str]:
    return [name for name in _templates() if name.startswith(incomplete)]


def _schema_text() -> str:
    return json.dumps(json_schema(), indent=2) + "\n"


def _list_templates() -> None:
    specs = {name: Spec.from_yaml(x.read_text("utf-8")) for name, x in _templates().items()}
    width = max(map(len, specs))
    for name, spec in sorted(specs.items(), key=lambda item: item[1].domain.partition("(")[0]):
        summary = textwrap.shorten(str(spec.description), 88 - width, placeholder=" ...")
        typer.echo(
            f"{styled(name.ljust(width), 'blue')}  {spec.domain.partition('(')[0]:<8}  {summary}"
        )


def new(
    template: Annotated[
        str | None,
        typer.Argument(help="Left out, the templates are listed.", autocompletion=_complete),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The file to write; else TEMPLATE.yaml.")
    ] = None,
) -> None:
    """Start a spec from a template, with a schema beside it for your editor."""
    if template is None:
        return _list_templates()
    templates, name = _templates(), template.lower().removesuffix(".yaml")
    if name not in templates:
        advice = suggest(name, templates, "`blueprint new` lists them")
        fail(f"there is no template `{template}`: {advice}")
    path = output or Path(f"{name}.yaml")
    with failing_on(path), path.open("x", encoding="utf-8") as file:
        file.write(f"# yaml-language-server: $schema={SCHEMA_FILE}\n")
        file.write(templates[name].read_text("utf-8"))
    schema_path = path.with_name(SCHEMA_FILE)
    if not schema_path.exists():
        with failing_on(schema_path), schema_path.open("x", encoding="utf-8") as file:
            file.write(_schema_text())
    typer.echo(f"{styled('wrote', 'green')} {path}; next: blueprint check {path}")
    return None


def schema() -> None:
    """Print the JSON Schema of a spec, for completion and hover in editors."""
    typer.echo(_schema_text(), nl=False)
