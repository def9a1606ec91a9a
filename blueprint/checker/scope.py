"""The names that one layer's formulas can read, and the formulas under each of its keys."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Self

from blueprint import limits
from blueprint.checker.calls import CallSite, find_function, run, supplied_function
from blueprint.checker.evaluator import Constant
from blueprint.checker.faults import AlreadyReported, Faults, placed
from blueprint.checker.files import Definition
from blueprint.checker.frames import Frame, Passed
from blueprint.checker.names import check_name, without_end
from blueprint.checker.neighbors import Neighborhood, read_neighbors
from blueprint.checker.state import Fields, Level, State
from blueprint.checker.surroundings import Surroundings
from blueprint.frontend.diagnostics import Refusal, Span, SpecError
from blueprint.frontend.spec import Layer
from blueprint.frontend.spec.reader import KeyPath
from blueprint.frontend.syntax.parser import parse_formula
from blueprint.frontend.syntax.text import Text
from blueprint.frontend.syntax.tree import Apply, Expr, Name, as_call, names_in
from blueprint.ir import build, ops, origins
from blueprint.ir.declarations import ModulePath
from blueprint.ir.graph import Value, current_origin
from blueprint.library.table import Call, Function


class Scope(Surroundings):
    def __init__(
        self,
        state: State,
        frame: Frame,
        layer: Layer,
        path: KeyPath,
        rounds: tuple[int, ...],
        calls: tuple[origins.Call, ...],
    ) -> None:
        super().__init__(state, frame, rounds)
        self.layer, self.path, self.calls = layer, path, calls
        self.key: str | int = ""  # of the layer, under which the current formula stands
        self._is_first_round = not any(call.number for call in calls)
        self.stage = len(state.stages) + 1
        self.on_entry = dict(self.level.fields)
        self.locals: Fields = {}
        self.results: Fields = {}  # m and alpha, which any name of the user's hides
        self.assigned: dict[str, Value] = {}
        self._host: Scope | None = None  # in a definition that is a formula, its caller
        self._fills: dict[str, Value] = {}
        self._neighborhood: Neighborhood | None = None
        self._tried: Neighborhood | None = None  # the edges that a `where` chooses from
        self._in_neighbors = self._neighbors_refused = self._takes_nodes = False

    def for_formula(self, frame: Frame, arguments: Fields, nodes: Value) -> Self:
        """A definition's formula has names of its own, and its caller's neighbours and pool."""
        inner = copy.copy(self)
        inner.frame, inner.params, inner.calls, inner.rounds = frame, frame.params, frame.calls, ()
        inner.level, inner.locals = Level(nodes, {}, caller=self.level), arguments
        inner.on_entry, inner.results, inner.assigned = {}, {}, {}
        inner._host, inner._tried, inner._takes_nodes = self, None, True
        return inner

    def span(self, *path: str | int) -> Span:
        return self.frame.file.document.span((*self.path, *path))

    def read(self, path: KeyPath, meaning: Callable[[Expr], Any] | None = None) -> Any:
        """The meaning (by default, the value) of the formula at this path, or None if refused."""
        file, outer = self.frame.file, (self.reading, self.key)
        self.reading, self.key = (*self.path, *path), path[0]
        text, result = file.document.values[self.reading], None
        with self.state.faults.caught(text.span), self.origin(text.span, str(path[0])):
            result = (meaning or self.value)(file.parsed(self.reading))
        if result is None:
            in_reach = self.results | self.level.fields | self.locals
            names = re.findall(r"(\w+?)(?:_[ij])?\b", text.value)
            self.state.read_by_refused += filter(None, map(in_reach.get, names))
        self.reading, self.key = outer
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
                span = self.frame.file.document.key_span((*self.path, *path, name))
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
        if self._tried:
            return self._tried
        if self._host:
            return self._host.neighborhood
        if self._in_neighbors:
            raise Refusal("`neighbors` can't depend on the layer's own neighbours")
        found = self._neighborhood
        if found is None and not self._neighbors_refused:
            self._in_neighbors = True
            try:
                edges = self._read_neighbors()
            finally:
                self._in_neighbors = False
            found = Neighborhood(edges, self._fills) if edges else None
            # What a discarded branch reads has no weights, and reports no fault.
            if not self.state.weights.is_discarding:
                self._neighborhood, self._neighbors_refused = found, found is None
        if found is None:
            raise AlreadyReported
        return found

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

    def under(self, edges: Value, formula: Expr) -> Value:
        outer, self._tried = self._tried, Neighborhood(edges, self._fills)
        try:
            return self.value(formula)
        finally:
            self._tried = outer

    def value(self, expr: Expr) -> Value:
        state = self.state
        state.count_operation()
        if state.depth > limits.FORMULA_DEPTH:
            message = f"a formula may be at most {limits.FORMULA_DEPTH} operations deep"
            raise Refusal(f"{message}, with definitions expanded", "", "limit", expr.span)
        state.depth += 1
        try:
            value = super().value(expr)
        finally:
            state.depth -= 1
        if self._is_first_round:
            state.terms.setdefault(expr.span, value)
        return value

    def unplaced(self, expr: Expr) -> Value:
        outer, self._takes_nodes = self._takes_nodes, True
        try:
            return self.value(expr)
        finally:
            self._takes_nodes = outer

    def label(self, expr: Expr) -> Value | None:
        if not any(self.has_value(without_end(name)) for name in names_in(expr)):
            return None
        x = self.value(expr)
        return x if x.categories > 0 else None

    def discarded(self, expr: Expr) -> Value | None:
        state = self.state
        saved = state.faults, state.read_by_refused
        state.faults, state.read_by_refused = Faults(), []
        value = None
        with state.weights.discarding(), suppress(SpecError):
            value = super().discarded(expr)
        state.faults, state.read_by_refused = saved
        state.switched_off += filter(None, [value])
        for name in names_in(expr):
            plain = without_end(name)
            tables = (*self._tables(), self.results)
            state.switched_off += filter(None, (table.get(plain) for table in tables))
        return value

    def function(self, name: Name) -> Function | Definition:
        if isinstance(passed := self.frame.arguments.get(name.name), Passed):
            call = as_call(passed.expr)
            assert call is not None
            with placed(passed.expr.span):
                return passed.scope.function(call.function)
        word, file, signature = self.word(name), self.frame.file, self.state.signature
        for supplied in signature.supplied if file is signature.file else ():
            if supplied.name == word:
                return supplied_function(supplied)
        return file.find(word) or find_function(self.state.domain, word, file.names)

    def apply(self, expr: Apply, *given: Value, part: ModulePath = ()) -> Value:
        passed = self.frame.arguments.get(expr.function.name)
        if isinstance(passed, Passed) and isinstance(passed.expr, Apply):
            # As in act=leaky_relu(0.2), whose own arguments follow the value.
            if expr.keywords:
                message = f"`{expr.function.name}` was given as {passed.expr.span.text}"
                advice = f"write `{expr.keywords[0][0].name}=` there, with its other arguments"
                raise Refusal(f"{message}, so here it takes only values", advice)
            return passed.scope.apply(passed.expr, *given, *map(self.value, expr.args), part=part)
        function = self.function(expr.function)
        if isinstance(function, Definition):
            return self.state.expand(self, function, expr, given, part)
        if given and (not function.parameters or function.parameters[0].kind != "Value"):
            raise Refusal(f"{function.name} can't be applied to a value", "write act=gelu, say")
        return run(self, function, expr, *given, part=part)

    def call(self, expr: Apply) -> Value:
        return self.apply(expr)

    def has_value(self, name: str) -> bool:
        is_result = name in self.results and name not in self.params
        return is_result or any(name in table for table in self._tables())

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
            return self._constant_or_unknown(name)
        if x.place == "node" and self.key in ("message", "attention") and not self._takes_nodes:
            return self.plain_node_name(name, x)
        if x.place == "edge" and self._tried:
            return self._tried.adopt(name, x)
        if x.place == "edge" and not self._in_neighbors and name not in self.assigned:
            in_let = name in self.locals or self.level.fields.get(name) is not x
            return x if in_let else self.neighborhood.adopt(name, x)
        return x

    def _constant_or_unknown(self, name: str) -> Value:
        if self.state.lost:
            raise AlreadyReported
        plain = without_end(name)
        passed = self.frame.arguments.get(plain)
        if isinstance(passed, Passed) and isinstance(passed.expr, Name):
            return passed.scope.value(passed.expr)  # a mistyped name, which the caller should mend
        if passed and name not in self.params:
            raise Refusal(f"`{plain}` was given something that is no value")
        # A definition may be given a number where it reads a value at an end.
        is_argument = plain in self.params and plain not in self.frame.file.params
        return super().look_up(plain if is_argument else name)

    def at_end(self, name: str, x: Value, end: str) -> Value:
        if x.place in ("edge", "sample"):
            raise Refusal(
                f"`{name}` is per {x.place}, so it has no value at one end of an edge",
                f"write plain `{name}`",
            )
        edges = self.edges
        if x.site is None:
            return build.to_site(x, edges)
        source, target = edges.relation.source, edges.relation.target
        nodes, other = (target, source) if end == "i" else (source, target)
        if x.site_name != nodes.node_set.name and not build.suits_any_set(x):
            role, wanted = "receivers" if end == "i" else "senders", nodes.node_set.name
            advice = f"give this layer `neighbors` whose {role} are {x.site_name}"
            if x.site is other:
                other_end = "j" if end == "i" else "i"
                advice = f"write {name}_{other_end}, or turn the edges round with reverse(...)"
            raise Refusal(
                f"`{name}` is per {x.site_name}, but the {role} here are {wanted}", advice
            )
        return build.gather(build.to_site(x, nodes), edges, "i" if end == "i" else "j")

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
        is_on_edges = self.key in ("message", "attention") and self.layer.pool is None
        if is_on_edges and call.name == how and not self._takes_nodes:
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
        plain = without_end(name)
        end = name.removeprefix(plain)
        finer = self.level.finer
        while finer and plain not in finer.fields:
            finer = finer.finer
        if finer:
            return "it is on the finer domain: pool it too, or read it after `unpool`"
        if plain in self.state.domain.layout.edge_sets:
            return f"it is an edge set: write `neighbors: {plain}`"
        if plain in self.state.domain.sets:
            return f"it is a node set: tokens({plain}, n) gives a value on one of a fixed size"
        caller = self.level.caller
        if caller and plain in caller.fields:
            return "a definition doesn't see its caller's fields: pass it as an argument"
        if plain == "h":
            return "`h` exists once an `update` has assigned it; until then, name an input"
        if plain in ("m", "alpha"):
            return (
                f"it is the result of `{'message' if plain == 'm' else 'attention'}`, in `update`"
            )
        advice = super().advice_on(plain)
        if end and any(f"`{constant}`?" in advice for constant in super().known_names()):
            return f"the names in reach are {', '.join(self.known_names()[:20])}"  # it has no ends
        return advice.replace("`?", f"{end}`?")
