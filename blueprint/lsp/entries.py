"""A word that means something, as completion, hover and go to definition all need it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from blueprint.ir.graph import Value
from blueprint.library.table import Parameter
from blueprint.lsp.drafts import Draft, Extent

Role = Literal["key", "field", "constant", "function", "argument", "type", "word", "file"]


class Target(NamedTuple):
    draft: Draft
    extent: Extent


@dataclass(frozen=True)
class Entry:
    """`detail` is a value's type, or how a function is called. `target` is where it is defined."""

    name: str
    role: Role
    detail: str = ""
    doc: str = ""
    target: Target | None = None
    value: Value | None = None
    parameters: Sequence[Parameter] = ()
