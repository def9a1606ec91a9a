"""Whose formulas are being read: the spec's own, or those of one call of a definition."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from blueprint.checker.evaluator import Constant
from blueprint.checker.files import Definition, File
from blueprint.checker.weights import Numbering
from blueprint.frontend.syntax.tree import Expr
from blueprint.ir.declarations import ModulePath
from blueprint.ir.graph import Tensor, Value
from blueprint.ir.origins import Call


@dataclass(frozen=True)
class Neighbors:
    """A neighbourhood that was passed, with what its `self(...)` gave by name."""

    edges: Value
    fills: Mapping[str, Value]


@dataclass(frozen=True)
class Passed:
    """An argument that may be a function, as written in the `scope` that passed it."""

    scope: Any
    expr: Expr


@dataclass
class Frame:
    """Arguments that are values are fields, and constants and words are among the `params`."""

    file: File
    params: dict[str, Constant | None]
    numbering: Numbering
    prefix: ModulePath = ()  # of the keys of its weights
    calls: tuple[Call, ...] = ()
    definitions: tuple[Definition, ...] = ()  # those that are being expanded, the outermost first
    arguments: dict[str, Neighbors | Tensor | Passed] = field(default_factory=dict)
