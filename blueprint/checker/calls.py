"""The checker's side of a call to a function of the table."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from blueprint.checker import hints
from blueprint.checker.faults import placed
from blueprint.checker.frames import Passed
from blueprint.checker.names import weights_path
from blueprint.checker.state import Note
from blueprint.checker.surroundings import Surroundings
from blueprint.domains import DOMAIN_NAMES, domain_class
from blueprint.domains.base import Domain
from blueprint.frontend.diagnostics import Refusal, Span, in_checked_file, suggest
from blueprint.frontend.syntax.tree import Apply, Expr, Name, as_call
from blueprint.groups.representations import SCALAR, Generator, Rep
from blueprint.ir import ops
from blueprint.ir.declarations import Claim, Module, ModulePath, Supplied, dotted
from blueprint.ir.graph import Tensor, Value
from blueprint.ir.ops.base import numeric
from blueprint.ir.origins import definition_calls
from blueprint.library import FUNCTIONS
from blueprint.library.table import Call, Function, Table

_LONGEST_FORMULA = 200


def find_function(domain: Domain, name: str, defined: Iterable[str] = ()) -> Function:
    """A built-in function. `defined` names the user's own, for the advice."""
    if function := domain.functions.get(name) or FUNCTIONS.get(name):
        return function
    if advice := hints.FUNCTIONS.get(name) or hints.library_with(name):
        raise Refusal(f"unknown function `{name}`", advice, "name")
    known = [*defined, *FUNCTIONS, *domain.functions]
    spelling = hints.SPELLINGS.get(name, name)
    if spelling not in known and (refusal := _in_other_domains(domain, "functions", spelling)):
        raise refusal
    advice = hints.suggest_function(name, known, "docs/functions.md lists those that exist")
    raise Refusal(f"unknown function `{name}`", advice, "name")


def supplied_function(supplied: Supplied) -> Function:
    def lower(call: Call, x: Value) -> Value:
        if numeric(x).rep != SCALAR or x.width != supplied.inputs:
            advice = "take invariants first, with norm or dot" if x.rep != SCALAR else ""
            raise Refusal(
                f"{supplied.name} takes scalar({supplied.inputs}), not {x.tensor}", advice
            )
        module = ops.Submodule(Module("", (), 0), (supplied.name,))()
        return ops.CallSupplied(supplied.name, supplied.outputs)(x, module)

    return Function(supplied.name, "supplied", lower)


def _in_other_domains(domain: Domain, table: str, name: str) -> Refusal | None:
    """For a name that is not in one of the domain's tables, but may be in another domain's."""
    if homes := [other for other in DOMAIN_NAMES if name in getattr(domain_class(other), table)]:
        advice = f"it needs the domain {' or '.join(homes)}"
        return Refusal(f"`{name}` doesn't exist on a {domain.name}", advice, "name")
    return None


def unknown(domain: Domain, table: str, what: str, name: str, known: list[str]) -> Refusal:
    if name not in known and (refusal := _in_other_domains(domain, table, name)):
        return refusal
    listed = f"a {domain.name} has {', '.join(known)}" if 0 < len(known) < 12 else ""
    return Refusal(f"unknown {what} `{name}`", suggest(name, known, listed), "name")


def without_name(expr: Apply) -> tuple[Apply, ModulePath]:
    """The call without its `name=`, and the keys that this gives."""
    names = [value for key, value in expr.keywords if key.name == "name"]
    if not names:
        return expr, ()
    with placed(names[-1].span):
        if len(names) > 1 or not isinstance(names[0], Name):
            advice = 'write name=encoder, or with dots name="layer1.0.conv1"'
            raise Refusal("`name` takes one plain name", advice)
        chosen = weights_path(names[0].name)
    return replace(expr, keywords=tuple(kw for kw in expr.keywords if kw[0].name != "name")), chosen


def run(
    scope: Surroundings, function: Function, expr: Apply, *given: Value, part: ModulePath = ()
) -> Any:
    """Binds the arguments and lowers the call."""
    expr, chosen = without_name(expr) if function.learned else (expr, ())
    args, keywords = scope.bind(function.parameters, expr, given)
    call = CallSite(scope, function.name, expr.function.span, expr, len(given), chosen, part)
    return function.lower(call, *args, **keywords)


