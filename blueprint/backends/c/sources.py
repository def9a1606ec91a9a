"""The C that is written by hand."""

from __future__ import annotations

from functools import cache
from importlib.resources import files


@cache
def c_file(name: str) -> str:
    return (files(__package__) / name).read_text("utf-8")
