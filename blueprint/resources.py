"""Where the grammar and the shipped specs are."""

from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Literal


def shipped_folder(name: Literal["grammar", "specs"]) -> Traversable:
    """It is inside an installed package, and beside the package in a checkout."""
    installed = files("blueprint") / name
    return installed if installed.is_dir() else Path(__file__).parent.parent / name
