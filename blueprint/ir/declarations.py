"""What a spec declares: fields, claims, the arguments of `forward`, and submodules."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from blueprint.frontend.diagnostics import Span

ModulePath = tuple[str | int, ...]  # as in the `state_dict`
SetKind = Literal["own", "graph", "set", "sequence", "fixed", "union"]

OWN = "node"  # the name of the domain's own node set
PAIRS = "(pair)"  # the site of an output `per pair`, which no name of a user's can be


def dotted(path: ModulePath) -> str:
    return ".".join(map(str, path))


@dataclass(frozen=True)
class Field:
    """A declared input or output."""

    name: str
    kind: str  # as written: scalar, category, position, edges and so on
    count: int | None  # None: the caller's tensor has no channel axis
    per: str  # "sample", `PAIRS`, or the name of a node set or an edge set; `per edge` is "edges"
    span: Span = field(repr=False, compare=False)
    ends: tuple[str, str] = (OWN, OWN)  # of an edge set or a table of pairs: senders, receivers
    columns: tuple[int, ...] = ()  # each column's labels, if a category has several
    degree: int = 0  # of an irrep
    parity: str = ""  # of an irrep, if it is written: even or odd
    parts: tuple[Field, ...] = ()  # of a bundle, as declared
    components: int = 0  # of a type from `groups`

    @property
    def component_axes(self) -> int:
        """How many axes of the caller's tensor hold one channel."""
        if self.kind in ("category", "cluster", "scalar", "pseudoscalar", "bundle"):
            return 0
        return 2 if self.kind == "matrix" else 1

    @property
    def type_name(self) -> str:
        if self.parts:
            return " + ".join(part.type_name for part in self.parts)
        if self.kind == "irrep":
            words = [self.degree, self.count, f"parity={self.parity}" if self.parity else None]
            return f"irrep({', '.join(str(x) for x in words if x is not None)})"
        if self.columns:
            return f"{self.kind}({', '.join(map(str, self.columns))})"
        if self.kind == "edges":
            return self.kind + self._ends
        return self.kind if self.count is None else f"{self.kind}({self.count})"

    @property
    def _ends(self) -> str:
        return "" if self.ends == (OWN, OWN) else f"({', '.join(self.ends)})"

    def __str__(self) -> str:
        special = {OWN: "", "edges": " per edge", PAIRS: f" per pair{self._ends}"}
        return self.type_name + special.get(self.per, f" per {self.per}")


@dataclass(frozen=True)
class SetDeclaration:
    """An entry under `nodes`. A fixed set has a `size`, and a union has `parts`."""

    name: str
    kind: SetKind
    span: Span = field(repr=False, compare=False)
    size: int = 0
    parts: tuple[str, ...] = ()

    @property
    def is_padded(self) -> bool:
        return self.kind in ("set", "sequence")

    def __str__(self) -> str:
        return " + ".join(self.parts) or str(self.size or self.kind)


@dataclass(frozen=True)
class Supplied:
    """An entry under `modules`: a function of so many scalars, which the caller supplies."""

    name: str
    inputs: int
    outputs: int
    span: Span = field(repr=False, compare=False)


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
    store: tuple[str, ...] = ()  # in a `HeteroData`: its node set, or (sender, name, receiver)


@dataclass(frozen=True)
class Init:
    """How weights are drawn. `scale` is a standard deviation, or a uniform draw's bound."""

    distribution: Literal["glorot", "zeros", "normal", "uniform"]
    scale: float = 0


@dataclass(frozen=True, repr=False)
class Named:
    """A long constant, which messages and emitted code call by a name."""

    name: str
    constant: object

    def __repr__(self) -> str:
        return self.name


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
