"""The parser of `grammar/blueprint.lark`, and its error messages."""

from __future__ import annotations

import math
import re
from functools import cache, lru_cache
from typing import Any

from lark import Lark, Token, Transformer, Tree, UnexpectedInput, v_args
from lark.exceptions import VisitError

from blueprint import limits
from blueprint.frontend.diagnostics import Refusal, Span
from blueprint.frontend.syntax.text import Text
from blueprint.frontend.syntax.tree import (
    Apply,
    Declaration,
    Expr,
    Listing,
    Name,
    Numeral,
    Operation,
    Slice,
)
from blueprint.resources import shipped_folder

_CLOSER = {"(": ")", "[": "]"}
_ADVICE = {
    "^": "write a power as a ** b",
    "@": "a matrix product is linear(x, n), or matvec(A, x)",
    "%": "write a remainder as a - (a // b) * b",
    ".": "functions go by their plain names, such as relu(x); there are no attributes",
    "=": "assign with `name: formula` on a line of its own, and compare with ==",
    ",": "several values go in a YAML list, such as [mean, max], or in concat(a, b)",
    "[": "arguments are not lists here: write concat(a, b)",
    "|": "join channels with concat(a, b), and take a length with norm(x)",
    "#": "a comment can't stand inside a formula",
    "\N{MINUS SIGN}": "type a plain hyphen, -",
    "\N{EN DASH}": "type a plain hyphen, -",
    "\N{MULTIPLICATION SIGN}": "multiply with *",
    "\N{MIDDLE DOT}": "multiply with *",
}

# Habits from Python and e3nn, which the offending character alone doesn't tell apart.
_HABITS = {
    r"\[\s*(:|\.\.\.)\s*,": "a slice names channels alone: x[0:4]",
    r",\s*\[\s*\w": "arguments are not lists here: write mlp(x, 16, 8), or concat(a, b)",
    r"\bif\b.*\belse\b": "write where(condition, a, b)",
    r"[)\]]_[ij]\b": "an end goes on a name: write linear(x_j, 8), or name it under `let`",
    r"\b[A-Z]\w*\([^()]*\)\(": "a layer takes its input, then its output's width: linear(x, 8)",
    r"\dx\d[eo]\b": "write a sum of types: scalar(8) + vector(4) + irrep(2, 1)",
}


@cache
def _parser() -> Lark:
    grammar = (shipped_folder("grammar") / "blueprint.lark").read_text("utf-8")
    starts = ["formula", "declaration", "function_type"]
    return Lark(grammar, start=starts, parser="lalr", propagate_positions=True)


@v_args(meta=True)
class _Builder(Transformer[Token, Any]):
    def __init__(self, text: Text) -> None:
        super().__init__()
        self.text = text

    def _span(self, place: Any) -> Span:
        return self.text.part(place.start_pos, place.end_pos)

    def numeral(self, meta: Any, children: list[Token]) -> Expr:
        value = float(children[0])
        if math.isinf(value):
            raise Refusal("this number is too large", kind="limit", span=self._span(meta))
        whole = children[0].replace("_", "").isdigit() and value <= limits.INTEGER
        return Numeral(self._span(meta), int(value) if whole else value)

    def name(self, meta: Any, children: list[Token]) -> Expr:
        return Name(self._span(meta), children[0].strip("\"'"))

    def bracketed(self, meta: Any, children: list[Expr]) -> Expr:
        return children[0]

    def listing(self, meta: Any, children: list[Expr]) -> Expr:
        return Listing(self._span(meta), tuple(children))

    def positive(self, meta: Any, children: list[Expr]) -> Expr:
        return children[1]

    def negative(self, meta: Any, children: list[Any]) -> Expr:
        return Operation(self._span(meta), "-", self._span(children[0]), (children[1],))

    def binary(self, meta: Any, children: list[Any]) -> Expr:
        left, symbol, right = children
        return Operation(self._span(meta), str(symbol), self._span(symbol), (left, right))

    def slice(self, meta: Any, children: list[Any]) -> Expr:
        return Slice(self._span(meta), children[0], children[1], children[2], single=False)

    def channel(self, meta: Any, children: list[Expr]) -> Expr:
        return Slice(self._span(meta), children[0], children[1], None, single=True)

    def keyword(self, meta: Any, children: list[Expr]) -> tuple[Expr, ...]:
        return tuple(children)

    def apply(self, meta: Any, children: list[Any]) -> Expr:
        function, *arguments = children
        args = [argument for argument in arguments if isinstance(argument, Expr)]
        if arguments[: len(args)] != args:
            message = "an argument without a name follows one with a name"
            raise Refusal(message, "put the named ones last", "syntax", args[-1].span)
        return Apply(self._span(meta), function, tuple(args), tuple(arguments[len(args) :]))

    def declaration(self, meta: Any, children: list[Any]) -> Declaration:
        return Declaration(*children)

    def function_type(self, meta: Any, children: list[Expr]) -> tuple[Expr, ...]:
        return tuple(children)


