"""The C that is written by hand."""

from __future__ import annotations

import re
from functools import cache
from importlib.resources import files

_OWN_HEADER = re.compile(r'^#include "(.+)"\n', re.MULTILINE)


@cache
def c_file(name: str) -> str:
    """With our own headers written out, as an emitted file must stand alone."""
    text = (files(__package__) / name).read_text("utf-8")
    return _OWN_HEADER.sub(lambda line: c_file(line[1]), text)
