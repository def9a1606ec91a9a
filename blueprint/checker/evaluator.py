"""Formulas to values: operators, slices, constants, and the binding of a call's arguments."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from blueprint import limits
from blueprint.checker import hints
from blueprint.checker.faults import AlreadyReported
from blueprint.frontend.diagnostics import Refusal, Span, suggest
from blueprint.frontend.syntax.tree import Apply, Expr, Listing, Name, Numeral, Operation, Slice
from blueprint.ir import build, ops, origins
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Originating, Value
from blueprint.ir.ops.constants import number_of
from blueprint.ir.origins import Origin
from blueprint.library import FUNCTIONS
from blueprint.library.table import Parameter, usage

Constant = float | bool | str | tuple[float, ...]

_OPERATORS = {
    **{"+": pw.ADD, "-": pw.SUB, "*": pw.MUL, "/": pw.DIV, "//": pw.FLOOR_DIV, "**": pw.POW},
    **{"<": pw.LT, "<=": pw.LE, ">": pw.GT, ">=": pw.GE, "==": pw.EQ, "!=": pw.NE},
}
FLAGS = {"true": True, "false": False, "True": True, "False": False, "TRUE": True, "FALSE": False}
_WHERE = FUNCTIONS["where"].parameters
_WITH_TWO_ARGUMENTS = {"max": "maximum(a, b)", "min": "minimum(a, b)", "sum": "a + b"}


class AtTerm(Originating):
    """Values made inside this block come from one term, and refusals are placed at it."""

    def __exit__(self, *raised: object) -> None:
        super().__exit__()
        origin, refusal = self.making[0], raised[1]
        if origin and isinstance(refusal, Refusal):
            refusal.span = refusal.span or origin.span


class Evaluator:
    """On its own it knows only the params. A refused param is None."""

    stage = 0
    calls: tuple[origins.Call, ...] = ()

    def __init__(self, params: Mapping[str, Constant | None]) -> None:
        self.params = params

    def origin(self, span: Span, what: str, operands: Iterable[Expr] = ()) -> AtTerm:
        return AtTerm(Origin(span, what, self.stage, tuple([x.span for x in operands]), self.calls))

    def value(self, expr: Expr) -> Value:
        if isinstance(expr, Name):
            with self.origin(expr.span, expr.name):
                return self.look_up(expr.name)
        if isinstance(expr, Apply):
            with self.origin(expr.function.span, expr.function.name, expr.args):
                return build.within_limit(self.call(expr))
        if isinstance(expr, Operation):
            return self._operate(expr)
        if isinstance(expr, Slice):
            return self._slice(expr)
        if isinstance(expr, Listing):
            advice = "several values go in a YAML list, such as [mean, max], or in concat(a, b)"
            raise Refusal("one value is needed here, not several", advice, "syntax", expr.span)
        assert isinstance(expr, Numeral)
        return build.literal(expr.value)

    def known_names(self) -> list[str]:
        return [*self.params, "pi"]

    def look_up(self, name: str) -> Value:
        if name in self.params or name in FLAGS:
            constant = self._constant_called(name)
            if isinstance(constant, str):
                advice = suggest(constant, self.params)
                raise Refusal(f"`{name}` is the word `{constant}`, not a number", advice)
            if isinstance(constant, tuple):
                return build.numbers(constant)
            return build.literal(int(constant) if isinstance(constant, bool) else constant)
        if name == "pi":
            return build.literal(math.pi)
        raise Refusal(f"unknown name `{name}`", self.advice_on(name), "name")

    def advice_on(self, name: str) -> str:
        if name in FUNCTIONS:
            return f"it is a function: {FUNCTIONS[name].usage}"
        known = self.known_names()
        otherwise = hints.NAMES.get(name, f"the names in reach are {', '.join(known[:20])}")
        return suggest(name, known, otherwise)

    def call(self, expr: Apply) -> Value:
        function = FUNCTIONS.get(expr.function.name)
        if function is None or function.section != "pointwise":
            advice = "only arithmetic on numbers and params can stand here"
            raise Refusal(f"`{expr.function.name}` gives no constant", advice, "name")
        args, keywords = self.bind(function.parameters, expr)
        return function.lower(None, *args, **keywords)

    def _operate(self, expr: Operation) -> Value:
        args = [self.value(operand) for operand in expr.operands]
        op = _OPERATORS[expr.symbol] if len(args) == 2 else pw.NEG
        with self.origin(expr.symbol_span, expr.symbol, expr.operands):
            if op in pw.COMPARISONS:
                args = [ops.AsNumber()(x) if x.categories > 0 else x for x in args]
            return build.pointwise(op, *args)

    def _slice(self, expr: Slice) -> Value:
        x = self.value(expr.operand)
        if x.op.is_sliced_by_axis and x.rep.has_components:
            x = ops.Components()(x)
        if expr.single and expr.start and (label := self.label(expr.start)):
            with self.origin(expr.span, "the index", [expr.operand]):
                if label.categories > x.width:
                    raise Refusal(f"{x.tensor} has too few channels for {label.tensor}")
                return build.select(x, label)
        ends = [0 if expr.start is None else self.integer(expr.start)]
        ends += [x.width if expr.stop is None else self.integer(expr.stop)]
        start, stop = (end + x.width if end < 0 else end for end in ends)
        stop = start + 1 if expr.single else stop
        with self.origin(expr.span, "the slice", [expr.operand]):
            if not 0 <= start < stop <= x.width:
                advice = f"its channels are [0:{x.width}], and a slice takes at least one"
                if x.rep.has_length and start < x.width * x.rep.size:
                    advice += ". For the numbers within a channel, slice components(...)"
                raise Refusal(f"this slice is not within {x.tensor}", advice)
            if x.tensor.columns and stop == start + 1:
                return ops.Column(start)(x)
            return build.channels(x, start, stop)

    def label(self, expr: Expr) -> Value | None:
        """The category that an index is, if it is no constant."""
        return None

    def named_constant(self, name: Name) -> Constant:
        return self._constant_called(name.name)

    def _constant_called(self, name: str) -> Constant:
        constant = self.params[name] if name in self.params else FLAGS[name]
        if constant is None:
            raise AlreadyReported
        return constant

    def is_word(self, name: str) -> bool:
        """Whether, where a constant is wanted, this name stands only for itself."""
        return name != "pi"

    def constant(self, expr: Expr) -> Constant:
        if isinstance(expr, Name) and (expr.name in self.params or expr.name in FLAGS):
            return self.named_constant(expr)
        if isinstance(expr, Name) and self.is_word(expr.name):
            return expr.name
        number = number_of(self.value(expr))
        if number is None:
            advice = "use numbers and `params`"
            raise Refusal(f"`{expr.span.text}` must be a constant", advice, span=expr.span)
        return number

    def number(self, expr: Expr) -> float:
        constant = self.constant(expr)
        if isinstance(constant, str):
            advice = suggest(constant, self.params, "give a number, or declare it under `params`")
            raise Refusal(f"`{constant}` is not a known number", advice, "name", expr.span)
        if isinstance(constant, bool):
            raise Refusal("a number is needed here, not a flag", span=expr.span)
        if isinstance(constant, tuple):
            advice = f"pick an entry: {expr.span.text}[0]"
            raise Refusal("a number is needed here, not a list", advice, span=expr.span)
        return constant

    def integer(self, expr: Expr) -> int:
        number = self.number(expr)
        if number != int(number):
            advice = "`//` divides and rounds down"
            raise Refusal(f"this must be a whole number, but is {number}", advice, span=expr.span)
        return int(number)

    def count(self, expr: Expr) -> int:
        count = self.integer(expr)
        if count < 1:
            raise Refusal(f"this must be 1 or more, but is {count}", span=expr.span)
        if count > limits.WIDTH:
            raise Refusal(f"a count may be at most {limits.WIDTH:,}", "", "limit", expr.span)
        return count

    def degree(self, expr: Expr) -> int:
        degree = self.integer(expr)
        if degree < 0:
            raise Refusal(f"a degree is 0 or more, but this is {degree}", span=expr.span)
        if degree > limits.DEGREE:
            raise Refusal(f"a degree may be at most {limits.DEGREE}", "", "limit", expr.span)
        return degree

    def rounds_of(self, expr: Expr) -> int:
        """For `repeat`, a flag counts as 0 or 1."""
        constant = self.constant(expr)
        count = int(constant) if isinstance(constant, bool) else self.integer(expr)
        if count < 0:
            raise Refusal(f"`repeat` must be 0 or more, but is {count}")
        return count

    def flag(self, expr: Expr) -> bool:
        constant = self.constant(expr)
        if constant not in (True, False):
            raise Refusal("this must be true or false", span=expr.span)
        return bool(constant)

    def word(self, expr: Expr) -> str:
        if not isinstance(expr, Name):
            raise Refusal("this must be a plain name", span=expr.span)
        word = self.params.get(expr.name)
        return word if isinstance(word, str) else expr.name

    def words(self, expr: Expr) -> tuple[str, ...]:
        return tuple(map(self.word, expr.items if isinstance(expr, Listing) else [expr]))

    def counts(self, expr: Expr) -> tuple[int, ...]:
        return tuple(map(self.count, expr.items if isinstance(expr, Listing) else [expr]))

    def discarded(self, expr: Expr) -> Value | None:
        """The value of a branch that is never taken, if it has one. Its faults don't count."""
        with suppress(Refusal, AlreadyReported):
            return self.value(expr)
        return None

    def _choice(self, formulas: dict[str, Expr]) -> list[Value]:
        """The arguments of `where`. A constant condition leaves only one branch, in both places."""
        condition = self.value(formulas.pop("condition"))
        number = number_of(condition)
        if number is None:
            values = {name: self.value(expr) for name, expr in formulas.items()}
            return [condition, values["a"], values["b"]]
        chosen, other = None, None
        for name, expr in formulas.items():
            if (name == "a") == bool(number):
                chosen = self.value(expr)
            else:
                other = self.discarded(expr)
        assert chosen is not None
        # Where the two broadcast, as in where(flag, x, 0), the type doesn't depend on the flag.
        with suppress(Refusal):
            both = other and build.pointwise(pw.WHERE, condition, chosen, other)
            if both and not both.op.bundles:
                chosen = build.shaped_like(chosen, both)
        return [condition, chosen, chosen]

    def convert(self, kind: str, expr: Expr) -> Any:
        """An argument as its parameter's annotation asks."""
        return expr if kind == "Expr" else getattr(self, kind.lower())(expr)

    def bind(
        self, parameters: Sequence[Parameter], expr: Apply, given: Sequence[Value] = ()
    ) -> tuple[list[Any], dict[str, Any]]:
        """The call's arguments, after any that are `given`, ready for a Python call."""
        name = expr.function.name

        def form() -> str:
            return f"it is called as {usage(name, list(parameters))}"

        positional = [x for x in parameters if not x.keyword_only]
        count = len(given) + len(expr.args)
        if count > len(positional) and not any(x.variadic for x in positional):
            advice = form()
            if name in _WITH_TWO_ARGUMENTS:
                advice = f"{name} aggregates; for two values, write {_WITH_TWO_ARGUMENTS[name]}"
            raise Refusal(f"too many arguments for {name}", advice)
        taken = [positional[min(n, len(positional) - 1)] for n in range(count)]
        by_name = {x.name: x for x in parameters if not x.variadic}
        for key, _ in expr.keywords:
            if key.name not in by_name:
                advice = hints.on_keyword(FUNCTIONS.get(name), key.name)
                advice = advice or suggest(key.name, by_name, form())
                raise Refusal(f"{name} has no argument `{key.name}`", advice, "name", key.span)
            if by_name[key.name] in taken:
                raise Refusal(f"`{key.name}` is given twice", form(), span=key.span)
            taken.append(by_name[key.name])
        # As in knn(3) and harmonics(2, r), a number stands where a field belongs.
        starts_with_number = bool(expr.args) and isinstance(expr.args[0], Numeral) and not given
        lacks_field = starts_with_number and taken[0].kind == "Value"
        for parameter in parameters:
            if parameter.required and parameter not in taken:
                parameter = taken[0] if lacks_field else parameter
                raise Refusal(f"{name} is missing its argument `{parameter.name}`", form())
        written = zip(taken[len(given) :], expr.args, strict=False)
        if parameters is _WHERE and not given:
            formulas = {parameter.name: arg for parameter, arg in written}
            return self._choice(formulas | {key.name: x for key, x in expr.keywords}), {}
        args = list(given)
        for parameter, arg in written:
            try:
                args.append(self.convert(parameter.kind, arg))
            except Refusal as refusal:
                if lacks_field and parameter.kind != "Value" and refusal.kind == "type":
                    refusal.help = form()
                raise
        keywords = {key.name: self.convert(by_name[key.name].kind, x) for key, x in expr.keywords}
        return args, keywords
