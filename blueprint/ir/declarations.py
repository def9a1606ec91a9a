"""What a spec declares: fields, claims, the arguments of `forward`, and submodules."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from blueprint.frontend.diagnostics import Span

ModulePath = tuple[str | int, ...]  # as in the `state_dict`


@dataclass(frozen=True)
class Field:
    """A declared input or output."""

    name: str
    kind: str  # as written: scalar, category, position, edges and so on
    count: int | None  # None: the caller's tensor has no channel axis
    per: str  # "node", "sample", or the name of an edge set; `per edge` is "edges"
    span: Span = field(repr=False, compare=False)

    @property
    def type_name(self) -> str:
        return self.kind if self.count is None else f"{self.kind}({self.count})"

    def __str__(self) -> str:
        per = {"node": "", "edges": " per edge"}.get(self.per, f" per {self.per}")
        return self.type_name + per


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
class Init:
    """How weights are drawn. `scale` is a standard deviation, or a uniform draw's bound."""

    distribution: Literal["glorot", "zeros", "normal", "uniform"]
    scale: float = 0


Keywords = tuple[tuple[str, object], ...]


@dataclass(frozen=True)
class Module:
    """The holder of one learned call's weights. Its class and sizes fix its `state_dict`."""

    kind: str  # a class of `torch.nn`, such as nn.Linear, or of the runtime
    arguments: tuple[object, ...]
    size: int  # how many parameters
    keywords: Keywords = ()
    init: Init | None = None  # None: the class's own
    role: Literal["linear", "bias", "constant"] | None = None  # how it is called, if written out
    has_bias: bool = False
    settings: Keywords = ()  # further keywords, which the first use sets and others needn't share

    def can_share(self, other: Module) -> bool:
        own = (self.kind, self.arguments, self.keywords)
        return own == (other.kind, other.arguments, other.keywords)

    def __str__(self) -> str:
        shown = [repr(x) for x in self.arguments]
        shown += [f"{name}={x!r}" for name, x in (*self.keywords, *self.settings)]
        return f"{self.kind}({', '.join(shown)})".replace("'", '"')
