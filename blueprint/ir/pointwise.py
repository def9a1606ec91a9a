"""The primitives that act on each number alone."""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from blueprint.ir.graph import Primitive


@dataclass(frozen=True, eq=False)
class Pointwise(Primitive):
    """Arguments broadcast over rows (if constant), components and a width of 1.

    `derivatives` has one formula for each argument, in the spec language: `a`, `b` and `c` are the
    arguments, `y` is the result, and functions are entries of this table. `formula`, written
    likewise, defines the entry by simpler ones. A kernel's target supplies those that have none.
    """

    rowwise: bool = True
    total: bool = True
    fold: Callable[..., float] = float  # on plain numbers
    derivatives: tuple[str, ...] = ()
    formula: str = ""
    parity: Literal["odd", "even"] | None = None
    jumps: bool = False  # not continuous
    numbers: tuple[int, ...] = ()  # the arguments for which the torch form takes a Python number


POINTWISE: dict[str, Pointwise] = {}


def _entry(name: str, torch: str, fold: Any, *derivatives: str, **traits: Any) -> Pointwise:
    POINTWISE[name] = Pointwise(name, torch, fold=fold, derivatives=derivatives, **traits)
    return POINTWISE[name]


def _comparison(name: str, symbol: str) -> Pointwise:
    def fold(a: float, b: float) -> int:
        return int(getattr(operator, name)(a, b))

    form = f"({{0}} {symbol} {{1}}).to(like.dtype)"
    return _entry(name, form, fold, "0", "0", jumps=True, numbers=(0, 1))


def _sigmoid(a: float) -> float:
    return math.exp(min(a, 0)) / (1 + math.exp(-abs(a)))


def _floor_div(a: float, b: float) -> float:
    """The floor of the rounded quotient, as in the module. Python's `1 // 0.1` is 9."""
    return a // b if isinstance(a, int) and isinstance(b, int) else float(math.floor(a / b))


def _inv_sqrt(a: float) -> float:
    return 1 / math.sqrt(a) if a else 0.0


ADD = _entry("add", "{0} + {1}", operator.add, "1", "1", numbers=(0, 1))
SUB = _entry("sub", "{0} - {1}", operator.sub, "1", "-1", numbers=(0, 1))
MUL = _entry("mul", "{0} * {1}", operator.mul, "b", "a", numbers=(0, 1))
DIV = _entry("div", "{0} / {1}", operator.truediv, "1 / b", "-y / b", total=False, numbers=(0, 1))
FLOOR_DIV = _entry(
    "floor_div", "torch.floor({0} / {1})", _floor_div, "0", "0",
    total=False, jumps=True, numbers=(0, 1),
)  # fmt: skip
POW = _entry(
    "pow", "{0} ** {1}", math.pow,
    "where(b == 0, 0, b * a ** (b - 1))", "where((a == 0) * (b >= 0), 0, y * log(a))",
    total=False, numbers=(0, 1),
)  # fmt: skip
NEG = _entry("neg", "-{0}", operator.neg, "-1", parity="odd", linear=True)

LT, LE = _comparison("lt", "<"), _comparison("le", "<=")
GT, GE = _comparison("gt", ">"), _comparison("ge", ">=")
EQ, NE = _comparison("eq", "=="), _comparison("ne", "!=")
COMPARISONS = (LT, LE, GT, GE, EQ, NE)

