"""Values to Python statements: what gets a line of its own, and under which name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from blueprint.backends.c.chains import Chain
from blueprint.backends.c.small_products import ProductsByLabel
from blueprint.backends.torch.code import (
    ATOM,
    COMPARISON,
    Code,
    Global,
    Local,
    Token,
    Use,
    precedence_of,
    rt,
    tokens_of,
)
from blueprint.backends.torch.outline import Block, Blocks, Expressions, is_bound
from blueprint.backends.torch.spellings.table import as_tensor
from blueprint.backends.torch.spellings.tensors import comparison
from blueprint.backends.torch.variables import Variables
from blueprint.backends.torch.weights import layer_names
from blueprint.ir import loops, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.declarations import Module, ModulePath
from blueprint.ir.graph import Function, Value, users
from blueprint.ir.program import Fallback
from blueprint.kernels.fusion import Fused
from blueprint.passes.overflow import Narrow, Widen

_LONGEST_EXPRESSION = 72


class File(Protocol):
    """What a function needs of the file that it stands in."""

    reserved: set[str]
    modules: dict[ModulePath, Module]
    is_reading: bool  # set by `shown`, for a helper that `may_read`

    def shown(self, token: Token) -> str: ...

    def takes_self(self, function: Function) -> bool: ...


class Statement(NamedTuple):
    """`stage` is the layer that it computes a part of, or 0."""

    text: str
    depth: int
    stage: int = 0
    loops: tuple[Value, ...] = ()  # the counters around it
    starts_loop: bool = False
    is_reading: bool = False  # whether it may check a value, or need a size


class _Event(NamedTuple):
    kind: Literal["assign", "for", "end", "if", "else"]
    subject: Value | Fallback
    depth: int


class FunctionWriter:
    """`given` names the arguments. After `write`, `locals` says which `Local`s are used."""

    def __init__(
        self,
        results: Sequence[Value],
        given: Mapping[Value, str],
        labels: Mapping[Value, str],
        file: File,
        fallbacks: Sequence[Fallback] = (),
    ) -> None:
        self.results, self.given, self.labels, self.file = results, given, labels, file
        self.fallbacks, self.locals = fallbacks, set[str]()
        roots = [*results, *(x for fallback in fallbacks for x in fallback.inputs)]
        self.expressions = Expressions(roots, labels)
        self.blocks = Blocks(self.expressions, results, fallbacks)
        self.readers = users(self.expressions.values)
        self.inlined, self.masks = self._choose_inlined(), self._choose_masks()
        self.events = list(self._events(None, 0))
        self.variables = Variables(given, self._last_readings(), file.reserved)

    def _wanted_name(self, x: Value) -> str:
        if x in self.labels and not isinstance(x.op, ops.Membership):
            return self.labels[x]
        if isinstance(x.op, loops.Round):
            return "layer" if x.loop is None else "inner_layer"
        if isinstance(x.op, loops.LoopResult):
            source = self._wanted_name(x.op.source(x.args))
            return f"saved_{source}" if isinstance(x.op, loops.Saved) else source
        if isinstance(x.op, loops.OfRound) and isinstance(saved := x.args[0].op, loops.Saved):
            return self._wanted_name(saved.source(x.args[0].args))
        if isinstance(x.op, loops.Carried):
            loop = self.blocks.loops[x.args[0]]
            new = loops.Final(loop.args.index(x) - 1).source([loop])
            return self._wanted_name(x.args[1] if isinstance(new.op, loops.Carried) else new)
        if isinstance(x.op, Widen):
            return f"{self._wanted_name(x.args[0])}_wide"
        for reader in self.readers[x]:
            if isinstance(reader.op, Narrow) and reader in self.labels:
                return f"{self.labels[reader]}_wide"
        if isinstance(x.op, Fused):
            return f"{x.op.title}_results"
        if isinstance(x.op, Chain | ProductsByLabel):
            return "results"
        return self.expressions.names(x)

    def _is_output(self, x: Value) -> bool:
        return isinstance(x.op, ops.Output) and self.blocks.parent[x] is None

    def _choose_inlined(self) -> set[Value]:
        values, uses, blocks = self.expressions.values, self.expressions.uses, self.blocks
        readings = Counter(x for value in values for x in uses[value])
        readings.update(self.results)
        named = {x for one in self.fallbacks for x in (*one.inputs, *one.results)}
        inlined = {x for x in values if x.op.inline}
        # A lone output is written where it is returned.
        inlined.update(x for x in self.results if len(self.results) == 1 and self._is_output(x))
        lengths: dict[Value, int] = {}

        def length(value: Value) -> int:
            def of(token: Token) -> int:
                if isinstance(token, Use):
                    x = token.value
                    return lengths[x] if x in inlined else len(self.labels.get(x, "a_name"))
                return (
                    len(token) if isinstance(token, str) else len(getattr(token, "name", "a_name"))
                )

            return sum(map(of, tokens_of(self.expressions.code[value])))

        for value in values:
            if value not in self.expressions.code:
                continue
            candidates = [
                x
                for x in uses[value]
                if readings[x] == 1
                and x in self.expressions.code
                and not (x in inlined or x in self.labels or x in named or x.is_structure)
                and not value.op.inline
                and blocks.stages[x] == blocks.stages[value]
                and blocks.parent[x] is blocks.parent[value]
            ]
            if value in inlined and self._is_output(value):
                candidates += self._returned_step(value, readings, named)
            inlined.update(candidates)
            for x in sorted(candidates, key=lambda x: -lengths[x]):
                if length(value) > _LONGEST_EXPRESSION and not isinstance(x.op, Widen):
                    inlined.remove(x)
            lengths[value] = length(value)
        return inlined

    def _returned_step(
        self, output: Value, readings: Counter[Value], named: set[Value]
    ) -> list[Value]:
        """The output's value, if it is the last of several statements of its layer."""
        x, expressions = output.args[0], self.expressions
        if readings[x] > 1 or x in named or x not in expressions.code or x.op.inline:
            return []
        is_last = self.blocks.parent[x] is None and any(
            y in self.labels and self.blocks.stages[y] == self.blocks.stages[x]
            for y in expressions.uses[x]
        )
        return [x] if is_last else []

    def _choose_masks(self) -> set[Value]:
        """The comparisons that only ever select, and so can stay booleans."""
        expressions = self.expressions
        tokens = (token for code in expressions.code.values() for token in tokens_of(code))
        numbers = {use.value for use in tokens if isinstance(use, Use) and not use.as_mask}
        numbers.update(x for y in expressions.values if y not in expressions.code for x in y.args)
        numbers.update(self.results, *((*one.inputs, *one.results) for one in self.fallbacks))
        return {x for x in expressions.values if x.op in pw.COMPARISONS} - numbers

    def _events(self, block: Block, depth: int) -> Iterator[_Event]:
        for unit in self.blocks.units(block):
            if isinstance(unit, Fallback) or isinstance(unit.op, loops.Repeat):
                yield _Event("if" if isinstance(unit, Fallback) else "for", unit, depth)
                yield from self._events(unit, depth + 1)
                yield _Event("else" if isinstance(unit, Fallback) else "end", unit, depth)
            elif unit not in self.inlined:
                yield _Event("assign", unit, depth)

    def _variables_in(self, values: Sequence[Value]) -> Iterator[Value]:
        for x in values:
            yield from self._variables_in(self.expressions.uses[x]) if x in self.inlined else [x]

    def _read_by(self, event: _Event) -> Sequence[Value]:
        subject = event.subject
        if isinstance(subject, Fallback):
            counters = [x for layer in subject.layers for x in layer.args]
            return [*subject.inputs, *counters] if event.kind == "if" else ()
        if not isinstance(subject.op, loops.Repeat):
            return self.expressions.uses[subject]
        if event.kind == "for":
            return [state.args[1] for state in subject.op.carried(subject.args)]
        return [subject.args[0], *subject.op.results(subject.args)]

    def _last_readings(self) -> dict[Value, int]:
        ends = {x.subject: time for time, x in enumerate(self.events) if x.kind == "end"}
        last_read: dict[Value, int] = {}
        running: list[Value] = []
        for time, event in enumerate(self.events):
            for x in self._variables_in(self._read_by(event)):
                # What a loop reads from outside must last through all of its rounds.
                home = set(self.blocks.around(x))
                until = next((ends[loop] for loop in running if loop not in home), time - 1) + 1
                last_read[x] = max(last_read.get(x, 0), until)
            if event.kind == "for" and isinstance(event.subject, Value):
                running.append(event.subject)
            elif event.kind == "end":
                running.pop()
        return last_read | dict.fromkeys(self._variables_in(self.results), len(self.events))

    def _use(self, use: Use) -> str:
        x = use.value
        if x not in self.inlined:
            text, precedence = self.variables[x], ATOM
        elif use.as_mask and x.op in pw.COMPARISONS:
            text = self.text(comparison(x))
            return f"({text})" if use.precedence > COMPARISON else text
        else:
            code = self.expressions.code[x]
            if len(tokens := tokens_of(code)) == 1 and isinstance(tokens[0], Use):
                return self._use(use._replace(value=tokens[0].value))
            text, precedence = self.text(code, x.is_wide), precedence_of(code)
        if use.as_mask and x not in self.masks:
            text = f"{text if precedence > COMPARISON else f'({text})'} != 0"
            precedence = COMPARISON
        return text if precedence >= use.precedence else f"({text})"

    def _token(self, token: Token, is_wide: bool) -> str:
        if isinstance(token, Use):
            return self._use(token)
        if isinstance(token, Local):
            self.locals.add(token.name)
            if is_wide and token.may_widen:
                return f"{self.file.shown(Global('widened'))}({token.name})"
            return token.name
        if isinstance(token, Function) and self.file.takes_self(token):
            self.locals.add("self")
        return self.file.shown(token)

    def text(self, code: Code, is_wide: bool = False) -> str:
        return "".join(self._token(token, is_wide) for token in tokens_of(code))

    def _assignment(self, pairs: Sequence[tuple[str, str]]) -> list[str]:
        """All at once, as a later value may be an earlier target."""
        pairs = [(target, value) for target, value in pairs if target != value]
        if {target for target, _ in pairs}.isdisjoint(value for _, value in pairs):
            return [f"{target} = {value}" for target, value in pairs]
        return [" = ".join(", ".join(side) for side in zip(*pairs, strict=True))]

    def _loop_results(self, loop: Value, kind: type[loops.LoopResult]) -> list[tuple[int, Value]]:
        return [(x.op.number, x) for x in self.readers[loop] if isinstance(x.op, kind)]

    def _opening(self, loop: Value, now: int) -> list[str]:
        assert isinstance(loop.op, loops.Repeat) and isinstance(loop.args[0].op, loops.Round)
        variables, counter, states = self.variables, loop.args[0], loop.op.carried(loop.args)
        firsts = [self.text(as_tensor(x.args[1])) for x in states]
        names = [variables.choose(x, self._wanted_name(x), now) for x in states]
        lines = self._assignment(list(zip(names, firsts, strict=True)))
        for _, x in self._loop_results(loop, loops.Saved):
            lines.append(f"{variables.choose(x, self._wanted_name(x), now)} = {{}}")
        rounds = loop.args[0].op.rounds
        first, stop = min(rounds), max(rounds) + 1
        counted = f"range({first}, {stop})" if first else f"range({stop})"
        is_read = self._loop_results(loop, loops.Saved) or any(
            not is_bound(x) and x is not loop for x in self.readers[counter]
        )
        name = variables.choose(counter, self._wanted_name(counter) if is_read else "_", now)
        return [*lines, f"for {name} in {counted if rounds.step > 0 else f'reversed({counted})'}:"]

    def _closing(self, loop: Value, now: int) -> list[str]:
        assert isinstance(loop.op, loops.Repeat)
        variables, states = self.variables, loop.op.carried(loop.args)
        results = [self.text(as_tensor(x)) for x in loop.op.results(loop.args)]
        saved = self._loop_results(loop, loops.Saved)
        lines = [f"{variables[x]}[{variables[loop.args[0]]}] = {results[n]}" for n, x in saved]
        names = [variables[x] for x in states]
        pairs = list(zip(names, results, strict=False))
        for number, x in self._loop_results(loop, loops.Final):
            if number < len(states):
                variables.bind(x, names[number])
            else:
                pairs.append(
                    (variables.choose(x, self._wanted_name(x), now, names), results[number])
                )
        return lines + self._assignment(pairs)

    def _fallback_test(self, fallback: Fallback) -> str:
        around = (x for x in self.blocks.around(fallback) if isinstance(x, Value))
        counters = {loop.args[0]: self.variables[loop.args[0]] for loop in around}
        self.locals.add("self")
        names = layer_names(fallback.layers, counters, self.file.modules)
        return f"if {self.text(rt.are_plain)}(self, {', '.join(names)}):"

    def _definition(self, x: Value, now: int) -> list[str]:
        text = self.text(comparison(x) if x in self.masks else self.expressions.code[x], x.is_wide)
        return self._assignment([(self.variables.choose(x, self._wanted_name(x), now), text)])

    def _stage_of(self, event: _Event) -> int:
        kind, subject, _ = event
        if isinstance(subject, Value):
            return self.blocks.stages[subject] if kind == "assign" else 0
        if kind == "else" or any(x in self.blocks.loops for x in subject.values):
            return 0
        return min(self.blocks.stages[x] for x in self.blocks.members[subject])

    def write(self) -> tuple[list[Statement], list[str]]:
        """The statements, and an expression for each result."""
        statements: list[Statement] = []
        counters: tuple[Value, ...] = ()
        calls: dict[Fallback, str] = {}

        def add(lines: Sequence[str], depth: int, stage: int = 0) -> None:
            is_reading, self.file.is_reading = self.file.is_reading, False
            statements.extend(
                Statement(x, depth, stage, counters, False, is_reading) for x in lines
            )

        def release(now: int, depth: int) -> None:
            if dead := self.variables.release(now, depth):
                add([f"del {', '.join(dead)}"], depth)

        reached = 0
        for now, event in enumerate(self.events):
            (kind, subject, depth), stage = event, self._stage_of(event)
            if kind in ("else", "end"):
                release(now, depth + 1)
                self.variables.leave(depth + 1)
            elif kind == "for" or stage > reached:
                release(now, depth)
            reached = stage or reached

            if isinstance(subject, Fallback) and kind == "if":
                calls[subject] = self.text(Code(subject.function)(*subject.inputs))
                add([self._fallback_test(subject)], depth, stage)
            elif isinstance(subject, Fallback):
                targets = ", ".join(self.variables[x] for x in subject.results)
                targets = f"({targets},)" if len(subject.results) == 1 else targets
                add(["else:"], depth)
                add([f"{targets} = {calls[subject]}"], depth + 1)
                for x in subject.results:
                    self.variables.assigned(x, depth)
            elif kind == "for":
                add(self._opening(subject, now), depth)
                statements[-1] = statements[-1]._replace(starts_loop=True)
                counters = (*counters, subject.args[0])
            elif kind == "end":
                add(self._closing(subject, now), depth + 1)
                if statements[-1].starts_loop and statements[-1].depth == depth:
                    statements.pop()  # rewrites have left it nothing to do
                counters = counters[:-1]
            else:
                add(self._definition(subject, now), depth, stage)
                self.variables.assigned(subject, depth)
        return statements, [self.text(as_tensor(x)) for x in self.results]
