"""Python expressions, built by writing them.

    torch.cat([x, y], -1)       x * 2       edges.at_j(x)[..., 0:4]

Each of these gives a `Code`, if `torch`, `x` and `edges` are. It keeps what it mentions as tokens,
so nothing ever has to read emitted text to find a name in it.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from blueprint.ir.declarations import Named
from blueprint.ir.graph import Function, Value

# How tightly an expression binds.
ANYTHING, CONDITIONAL, COMPARISON, SUM, PRODUCT, UNARY, POWER, ATOM = range(8)
_OPERATORS = {"+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT, "@": PRODUCT, "**": POWER}


class Global(NamedTuple):
    """An import, or a helper of the runtime."""

    name: str


class Member(NamedTuple):
    """An attribute of one of the runtime's objects, which the copy of its class must keep."""

    name: str


class Use(NamedTuple):
    """Another value: its variable, or else its expression, bracketed if that binds less tightly.

    A condition may be used `as_mask`, where booleans will do.
    """

    value: Value
    precedence: int = ANYTHING
    as_mask: bool = False


class Definition(NamedTuple):
    """A constant at the top level of the file, under a name made from `hint`."""

    hint: str
    code: Code


class Local(NamedTuple):
    """`self`, or `like`: a tensor of the model's device and dtype (float32 in a wide value)."""

    name: str
    may_widen: bool = False


Token = str | Global | Member | Use | Definition | Local | Function


class Code:
    """Its own attributes start with an underscore, as any other makes more code."""

    __slots__ = ("_precedence", "_tokens")

    def __init__(self, *tokens: Token, precedence: int = ATOM) -> None:
        self._tokens, self._precedence = tokens, precedence

    def __getattr__(self, name: str) -> Code:
        if name.startswith("__"):
            raise AttributeError(name)
        first = self._tokens[0]
        is_object = len(self._tokens) == 1 and isinstance(first, Use) and not first.value.width
        return Code(*bound(self, ATOM), ".", Member(name) if is_object else name)

    def __call__(self, *args: Any, **keywords: Any) -> Code:
        parts = [*map(as_code, args), *(Code(f"{k}=", *bound(x)) for k, x in keywords.items())]
        return Code(*bound(self, ATOM), "(", *listed(parts), ")")

    def __getitem__(self, index: Any) -> Code:
        parts = index if isinstance(index, tuple) else [index]
        return Code(*bound(self, ATOM), "[", *listed(parts), "]")

    __iter__ = None

    def __add__(self, other: Any) -> Code:
        return operation(self, "+", other)

    def __sub__(self, other: Any) -> Code:
        return operation(self, "-", other)

    def __mul__(self, other: Any) -> Code:
        return operation(self, "*", other)

    def __truediv__(self, other: Any) -> Code:
        return operation(self, "/", other)

    def __neg__(self) -> Code:
        return Code("-", *bound(self, POWER), precedence=UNARY)


def tokens_of(code: Code) -> tuple[Token, ...]:
    return code._tokens


def precedence_of(code: Code) -> int:
    return code._precedence


def as_code(item: Any) -> Code:
    """A string becomes a literal, whatever it holds."""
    match item:
        case Code():
            return item
        case Value():
            return Code(Use(item))
        case Function():
            return Code(item)
        case Named(name=name, constant=constant):
            return Code(Definition(name, as_code(constant)))
        case str():
            return Code(json.dumps(item) if item.isascii() else ascii(item))
        case list():
            return Code("[", *listed(item), "]")
        case tuple():
            return Code("(", *listed(item), ",)" if len(item) == 1 else ")")
        case slice(start=start, stop=stop):
            ends = [() if end is None else bound(end) for end in (start, stop)]
            return Code(*ends[0], ":", *ends[1])
    text = "..." if item is ... else repr(item)
    assert item is None or item is ... or isinstance(item, int | float), item
    return Code(text, precedence=UNARY if text.startswith("-") else ATOM)


def bound(item: Any, precedence: int = ANYTHING) -> tuple[Token, ...]:
    """The tokens of an operand that must bind at least so tightly."""
    code = as_code(item)
    if len(code._tokens) == 1 and isinstance(use := code._tokens[0], Use):
        return (use._replace(precedence=precedence),)
    return code._tokens if code._precedence >= precedence else ("(", *code._tokens, ")")


def listed(items: Iterable[Any]) -> list[Token]:
    return [token for item in items for token in (", ", *bound(item))][1:]


def operation(left: Any, symbol: str, right: Any) -> Code:
    """The order of a sum or a product is kept, since it decides the rounding."""
    own = _OPERATORS.get(symbol, COMPARISON)
    on_left = own if own in (SUM, PRODUCT) else own + 1
    return Code(*bound(left, on_left), f" {symbol} ", *bound(right, own + 1), precedence=own)


def starred(item: Any) -> Code:
    return Code("*", *bound(item, ATOM))


def member(item: Any, name: str) -> Code:
    """An attribute of one of the runtime's objects, however that was come by."""
    return Code(*bound(item, ATOM), ".", Member(name))


def helper(name: str) -> Code:
    """A dotted name, such as nn.Linear, is an attribute of its first part."""
    first, dot, rest = name.partition(".")
    return Code(Global(first), dot + rest)


class _Runtime:
    def __getattr__(self, name: str) -> Code:
        return helper(name)


rt, torch, F, nn = _Runtime(), helper("torch"), helper("F"), helper("nn")
this, like, model_like = Code(Local("self")), Code(Local("like", True)), Code(Local("like"))
