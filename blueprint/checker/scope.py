"""The names that one layer's formulas can read, and the formulas under each of its keys."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

from blueprint.checker.calls import CallSite, find_function, run
from blueprint.checker.evaluator import Constant
from blueprint.checker.faults import AlreadyReported
from blueprint.checker.names import check_name
from blueprint.checker.neighbors import Neighborhood, read_neighbors
from blueprint.checker.state import Fields, State
from blueprint.checker.surroundings import Surroundings
from blueprint.frontend.diagnostics import Refusal, Span
from blueprint.frontend.spec import Layer
from blueprint.frontend.spec.reader import KeyPath
from blueprint.frontend.syntax.parser import parse_formula
from blueprint.frontend.syntax.text import Text
from blueprint.frontend.syntax.tree import Apply, Expr, Name, names_in
from blueprint.ir import build, ops, origins
from blueprint.ir.graph import Value, current_origin
from blueprint.library.table import Call


class Scope(Surroundings):
    def __init__(
        self,
        state: State,
        layer: Layer,
        path: KeyPath,
        rounds: tuple[int, ...],
        calls: tuple[origins.Call, ...] = (),
    ) -> None:
        super().__init__(state, rounds)
        self.layer, self.path, self.calls = layer, path, calls
        self._is_first_round = not any(call.number for call in calls)
        self.stage = len(state.stages) + 1
        self.on_entry = dict(self.level.fields)
        self.locals: Fields = {}
        self.results: Fields = {}  # m and alpha, which any name of the user's hides
        self.assigned: dict[str, Value] = {}
        self._fills: dict[str, Value] = {}
        self._neighborhood: Neighborhood | None = None
        self._in_neighbors = self._neighbors_refused = False

    @property
    def key(self) -> str | int:
        """The layer key under which the current formula stands."""
        return self.reading[len(self.path)] if self.reading else ""

    def span(self, *path: str | int) -> Span:
        return self.state.document.span((*self.path, *path))

    def read(self, path: KeyPath, meaning: Callable[[Expr], Any] | None = None) -> Any:
        """The meaning (by default, the value) of the formula at this path, or None if refused."""
        text = self.state.document.values[*self.path, *path]
        outer, self.reading = self.reading, (*self.path, *path)
        result = None
        with self.state.faults.caught(text.span), self.origin(text.span, str(path[0])):
            result = (meaning or self.value)(self.state.parsed(self.reading))
        if result is None:
            in_reach = self.results | self.level.fields | self.locals
            names = re.findall(r"(\w+?)(?:_[ij])?\b", text.value)
            self.state.read_by_refused += filter(None, map(in_reach.get, names))
        self.reading = outer
        return result

    def entries(self, key: str) -> Iterator[tuple[str | None, KeyPath, Span]]:
        """Each formula under a key: the name that it assigns, if any, its path and its place."""
        data = getattr(self.layer, key)
        if data is None:
            return
        items = enumerate(data) if isinstance(data, list) else [(None, data)]
        for number, item in items:
            path: KeyPath = (key,) if number is None else (key, number)
            if not isinstance(item, dict):
                yield None, path, self.span(*path)
                continue
            for name in item:
                span = self.state.document.key_span((*self.path, *path, name))
                with self.state.faults.caught(span):
                    check_name(name)
                yield name, (*path, name), span

    def run_let(self) -> None:
        for name, path, span in self.entries("let"):
            assert name is not None
            self.locals[name] = value = self.read(path)
            self.state.define(name, span, value)

    def assign(self, name: str, span: Span, value: Value | None) -> None:
        self.locals.pop(name, None)
        self.level.fields[name] = value
        self.state.define(name, span, value)
        if value is not None:
            self.assigned[name] = value

    @property
    def neighborhood(self) -> Neighborhood:
        if self._in_neighbors:
            raise Refusal("`neighbors` can't depend on the layer's own neighbours")
        if self._neighborhood is None and not self._neighbors_refused:
            self._in_neighbors = True
            try:
                edges = self._read_neighbors()
            finally:
                self._in_neighbors = False
            if edges:
                self._neighborhood = Neighborhood(self.state.domain, edges, self._fills)
            self._neighbors_refused = edges is None
        if self._neighborhood is None:
            raise AlreadyReported
        return self._neighborhood

    @property
    def edges(self) -> Value:
        return self.neighborhood.edges

    def _read_neighbors(self) -> Value | None:
        if self.layer.neighbors is not None:
            return self.read(("neighbors",), self.edgeset)
        origin = current_origin()
        span = origin.span if origin else self.span()
        default = self.state.domain.default_neighbors
        return self.edgeset(parse_formula(Text(default, span, implied=True)))

    def edgeset(self, expr: Expr) -> Value:
        return read_neighbors(self, expr, self._fills)

    def value(self, expr: Expr) -> Value:
        self.state.count_operation()
        value = super().value(expr)
        if self._is_first_round:
            self.state.terms[expr.span] = value
        return value

    def discarded(self, expr: Expr) -> Value | None:
        with self.state.weights.discarding():
            value = super().discarded(expr)
        self.state.switched_off += filter(None, [value])
        for name in names_in(expr):
            plain = name.removesuffix("_i").removesuffix("_j")
            tables = (*self._tables(), self.results)
            self.state.switched_off += filter(None, (table.get(plain) for table in tables))
        return value

    def call(self, expr: Apply) -> Value:
        return run(self, find_function(self.state.domain, self.word(expr.function)), expr)

    def _tables(self) -> list[Fields]:
        if self._in_neighbors:
            return [self.on_entry, self.locals]
        return [self.locals, self.level.fields]

    def find(self, name: str) -> Value | None:
        """A field, a local or a built-in value, at its own site."""
        tables = self._tables() if name in self.params else [*self._tables(), self.results]
        for table in tables:
            if name in table:
                value = table[name]
                if value is None:
                    raise AlreadyReported
                return value
        builtin = self.state.domain.builtins.get(name)
        if builtin is None or name in self.params:
            return None
        origin = current_origin()
        return builtin.lower(CallSite(self, name, origin.span if origin else self.span()))

    def _note_use(self, name: str, value: Value | None) -> None:
        if self._is_first_round and (origin := current_origin()):
            self.state.note_use(origin.span, name, value)

    def named_constant(self, name: Name) -> Constant:
        if self._is_first_round:
            self.state.note_use(name.span, name.name, None)
        return super().named_constant(name)

    def look_up(self, name: str) -> Value:
        if name.endswith(("_i", "_j")) and (x := self.find(name[:-2])):
            self._note_use(name[:-2], x)
            return self.at_end(name[:-2], x, name[-1])
        x = self.find(name)
        self._note_use(name, x)
        if x is None:
            if self.state.lost:
                raise AlreadyReported
            return super().look_up(name)
        if x.place == "node" and self.key in ("message", "attention"):
            return self.plain_node_name(name, x)
        if x.place == "edge" and not self._in_neighbors and name not in self.assigned:
            in_let = name in self.locals or self.level.fields.get(name) is not x
            return x if in_let else self.neighborhood.adopt(name, x)
        return x

    def at_end(self, name: str, x: Value, end: str) -> Value:
        if x.place in ("edge", "sample"):
            raise Refusal(
                f"`{name}` is per {x.place}, so it has no value at one end of an edge",
                f"write plain `{name}`",
            )
        edges = self.edges
        if x.site is None:
            return build.to_site(x, edges)
        if end == "i":
            return build.gather(build.to_site(x, edges.relation.target), edges, "i")
        return build.gather(build.to_site(x, edges.relation.source), edges, "j")

    def plain_node_name(self, name: str, x: Value) -> Value:
        advice = f"write {name}_j for the sender, or {name}_i for the receiver"
        if isinstance(x.op, ops.Input) and "edges" in self.state.domain.layout.edge_sets:
            advice += "; if it has a row for each edge, declare it `per edge`"
        raise Refusal(f"`{name}` is per node, and an edge has two ends", advice)

    def aggregate(self, call: Call, how: str, x: Value, n: int | None) -> Value:
        if how == "flatten":
            raise Refusal("flatten only pools", "write it under `pool`")
        if x.place == "node":
            raise Refusal(
                f"{how} aggregates a value on edges, and this one is per node",
                f"for the neighbours write {how}(h_j); for the whole sample, use `pool`; "
                "across channels, dot(x, 1)",
            )
        if self.key in ("message", "attention") and self.layer.pool is None and call.name == how:
            raise Refusal(
                f"{how} runs over neighbours and gives a value per node, but this is on an edge",
                "across channels, write dot(a, b) or norm(x); or name it under `let`, and add _i",
            )
        return build.reduce(x, self.edges, how)

    def is_word(self, name: str) -> bool:
        return super().is_word(name) and not any(name in table for table in self._tables())

    def known_names(self) -> list[str]:
        values = [name for table in (*self._tables(), self.results) for name in table]
        return list(dict.fromkeys([*values, *self.state.domain.builtins, *super().known_names()]))

    def advice_on(self, name: str) -> str:
        plain, end = (name[:-2], name[-2:]) if name.endswith(("_i", "_j")) else (name, "")
        finer = self.level.finer
        while finer and plain not in finer.fields:
            finer = finer.finer
        if finer:
            return "it is on the finer domain: pool it too, or read it after `unpool`"
        if plain in self.state.domain.layout.edge_sets:
            return f"it is an edge set: write `neighbors: {plain}`"
        if plain == "h":
            return "`h` exists once an `update` has assigned it; until then, name an input"
        if plain in ("m", "alpha"):
            return (
                f"it is the result of `{'message' if plain == 'm' else 'attention'}`, in `update`"
            )
        return super().advice_on(plain).replace("`?", f"{end}`?")
