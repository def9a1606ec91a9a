"""Terms: what a loop computes for one pair or one receiver. Each is a short row of numbers."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from blueprint.ir import pointwise as pw
from blueprint.ir.formulas import Algebra, by_letter
from blueprint.ir.graph import walk

PRODUCTS = ("product", "outer")


@dataclass(frozen=True)
class Storage:
    """Rows of `width` numbers: one for each `node` or `edge`, or a single one for a `constant`, a
    receiver's `state` or a `fault`. Between two sets, the nodes are the receivers, and each of the
    others is a `sender`. In a pool the nodes are the edges, and the pools the nodes. A target may
    add kinds of its own."""

    name: str
    rows: str
    width: int

    @property
    def is_on_nodes(self) -> bool:
        return self.rows in ("node", "sender")


@dataclass(frozen=True, eq=False)
class Term:
    """Equal terms are one object. `op` is a pointwise operation, or one of these with its `detail`:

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


def substituted(root: Term, changes: Mapping[Term, Term]) -> Term:
    new = dict(changes)
    for x in walk([root], changes.__contains__):
        new[x] = term(x.op, [new[arg] for arg in x.args], x.width, x.detail)
    return new[root]


def reads_in(roots: Iterable[Term]) -> list[Term]:
    return [x for x in walk(roots) if x.op == "read"]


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


def _is_total(x: Term) -> bool:
    return x.op == "reduce" and x.width == 1


def _added_before_totalling(a: Term, b: Term) -> Term | None:
    """A total across a row is slow, so rows of one width are added first."""
    if _is_total(a) and _is_total(b) and a.detail == b.detail:
        return reduce(apply(pw.ADD, a.args[0], b.args[0]), *a.detail)
    for whole, one in ((a, b), (b, a)):
        if whole.op is pw.ADD and _is_total(one) and _is_total(whole.args[1]):
            if joined := _added_before_totalling(whole.args[1], one):
                return term(pw.ADD, [whole.args[0], joined], whole.width)
            if joined := _added_before_totalling(whole.args[0], one):
                return term(pw.ADD, [joined, whole.args[1]], whole.width)
    return None


def apply(op: pw.Pointwise, *args: Term) -> Term:
    if op is pw.ADD and (joined := _added_before_totalling(*args)):
        return joined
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


formula: Algebra[Term] = Algebra(number, apply, lambda x: x.detail if x.op == "number" else None)


def with_formulas(stores: Sequence[Store], built_in: Collection[pw.Pointwise] = ()) -> list[Store]:
    """With every operation that has a formula replaced by it, but those that are `built_in`."""
    new: dict[Term, Term] = {}

    def expanded(root: Term) -> Term:
        for x in walk([root], new.__contains__):
            args = [new[arg] for arg in x.args]
            if isinstance(x.op, pw.Pointwise) and x.op.formula and x.op not in built_in:
                new[x] = widen(expanded(formula(x.op.formula, **by_letter(args))), x.width)
            else:
                new[x] = term(x.op, args, x.width, x.detail)
        return new[root]

    return [Store(x.target, expanded(x.value), x.adds) for x in stores]
