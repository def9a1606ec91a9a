"""A layer's `neighbors`, and how edge fields of related edge sets are read under it."""

from __future__ import annotations

from dataclasses import dataclass, field

from blueprint.checker.calls import run_from
from blueprint.checker.frames import Neighbors
from blueprint.checker.surroundings import Surroundings
from blueprint.frontend.diagnostics import Refusal
from blueprint.frontend.syntax.tree import Apply, Expr, Name, Operation, as_call
from blueprint.ir import build, ops
from blueprint.ir.graph import Originating, Value
from blueprint.ir.ops.constants import number_of
from blueprint.library.images import WithEveryLoop, has_images
from blueprint.library.relations import inherited, require_no_loops, require_one_set


def without_loops(x: Value) -> Value:
    if x.site is None or not isinstance(x.site.op, ops.WithLoops):
        return x
    return ops.DropLoops()(x, x.site.args[0])


@dataclass
class Neighborhood:
    edges: Value
    fills: dict[str, Value] = field(default_factory=dict)

    def adopt(self, name: str, x: Value) -> Value:
        """An edge field on these edges, if they were made from its own. Otherwise as it is."""
        fill = self.fills.get(name)
        adopted = self._onto(x if fill is None else without_loops(x), self.edges, fill)
        return adopted or x

    def _onto(self, x: Value, edges: Value, fill: Value | None) -> Value | None:
        if x.site is edges:
            return x
        if x.site and isinstance(x.site.op, ops.WithLoops) and x.site.args[0] is edges:
            return without_loops(x)
        if x.site and isinstance(x.site.op, ops.Reversed) and x.site.args[0] is edges:
            return ops.OnReversed()(x, edges)
        source = edges.args[0]
        earlier = self._onto(x, source, fill) if source.is_edge_set else None
        if earlier is None:
            return None
        if not isinstance(edges.op, ops.WithLoops):
            return inherited(earlier, edges)
        fill = fill or build.literal(0)
        with Originating(edges.origin if fill.origin is None else fill.origin):
            return ops.Extend()(earlier, edges, fill)


def _is_self(expr: Expr) -> bool:
    call = as_call(expr)
    return call is not None and call.function.name == "self"


def _fill(scope: Surroundings, key: Name, expr: Expr) -> Value:
    x = scope.level.fields.get(key.name)
    with scope.origin(key.span, f"self({key.name}=...)"):
        if key.name in scope.level.fields and x is None:
            return build.literal(0)
        if x is None or x.place != "edge":
            raise Refusal(f"`{key.name}` is not an edge field", kind="name")
        fill = scope.value(expr)
        if fill.site is not None or fill.width not in (1, x.width):
            raise Refusal(f"a fill is a constant, of width 1 or {x.width}", span=expr.span)
        if fill.rep.has_components and fill.rep.plain != x.rep.plain:
            raise Refusal(f"{fill.tensor} can't fill {x.tensor}", span=expr.span)
        if x.categories and number_of(fill) not in range(x.categories):
            raise Refusal(f"this is not a label of {x.tensor}", span=expr.span)
        return fill.op() if isinstance(fill.op, ops.Literal) else fill


def is_made_neighborhood(scope: Surroundings, expr: Expr) -> bool:
    """Whether the formula makes a neighbourhood, as `knn(pos, 8)` and `edges + self` do."""
    if isinstance(expr, Operation):
        return expr.symbol == "+" and any(map(_is_self, expr.operands))
    if not isinstance(expr, Apply):
        return False
    domain, name = scope.state.domain, scope.word(expr.function)
    if name not in domain.neighborhoods or scope.frame.file.find(name):
        return False
    if name not in ("reverse", "where") or not expr.args:
        return True
    first = expr.args[0]  # these two are functions of values too
    if isinstance(first, Name) and not scope.has_value(first.name):
        is_named = scope.word(first) in (*domain.layout.edge_sets, *domain.neighborhoods)
        is_hidden = first.name in scope.params and scope.word(first) == first.name
        return (is_named and not is_hidden) or isinstance(scope.argument(first), Neighbors)
    return is_made_neighborhood(scope, first)


def read_neighbors(scope: Surroundings, expr: Expr, fills: dict[str, Value]) -> Value:
    """The edge set. Adds to `fills` what `self(...)` gives by name."""
    state = scope.state
    if isinstance(passed := scope.argument(expr), Neighbors):
        fills.update(passed.fills)
        return passed.edges
    if isinstance(expr, Operation) and expr.symbol == "+":
        base, loops = sorted(expr.operands, key=_is_self)
        if not _is_self(loops) or (isinstance(loops, Apply) and loops.args):
            advice = "only `+ self` or `+ self(name=value)` can be added; give others a layer each"
            raise Refusal("neighbourhoods can't be added", advice, span=loops.span)
        edges = read_neighbors(scope, base, fills)
        for key, value in loops.keywords if isinstance(loops, Apply) else ():
            fills[key.name] = _fill(scope, key, value)
        if edges.relation.has_loops:
            return edges
        with scope.origin(loops.span, "self"):
            require_one_set(edges, "`+ self`")
            if has_images(edges):
                return state.site(WithEveryLoop()(require_no_loops(edges)))
            return state.site(ops.WithLoops()(edges))
    named = state.domain.layout.edge_sets
    if isinstance(expr, Name) and scope.word(expr) in named:
        with scope.origin(expr.span, expr.name):
            return scope.level.edge_set(scope.word(expr))
    table = state.domain.neighborhoods
    return state.site(run_from(scope, table, "neighborhoods", "neighbourhood", expr, *named))
