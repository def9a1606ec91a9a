"""Values to Python statements: what gets a line of its own, and under which name."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from blueprint.ir import primitives as p
from blueprint.ir.graph import Value, walk
from blueprint.ir.pointwise import Pointwise

_LONGEST_EXPRESSION = 76
_LARGEST_HALF = 65504
_ALWAYS_INLINE = (p.LITERAL, p.MODULE, p.WEIGHT, p.SAMPLES)
_GIVEN = (p.ARGUMENT, p.PARAMETER)
_USUAL_NAMES = {p.AGGREGATE: "m", p.POOL: "pooled", p.GROUP_SOFTMAX: "weights"}
_OPERAND = re.compile(r"\{(\d+)\}")


@dataclass(frozen=True)
class Statement:
    stage: int
    text: str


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
    ) -> None:
        self.results, self.labels, self.reserved = results, dict(labels), reserved
        self.attribute = attribute
        self.names = dict(given)
        self.hints: dict[Value, str] = {}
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

    def write(self) -> tuple[list[Statement], list[str]]:
        """The statements, and an expression for each result."""
        wanted = set(self.results)
        for value in reversed(self.values):
            if value in wanted:
                wanted.update(self._operands(value))
        lines = [x for x in self.values if x in wanted and x not in self.inlined]
        lines.sort(key=self.stages.__getitem__)
        last_read = {arg: n for n, value in enumerate(lines) for arg in self._variables(value)}
        for result in self.results:
            read = self._variables(result) if result in self.inlined else [result]
            last_read |= dict.fromkeys(read, len(lines))
        # A name is free again once its value has been read for the last time.
        busy_until: dict[str, int] = {}
        for value, name in self.names.items():
            busy_until[name] = max(busy_until.get(name, -1), last_read.get(value, -1))
        statements = []
        for number, value in enumerate(lines):
            expression = tidy(self._expression(value))
            name = base = self._name_for(value)
            suffix = 1
            while name in self.reserved or busy_until.get(name, -1) > number:
                suffix += 1
                name = f"{base}_" if base in self.reserved and suffix == 2 else f"{base}_{suffix}"
            self.names[value], busy_until[name] = name, last_read[value]
            if expression != name:
                statements.append(Statement(self.stages[value], f"{name} = {expression}"))
        return statements, [tidy(self._shown(result)) for result in self.results]
