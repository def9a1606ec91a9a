"""What an entry of the language's function table is, and what it may ask of the checker."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, TypeVar

from blueprint.frontend.syntax.tree import Expr
from blueprint.groups.representations import Generator, Rep
from blueprint.ir.declarations import Claim, Module
from blueprint.ir.graph import Tensor, Value

# A parameter's annotation tells the checker what to make of the argument.
# `Value` is a field or a number, and `Expr` is the syntax tree as written.
Count = int  # a constant, 1 or more
Number = float  # any constant
Size = int | Tensor  # a count, or a type such as `vector(8)`
Degree = int  # a constant, from 0 to the highest degree
Part = Value | Tensor  # a node set or a type
Flag = bool
Word = str  # a bare name, such as `periodic`
Words = tuple[str, ...]  # one, or several in brackets
Counts = tuple[int, ...]  # likewise
EdgeSet = Value  # a neighbourhood, such as `edges + self`
Nodes = Value  # a node set, by its name or by a field on it


class Call(Protocol):
    """One call in a spec. A function refuses it by raising `Refusal`."""

    name: str

    @property
    def operands(self) -> tuple[str, ...]:
        """The positional arguments, as written."""

    @property
    def domain(self) -> Any:
        """The spec's domain, for that domain's own functions."""

    def claimed(self, name: str) -> Claim | None: ...

    def generators(self, reps: Iterable[Rep]) -> frozenset[Generator]:
        """Those that a learned map between these representations must commute with."""

    @property
    def nodes(self) -> Value:
        """The layer's node set: the domain's at the current scale, or a definition's first."""

    def edges(self) -> Value:
        """The layer's neighbourhood."""

    def edge_set(self, name: str) -> Value:
        """A named edge set at the current scale, such as `edges`."""

    def site(self, value: Value) -> Value:
        """This new site, or the equal one that an earlier layer made."""

    def node_set(self, name: str) -> Value:
        """A declared set, or `node` at the current scale."""

    def under(self, edges: Value, formula: Expr) -> Value:
        """A formula's value, with these edges as its neighbourhood."""

    def resolved(self, expr: Expr) -> tuple[Call, Expr]:
        """What was passed, if this names a definition's argument, and the call to read it with."""

    def module(self, module: Module) -> Value:
        """The call's weights."""

    def part(self, key: int | str) -> Call:
        """The same call, with weights of its own under `name.key`."""

    def invoke(self, name: str, *args: Any, **keywords: Any) -> Value:
        """Another function of the table, in this domain's form."""

    def apply(self, function: Expr, x: Value) -> Value:
        """A function that was given as an argument, as in `act=leaky_relu(0.2)`."""

    def constant(self, expr: Expr) -> float | bool | str:
        """A number, a flag or a bare word."""

    def type(self, expr: Expr) -> Tensor:
        """A type such as `vector(8)`. A bare count means scalars."""

    def aggregate(self, how: str, x: Value, n: int | None = None) -> Value:
        """x reduced over the layer's neighbours, or in a `pool`, over its nodes."""

    def takes_apart(self, x: Value) -> None:
        """x counts as used, although the call reads only what it was made from."""

    def note(self, form: str) -> None:
        """Tells the user which form a learned layer took."""

    def warn(self, message: str, help: str) -> None: ...


@dataclass(frozen=True, eq=False)
class Parameter:
    name: str
    kind: str  # the annotation: Value, Expr, or one of the names at the top of this file
    required: bool
    default: Any
    variadic: bool
    keyword_only: bool


def parameters_of(function: Callable[..., Any]) -> list[Parameter]:
    return [
        Parameter(
            name,
            str(found.annotation).split(" |")[0],
            found.default is found.empty,
            found.default,
            found.kind is found.VAR_POSITIONAL,
            found.kind is found.KEYWORD_ONLY,
        )
        for name, found in inspect.signature(function).parameters.items()
        if name != "call"
    ]


@dataclass(frozen=True)
class Function:
    """`lower(call, ...)` is the signature, the type rule, the lowering and the doc line."""

    name: str
    section: str
    lower: Callable[..., Any]

    @property
    def learned(self) -> bool:
        """Learned functions also take `name=`."""
        return self.section == "learned"

    @property
    def doc(self) -> str:
        return " ".join((self.lower.__doc__ or "").split())

    @cached_property
    def parameters(self) -> list[Parameter]:
        return parameters_of(self.lower)

    @property
    def usage(self) -> str:
        return usage(self.name, self.parameters)


def usage(name: str, parameters: list[Parameter]) -> str:
    def shown(parameter: Parameter) -> str:
        if parameter.required:
            return f"{parameter.name}, ..." if parameter.variadic else parameter.name
        if isinstance(parameter.default, Expr):
            return f"{parameter.name}={parameter.default.span.text}"
        default = "" if parameter.default is None else str(parameter.default).lower()
        return f"{parameter.name}={default}"

    return f"{name}({', '.join(map(shown, parameters))})" if parameters else name


Lowering = TypeVar("Lowering", bound=Callable[..., Any])


class Table(dict[str, Function]):
    """Functions by name."""

    def add(self, section: str, name: str | None = None) -> Callable[[Lowering], Lowering]:
        def register(lower: Lowering) -> Lowering:
            key = name or lower.__name__
            self[key] = Function(key, section, lower)
            return lower

        return register


FUNCTIONS = Table()


def where_it_lies(x: Value) -> str:
    return f"per {x.site_name}" if x.site else "constant"


def type_and_site(x: Value) -> str:
    return f"{x.tensor} per {x.site_name}" if x.site else f"{x.tensor}, constant"
