"""The operations that act on each number alone, as a table."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from blueprint.groups.representations import SCALAR
from blueprint.ir.graph import Tensor, Type, Value
from blueprint.ir.ops.base import RowOp, common_components, common_width, finest_site
from blueprint.ir.ops.constants import merged_rep, number_of


@dataclass(frozen=True, eq=False, repr=False)
class Pointwise(RowOp):
    """Arguments broadcast over rows (if constant), components and a width of 1.

    `derivatives` has one formula for each argument, in the spec language: `a`, `b` and `c` are the
    arguments, `y` is the result, and functions are entries of this table. `formula`, written
    likewise, defines the entry by simpler ones. A kernel's target supplies those that have none.
    """

    name: str = ""
    fold: Callable[..., float] = float  # on plain numbers
    derivatives: tuple[str, ...] = ()
    formula: str = ""
    parity: Literal["odd", "even"] | None = None
    jumps: bool = False  # not continuous
    has_corners: bool = False  # its derivative jumps
    has_flats: bool = False  # where its slope is 0, not even an infinite gradient passes
    total: bool = True
    linear: bool = False
    affine: bool = False
    repeatable: bool = False
    nonnegative: bool = False
    componentwise = channelwise = True

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def merged(self, args: Sequence[Value]) -> Sequence[Value]:
        if self is WHERE:
            return args[1:]
        return args if self is ADD or self is SUB else ()

    def result_type(self, args: Sequence[Value]) -> Type:
        site, width = finest_site(args), common_width(args)
        for x in args:
            if x.rep is not SCALAR or x.categories:
                break
        else:
            return Tensor(site, width)
        rep, first, last = common_components(args), args[0], args[-1]
        if self is DETACH:
            return first.tensor
        if self is ADD:
            return Tensor(site, width, merged_rep(args), first.affine or last.affine)
        if self is SUB:
            return Tensor(site, width, merged_rep(args), first.affine and not last.affine)
        if self is WHERE:
            rep = rep.with_flips(merged_rep(args[1:]).flips)
            return Tensor(site, width, rep, args[1].affine and last.affine)
        if self is MUL or self is DIV:
            rep = rep.with_flips(first.rep.flips ^ last.rep.flips)
        elif parity_of(self, args) == "odd":
            rep = rep.with_flips(first.rep.flips)
        return Tensor(site, width, rep)

    def accepts(self, args: Sequence[Value]) -> bool:
        site = finest_site(args)
        return len(args) == len(self.derivatives) and all(x.site in (None, site) for x in args)


def parity_of(op: Pointwise, args: Sequence[Value]) -> str | None:
    """Whether the result is odd or even in the first argument, if it is known to be either."""
    if op is POW and (exponent := number_of(args[1])) is not None and exponent % 1 == 0:
        return "odd" if exponent % 2 else "even"
    return op.parity


POINTWISE: dict[str, Pointwise] = {}


def _entry(name: str, fold: Any, *derivatives: str, **traits: Any) -> Pointwise:
    POINTWISE[name] = Pointwise(name, fold, derivatives, **traits)
    return POINTWISE[name]


def _comparison(name: str) -> Pointwise:
    def fold(a: float, b: float) -> int:
        return int(getattr(operator, name)(a, b))

    return _entry(name, fold, "0", "0", jumps=True, repeatable=True, nonnegative=True)


def _sigmoid(a: float) -> float:
    return math.exp(min(a, 0)) / (1 + math.exp(-abs(a)))


def _floor_div(a: float, b: float) -> float:
    """The floor of the rounded quotient, as in the module. Python's `1 // 0.1` is 9."""
    return a // b if isinstance(a, int) and isinstance(b, int) else float(math.floor(a / b))


def _inv_sqrt(a: float) -> float:
    return 1 / math.sqrt(a) if a else 0.0


_SELECTS: dict[str, Any] = {"has_corners": True, "has_flats": True, "repeatable": True}

ADD = _entry("add", operator.add, "1", "1", affine=True, repeatable=True)
SUB = _entry("sub", operator.sub, "1", "-1", affine=True, repeatable=True)
MUL = _entry("mul", operator.mul, "b", "a", repeatable=True)
DIV = _entry("div", operator.truediv, "1 / b", "-y / b", total=False, repeatable=True)
FLOOR_DIV = _entry("floor_div", _floor_div, "0", "0", total=False, jumps=True, repeatable=True)
POW = _entry(
    "pow", math.pow,
    "where(b == 0, 0, b * a ** (b - 1))", "where((a == 0) * (b >= 0), 0, y * log(a))", total=False,
)  # fmt: skip
NEG = _entry("neg", operator.neg, "-1", parity="odd", linear=True, affine=True, repeatable=True)
LT, LE, GT, GE, EQ, NE = COMPARISONS = tuple(map(_comparison, ("lt", "le", "gt", "ge", "eq", "ne")))

