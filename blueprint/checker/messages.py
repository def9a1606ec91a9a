"""A message-passing layer: `let`, `attention`, `message`, `aggregate` and `update`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from blueprint.checker import hints
from blueprint.checker.calls import run
from blueprint.checker.faults import AlreadyReported
from blueprint.checker.scope import Scope
from blueprint.frontend.diagnostics import Refusal
from blueprint.frontend.syntax.tree import Expr, as_call
from blueprint.ir import build, bundles, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Value
from blueprint.ir.ops.base import numeric
from blueprint.library import FUNCTIONS
from blueprint.library.channels import require_divisible
from blueprint.library.learned import dropped

PLAIN_AGGREGATORS = ("sum", "mean", "max", "min", "std", "median", "first", "last")
AGGREGATORS = (*PLAIN_AGGREGATORS, "lstm", "gru")


def run_aggregator(
    scope: Scope, expr: Expr, x: Value, known: tuple[str, ...] = AGGREGATORS
) -> Value:
    """A bare aggregator, such as `mean`, applied to x."""
    call = as_call(expr)
    name = scope.word(call.function) if call else expr.span.text
    if call is None or name not in known:
        advice = hints.suggest_function(name, known, f"the aggregators are {', '.join(known)}")
        raise Refusal(f"unknown aggregator `{name}`", advice, "name")
    if call.args and name not in ("lstm", "gru", "flatten"):
        raise Refusal(f"here an aggregator goes by its name alone: `{name}`")
    with scope.origin(call.function.span, name):
        return run(scope, scope.state.domain.functions.get(name) or FUNCTIONS[name], call, x)


def read_attention(scope: Scope, weights: Callable[[Value], Value]) -> Value | None:
    """`alpha`, given the softmax that makes it from the scores."""
    alpha = scope.read(("attention",), lambda expr: weights(numeric(scope.value(expr))))
    if alpha is not None and scope.layer.attention_dropout is not None:
        alpha = scope.read(("attention_dropout",), lambda x: dropped(alpha, scope.number(x)))
    scope.results["alpha"] = alpha
    scope.state.define("alpha", scope.span("attention"), alpha)
    return alpha


def weighed(scope: Scope, x: Value) -> Value:
    """x times `alpha`, if the layer has attention."""
    if "alpha" not in scope.results:
        return x
    alpha = scope.results["alpha"]
    if alpha is None:
        raise AlreadyReported
    require_divisible(x.width, alpha.width, "heads, one for each attention score")
    return build.weigh_heads(alpha, x)


def warn_of_two_means(scope: Scope, key: str) -> None:
    if scope.layer.attention is not None and getattr(scope.layer, key) == "mean":
        advice = f"for a weighted mean, write `{key}: sum`"
        scope.warn(
            scope.span(key), "attention's weights add up to 1, and mean divides again", advice
        )


def _on_edges(scope: Scope, x: Value) -> Value:
    return build.to_site(x, scope.edges)


def _edge_softmax(scope: Scope, scores: Value) -> Value:
    return ops.GroupSoftmax()(_on_edges(scope, scores), scope.edges)


def _aggregated(scope: Scope) -> Value | None:
    def weighed_message(expr: Expr) -> Value:
        x = scope.value(expr)
        if x.op is pw.MUL and scope.results.get("alpha") in x.args:
            advice = "leave `alpha` out, unless you mean its square"
            scope.warn(expr.span, "`attention` multiplies the message by `alpha` again", advice)
        return weighed(scope, _on_edges(scope, x))

    message = scope.read(("message",), weighed_message)
    if message is None:
        return None
    warn_of_two_means(scope, "aggregate")
    scope.state.label(message, "message")
    meaning = partial(run_aggregator, scope, x=message)
    parts = [scope.read(path, meaning) for _, path, _ in scope.entries("aggregate")]
    span = scope.span("aggregate")
    with scope.state.faults.caught(span), scope.origin(span, "aggregate"):
        if not parts:
            raise Refusal("`message` needs an aggregator", "add `aggregate: sum`, say", "schema")
        if all(parts):
            return bundles.concat(parts)
    return None


def run_updates(scope: Scope) -> None:
    if scope.layer.update is None and "m" in scope.results:
        scope.assign("h", scope.span("message"), scope.results["m"])
    for name, path, span in scope.entries("update"):
        scope.assign(name or "h", span, scope.read(path))


def run_messages(scope: Scope) -> None:
    layer = scope.layer
    scope.run_let()
    if layer.neighbors is not None:
        with suppress(AlreadyReported):
            _ = scope.neighborhood
    if layer.attention is not None:
        read_attention(scope, partial(_edge_softmax, scope))
    if layer.message is not None:
        scope.results["m"] = _aggregated(scope)
        if layer.update is not None:
            scope.state.define("m", scope.span("message"), scope.results["m"])
    run_updates(scope)
