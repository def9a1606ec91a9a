"""A call of a definition: its arguments, and its body, which is expanded in the call's place."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from blueprint import limits
from blueprint.checker.calls import CallSite, without_name
from blueprint.checker.evaluator import FLAGS
from blueprint.checker.faults import AlreadyReported
from blueprint.checker.files import Definition, recursion
from blueprint.checker.frames import Frame, Neighbors, Passed
from blueprint.checker.layers import run_layers
from blueprint.checker.names import without_end
from blueprint.checker.neighbors import is_made_neighborhood, read_neighbors
from blueprint.checker.scope import Scope
from blueprint.checker.state import Fields, Level
from blueprint.checker.weights import Numbering, chosen_names
from blueprint.frontend.diagnostics import Refusal
from blueprint.frontend.spec import Layer
from blueprint.frontend.syntax.tree import Apply, Expr, Name
from blueprint.ir import ops
from blueprint.ir.declarations import ModulePath
from blueprint.ir.graph import Value
from blueprint.ir.ops.constants import number_of
from blueprint.ir.origins import Call, definition_calls


def _is_bare_word(scope: Scope, name: str) -> bool:
    plain = without_end(name)
    is_builtin = plain in scope.state.domain.builtins and plain not in scope.params
    is_constant = name in scope.params or name in FLAGS
    return not (scope.has_value(plain) or is_builtin) and (is_constant or name != "pi")


def _pass(scope: Scope, expr: Expr, name: str, frame: Frame, fields: Fields) -> None:
    """Evaluates an argument in the caller's scope, and binds it in the callee's frame."""
    frame.params.pop(name, None)
    if isinstance(expr, Name) and _is_bare_word(scope, expr.name):
        passed = scope.argument(expr)
        if passed is None or expr.name in scope.params:
            frame.params[name] = scope.constant(expr)
        if passed or isinstance(frame.params[name], str):
            frame.arguments[name] = passed or Passed(scope, expr)
    elif is_made_neighborhood(scope, expr):
        fills: dict[str, Value] = {}
        frame.arguments[name] = Neighbors(read_neighbors(scope, expr, fills), fills)
    elif scope.is_type(expr):
        frame.arguments[name] = scope.type(expr)
    elif isinstance(expr, Apply) and expr.function.name == "normal":
        frame.arguments[name] = Passed(scope, expr)
    elif (number := number_of(value := scope.unplaced(expr))) is None:
        fields[name] = value
    else:
        frame.params[name] = number
        if isinstance(expr, Apply):
            frame.arguments[name] = Passed(scope, expr)  # as in act=leaky_relu(0.2)


def _frame(scope: Scope, definition: Definition, call: Call, prefix: ModulePath) -> Frame:
    outer = scope.frame.definitions
    for depth, span in enumerate(definition_calls(scope.calls)):
        if outer[depth] is definition and span == call.span:
            raise recursion([x.name for x in (*outer[depth:], definition)])
    if len(outer) >= limits.CALL_DEPTH:
        raise Refusal(f"definitions may call one another {limits.CALL_DEPTH} deep", kind="limit")
    scope.state.require_room(definition.terms)
    numbering = Numbering(chosen_names(x.span.text for x in definition.formulas))
    file, calls = definition.file, (*scope.calls, call)
    return Frame(file, dict(file.params), numbering, prefix, calls, (*outer, definition))


@contextmanager
def _inside(scope: Scope, frame: Frame) -> Iterator[None]:
    """Faults get the chain of calls, and the caller's scale and fields come back afterwards."""
    state = scope.state
    saved = state.faults.calls, state.level, state.lost
    state.faults.calls = definition_calls(frame.calls)
    state.depth -= 1  # once expanded, the call itself is gone
    try:
        yield
    finally:
        state.faults.calls, state.level, state.lost = saved
        state.depth += 1


def _start(scope: Scope, fields: Fields) -> Value:
    """The nodes of the first argument that has any."""
    on_nodes = (x.site for x in fields.values() if x and x.site and x.place == "node")
    return next(on_nodes, scope.level.nodes)


def _require_visible(scope: Scope, start: Level, x: Value) -> None:
    """The result can't lie on nodes that only the body's own pooling has made."""
    if x.site is None or x.place == "sample":
        return
    ends = [x.site.relation.source, x.site.relation.target] if x.place == "edge" else [x.site]
    parts = [y for end in ends for y in (end.args if isinstance(end.op, ops.Union) else [end])]
    if any(y.node_set.kind == "own" and y is not start.own for y in parts):
        advice = "end the definition with `- unpool:`, or pool over the sample"
        raise Refusal("the result is on pooled nodes, which the caller can't see", advice)


def _result_of_layers(
    scope: Scope, definition: Definition, frame: Frame, fields: Fields
) -> Value | None:
    state, body = scope.state, definition.body
    assert body is not None
    start = state.level = Level(_start(scope, fields), dict(fields), caller=scope.level)
    run_layers(state, frame, body.layers, definition.path)
    end = Scope(state, frame, Layer(), definition.path, (), frame.calls)
    span = definition.span if body.result is None else end.span("result")
    with state.faults.caught(span):
        written = None if body.result is None else frame.file.parsed((*definition.path, "result"))
        name = "h" if written is None else written.name if isinstance(written, Name) else ""
        if name in end.level.fields:
            result = end.level.fields[name]  # on its own edges, whatever a layer's would be
        elif written is None and not state.lost:
            advice = "assign it under `update`, or name another field under `result`"
            raise Refusal(f"the layers of `{definition.name}` leave no `h`", advice, "name")
        else:
            result = end.read(("result",)) if written else None
        if result:
            _require_visible(scope, start, result)
        return result
    return None


def expand(
    scope: Scope, definition: Definition, expr: Apply, given: tuple[Value, ...], part: ModulePath
) -> Value:
    plain, chosen = without_name(expr)
    args, keywords = scope.bind(definition.parameters, plain, given)
    written = dict(zip((x.name for x in definition.parameters), args, strict=False)) | keywords
    frame = _frame(scope, definition, Call(expr.span, 0, is_definition=True), ())
    fields: Fields = {}
    for name, argument in written.items():
        if isinstance(argument, Value):
            frame.params.pop(name, None)
            fields[name] = argument
        else:
            _pass(scope, argument, name, frame, fields)
    site = CallSite(scope, definition.name, expr.function.span, plain, chosen=chosen, parts=part)
    frame = replace(frame, prefix=site.path())
    fields = {x.name: fields[x.name] for x in definition.parameters if x.name in fields}
    result = None
    with _inside(scope, frame), scope.state.faults.caught(definition.span):
        inner = scope.for_formula(frame, fields, _start(scope, fields))
        inner.reading = definition.path
        for parameter in (x for x in definition.parameters if x.name not in written):
            _pass(inner, parameter.default, parameter.name, frame, fields)
        if definition.body:
            result = _result_of_layers(scope, definition, frame, fields)
        else:
            result = inner.value(frame.file.parsed(definition.path))
    if result is None:
        raise AlreadyReported
    return result
