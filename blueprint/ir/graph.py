"""Values, their types, and the operations that make them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

from blueprint.groups.representations import SCALAR, Rep
from blueprint.ir.declarations import OWN, SetKind
from blueprint.ir.origins import Origin
from blueprint.ir.traits import Traits

Place = Literal["constant", "sample", "node", "edge"]


class Tensor(NamedTuple):
    """A row for each element of `site`, or no rows for a constant.

    The shape is [rows, channels], or [rows, components, channels] if the rep has components. A
    category is [rows] integers, or [rows, columns] if it has several.
    """

    site: Value | None = None
    width: int = 1
    rep: Rep = SCALAR
    affine: bool = False  # a position: it moves with a translation
    categories: int = 0  # how many labels a category has, or -1 for any number
    columns: tuple[int, ...] = ()  # how many each column has, if there are several

    @property
    def kind(self) -> str:
        if self.categories:
            return "category"
        if self.rep.degree:
            return f"{'pseudo' if self.rep.odd else ''}tensor of degree {self.rep.degree}"
        return "position" if self.affine else self.rep.name

    def __str__(self) -> str:
        if not (self.categories or self.affine):
            return self.rep.written(self.width)
        counts = self.columns or [self.categories or self.width]
        return f"{self.kind}({', '.join(map(str, counts))})"

    @property
    def parts(self) -> list[Tensor]:
        """Those of a bundle, or else the type itself."""
        return [Tensor(self.site, width, rep) for rep, width in self.rep.parts] or [self]

    def on(self, site: Value | None) -> Tensor:
        return Tensor(site, self.width, self.rep, self.affine, self.categories, self.columns)


@dataclass(frozen=True)
class NodeSet:
    """The samples of a batch are a node set too. The domain's own is "own" at every scale."""

    place: Place = "node"
    name: str = OWN
    kind: SetKind = "own"
    size: int = 0  # of a fixed set, in each sample
    parts: tuple[NodeSet, ...] = ()  # of a union

    @property
    def kinds(self) -> set[SetKind]:
        return {part.kind for part in self.parts} or {self.kind}


@dataclass(frozen=True)
class Relation:
    """Pairs of a sender j in `source` and a receiver i in `target`.

    An edge set is a site, with a row for each pair. In a membership, such as that of nodes in their
    samples, each sender has exactly one pair, so its rows are those of `source`.
    """

    source: Value
    target: Value
    is_membership: bool = False
    has_loops: bool = False  # every node sends to itself


@dataclass(frozen=True)
class Opaque:
    """What only some operations can read: a submodule, a partition, several results at once."""


Type = Tensor | NodeSet | Relation | Opaque
OPAQUE = Opaque()
_NO_TENSOR = Tensor(width=0)


class Op(Traits):
    """An operation. One that has fields is a frozen dataclass, and calling it gives a value.

    Its derivative is in `pullbacks`, and how it is written in PyTorch in `backends.torch`.
    """

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower()

    name = "op"

    def result_type(self, args: Sequence[Value]) -> Type:
        return args[0].type

    def accepts(self, args: Sequence[Value]) -> bool:
        """Whether these arguments fit together, as `validate` asks of every value."""
        return True

    def merged(self, args: Sequence[Value]) -> Sequence[Value]:
        """The arguments that end up in one tensor, and so must transform alike."""
        return ()

    @property
    def functions(self) -> Sequence[Function]:
        return ()

    def applied_to_parts(self, op: Op, args: Sequence[Value]) -> Value:
        """For one that `bundles`: another operation, of arguments that include its result."""
        raise NotImplementedError

    def __call__(self, *args: Value) -> Value:
        for x in args:
            if x.op.bundles:
                return x.op.applied_to_parts(self, args)
        origin, loop = _making.get()
        return Value(self, args, origin, loop)

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other)

    def __hash__(self) -> int:
        return hash(type(self))