def _check_brackets(text: Text) -> None:
    opened: list[int] = []
    for place, letter in enumerate(text.value):
        if letter in _CLOSER:
            opened.append(place)
        elif letter in ")]" and not (opened and _CLOSER[text.value[opened.pop()]] == letter):
            span = text.part(place, place + 1)
            raise Refusal(f"this `{letter}` closes nothing", "remove it", "syntax", span)
    if opened:
        letter, span = text.value[opened[-1]], text.part(opened[-1], opened[-1] + 1)
        raise Refusal(
            f"this `{letter}` is never closed", f"add `{_CLOSER[letter]}`", "syntax", span
        )


def _refusal(text: Text, error: UnexpectedInput) -> Refusal:
    token = getattr(error, "token", None)
    if token is not None and token.type == "$END":
        message = "the formula ends too early" if text.value.strip() else "the formula is empty"
        return Refusal(message, kind="syntax", span=text.span)
    start = error.pos_in_stream or 0
    found = str(token) if token is not None else text.value[start]
    if found[0].isalnum() and found.isascii():
        advice = "an operator is missing before it, such as * in 2 * x"
    else:
        advice = _ADVICE.get(found, "" if found.isascii() else "names and operators are ASCII")
    advice = next((x for habit, x in _HABITS.items() if re.search(habit, text.value)), advice)
    return Refusal(f"unexpected `{found}`", advice, "syntax", text.part(start, start + len(found)))


def _depth(tree: Tree[Token]) -> int:
    depths: dict[int, int] = {}
    for node in tree.iter_subtrees():
        depths[id(node)] = 1 + max((depths.get(id(child), 0) for child in node.children), default=0)
    return depths[id(tree)]


@lru_cache(maxsize=4096)
def _tree(formula: str, start: str) -> Tree[Token]:
    return _parser().parse(formula, start=start)


def _parse(text: Text, start: str) -> Any:
    if len(text.value) > limits.FORMULA_LENGTH:
        message = f"a formula may have at most {limits.FORMULA_LENGTH:,} characters"
        raise Refusal(message, "name its parts with `let`", "limit", text.span)
    _check_brackets(text)
    try:
        tree = _tree(text.value, start)
    except UnexpectedInput as error:
        raise _refusal(text, error) from None
    if _depth(tree) > limits.FORMULA_DEPTH:
        message = f"a formula may be at most {limits.FORMULA_DEPTH} operations deep"
        raise Refusal(message, "name its parts with `let`", "limit", text.span)
    try:
        return _Builder(text).transform(tree)
    except VisitError as error:
        raise error.orig_exc from None


def parse_formula(text: Text) -> Expr:
    return _parse(text, "formula")


def parse_declaration(text: Text) -> Declaration:
    return _parse(text, "declaration")


def parse_function_type(text: Text) -> tuple[Expr, Expr]:
    """The two sides of `scalar(8) -> scalar(4)`."""
    if "->" not in text.value:
        advice = "write what it takes and gives, as in scalar(768) -> scalar(64)"
        raise Refusal("a module's type has an arrow", advice, "syntax", text.span)
    return _parse(text, "function_type")
