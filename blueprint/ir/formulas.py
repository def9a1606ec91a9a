"""Reading the compiler's own formulas, such as the derivatives in the pointwise table."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Generic, TypeVar

from blueprint.ir import pointwise as pw

Operand = TypeVar("Operand")

_OPERATORS: dict[type, pw.Pointwise] = {
    ast.Add: pw.ADD, ast.Sub: pw.SUB, ast.Mult: pw.MUL, ast.Div: pw.DIV, ast.Pow: pw.POW,
    ast.USub: pw.NEG, ast.Lt: pw.LT, ast.LtE: pw.LE, ast.Gt: pw.GT, ast.GtE: pw.GE,
    ast.Eq: pw.EQ, ast.NotEq: pw.NE,
}  # fmt: skip


@cache
def _parsed(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def by_letter(args: Sequence[Operand]) -> dict[str, Operand]:
    return dict(zip("abc", args, strict=False))


@dataclass(frozen=True)
class Algebra(Generic[Operand]):
    """What a formula is read into: values of the IR, or the terms of a kernel."""

    number: Callable[[float], Operand]
    apply: Callable[..., Operand]
    number_of: Callable[[Operand], float | None]

    def __call__(self, text: str, **names: Operand) -> Operand:
        return self._read(_parsed(text), names)

    def _read(self, node: ast.expr, names: Mapping[str, Operand]) -> Operand:
        match node:
            case ast.Constant(int() | float() as number):
                return self.number(number)
            case ast.Name(name):
                return self.number(math.pi) if name == "pi" else names[name]
            case ast.Call(ast.Name("where"), [condition, if_true, if_false]):
                test = self._read(condition, names)
                # The branch that a number rules out may have no value.
                if (known := self.number_of(test)) is not None:
                    return self._read(if_true if known else if_false, names)
                return self.apply(pw.WHERE, test, *(self._read(x, names) for x in node.args[1:]))
            case ast.UnaryOp(symbol, operand):
                op, args = _OPERATORS[type(symbol)], [operand]
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
                op, args = _OPERATORS[type(sign)], [left, right]
            case ast.Call(ast.Name(name), args):
                op = pw.POINTWISE[name]
            case _:
                raise AssertionError(ast.unparse(node))
        return self.apply(op, *(self._read(x, names) for x in args))