class Value:
    """The result of one operation. It never changes, and its type follows from its arguments.

    `loop` is the `Round` of the innermost `repeat` that it was written in. `as_written` marks a
    learned layer's own step, which no rewrite has touched. `is_wide` asks for float32 or more.
    """

    __slots__ = (
        *("op", "args", "origin", "loop", "as_written", "is_wide", "type", "tensor"),
        *("site", "width", "rep", "affine", "categories", "__weakref__"),
    )  # fmt: skip

    def __init__(
        self,
        op: Op,
        args: tuple[Value, ...],
        origin: Origin | None,
        loop: Value | None = None,
        as_written: bool = False,
        is_wide: bool = False,
    ) -> None:
        self.op, self.args, self.origin, self.loop = op, args, origin, loop
        self.as_written, self.is_wide = as_written, is_wide
        self.type: Type = op.result_type(args)
        self.tensor: Tensor = self.type if isinstance(self.type, Tensor) else _NO_TENSOR
        self.site: Value | None = self.tensor.site
        _, self.width, self.rep, self.affine, self.categories, _ = self.tensor

    def changed(self, **changes: Any) -> Value:
        """A copy with another `op`, `args`, `origin`, `loop`, `as_written` or `is_wide`."""
        names = ("op", "args", "origin", "loop", "as_written", "is_wide")
        return Value(**{name: getattr(self, name) for name in names} | changes)

    @property
    def place(self) -> Place:
        if self.site is None:
            return "constant"
        return self.site.type.place if isinstance(self.site.type, NodeSet) else "edge"

    @property
    def relation(self) -> Relation:
        assert isinstance(self.type, Relation), self
        return self.type

    @property
    def node_set(self) -> NodeSet:
        assert isinstance(self.type, NodeSet), self
        return self.type

    @property
    def site_name(self) -> str:
        """As it follows `per`."""
        return self.site.node_set.name if self.site and self.place == "node" else self.place

    @property
    def pairs(self) -> Value:
        """The site that has a row for each pair of this relation. A node set is its own."""
        is_membership = isinstance(self.type, Relation) and self.type.is_membership
        return self.relation.source if is_membership else self

    @property
    def is_edge_set(self) -> bool:
        return isinstance(self.type, Relation) and not self.type.is_membership

    @property
    def is_structure(self) -> bool:
        return isinstance(self.type, NodeSet | Relation)

    def __repr__(self) -> str:
        return f"<{self.op.name}: {self.tensor} per {self.place}>"


_making: ContextVar[tuple[Origin | None, Value | None]] = ContextVar("making", default=(None, None))


def current_origin() -> Origin | None:
    return _making.get()[0]


class Originating:
    """Values made inside this block come from `origin`, and belong to `loop`."""

    def __init__(self, origin: Origin | None, loop: Value | None = None) -> None:
        self.making = origin, loop

    def __enter__(self) -> None:
        self.token = _making.set(self.making)

    def __exit__(self, *raised: object) -> None:
        _making.reset(self.token)


def called(name: str) -> Originating:
    """Values made inside this block keep their origin, but take this name in emitted code."""
    origin, loop = _making.get()
    return Originating(origin._replace(hint=name) if origin else None, loop)


def in_place_of(value: Value) -> Originating:
    return Originating(value.origin, value.loop)


@dataclass(frozen=True)
class Parameter(Op):
    """An argument of a `Function`."""

    number: int
    type: Type
    is_count: bool = False

    def result_type(self, args: Sequence[Value]) -> Type:
        return self.type


def _kind_of(x: Value) -> tuple[object, ...]:
    """All that code may assume of a parameter: a constant, for one, broadcasts unlike rows."""
    if isinstance(x.type, Relation):
        return x.type.is_membership, x.type.has_loops
    return x.place, x.width, x.rep.size, x.rep.has_components, x.categories, x.op.is_count


@dataclass(frozen=True, eq=False)
class Function:
    """A part of a program that is cut out, to be called: a kernel's twin in torch, for example.

    Its results depend only on `parameters`, on weights and on numbers. Two functions are equal if
    they compute the same thing.
    """

    name: str
    parameters: tuple[Value, ...]
    results: tuple[Value, ...]
    labels: Mapping[Value, str]

    @cached_property
    def _key(self) -> tuple[object, ...]:
        numbers = {x: number for number, x in enumerate(self.parameters)}
        steps: list[object] = [_kind_of(x) for x in self.parameters]
        for x in walk(self.results, stop=set(numbers).__contains__):
            numbers[x] = len(numbers)
            steps.append((x.op, x.is_wide, *(numbers[arg] for arg in x.args)))
        return (*steps, *(numbers[x] for x in self.results))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Function) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


class Node(Protocol):
    @property
    def args(self) -> Sequence[Any]: ...


AnyNode = TypeVar("AnyNode", bound=Node)


def walk(
    roots: Iterable[AnyNode],
    stop: Callable[[AnyNode], bool] | None = None,
    reads: Callable[[AnyNode], Sequence[AnyNode]] | None = None,
) -> list[AnyNode]:
    """All that the roots depend on, each after what it reads, without what `stop` picks."""
    order: list[AnyNode] = []
    seen: set[AnyNode] = set()
    path: list[AnyNode] = []
    unvisited = [iter(roots)]
    while unvisited:
        for node in unvisited[-1]:
            if node not in seen and not (stop and stop(node)):
                seen.add(node)
                path.append(node)
                unvisited.append(iter(reads(node) if reads else node.args))
                break
        else:
            unvisited.pop()
            if path:
                order.append(path.pop())
    return order


def users(values: Iterable[Value]) -> dict[Value, list[Value]]:
    """For each value, the ones that read it, once for each reading."""
    found: dict[Value, list[Value]] = {}
    for value in values:
        found.setdefault(value, [])
        for arg in value.args:
            found.setdefault(arg, []).append(value)
    return found
