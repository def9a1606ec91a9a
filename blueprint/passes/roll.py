"""Equal rounds of a `repeat` become one loop.

    h = f(x, w[0])                         h = x
    h = f(h, w[1])           becomes       for layer in range(3):
    h = f(h, w[2])                             h = f(h, w[layer])

Proofs read every round, as what they track, such as a polynomial's degree, changes from one to the
next. From here on, a pass meets each loop's body once, however deep the model is.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from blueprint.ir import loops, ops
from blueprint.ir.graph import Originating, Value, walk
from blueprint.ir.program import Program
from blueprint.ir.rewrite import rebuilt, remapped
from blueprint.passes.patterns import may_be_infinite
from blueprint.passes.rounds import (
    FromResult,
    FromRun,
    FromSlot,
    Home,
    NextLayer,
    Run,
    Same,
    Slot,
    Source,
    find_runs,
)

Unit = Value | Run


def _reads(run: Run) -> list[Value]:
    """The single values that a run needs before it starts."""
    varying = NextLayer | FromRun
    slots = (slot for slot, source in run.sources.items() if not isinstance(source, varying))
    layers = (slot for slot, source in run.sources.items() if isinstance(source, NextLayer))
    return [*map(run.first_read, slots), *(x for slot in layers for x in run.first_read(slot).args)]


def _earlier_runs(run: Run) -> list[FromRun]:
    return [source for source in run.sources.values() if isinstance(source, FromRun)]


class _Plan:
    """The runs and the other values, each after what it needs, and what leaves each run."""

    def __init__(self, program: Program, homes: Mapping[Value, Home]) -> None:
        self.homes, self.scopes = homes, loops.Scopes()
        outputs: list[Unit] = list(program.outputs.values())
        self.order: list[Unit] = walk(outputs, reads=self.needs)  # type: ignore[type-var]
        self.leaving: dict[Run, dict[Value, None]] = {
            x: {} for x in self.order if isinstance(x, Run)
        }
        self.saved: dict[Run, dict[int, None]] = {run: {} for run in self.leaving}
        for unit in self.order:
            for x in _reads(unit) if isinstance(unit, Run) else unit.args:
                if x in homes:
                    self.leaving[homes[x].run][x] = None
            for source in _earlier_runs(unit) if isinstance(unit, Run) else ():
                self.saved[source.run][source.position] = None

    def needs(self, unit: Unit) -> list[Unit]:
        values = _reads(unit) if isinstance(unit, Run) else unit.args
        found: list[Unit] = [self.homes[x].run if x in self.homes else x for x in values]
        return [*found, *(x.run for x in _earlier_runs(unit))] if isinstance(unit, Run) else found

    def impossible(self) -> set[Run]:
        """Runs that would wait for themselves, or whose results a loop can't hand on."""
        place = {unit: number for number, unit in enumerate(self.order)}
        for unit in self.order:
            for needed in self.needs(unit):
                if place[needed] >= place[unit]:
                    cycle = self.order[place[unit] : place[needed] + 1]
                    return {run for run in cycle if isinstance(run, Run)}
        return {run for run in self.leaving if not self._can_hand_on(run)}

    def _can_hand_on(self, run: Run) -> bool:
        """Whether what leaves the run can be the result of a loop."""
        outer = run.outer
        for x in (*self.leaving[run], *(run.rounds[0][position] for position in self.saved[run])):
            home = self.homes.get(x.site) if x.site else None
            # What is the same in every round of the outer loop may be read outside of that too.
            if x.is_structure or (home and home.run is run) or not self.scopes.lies_in(x, outer):
                return False
        return True


def _without(homes: Mapping[Value, Home], dropped: set[Run]) -> dict[Value, Home]:
    runs = {home.run for home in homes.values()}
    while more := {x for x in runs - dropped if dropped & {y.run for y in _earlier_runs(x)}}:
        dropped = dropped | more
    return {x: home for x, home in homes.items() if home.run not in dropped}


