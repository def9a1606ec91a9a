"""A whole model: what it takes and claims, and the values it returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from blueprint.frontend.diagnostics import Span
from blueprint.ir.graph import Body, Value, walk


@dataclass(frozen=True)
class Field:
    """A declared input or output."""

    name: str
    kind: str  # as written: scalar, category, position, edges and so on
    count: int | None  # None: the caller's tensor has no channel axis
    per: str  # "node", "sample", or the name of an edge set; `per edge` is "edges"
    span: Span = field(repr=False, compare=False)

    def __str__(self) -> str:
        count = "" if self.count is None else f"({self.count})"
        per = {"node": "", "edges": " per edge"}.get(self.per, f" per {self.per}")
        return f"{self.kind}{count}{per}"


@dataclass(frozen=True)
class Claim:
    """`E(3)` has the name "E" and the size 3."""

    name: str
    span: Span = field(repr=False, compare=False)
    size: int | None = None
    tolerance: float | None = None

    def __str__(self) -> str:
        return self.name if self.size is None else f"{self.name}({self.size})"


@dataclass(frozen=True)
class Argument:
    """A parameter of `forward`."""

    name: str
    optional: bool = False
    in_data: tuple[str, ...] = ()  # the attributes of a `Data` object that may supply it
    only_if_used: bool = False
    annotation: str = "Tensor"
    field: Field | None = None  # None: a part of the domain's structure


@dataclass(frozen=True)
class Module:
    """A submodule that holds the weights of one learned call."""

    constructor: str
    size: int  # how many parameters
    init: str = ""  # a function of `nn.init` and its arguments, if not the class's own start
    role: Literal["linear", "bias", "constant"] | None = None  # how it's called, if written out
    has_bias: bool = False
    # Keywords of the constructor that the first use sets, and that later ones needn't share.
    settings: tuple[tuple[str, object], ...] = ()

    def __str__(self) -> str:
        keywords = "".join(f", {name}={x!r}".replace("'", '"') for name, x in self.settings)
        return f"{self.constructor[:-1]}{keywords})"


@dataclass(frozen=True, eq=False)
class Fallback:
    """Values that read the weights of `layers`, and what stands in if one of those isn't plain.

    `body` takes `inputs` to the same `results`, and calls every layer.
    """

    layers: tuple[Value, ...]
    values: tuple[Value, ...]
    inputs: tuple[Value, ...]
    results: tuple[Value, ...]
    body: Body


@dataclass(frozen=True)
class Stage:
    """One unrolled layer."""

    title: str
    span: Span
    formulas: tuple[str, ...]
    assigned: Mapping[str, Value]  # as checked: rewrites leave these alone


@dataclass(frozen=True)
class Program:
    name: str
    description: str
    arguments: tuple[Argument, ...]
    outputs: Mapping[str, Value]
    stages: tuple[Stage, ...]  # stage n of an origin is stages[n - 1]
    labels: Mapping[Value, str]  # the spec's names for values
    unnamed: Mapping[str, str] = field(default_factory=dict)  # the call behind each numbered name
    switched_off: tuple[str, ...] = ()  # the layers of branches that a constant rules out
    traced: Mapping[Value, Value] = field(default_factory=dict)  # what earlier values have become
    fallbacks: tuple[Fallback, ...] = ()

    @cached_property
    def values(self) -> list[Value]:
        """Everything that an output depends on, each after its arguments."""
        return walk(self.outputs.values())
