"""What a call, or a `neighbors` formula, may ask of the layer that it stands in."""

from __future__ import annotations

from blueprint.checker.evaluator import Evaluator
from blueprint.checker.signature import read_type
from blueprint.checker.state import State
from blueprint.domains.base import SPACE_KINDS
from blueprint.frontend.diagnostics import Diagnostic, Refusal, Span
from blueprint.frontend.spec.reader import KeyPath
from blueprint.frontend.syntax.tree import Expr, Name, as_call
from blueprint.ir.graph import Tensor, Value
from blueprint.library.table import Call

# Those of other domains too, so that a refusal can say which types this one has.
_KINDS = (*SPACE_KINDS, "tangent", "regular")


class Surroundings(Evaluator):
    def __init__(self, state: State, rounds: tuple[int, ...]) -> None:
        super().__init__(state.signature.params)
        self.state, self.level = state, state.level
        self.rounds = rounds  # of the enclosing repeats that don't share their weights
        self.reading: KeyPath = ()  # the formula that is being evaluated

    @property
    def edges(self) -> Value:
        raise NotImplementedError

    def aggregate(self, call: Call, how: str, x: Value, n: int | None) -> Value:
        raise NotImplementedError

    def warn(self, span: Span, message: str, help: str) -> None:
        self.state.faults.add(Diagnostic("type", message, span, help=help, severity="warning"))

    def type(self, expr: Expr) -> Tensor:
        kind, count = read_type(self, self.state.domain, expr)
        if kind == "edges":
            raise Refusal("`edges` can only be an input", span=expr.span)
        return self.state.domain.type_of(kind, count)

    def size(self, expr: Expr) -> int | Tensor:
        """A type, or else a count. A param or a field hides a type of the same name."""
        call = as_call(expr)
        name = call.function.name if call else ""
        if name not in _KINDS and name not in self.state.domain.group_types:
            return self.count(expr)
        is_hidden = name in (self.known_names() if isinstance(expr, Name) else self.params)
        return self.count(expr) if is_hidden else self.type(expr)
