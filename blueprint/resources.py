"""Where the grammar, the libraries and the shipped specs are."""

from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Literal


def shipped_folder(name: Literal["grammar", "libraries", "specs"]) -> Traversable:
    """It is inside an installed package, and beside the package in a checkout."""
    installed = files("blueprint") / name
    return installed if installed.is_dir() else Path(__file__).parent.parent / name


def shipped_libraries() -> dict[str, Path]:
    paths = (Path(str(x)) for x in shipped_folder("libraries").iterdir())
    return {path.stem: path for path in sorted(paths) if path.suffix == ".yaml"}