class _Roller:
    def __init__(self, program: Program, plan: _Plan, depth: int) -> None:
        self.plan, self.depth = plan, depth
        self.old_labels = program.labels
        self.new: dict[Value, Value] = {}
        self.labels: dict[Value, str] = {}
        self.saved: dict[tuple[Run, int], Value] = {}
        self.scopes = loops.Scopes()

    def _label(self, value: Value, olds: Iterable[Value]) -> None:
        if name := next(filter(None, map(self.old_labels.get, olds)), None):
            self.labels.setdefault(value, name)

    def _made_for(self, x: Value, loop: Value | None) -> Originating:
        """A loop's own values keep the term that they stand for, but belong to no round."""
        assert x.origin is not None
        return Originating(x.origin._replace(calls=x.origin.calls[: self.depth]), loop)

    def _inputs(self, run: Run, counter: Value) -> dict[Slot, Value]:
        known: dict[object, Value] = {}
        inputs = {}
        for slot, source in run.sources.items():
            first = run.first_read(slot)
            if isinstance(source, Same):
                known[source, first] = self.new[first]
            elif (source, first) not in known:
                with self._made_for(run.rounds[0][slot[0]], counter):
                    known[source, first] = self._input(run, source, first, counter, len(known))
            inputs[slot] = known[source, first]
        return inputs

    def _input(self, run: Run, source: Source, first: Value, counter: Value, slot: int) -> Value:
        if isinstance(source, NextLayer):
            assert isinstance(first.op, ops.Submodule)
            path, index = first.op.path, source.index_in_path
            op = replace(first.op, path=(*path[:index], None, *path[index + 1 :]))
            return op(*(self.new[x] for x in first.args), counter)
        if isinstance(source, FromRun):
            value = loops.OfRound(shift=source.shift)(
                self.saved[source.run, source.position], counter
            )
            self._label(value, [first])
            return value
        # A value that is only passed on may come from anywhere in the round.
        later = (
            [run.rounds[0][source.position]] if isinstance(source, FromResult) else run.rounds[0]
        )
        is_finite = not any(map(may_be_infinite, [first, *later]))
        return loops.Carried(slot, is_finite)(counter, self.new[first])

    def _body(self, run: Run, counter: Value, inputs: Mapping[Slot, Value]) -> list[Value]:
        body: dict[Value, Value] = {}
        for position, x in enumerate(run.rounds[0]):
            args = tuple(inputs.get((position, n)) or body[arg] for n, arg in enumerate(x.args))
            body[x] = x.changed(args=args, loop=counter)
            if not (x.op.opens_loop or self.scopes.lies_in(body[x], counter)):
                body[x] = x.changed(args=args)
            self._label(body[x], (own[position] for own in (run.rounds[0], run.rounds[-1])))
        return list(body.values())

    def roll(self, run: Run) -> None:
        start, last, step = run.numbers[0], run.numbers[-1], run.numbers[1] - run.numbers[0]
        earliest = min(run.rounds[0], key=lambda x: x.origin.stage if x.origin else 0)
        with self._made_for(earliest, run.outer):
            counter = loops.Round(range(start, last + step, step))()
        inputs = self._inputs(run, counter)
        body = self._body(run, counter, inputs)
        updates: dict[Value, Value] = {}
        for slot, source in run.sources.items():
            if isinstance(source, FromResult):
                updates[inputs[slot]] = body[source.position]
                self._label(inputs[slot], [run.rounds[0][source.position], run.first_read(slot)])
            elif isinstance(source, FromSlot):
                updates[inputs[slot]] = inputs[source.slot]
                self._label(inputs[slot], [run.first_read(slot)])
        homes, leaving = self.plan.homes, self.plan.leaving[run]
        positions = [*(homes[x].position for x in leaving), *self.plan.saved[run]]
        results = list(updates.values())
        results += dict.fromkeys(body[p] for p in positions if body[p] not in results)
        with self._made_for(earliest, run.outer):
            loop = loops.Repeat(len(updates))(counter, *updates, *results)
        self._results(run, loop, body)

    def _results(self, run: Run, loop: Value, body: Sequence[Value]) -> None:
        assert isinstance(loop.op, loops.Repeat)
        results = loop.op.results(loop.args)

        def saved(position: int) -> Value:
            if (run, position) not in self.saved:
                with self._made_for(run.rounds[0][position], loop.loop):
                    self.saved[run, position] = loops.Saved(results.index(body[position]))(loop)
            return self.saved[run, position]

        for position in self.plan.saved[run]:
            saved(position)
        for x in self.plan.leaving[run]:
            _, number, position = self.plan.homes[x]
            with self._made_for(x, loop.loop):
                if not self.scopes.lies_in(body[position], loop.args[0]):
                    self.new[x] = body[position]
                elif number == run.numbers[-1]:
                    self.new[x] = loops.Final(results.index(body[position]))(loop)
                else:
                    self.new[x] = loops.OfRound(number)(saved(position))


def _rolled_at(program: Program, depth: int) -> Program:
    homes = find_runs(program.values, depth)
    while homes and (impossible := (plan := _Plan(program, homes)).impossible()):
        homes = _without(homes, impossible)
    if not homes:
        return program
    roller = _Roller(program, plan, depth)
    for unit in plan.order:
        if isinstance(unit, Run):
            roller.roll(unit)
        else:
            roller.new[unit] = rebuilt(unit, roller.new)
    assert not any(roller.scopes[roller.new[x]] for x in program.outputs.values()), "an open loop"
    kept = {x: label for x, label in program.labels.items() if x in roller.new}
    program = remapped(replace(program, labels=kept), roller.new)
    return replace(program, labels={**program.labels, **roller.labels})


def rolled(program: Program) -> Program:
    """Outer repeats go first, so that an inner one is met once."""
    chains = {id(x.origin.calls): x.origin.calls for x in program.values if x.origin}
    depths = {depth for calls in chains.values() for depth, x in enumerate(calls) if x.number}
    for depth in sorted(depths):
        program = _rolled_at(program, depth)
    return program