RELU = _entry(
    "relu",
    "torch.relu({0})",
    lambda a: max(a, 0),
    "a > 0",
    formula="where(a < 0, 0, a)",
)
LEAKY_RELU = _entry(
    "leaky_relu", "F.leaky_relu({0}, {1})", lambda a, b: a if a > 0 else a * b,
    "where(a > 0, 1, b)", "0", numbers=(1,), formula="where(a > 0, a, a * b)",
)  # fmt: skip
ELU = _entry(
    "elu", "F.elu({0})", lambda a: a if a > 0 else math.expm1(a), "where(a > 0, 1, y + 1)",
)  # fmt: skip
ERF = _entry("erf", "torch.erf({0})", math.erf, "2 / sqrt(pi) * exp(-a * a)", parity="odd")
GELU = _entry(
    "gelu", "F.gelu({0})", lambda a: a * (1 + math.erf(a / math.sqrt(2))) / 2,
    "(1 + erf(a / sqrt(2))) / 2 + a * exp(-a * a / 2) / sqrt(2 * pi)",
    formula="a * ((1 + erf(a / sqrt(2))) / 2)",
)  # fmt: skip
SILU = _entry(
    "silu", "F.silu({0})", lambda a: a * _sigmoid(a), "sigmoid(a) * (1 + a * (1 - sigmoid(a)))",
    formula="a * sigmoid(a)",
)  # fmt: skip
SIGMOID = _entry(
    "sigmoid", "torch.sigmoid({0})", _sigmoid, "y * (1 - y)", formula="1 / (1 + exp(-a))"
)
TANH = _entry("tanh", "torch.tanh({0})", math.tanh, "1 - y * y", parity="odd")
# torch's default threshold of 20 leaves a step of 2e-9, which float64 can see.
SOFTPLUS = _entry(
    "softplus", "F.softplus({0}, threshold=40)",
    lambda a: max(a, 0) + math.log1p(math.exp(-abs(a))), "sigmoid(a)",
)  # fmt: skip
EXP = _entry("exp", "torch.exp({0})", math.exp, "y", total=False)
LOG = _entry("log", "torch.log({0})", math.log, "1 / a", total=False)
SIN = _entry("sin", "torch.sin({0})", math.sin, "cos(a)", parity="odd")
COS = _entry("cos", "torch.cos({0})", math.cos, "-sin(a)", parity="even")
ABS = _entry("abs", "torch.abs({0})", abs, "(a > 0) - (a < 0)", parity="even")
SQRT = _entry("sqrt", "torch.sqrt({0})", math.sqrt, "0.5 / y", total=False)
# Only ever applied to a sum of squares, as the last step of a norm.
ROOT = _entry("root", "root({0})", math.sqrt, "where(a == 0, 0, 0.5 / y)", formula="sqrt(a)")
INV_SQRT = _entry(
    "inv_sqrt", "inv_sqrt({0})", _inv_sqrt, "-0.5 * y * y * y", total=False,
    formula="where(a == 0, 0, 1 / sqrt(a))",
)  # fmt: skip
# Rounding leaves a tiny vector of any direction where the exact one is 0. It must stay tiny.
INV_LENGTH = _entry(
    "inv_length", "inv_length({0})", lambda a: 1 / max(a, 1e-8) if a else 0.0,
    "where(a > 1e-8, -y * y, 0)", total=False, formula="where(a == 0, 0, 1 / maximum(a, 1e-8))",
)  # fmt: skip
DETACH = _entry("detach", "{0}.detach()", float, "0", formula="a")
MAXIMUM = _entry(
    "maximum", "torch.maximum({0}, {1})", max, "(a > b) + (a == b) / 2", "(a < b) + (a == b) / 2",
    formula="where(a != a, a, where(a > b, a, b))",
)  # fmt: skip
MINIMUM = _entry(
    "minimum", "torch.minimum({0}, {1})", min, "(a < b) + (a == b) / 2", "(a > b) + (a == b) / 2",
    formula="where(a != a, a, where(a < b, a, b))",
)  # fmt: skip
WHERE = _entry(
    "where", "torch.where({0} != 0, {1}, {2})", lambda a, b, c: b if a else c,
    "0", "a != 0", "a == 0",
)  # fmt: skip

# As they are written in `derivatives` and `formula`.
OPERATORS: dict[type, Pointwise] = {
    ast.Add: ADD, ast.Sub: SUB, ast.Mult: MUL, ast.Div: DIV, ast.Pow: POW,
    ast.USub: NEG, ast.Lt: LT, ast.LtE: LE, ast.Gt: GT, ast.GtE: GE,
    ast.Eq: EQ, ast.NotEq: NE,
}  # fmt: skip
