"""A layer with `neighbors: previous`, which runs step by step.

Each node has one neighbour, so all of the layer's values, its message too, lie on the nodes.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Self

from blueprint.checker.calls import unknown
from blueprint.checker.faults import AlreadyReported, placed
from blueprint.checker.frames import Frame
from blueprint.checker.messages import PLAIN_AGGREGATORS, run_aggregator
from blueprint.checker.names import without_end
from blueprint.checker.neighbors import Neighborhood
from blueprint.checker.scope import Scope
from blueprint.checker.state import Fields
from blueprint.frontend.diagnostics import Refusal, Span
from blueprint.frontend.spec.reader import KeyPath
from blueprint.frontend.syntax.tree import Expr, names_in
from blueprint.ir import build, bundles, loops, ops
from blueprint.ir.cells import AfterScan, NextState, Previous, previous, recurrent
from blueprint.ir.graph import Value
from blueprint.ir.ops.base import numeric
from blueprint.library.table import Call


class StepScope(Scope):
    step: Value
    carried: Fields  # `s_j`, for each state s

    @property
    def steps(self) -> Value:
        return self.step.args[0]

    def for_formula(self, frame: Frame, arguments: Fields, nodes: Value) -> Self:
        inner = super().for_formula(frame, arguments, nodes)
        inner.carried = {}
        return inner

    def has_value(self, name: str) -> bool:
        return name in self.carried or super().has_value(name)

    @property
    def neighborhood(self) -> Neighborhood:
        advice = "aggregate it on to the nodes in an earlier layer"
        raise Refusal("a value per edge can't be read under `previous`", advice)

    def find(self, name: str) -> Value | None:
        if name == "degree" and name not in {*self.locals, *self.level.fields, *self.params}:
            return build.to_site(build.literal(1), self.steps)
        return super().find(name)

    def look_up(self, name: str) -> Value:
        if not (name.endswith("_j") and name[:-2] in self.carried):
            return super().look_up(name)
        if (x := self.carried[name[:-2]]) is None:
            raise AlreadyReported
        return x

    def at_end(self, name: str, x: Value, end: str) -> Value:
        if x.place in ("edge", "sample"):
            return super().at_end(name, x, end)
        x = build.to_site(x, self.steps)
        if end == "j":
            x = previous(x)
            self.state.labels[x] = f"{name}_j"
        return x

    def plain_node_name(self, name: str, x: Value) -> Value:
        return x

    def aggregate(self, call: Call, how: str, x: Value, n: int | None) -> Value:
        if how not in PLAIN_AGGREGATORS:
            return super().aggregate(call, how, x, n)
        x = build.to_site(numeric(x), self.steps)
        return build.mul(0, x) if how == "std" else x

    def advice_on(self, name: str) -> str:
        plain = without_end(name)
        if plain in self.carried:
            return f"this step has not assigned `{plain}` yet; the step before left `{plain}_j`"
        if name.endswith("_j") and any(plain == x for x, _, _ in _updates(self)):
            return f"to carry `{plain}` from step to step, give its type under `state`"
        if carried := next((x for x in self.carried if x in plain.split("_")), None):
            return f"the step before left its `{carried}` as `{carried}_j`"
        return super().advice_on(name)


def _updates(scope: StepScope) -> list[tuple[str, KeyPath, Span]]:
    """What the layer assigns. With no `update`, that is its message to `h`."""
    if scope.layer.update is None and scope.layer.message is not None:
        return [("h", ("message",), scope.span("message"))]
    return [(name or "h", path, span) for name, path, span in scope.entries("update")]


def _nodes_read(scope: StepScope) -> Value:
    """The set of the first field on nodes that the layer reads, or else the domain's own."""
    hidden = {name for key in ("state", "let") for name, _, _ in scope.entries(key)}
    paths = [path for key in ("let", "message", "update") for _, path, _ in scope.entries(key)]
    for path in paths:
        with suppress(Refusal):  # it is reported when the formula is read
            for name in map(without_end, names_in(scope.frame.file.parsed((*scope.path, *path)))):
                x = None if name in hidden else scope.level.fields.get(name)
                if x and x.site and x.place == "node" and not build.suits_any_set(x):
                    return x.site
    return scope.level.nodes


def _declare(scope: StepScope, name: str, expr: Expr) -> Value:
    declared = scope.type(expr)
    if declared.categories or declared.affine:
        message = f"a state starts at 0, and a {declared.kind} has no zero"
        raise Refusal(message, "use a scalar or a vector")
    if declared.rep.parts:
        raise Refusal("a state has one type", "carry each part as a state of its own")
    carried = loops.State(name, declared.width, declared.rep)(scope.step)
    scope.state.labels[carried] = f"{name}_j"
    return carried


