"""What a call, or a `neighbors` formula, may ask of the layer that it stands in."""

from __future__ import annotations

from blueprint.checker.evaluator import Evaluator
from blueprint.checker.faults import AlreadyReported
from blueprint.checker.frames import Frame, Neighbors, Passed
from blueprint.checker.sets import unknown_set
from blueprint.checker.state import State
from blueprint.checker.types import UNCOUNTED, read_type
from blueprint.domains.base import ALL_KINDS
from blueprint.frontend.diagnostics import Diagnostic, Refusal, Span
from blueprint.frontend.spec.reader import KeyPath
from blueprint.frontend.syntax.tree import Apply, Expr, Name, as_call, summands
from blueprint.ir.bundles import sum_of_types
from blueprint.ir.declarations import OWN, ModulePath
from blueprint.ir.graph import Tensor, Value
from blueprint.library.table import Call, where_it_lies


class Surroundings(Evaluator):
    def __init__(self, state: State, frame: Frame, rounds: tuple[int, ...]) -> None:
        super().__init__(frame.params)
        self.state, self.frame, self.level = state, frame, state.level
        self.rounds = rounds  # of the enclosing repeats that don't share their weights
        self.reading: KeyPath = ()  # the formula that is being evaluated

    @property
    def edges(self) -> Value:
        raise NotImplementedError

    def aggregate(self, call: Call, how: str, x: Value, n: int | None) -> Value:
        raise NotImplementedError

    def under(self, edges: Value, formula: Expr) -> Value:
        raise NotImplementedError

    def apply(self, expr: Apply, *given: Value, part: ModulePath = ()) -> Value:
        """Calls a function or a definition, with these values before its written arguments."""
        raise NotImplementedError

    def has_value(self, name: str) -> bool:
        """Whether the name is a field's or a local's."""
        raise NotImplementedError

    def argument(self, expr: Expr) -> Neighbors | Tensor | Passed | None:
        """What was passed for this name, if it is no value or constant."""
        if isinstance(expr, Name) and not self.has_value(expr.name):
            return self.frame.arguments.get(expr.name)
        return None

    def warn(self, span: Span, message: str, help: str) -> None:
        self.state.faults.add(Diagnostic("type", message, span, help=help, severity="warning"))

    def is_type(self, expr: Expr) -> bool:
        """A param, a field or a definition hides a type of the same name."""
        if isinstance(self.argument(expr), Tensor):
            return True
        if len(written := summands(expr)) > 1:
            return all(map(self.is_type, written))
        call = as_call(expr)
        if call is None or (isinstance(expr, Name) and self.has_value(expr.name)):
            return False
        name = self.word(call.function)
        # Those of other domains too, so that a refusal can say which types this one has.
        if name not in (*ALL_KINDS, *self.state.domain.group_kinds) or name in UNCOUNTED:
            return False
        return name not in self.params and not self.frame.file.find(name)

    def type(self, expr: Expr) -> Tensor:
        if isinstance(passed := self.argument(expr), Tensor):
            return passed
        if len(written := summands(expr)) > 1 and any(map(self.argument, written)):
            return sum_of_types([part for x in written for part in self.type(x).parts])
        field = read_type(self, self.state.domain, expr)
        if field.kind == "edges":
            raise Refusal("`edges` can only be an input", span=expr.span)
        return self.state.domain.declared_type(field)

    def size(self, expr: Expr) -> int | Tensor:
        """A type, or else a count."""
        return self.type(expr) if self.is_type(expr) else self.count(expr)

    def part(self, expr: Expr) -> Value | Tensor:
        """Of a union, a node set, and of a bundle, a type."""
        is_set = isinstance(expr, Name) and self.word(expr) in self.state.domain.sets
        return self.type(expr) if self.is_type(expr) and not is_set else self.nodes(expr)

    def nodes(self, expr: Expr) -> Value:
        """A node set, by its name or by a value on it."""
        sets = self.state.domain.sets
        if isinstance(expr, Name):
            is_hidden = self.frame.definitions and self.has_value(expr.name)
            if self.word(expr) in (OWN, *sets) and not is_hidden:
                return self.state.node_set(self.word(expr), self.level)
            if not (self.has_value(expr.name) or expr.name in self.state.domain.builtins):
                if self.state.lost:
                    raise AlreadyReported
                raise unknown_set(self.word(expr), sets, expr.span)
        x = self.unplaced(expr)
        if x.site is None or x.place != "node":
            message = f"a node set is needed here, and this value is {where_it_lies(x)}"
            raise Refusal(message, "name a set, or a field on it", span=expr.span)
        return x.site

    def unplaced(self, expr: Expr) -> Value:
        """A value that may lie on nodes, even where the formula around it is on edges."""
        raise NotImplementedError
