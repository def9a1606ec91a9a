"""`pool`, over the sample or to a coarser domain, and `unpool`."""

from __future__ import annotations

from functools import partial
from itertools import groupby

from blueprint.checker.calls import CallSite, run_from
from blueprint.checker.faults import AlreadyReported
from blueprint.checker.messages import (
    AGGREGATORS,
    read_attention,
    run_aggregator,
    warn_of_two_means,
    weighed,
)
from blueprint.checker.scope import Scope
from blueprint.checker.state import Fields, Level
from blueprint.domains.base import Coarsening
from blueprint.frontend.diagnostics import Refusal, Span
from blueprint.frontend.spec.reader import KeyPath
from blueprint.frontend.syntax.tree import Apply, Expr, Name, names_in, terms_in
from blueprint.ir import build, bundles, ops
from blueprint.ir.graph import Value
from blueprint.ir.ops.base import numeric
from blueprint.library.table import Call

_POOLERS = (*AGGREGATORS, "flatten")


def _everywhere(fields: Fields) -> Fields:
    """The fields that exist at every scale: all but those on the domain's own set."""

    def is_kept(x: Value) -> bool:
        if x.site is None or x.place == "sample":
            return True
        ends = [x.site.relation.source, x.site.relation.target] if x.place == "edge" else [x.site]
        return not any("own" in nodes.node_set.kinds for nodes in ends)

    return {name: x for name, x in fields.items() if x is None or is_kept(x)}


class PoolScope(Scope):
    """Under `pool`, an aggregator reduces over nodes."""

    coarsening: Coarsening
    _reads_unpooled = False

    def call(self, expr: Apply) -> Value:
        outer = self._reads_unpooled
        if self.key == "pool" and expr.function.name in _POOLERS and expr.args:
            # In `h: mean(h)`, then `g: max(h)`, the second h can only mean the one on the nodes.
            # Beside a node value, as in `mean(abs(x - h))`, it is the pooled one, if that can be.
            self._reads_unpooled = False
            read = map(self.find, names_in(expr.args[0]))
            has_nodes = any(x and self.is_unpooled(x) for x in read)
            self._reads_unpooled = self.layer.over is not None or not has_nodes
        try:
            return super().call(expr)
        finally:
            self._reads_unpooled = outer

    def find(self, name: str) -> Value | None:
        before = self.on_entry.get(name)
        if self._reads_unpooled and name in self.assigned and before and before.place == "node":
            return before
        return super().find(name)

    def plain_node_name(self, name: str, x: Value) -> Value:
        return x

    def is_unpooled(self, x: Value) -> bool:
        return x.place == "node" and x.site is not self.coarsening.coarse

    def pooling_of(self, x: Value) -> Coarsening:
        """Over the sample, a pool reduces whichever set its value lies on."""
        if self.layer.over is not None or x.site is None or x.site is self.coarsening.fine:
            return self.coarsening
        return self.state.domain.pooling(x.site)

    def on_nodes(self, x: Value, what: str) -> Value:
        if x.place == "edge":
            advice = "aggregate it on to the nodes in an earlier layer, and pool that"
            raise Refusal(f"{what} takes a value on nodes, and this one is per edge", advice)
        if x.site is self.coarsening.coarse:
            raise Refusal(f"{what} takes a value on nodes, and this one is already pooled")
        is_free = x.place == "node" and self.layer.over is None
        return x if is_free else build.to_site(x, self.coarsening.fine)

    def aggregate(self, call: Call, how: str, x: Value, n: int | None) -> Value:
        if self.key != "pool":
            return super().aggregate(call, how, x, n)
        x = self.on_nodes(numeric(x), "pool")
        pooling = self.pooling_of(x)
        return pooling.flatten(call, x, n) if n else pooling.pool(call, x, how)

    def weights(self, scores: Value) -> Value:
        scores = self.on_nodes(scores, "attention")
        return self.pooling_of(scores).weights(scores)

    def pooled(self, expr: Expr, x: Value) -> Value:
        """The result of a formula, which must have left the nodes."""
        if isinstance(x.op, ops.Recur) and x.place == "node" and self.layer.over is None:
            with self.origin(expr.span, "lstm"):
                return self.pooling_of(x).pool(CallSite(self, "last", expr.span), x, "last")
        if x.place == "edge" or self.is_unpooled(x):
            advice = f"put an aggregator around it: mean({expr.span.text})"
            raise Refusal(f"this is still per {x.site_name}, not pooled", advice)
        return x

    def formula(self, expr: Expr) -> Value:
        return self.pooled(expr, self.value(expr))

    def bare(self, expr: Expr) -> Value:
        """`mean`, `flatten(4)`, or a formula that pools for itself."""
        arguments = len(expr.args) if isinstance(expr, Apply) else None
        takes_count = isinstance(expr, Apply) and expr.function.name == "flatten" and arguments == 1
        if not (isinstance(expr, Name) or takes_count or arguments == 0):
            if "alpha" in self.results:
                raise Refusal("`attention` weighs only a bare `pool`", "write `pool: sum`")
            return self.formula(expr)
        if "h" not in self.level.fields and "h" not in self.locals and not self.state.lost:
            name = next(iter(self.level.fields), "x")
            advice = f"say what to pool, as in `pool: mean({name})`"
            raise Refusal("a bare `pool` pools `h`, and there is no `h` yet", advice, "name")
        x = weighed(self, self.on_nodes(self.look_up("h"), "pool"))
        return self.pooled(expr, run_aggregator(self, expr, x, _POOLERS))

    def run_bare(self, entries: list[tuple[str | None, KeyPath, Span]]) -> None:
        parts = [self.read(path, self.bare) for _, path, _ in entries]
        span, joined = entries[0][2], None
        with self.state.faults.caught(span), self.origin(span, "pool"):
            if not all(parts):
                raise AlreadyReported
            joined = bundles.concat(parts)
        self.assign("h", span, joined)


