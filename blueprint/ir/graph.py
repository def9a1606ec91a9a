"""Values, the primitives that make them, and walks over them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal

from blueprint.frontend.diagnostics import Span
from blueprint.ir.reps import SCALAR, Rep

Place = Literal["constant", "sample", "node", "edge"]


@dataclass(frozen=True)
class Origin:
    """The term of the spec that a value came from."""

    span: Span
    what: str  # the function, operator or name
    stage: int  # the unrolled layer, from 1; 0 for inputs
    operands: tuple[str, ...] = ()  # as written


_origin: ContextVar[Origin | None] = ContextVar("origin", default=None)


def current_origin() -> Origin | None:
    return _origin.get()


@contextmanager
def originating(origin: Origin | None) -> Iterator[None]:
    """Values made inside this block come from `origin`."""
    token = _origin.set(origin)
    try:
        yield
    finally:
        _origin.reset(token)


@dataclass(frozen=True, eq=False)
class Primitive:
    """An operation, and what proofs and rewrites may assume of it. The defaults assume nothing.

    `torch` is a format string, or a function from the value to one. `{0}` is an argument and
    `{name}` an attribute. It may use `like` (a tensor of the model's dtype and device),
    `self.training`, `torch`, `F` and anything defined in `runtime`.
    """

    name: str
    torch: str | Callable[[Value], str] = field(repr=False)
    makes: Place | None = None  # the result is a site: the samples, a node set or an edge set
    rowwise: bool = False  # in eval, one function of each row alone
    total: bool = False  # finite for all finite arguments, as is its derivative
    stochastic: bool = False  # in training it is random or reads other rows: never merged or moved
    linear: bool = False  # linear in its first argument, and alike on every component
    copies: bool = False  # every number in the result is one of the first argument's
    sums: bool = False  # adds up rows of its arguments or their products, in their dtype
    # From the lengths of its first argument's channels, a bound on those of its own, if it has one.
    lengths: Callable[[Value, Value], Value | None] | None = field(default=None, repr=False)
    cancels: float = 0  # a scalar that is a sum of terms of this total size, and often 0
    equivariant: bool = False  # right for arguments that turn or change sign, as its type says
    relative: bool = False  # reads positions only through their differences
    ordered: bool = False  # depends on how nodes or edges are numbered
    has_loops: bool = False  # an edge set in which every node sends to itself
    whole: bool = False  # gives whole numbers, which rounding can't change
    calls: bool = False  # runs its module's `forward`, and doesn't read the weights itself
    differentiates: bool = False  # the derivative of its first argument by its second
    ties: str = ""  # what must not be nearly tied for any symmetry to hold

    def form(self, value: Value) -> str:
        return self.torch if isinstance(self.torch, str) else self.torch(value)


@dataclass(frozen=True, eq=False, repr=False)
class Value:
    """One result. Its `site` is the value that makes its rows, or None for a constant.

    An edge set's own site is its node set. What is no tensor (a site, a module) has width 0.
    """

    op: Primitive
    args: tuple[Value, ...] = ()
    site: Value | None = None
    width: int = 0
    rep: Rep = SCALAR
    attrs: Mapping[str, Any] = field(default_factory=dict)  # hashable values only
    origin: Origin | None = field(default_factory=current_origin)

    @property
    def place(self) -> Place:
        return (self.site.op.makes if self.site else None) or "constant"

    @property
    def type_name(self) -> str:
        return f"{self.rep.name}({self.rep.categories or self.width})"

    def __getitem__(self, attribute: str) -> Any:
        return self.attrs[attribute]

    def __repr__(self) -> str:
        return f"<{self.op.name}: {self.type_name} per {self.place}>"


@dataclass(frozen=True, eq=False)
class Body:
    """A function, held as an attribute of the value that calls it: a loop's step, a kernel's twin.

    Its results depend only on `parameters`, on weights and on numbers. In a torch form, the
    attribute stands for the name of a Python function that returns the results as a tuple.
    """

    name: str
    parameters: tuple[Value, ...]
    results: tuple[Value, ...]
    labels: Mapping[Value, str]


@dataclass(frozen=True)
class Definition:
    """An attribute that becomes `name = source` at the top level of the emitted file."""

    name: str
    source: str


def walk(
    roots: Iterable[Value],
    stop: Callable[[Value], bool] = lambda value: False,
    sites: bool = False,
    reads: Callable[[Value], Sequence[Value]] = lambda value: value.args,
) -> list[Value]:
    """All that the roots depend on, each after what it reads, without what `stop` picks."""
    order: list[Value] = []
    seen: set[Value] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        value, finished = stack.pop()
        if finished:
            order.append(value)
        elif value not in seen and not stop(value):
            seen.add(value)
            stack.append((value, True))
            if sites and value.site:
                stack.append((value.site, False))
            stack.extend((arg, False) for arg in reversed(reads(value)))
    return order


def users(values: Iterable[Value]) -> dict[Value, list[Value]]:
    """For each value, the ones that read it, once for each reading."""
    found: dict[Value, list[Value]] = {}
    for value in values:
        found.setdefault(value, [])
        for arg in value.args:
            found.setdefault(arg, []).append(value)
    return found