def run_from(
    scope: Surroundings, table: Table, title: str, what: str, expr: Expr, *others: str
) -> Any:
    """Calls an entry of one of the domain's tables, which `title` names."""
    call = as_call(expr)
    if call is None:
        raise Refusal(f"this is no {what}", f"use {', '.join([*others, *table])}", span=expr.span)
    name = scope.word(call.function)
    with scope.origin(call.function.span, name, call.args):
        if name not in table:
            raise unknown(scope.state.domain, title, what, name, [*others, *table])
        return run(scope, table[name], call)


@dataclass
class CallSite:
    """Implements `library.table.Call`."""

    scope: Surroundings
    name: str
    span: Span
    expr: Apply | None = None
    implied: int = 0  # how many arguments come before the written ones
    chosen: ModulePath = ()
    parts: ModulePath = ()
    applied: int = 0

    @property
    def operands(self) -> tuple[str, ...]:
        written = (arg.span.text for arg in self.expr.args) if self.expr else ()
        return ("x",) * self.implied + tuple(written)

    def claimed(self, name: str) -> Claim | None:
        return self.domain.claimed(name)

    def generators(self, reps: Iterable[Rep]) -> frozenset[Generator]:
        return self.domain.generators(reps)

    @property
    def domain(self) -> Domain:
        return self.scope.state.domain

    @property
    def nodes(self) -> Value:
        return self.scope.level.nodes

    def edges(self) -> Value:
        return self.scope.edges

    def edge_set(self, name: str) -> Value:
        return self.scope.level.edge_set(name)

    def site(self, value: Value) -> Value:
        return self.scope.state.site(value)

    def node_set(self, name: str) -> Value:
        return self.scope.state.node_set(name, self.scope.level)

    def under(self, edges: Value, formula: Expr) -> Value:
        return self.scope.under(edges, formula)

    def resolved(self, expr: Expr) -> tuple[CallSite, Expr]:
        passed = self.scope.argument(expr)
        if isinstance(passed, Passed):
            return replace(self, scope=passed.scope), passed.expr
        return self, expr

    def path(self) -> ModulePath:
        """The start of the keys of the call's weights."""
        scope, frame = self.scope, self.scope.frame
        path = (*frame.prefix, *self.chosen)
        if not self.chosen:
            path += (frame.numbering.name(self.name, (scope.reading, self.span.start)),)
            text = self.expr.span.text[:_LONGEST_FORMULA] if self.expr else ""
            scope.state.weights.unnamed.setdefault(path, text)
        return (*path, *scope.rounds, *self.parts)

    def module(self, module: Module) -> Value:
        state, path = self.scope.state, self.path()
        calls = (*definition_calls(self.scope.calls), self.span)
        if parting := state.weights.other_use(path, calls):
            first, own = parting
            if own.source is state.document.source:
                name = dotted(self.chosen) if own == self.span else path[0]
                text = f"shares the weights `{name}` with the call on line {first.line}"
                caller = own.text.partition("(")[0]
                state.notes[Note(own, f"{caller} {text}", self.span)] = None
        return state.weights.module(path, module)

    def part(self, key: int | str) -> CallSite:
        return replace(self, parts=(*self.parts, key))

    def invoke(self, name: str, *args: Any, **keywords: Any) -> Value:
        self.scope.state.count_operation()
        return find_function(self.domain, name).lower(self, *args, **keywords)

    def apply(self, function: Expr, x: Value) -> Value:
        expr = as_call(function)
        if expr is None:
            raise Refusal("a function is needed here", "write act=gelu, say", span=function.span)
        self.applied += 1
        with self.scope.origin(expr.function.span, self.scope.word(expr.function)):
            return self.scope.apply(expr, x, part=(self.applied - 1,))

    def constant(self, expr: Expr) -> float | bool | str:
        constant = self.scope.constant(expr)
        return self.scope.number(expr) if isinstance(constant, tuple) else constant

    def type(self, expr: Expr) -> Tensor:
        is_unknown = isinstance(expr, Name) and self.scope.is_word(expr.name)
        is_unknown = is_unknown and expr.span.text not in self.scope.params
        if self.scope.is_type(expr) or is_unknown:
            return self.scope.type(expr)
        return Tensor(None, self.scope.count(expr))

    def aggregate(self, how: str, x: Value, n: int | None = None) -> Value:
        return self.scope.aggregate(self, how, x, n)

    def takes_apart(self, x: Value) -> None:
        self.scope.state.read_through.append(x)

    def note(self, form: str) -> None:
        place = in_checked_file(self.span, definition_calls(self.scope.calls))
        self.scope.state.notes[Note(place, f"{self.name} {form}", self.span)] = None

    def warn(self, message: str, help: str) -> None:
        self.scope.warn(self.span, message, help)
