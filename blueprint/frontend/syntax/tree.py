"""Syntax trees of formulas, types and claims."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from blueprint.frontend.diagnostics import Span


@dataclass(frozen=True)
class Expr:
    span: Span


@dataclass(frozen=True)
class Numeral(Expr):
    value: float


@dataclass(frozen=True)
class Name(Expr):
    name: str


@dataclass(frozen=True)
class Operation(Expr):
    """A binary operator, or `-` with one operand."""

    symbol: str
    symbol_span: Span
    operands: tuple[Expr, ...]


@dataclass(frozen=True)
class Apply(Expr):
    function: Name
    args: tuple[Expr, ...]
    keywords: tuple[tuple[Name, Expr], ...]


@dataclass(frozen=True)
class Slice(Expr):
    """`x[start:stop]`, or `x[start]` if `single`."""

    operand: Expr
    start: Expr | None
    stop: Expr | None
    single: bool


@dataclass(frozen=True)
class Listing(Expr):
    """`(a, b)`: an option's value for each axis."""

    items: tuple[Expr, ...]


@dataclass(frozen=True)
class Declaration:
    """A type with its site (`scalar(4) per edge`), or a claim with its tolerance."""

    subject: Expr
    per: Expr | None = None
    within: Expr | None = None


def as_call(expr: Expr) -> Apply | None:
    """`scalar` reads as `scalar()`."""
    if isinstance(expr, Name):
        return Apply(expr.span, expr, (), ())
    return expr if isinstance(expr, Apply) else None


def operands_of(expr: Expr) -> tuple[Expr, ...]:
    match expr:
        case Apply():
            return expr.args
        case Operation():
            return expr.operands
        case Slice():
            return (expr.operand,)
        case Listing():
            return expr.items
    return ()


def summands(expr: Expr) -> list[Expr]:
    if isinstance(expr, Operation) and expr.symbol == "+":
        return [x for operand in expr.operands for x in summands(operand)]
    return [expr]


def terms_in(expr: Expr) -> Iterator[Expr]:
    """The formula and all of its parts, keyword arguments and a slice's ends too."""
    yield expr
    parts: list[Expr | None] = [*operands_of(expr)]
    if isinstance(expr, Apply):
        parts += (value for _, value in expr.keywords)
    if isinstance(expr, Slice):
        parts += [expr.start, expr.stop]
    for part in filter(None, parts):
        yield from terms_in(part)


def names_in(expr: Expr) -> list[str]:
    if isinstance(expr, Name):
        return [expr.name]
    return [name for operand in operands_of(expr) for name in names_in(operand)]