RELU = _entry(
    "relu", lambda a: max(a, 0), "a > 0", formula="where(a < 0, 0, a)", nonnegative=True, **_SELECTS
)
LEAKY_RELU = _entry(
    "leaky_relu", lambda a, b: a if a > 0 else a * b, "where(a > 0, 1, b)", "0",
    formula="where(a > 0, a, a * b)", has_corners=True,
)  # fmt: skip
ELU = _entry("elu", lambda a: a if a > 0 else math.expm1(a), "where(a > 0, 1, y + 1)")
ERF = _entry("erf", math.erf, "2 / sqrt(pi) * exp(-a * a)", parity="odd")
GELU = _entry(
    "gelu", lambda a: a * (1 + math.erf(a / math.sqrt(2))) / 2,
    "(1 + erf(a / sqrt(2))) / 2 + a * exp(-a * a / 2) / sqrt(2 * pi)",
    formula="a * ((1 + erf(a / sqrt(2))) / 2)",
)  # fmt: skip
SILU = _entry(
    "silu", lambda a: a * _sigmoid(a), "sigmoid(a) * (1 + a * (1 - sigmoid(a)))",
    formula="a * sigmoid(a)",
)  # fmt: skip
SIGMOID = _entry("sigmoid", _sigmoid, "y * (1 - y)", formula="1 / (1 + exp(-a))", nonnegative=True)
TANH = _entry("tanh", math.tanh, "1 - y * y", parity="odd")
SOFTPLUS = _entry(
    "softplus", lambda a: max(a, 0) + math.log1p(math.exp(-abs(a))), "sigmoid(a)", nonnegative=True
)
EXP = _entry("exp", math.exp, "y", total=False, nonnegative=True)
LOG = _entry("log", math.log, "1 / a", total=False)
SIN = _entry("sin", math.sin, "cos(a)", parity="odd")
COS = _entry("cos", math.cos, "-sin(a)", parity="even")
ABS = _entry(
    "abs", abs, "(a > 0) - (a < 0)",
    parity="even", has_corners=True, repeatable=True, nonnegative=True,
)  # fmt: skip
SQRT = _entry("sqrt", math.sqrt, "0.5 / y", total=False, nonnegative=True)
# Only ever applied to a sum of squares, as the last step of a norm. Dividing by 0 and masking
# afterwards would leave a NaN in the second derivative.
ROOT = _entry(
    "root", math.sqrt, "where(a == 0, 0, 0.5 / where(a == 0, 1, y))",
    formula="sqrt(a)", has_flats=True, nonnegative=True,
)  # fmt: skip
INV_SQRT = _entry(
    "inv_sqrt", _inv_sqrt, "-0.5 * y * y * y",
    formula="where(a == 0, 0, 1 / sqrt(a))", total=False, has_flats=True, nonnegative=True,
)  # fmt: skip
# Rounding leaves a tiny vector of any direction where the exact one is 0. It must stay tiny.
INV_LENGTH = _entry(
    "inv_length", lambda a: 1 / max(a, 1e-8) if a else 0.0, "where(a > 1e-8, -y * y, 0)",
    formula="where(a == 0, 0, 1 / maximum(a, 1e-8))", total=False, has_flats=True, nonnegative=True,
)  # fmt: skip
DETACH = _entry("detach", lambda a: a, "0", formula="a", parity="odd", linear=True, affine=True)
ROUND = _entry("round", round, "0", parity="odd", jumps=True, repeatable=True)
ACOS = _entry("acos", math.acos, "-1 / sqrt(1 - a * a)", total=False, nonnegative=True)
# As in torch, both derivatives are 0 at the origin.
ATAN2 = _entry(
    "atan2", math.atan2,
    "b / where(a * a + b * b == 0, 1, a * a + b * b)",
    "-a / where(a * a + b * b == 0, 1, a * a + b * b)",
    total=False,
)  # fmt: skip
MAXIMUM = _entry(
    "maximum", max, "(a > b) + (a == b) / 2", "(a < b) + (a == b) / 2",
    formula="where(a != a, a, where(a > b, a, b))", **_SELECTS,
)  # fmt: skip
MINIMUM = _entry(
    "minimum", min, "(a < b) + (a == b) / 2", "(a > b) + (a == b) / 2",
    formula="where(a != a, a, where(a < b, a, b))", **_SELECTS,
)  # fmt: skip
# A minimum whose reader is flat at the cut, so that the two together have no corner.
CUT_OFF = POINTWISE["cut_off"] = replace(MINIMUM, name="cut_off", has_corners=False)
WHERE = _entry(
    "where", lambda a, b, c: b if a else c, "0", "a != 0", "a == 0", repeatable=True
)  # fmt: skip
