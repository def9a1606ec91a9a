"""The checker's side of a call to a function of the table."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from blueprint.checker import hints
from blueprint.checker.faults import placed
from blueprint.checker.names import check_weights_name
from blueprint.checker.state import Note
from blueprint.checker.surroundings import Surroundings
from blueprint.domains import DOMAIN_NAMES, domain_class
from blueprint.domains.base import Domain
from blueprint.frontend.diagnostics import Refusal, Span, suggest
from blueprint.frontend.syntax.tree import Apply, Expr, Name, as_call
from blueprint.groups.representations import Generator, Rep
from blueprint.ir.declarations import Claim, Module, ModulePath
from blueprint.ir.graph import Tensor, Value
from blueprint.library import FUNCTIONS
from blueprint.library.table import Function, Table


def find_function(domain: Domain, name: str) -> Function:
    if function := domain.functions.get(name) or FUNCTIONS.get(name):
        return function
    if name in hints.FUNCTIONS:
        raise Refusal(f"unknown function `{name}`", hints.FUNCTIONS[name], "name")
    known = [*FUNCTIONS, *domain.functions]
    spelling = hints.SPELLINGS.get(name, name)
    if spelling not in known and (refusal := _in_other_domains(domain, "functions", spelling)):
        raise refusal
    advice = hints.suggest_function(name, known, "docs/functions.md lists those that exist")
    raise Refusal(f"unknown function `{name}`", advice, "name")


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


def run(
    scope: Surroundings, function: Function, expr: Apply, *given: Value, part: ModulePath = ()
) -> Any:
    """Binds the arguments and lowers the call."""
    names = [value for key, value in expr.keywords if key.name == "name" and function.learned]
    chosen = None
    if names:
        with placed(names[-1].span):
            if len(names) > 1 or not isinstance(names[0], Name):
                raise Refusal("`name` takes one plain name", "write name=encoder, say")
            chosen = check_weights_name(names[0].name)
        expr = replace(expr, keywords=tuple(kw for kw in expr.keywords if kw[0].name != "name"))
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
    chosen: str | None = None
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

    def module(self, module: Module) -> Value:
        weights, place = self.scope.state.weights, (self.scope.reading, self.span.start)
        name = self.chosen or weights.automatic_name(
            self.name, place, self.expr.span if self.expr else None
        )
        path = (name, *self.scope.rounds, *self.parts)
        if first := weights.other_use(path, self.span):
            self.note(f"shares the weights `{name}` with the call on line {first.line}")
        return weights.module(path, module)

    def part(self, number: int) -> CallSite:
        return replace(self, parts=(*self.parts, number))

    def invoke(self, name: str, *args: Any, **keywords: Any) -> Value:
        self.scope.state.count_operation()
        return find_function(self.domain, name).lower(self, *args, **keywords)

    def apply(self, function: Expr, x: Value) -> Value:
        expr = as_call(function)
        if expr is None:
            raise Refusal("a function is needed here", "write act=gelu, say", span=function.span)
        name = self.scope.word(expr.function)
        self.applied += 1
        with self.scope.origin(expr.function.span, name):
            found = find_function(self.domain, name)
            if not found.parameters or found.parameters[0].kind != "Value":
                raise Refusal(f"{name} can't be applied to a value", "write act=gelu, say")
            return run(self.scope, found, expr, x, part=(self.applied - 1,))

    def constant(self, expr: Expr) -> float | bool | str:
        return self.scope.constant(expr)

    def type(self, expr: Expr) -> Tensor:
        call = as_call(expr)
        name = call.function.name if call else ""
        is_count = name in self.scope.params or (isinstance(expr, Apply) and name in FUNCTIONS)
        if call is None or is_count:
            return Tensor(None, self.scope.count(expr))
        return self.scope.type(expr)

    def aggregate(self, how: str, x: Value, n: int | None = None) -> Value:
        return self.scope.aggregate(self, how, x, n)

    def note(self, form: str) -> None:
        self.scope.state.notes[Note(self.span, f"{self.name} {form}")] = None

    def warn(self, message: str, help: str) -> None:
        self.scope.warn(self.span, message, help)