def _read_message(scope: StepScope) -> Value | None:
    message = scope.read(("message",), lambda x: build.to_site(scope.value(x), scope.steps))
    if message is None or scope.layer.aggregate is None:
        return message
    meaning = partial(run_aggregator, scope, x=message, known=PLAIN_AGGREGATORS)
    parts = [scope.read(path, meaning) for _, path, _ in scope.entries("aggregate")]
    with scope.origin(scope.span("aggregate"), "aggregate"):
        return bundles.concat(parts) if all(parts) else None


def _as_next(scope: StepScope, name: str, x: Value | None, span: Span) -> Value | None:
    """A state's last assignment, which the next step reads."""
    carried = scope.carried[name]
    if x is None or carried is None:
        return None
    with scope.state.faults.caught(span), scope.origin(span, f"the new {name}"):
        if (numeric(x).rep.plain, x.width) != (carried.rep.plain, carried.width):
            raise Refusal(
                f"the state `{name}` is {carried.tensor}, but is assigned {x.tensor}",
                f"declare it as {x.tensor}, or change the formula's width",
            )
        return NextState()(build.to_site(x, carried.site), carried)
    return None


def _run_updates(scope: StepScope) -> None:
    entries = _updates(scope)
    last = {name: path for name, path, _ in entries}
    for name, path, span in entries:
        x = scope.results["m"] if path == ("message",) else scope.read(path)
        if name in scope.carried and last[name] == path:
            x = _as_next(scope, name, x, scope.span(*path))
        scope.assign(name, span, x)
    for state, _, span in scope.entries("state"):
        if state not in last:
            advice = f"add `{state}: ...` to `update`, or remove the state"
            refusal = Refusal(f"the state `{state}` is never assigned", advice, "name")
            scope.state.faults.add(refusal.at(span))
            scope.assign(state or "h", span, None)


def _require_stepwise(values: Iterable[Value]) -> None:
    for value in values:
        one_row = value.op.rowwise and not isinstance(value.op, ops.BatchNorm)
        if not one_row and not isinstance(value.op, loops.State | Previous):
            assert value.origin is not None
            raise Refusal(
                f"{value.origin.what} reads all steps at once, so it can't stand in a cell",
                "use layer_norm here" if value.op.rowwise else "give it a layer before or after",
                span=value.origin.span,
            )


def _leaving(scope: StepScope, x: Value) -> Value:
    """A field as later layers see it, holding on to every state that it needs."""
    if x.op.bundles:
        return x.op(*(_leaving(scope, part) for part in x.args))
    scopes, needed, pending = scope.state.scopes, {}, [x]
    while pending:
        for value in recurrent([pending.pop()], scope.step, scopes):
            if isinstance(value.op, loops.State) and value not in needed:
                new = scope.level.fields[value.op.field]
                if new is None:
                    raise AlreadyReported
                needed[value] = new
                pending.append(new)
    _require_stepwise(recurrent(needed.values(), scope.step, scopes))
    return AfterScan()(x, scope.step, *needed.values()) if needed else x


def run_recurrence(scope: StepScope) -> None:
    state, domain, span = scope.state, scope.state.domain, scope.span("neighbors")
    if "previous" not in domain.neighborhoods:
        state.lost = True
        with placed(span):
            known = [*domain.layout.edge_sets, *domain.neighborhoods]
            raise unknown(domain, "neighborhoods", "neighbourhood", "previous", known)
    if scope.layer.attention is not None:
        advice = "to weigh the message, multiply it by a sigmoid"
        refusal = Refusal("with one neighbour, attention is always 1", advice)
        state.faults.add(refusal.at(scope.span("attention")))
        scope.results["alpha"] = None
    with scope.origin(span, "previous"):
        scope.step, scope.carried = loops.Step()(_nodes_read(scope)), {}
    for name, path, _ in scope.entries("state"):
        assert name is not None
        scope.carried[name] = scope.read(path, partial(_declare, scope, name))
    scope.run_let()
    if scope.layer.message is not None:
        scope.results["m"] = _read_message(scope)
        if scope.layer.update is not None:
            state.define("m", scope.span("message"), scope.results["m"])
    _run_updates(scope)
    fields: Fields = dict.fromkeys(scope.assigned)
    spans = {name: scope.span(*path) for name, path, _ in _updates(scope)}
    for name in fields:
        with state.faults.caught(spans[name]), scope.origin(spans[name], f"the field {name}"):
            if x := scope.level.fields[name]:
                fields[name] = scope.assigned[name] = _leaving(scope, x)
                state.label(scope.assigned[name], name)
    scope.level.fields |= fields
