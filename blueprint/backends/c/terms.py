"""Terms: what a loop computes for one edge or node. Each is a short row of numbers."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, cast
from weakref import WeakValueDictionary

from blueprint.ir import pointwise as pw
from blueprint.ir.graph import walk

Rows = Literal["node", "edge", "constant", "state", "tile", "block", "chunk", "fault"]


@dataclass(frozen=True)
class Storage:
    """Rows of `width` numbers: one for each node, edge, edge of a tile or of a block, or chunk of
    the work. A constant has one row, and so has the state of the node that a loop is at."""

    name: str
    rows: Rows
    width: int


@dataclass(frozen=True, eq=False)
class Term:
    """Equal terms are one object. `op` is a pointwise primitive, or one of these with its `detail`:

    read (storage, end, offset) | number (value) | lowest | slice (start) | concat |
    expand and reduce (times, inner), between the shapes [outer, inner] and [outer, times, inner] |
    product (whether by the transpose) of a row and a matrix | outer, the product of two rows
    """

    op: pw.Pointwise | str
    args: tuple[Term, ...]
    width: int
    detail: Any

    @property
    def storage(self) -> Storage:
        return self.detail[0]


@dataclass(frozen=True)
class Store:
    """`target` is a read. The stores of one block all see what was there before it."""

    target: Term
    value: Term
    adds: bool = False


_known: WeakValueDictionary[Any, Term] = WeakValueDictionary()


def term(op: pw.Pointwise | str, args: Sequence[Term], width: int, detail: Any = None) -> Term:
    parts = (op, tuple(args), width, detail)
    return _known.setdefault(parts, Term(*parts))


def ordered(roots: Iterable[Term], stop: Callable[[Term], bool] = lambda x: False) -> list[Term]:
    """All that the roots depend on, each after its arguments."""
    return cast(Any, walk)(roots, stop)


def substituted(root: Term, changes: Mapping[Term, Term]) -> Term:
    new = dict(changes)
    for x in ordered([root], changes.__contains__):
        new[x] = term(x.op, [new[arg] for arg in x.args], x.width, x.detail)
    return new[root]


def reads_in(roots: Iterable[Term]) -> list[Term]:
    return [x for x in ordered(roots) if x.op == "read"]


def read(storage: Storage, end: str = "", offset: int = 0, width: int | None = None) -> Term:
    return term("read", (), width or storage.width, (storage, end, offset))


def number(value: float) -> Term:
    return term("number", (), 1, float(value))


ZERO, ONE, LOWEST = number(0), number(1), term("lowest", (), 1)


def _simpler(op: pw.Pointwise, args: Sequence[Term]) -> Term | None:
    if all(x.op == "number" for x in args):
        with suppress(ArithmeticError, ValueError):
            return number(op.fold(*(x.detail for x in args)))
    first, last = args[0], args[-1]
    if op is pw.WHERE and first.op == "number":
        return args[1] if first.detail else last
    if op is pw.MUL and ONE in args:
        return last if first is ONE else first
    if op is pw.DIV and last.op == "number" and math.frexp(last.detail)[0] == 0.5:
        return apply(pw.MUL, first, number(1 / last.detail))
    if op is pw.POW and last.op == "number":
        powers = {0: "1", 1: "a", 2: "a * a", 3: "a * a * a", 0.5: "sqrt(a)"}
        powers |= {-n: f"1 / ({text})" for n, text in powers.items() if n}
        return formula(powers[last.detail], a=first) if last.detail in powers else None
    return None


def apply(op: pw.Pointwise, *args: Term) -> Term:
    width = max(x.width for x in args)
    return widen(_simpler(op, args) or term(op, args, width), width)


def expand(x: Term, times: int, inner: int = 1) -> Term:
    return x if times == 1 else term("expand", [x], x.width * times, (times, inner))


def reduce(x: Term, times: int, inner: int = 1) -> Term:
    return x if times == 1 else term("reduce", [x], x.width // times, (times, inner))


def widen(x: Term, width: int) -> Term:
    """Each number repeated, to fill the width."""
    return expand(x, width // x.width)


def part(x: Term, start: int, width: int) -> Term:
    return x if width == x.width else term("slice", [x], width, start)


def concat(parts: Sequence[Term]) -> Term:
    return parts[0] if len(parts) == 1 else term("concat", parts, sum(x.width for x in parts))


def total(parts: Sequence[Term]) -> Term:
    result = parts[0]
    for x in parts[1:]:
        result = apply(pw.ADD, result, x)
    return result


@cache
def _parsed(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def _evaluate(node: ast.expr, names: Mapping[str, Term]) -> Term:
    match node:
        case ast.Constant(int() | float() as value):
            return number(value)
        case ast.Name(name):
            return number(math.pi) if name == "pi" else names[name]
        case ast.UnaryOp(symbol, operand):
            op, args = pw.OPERATORS[type(symbol)], [operand]
        case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
            op, args = pw.OPERATORS[type(sign)], [left, right]
        case ast.Call(ast.Name(name), args):
            op = pw.POINTWISE[name]
        case _:
            raise AssertionError(ast.unparse(node))
    return apply(op, *(_evaluate(x, names) for x in args))


def formula(text: str, **names: Term) -> Term:
    """One of our own formulas, such as those in the table of primitives."""
    return _evaluate(_parsed(text), names)


def named(args: Sequence[Term]) -> dict[str, Term]:
    return dict(zip("abc", args, strict=False))


def spelled_out(stores: Sequence[Store]) -> list[Store]:
    """With every primitive that has a formula replaced by it."""
    new: dict[Term, Term] = {}

    def spell(root: Term) -> Term:
        for x in ordered([root], new.__contains__):
            args = [new[arg] for arg in x.args]
            if isinstance(x.op, pw.Pointwise) and x.op.formula:
                new[x] = widen(spell(formula(x.op.formula, **named(args))), x.width)
            else:
                new[x] = term(x.op, args, x.width, x.detail)
        return new[root]

    return [Store(x.target, spell(x.value), x.adds) for x in stores]