def _descend(scope: PoolScope, names: list[str]) -> None:
    state, fine = scope.state, scope.level
    pooled = {name: fine.fields[name] for name in names}
    fields = _everywhere(fine.fields)
    for name, x in fine.fields.items():
        if x and x.categories < 0 and x.site is fine.nodes:
            fields[name] = scope.coarsening.carry(name, x)
    fields |= pooled
    fine.fields = scope.on_entry
    on_coarse = {name: x for name, x in pooled.items() if x and x.site is scope.coarsening.coarse}
    span = scope.span("over")
    with state.faults.caught(span), scope.origin(span, span.text):
        for name, x in scope.coarsening.settle(on_coarse).items():
            fields[name] = scope.assigned[name] = x
            state.label(x, name)
            for (defined, _), values in state.definitions.items():
                if defined == name and values[-1] is on_coarse[name]:
                    values.append(x)
    state.level = Level(scope.coarsening.coarse, fields, {}, fine, scope.coarsening)


def _read_over(scope: PoolScope, expr: Expr) -> Coarsening:
    if scope.level.nodes is not scope.level.own:
        name = scope.level.nodes.node_set.name
        raise Refusal(f"only the domain's own set has coarser scales, and this is {name}")
    return run_from(scope, scope.state.domain.coarsenings, "coarsenings", "coarsening", expr)


def run_pool(scope: PoolScope) -> None:
    state, domain = scope.state, scope.state.domain
    scope.coarsening = domain.pooling(scope.level.nodes)
    scope.run_let()
    if scope.layer.over is not None:
        coarsening = scope.read(("over",), partial(_read_over, scope))
        if coarsening is None:
            state.lost = True
            state.level = Level(scope.level.nodes, {}, finer=scope.level, caller=scope.level)
            return
        scope.coarsening = coarsening
    if scope.layer.attention is not None:
        read_attention(scope, scope.weights)
        warn_of_two_means(scope, "pool")
    names = []
    for is_bare, group in groupby(scope.entries("pool"), key=lambda entry: entry[0] is None):
        entries = list(group)
        names += [name or "h" for name, _, _ in entries]
        if is_bare:
            scope.run_bare(entries)
            continue
        for name, path, span in entries:
            scope.assign(name or "h", span, scope.read(path, scope.formula))
    if scope.layer.over is not None:
        _descend(scope, names)


def _field_unpooled(coarse: Level, expr: Expr) -> str:
    """`g` and `kernel(relu(g), 8)` both assign g."""
    if isinstance(expr, Name):
        return expr.name
    read = [x.name for x in terms_in(expr) if isinstance(x, Name) and x.name in coarse.fields]
    name, *others = dict.fromkeys(read or ["h"])
    if others:
        advice = f"name the result, as in `unpool: {{{name}: ...}}`"
        raise Refusal(f"this reads {name} and {others[0]}, so it could assign either", advice)
    return name


def _unpooled(scope: Scope, coarse: Level, expr: Expr) -> Value:
    if isinstance(expr, Apply) and (table := scope.state.domain.refinements):
        return run_from(scope, table, "refinements", "way to unpool", expr)
    if not isinstance(expr, Name):
        raise Refusal("`unpool` takes the names of fields", "write `unpool: h`", "syntax")
    x = scope.value(expr)
    if x.site is coarse.nodes and coarse.coarsening:
        return coarse.coarsening.unpool(x)
    if x.place in ("node", "edge"):
        raise Refusal(f"`{expr.name}` was not pooled, so there is nothing to unpool it to")
    return build.to_site(x, (coarse.finer or coarse).nodes)


def run_unpool(scope: Scope) -> None:
    coarse, copies = scope.level, []
    for name, path, span in scope.entries("unpool"):
        name = name or scope.read(path, partial(_field_unpooled, coarse)) or "h"
        copies.append((name, span, scope.read(path, partial(_unpooled, scope, coarse))))
    fine = coarse.finer or coarse
    fine.fields |= _everywhere(coarse.fields)
    scope.level = scope.state.level = fine
    for name, span, x in copies:
        scope.assign(name, span, x)
