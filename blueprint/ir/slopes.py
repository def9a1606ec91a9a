"""The derivatives of pointwise values, as values."""

from __future__ import annotations

import ast
import math

from blueprint.ir import build
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Value


def slope(value: Value, number: int) -> Value:
    """The derivative of a pointwise value by one of its arguments."""
    assert isinstance(value.op, pw.Pointwise)
    names = dict(zip("abc", value.args, strict=False), y=value, pi=build.literal(math.pi))

    def read(term: ast.expr) -> Value:
        match term:
            case ast.Name(name):
                return names[name]
            case ast.Call(ast.Name("where"), [condition, *branches]):
                test = read(condition)
                if (known := build.number_of(test)) is not None:
                    return read(branches[not known])
                return build.pointwise(pw.WHERE, test, *map(read, branches))
            case ast.Call(ast.Name(name), args):
                return build.pointwise(pw.POINTWISE[name], *map(read, args))
            case ast.UnaryOp(symbol, x):
                return build.pointwise(pw.OPERATORS[type(symbol)], read(x))
            case ast.BinOp(left, symbol, right) | ast.Compare(left, [symbol], [right]):
                return build.pointwise(pw.OPERATORS[type(symbol)], read(left), read(right))
        return build.literal(ast.literal_eval(term))

    return read(ast.parse(value.op.derivatives[number], mode="eval").body)
