"""Values to Python statements: what gets a line of its own, and under which name."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from blueprint.backends.torch.order import scheduled
from blueprint.backends.torch.weights import quoted_names
from blueprint.ir import primitives as p
from blueprint.ir.graph import Value, walk
from blueprint.ir.pointwise import Pointwise
from blueprint.ir.program import Fallback

_LONGEST_EXPRESSION = 76
_LARGEST_HALF = 65504
_ALWAYS_INLINE = (*p.INLINE, p.SAMPLES)
_GIVEN = (p.ARGUMENT, p.PARAMETER)
_USUAL_NAMES = {p.AGGREGATE: "m", p.POOL: "pooled", p.GROUP_SOFTMAX: "weights"}
_OPERAND = re.compile(r"\{(\d+)\}")


@dataclass(frozen=True)
class Statement:
    stage: int
    text: str
    depth: int = 0


def tidy(expression: str) -> str:
    """Without needless brackets, and in double quotes."""
    text = ast.unparse(ast.parse(expression, mode="eval"))
    return text if '"' in text or "\\" in text else text.replace("'", '"')


def _form(value: Value) -> str:
    """The torch form, in which operands broadcast, and numbers are tensors where they must be."""
    op = value.op

    def adapt(match: re.Match[str]) -> str:
        number = int(match[1])
        arg = value.args[number]
        if arg.op is p.LITERAL:
            is_plain = isinstance(op, Pointwise) and number in op.numbers
            if is_plain:
                return match[0]
            if abs(arg["number"]) > _LARGEST_HALF:
                return f"(like.new_ones(1) * {match[0]})"  # new_full refuses to overflow
            return f"like.new_full((1,), {match[0]})"
        lacks_components = value.rep.has_components and not arg.rep.has_components
        if isinstance(op, Pointwise) and lacks_components and arg.site is not None:
            return f"{match[0]}.unsqueeze(-2)"
        return match[0]

    form = _OPERAND.sub(adapt, op.form(value))
    return form.replace("like", "widened(like)") if value.attrs.get("wide") else form


def _default_name(value: Value) -> str:
    if value.op.makes:
        return f"{value.op.makes}s"
    if value.op in _USUAL_NAMES:
        return _USUAL_NAMES[value.op]
    if value.op is p.GATHER:
        return f"t_{value['end']}"
    return "t" if isinstance(value.op, Pointwise) or value.op.rowwise else value.op.name


class FunctionWriter:
    """`given` names the arguments. `attribute` turns an attribute into what a form shows for it."""

    def __init__(
        self,
        results: Sequence[Value],
        given: Mapping[Value, str],
        labels: Mapping[Value, str],
        reserved: set[str],
        attribute: Callable[[object], object],
        fallbacks: Sequence[Fallback] = (),
    ) -> None:
        self.results, self.labels, self.reserved = results, dict(labels), reserved
        self.attribute = attribute
        self.names = dict(given)
        self.hints: dict[Value, str] = {}
        self.fallbacks = fallbacks
        self.part = {x: fallback for fallback in fallbacks for x in fallback.values}
        self.values = [x for x in walk(results) if x.op not in _GIVEN]
        self.forms = {value: _form(value) for value in self.values}
        self.stages: dict[Value, int] = dict.fromkeys(given, 0)
        for value in self.values:
            own = value.origin.stage if value.origin and value.op not in _ALWAYS_INLINE else 0
            self.stages[value] = max([own, *(self.stages[arg] for arg in value.args)])
            if value.op is p.GATHER and value.args[0] in self.labels:
                self.hints[value] = f"{self.labels[value.args[0]]}_{value['end']}"
        self.inlined = self._choose_inlined()

    def _operands(self, value: Value) -> list[Value]:
        return [value.args[int(number)] for number in _OPERAND.findall(self.forms[value])]

    def _choose_inlined(self) -> set[Value]:
        readings = Counter(arg for value in self.values for arg in self._operands(value))
        readings.update(self.results)
        named = {x for fallback in self.fallbacks for x in (*fallback.inputs, *fallback.results)}
        inlined = {value for value in self.values if value.op in _ALWAYS_INLINE}
        lengths: dict[Value, int] = {}

        def length(value: Value) -> int:
            shown = (
                lengths[x] if x in inlined else len(self._name_for(x))
                for x in self._operands(value)
            )
            blanks = [""] * len(value.args)
            attrs = {name: "" if hasattr(x, "name") else x for name, x in value.attrs.items()}
            return len(self.forms[value].format(*blanks, **attrs)) + sum(shown)

        for value in self.values:
            candidates = [
                arg
                for arg in self._operands(value)
                if readings[arg] == 1
                and not (arg in inlined or arg in self.labels or arg.op.makes or arg.op in _GIVEN)
                and self.stages[arg] == self.stages[value]
                and self.part.get(arg) is self.part.get(value)
                and arg not in named
            ]
            inlined.update(candidates)
            for arg in sorted(candidates, key=lambda arg: -lengths[arg]):
                if length(value) > _LONGEST_EXPRESSION:
                    inlined.remove(arg)
            lengths[value] = length(value)
        return inlined

    def _name_for(self, value: Value) -> str:
        chosen = self.names.get(value) or self.labels.get(value) or self.hints.get(value)
        return chosen or _default_name(value)

    def _variables(self, value: Value) -> Iterator[Value]:
        for arg in self._operands(value):
            yield from self._variables(arg) if arg in self.inlined else [arg]

    def _expression(self, value: Value) -> str:
        needed = set(self._operands(value))
        operands = [self._shown(arg) if arg in needed else "" for arg in value.args]
        attrs = {name: self.attribute(item) for name, item in value.attrs.items()}
        return self.forms[value].format(*operands, **attrs)

    def _shown(self, value: Value) -> str:
        return f"({self._expression(value)})" if value in self.inlined else self.names[value]

    def _lines(self) -> list[tuple[int, Value]]:
        """The values that get a statement, in order, each with the stage that it stands under."""
        wanted = {*self.results, *(x for fallback in self.fallbacks for x in fallback.inputs)}
        for value in reversed(self.values):
            if value in wanted:
                wanted.update(self._operands(value))
        ordered = scheduled(self.values, self.stages, self.fallbacks)
        return [(stage, x) for stage, x in ordered if x in wanted and x not in self.inlined]

    def _last_readings(self, lines: Sequence[Value]) -> dict[Value, int]:
        last_read: dict[Value, int] = {}
        for number, value in enumerate(lines):
            fallback = self.part.get(value)
            if fallback and (not number or self.part.get(lines[number - 1]) is not fallback):
                last_read |= dict.fromkeys(fallback.inputs, number)
            last_read |= dict.fromkeys(self._variables(value), number)
        for result in self.results:
            read = self._variables(result) if result in self.inlined else [result]
            last_read |= dict.fromkeys(read, len(lines))
        return last_read

    def write(self) -> tuple[list[Statement], list[str]]:
        """The statements, and an expression for each result."""
        lines = self._lines()
        last_read = self._last_readings([value for _, value in lines])
        # A name is free again once its value has been read for the last time.
        busy_until: dict[str, int] = {}
        for value, name in self.names.items():
            busy_until[name] = max(busy_until.get(name, -1), last_read.get(value, -1))
        statements: list[Statement] = []
        for fallback, group in groupby(enumerate(lines), lambda line: self.part.get(line[1][1])):
            block = []
            for number, (stage, value) in group:
                expression = tidy(self._expression(value))
                name = base = self._name_for(value)
                suffix = 1
                while name in self.reserved or busy_until.get(name, -1) > number:
                    suffix += 1
                    is_taken = base in self.reserved and suffix == 2
                    name = f"{base}_" if is_taken else f"{base}_{suffix}"
                self.names[value], busy_until[name] = name, last_read[value]
                if expression != name:
                    block.append(Statement(stage, f"{name} = {expression}"))
            statements += self._with_fallback(fallback, block) if fallback else block
        return statements, [tidy(self._shown(result)) for result in self.results]

    def _with_fallback(self, fallback: Fallback, block: list[Statement]) -> list[Statement]:
        inputs = ", ".join(self.names[x] for x in fallback.inputs)
        results = ", ".join(self.names[x] for x in fallback.results)
        if len(fallback.results) == 1:
            results = f"({results},)"
        first, last = block[0].stage, block[-1].stage
        return [
            Statement(first, f"if are_plain(self, {quoted_names(fallback.layers)}):"),
            *(replace(statement, depth=1) for statement in block),
            Statement(last, "else:"),
            Statement(last, f"{results} = {self.attribute(fallback.body)}({inputs})", 1),
        ]
