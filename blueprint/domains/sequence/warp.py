"""`time_warp`: any step may be repeated, and outputs per step repeat with it.

In a warped sequence a step has a first copy, and maybe repeats. Every value that is not at fault
is right on first copies. It then either repeats with the input, or is something else on a repeat
(`x_j`), which may be known to be 0 (`x_i - x_j`).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from blueprint.domains.sequence.blame import blame_neighbors
from blueprint.domains.sequence.causal import has_steps
from blueprint.domains.sequence.operations import Reverse
from blueprint.domains.sequence.repeats import Repeats, steep_argument
from blueprint.ir import loops, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.cells import AfterScan, NextState, Previous
from blueprint.ir.declarations import Claim
from blueprint.ir.graph import Value
from blueprint.ir.patterns import end_of, relation_read, sets_read
from blueprint.ir.program import Program
from blueprint.ir.traits import Reads
from blueprint.proofs.findings import Break

_WHOLE = (ops.AllPairs(), ops.PastPairs(), ops.CrossPairs())
_CHANGE = "x_i - x_j"
_USE_REPEATING = f"leave `_j` out of it, or add the change up in a state: `s: s_j + abs({_CHANGE})`"
_KEEP_ZERO = "products, norm, abs, tanh and linear(..., bias=false) keep a zero"


@dataclass(frozen=True)
class _Fact:
    """`cause` is None if the value repeats with the input, or else the `f_j` that is why not."""

    cause: Value | None = None
    direction: int = 0  # 1 along the input, -1 after `reverse`, 0 if alike on all steps
    lost_zero: Value | None = None  # where something that vanished on a repeat ceased to


class _Broken(Exception):
    def __init__(self, value: Value, reason: str, help: str) -> None:
        self.value, self.reason, self.help = value, reason, help


class _Prover:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.facts: dict[Value, _Fact] = {}  # none for what is at fault, or reads that
        self.repeats = Repeats()

    def judge(self, value: Value) -> _Fact:
        op = value.op
        if value.is_structure or isinstance(op, loops.Step):
            return _Fact()
        sets = sets_read(value)
        if sets and not any("own" in x.kinds for x in sets):
            return _Fact()
        if any(x.parts and "own" in x.kinds for x in sets):
            advice = "send between the sets with `neighbors: all(a, b)`"
            raise _Broken(value, "puts the steps in a union, where repeats aren't followed", advice)
        if value.place == "edge" and isinstance(op, ops.Output | ops.OnEdges):
            reason = "has a row for each pair, and so one for each repeat"
            raise _Broken(value, reason, "aggregate it on to the steps")
        edges = relation_read(value)
        if edges and isinstance(edges.op, ops.CrossPairs) and not has_steps(edges.relation.source):
            # A step and its repeat hear the same senders, in the same order.
            return self._repeating(value, "aggregates") if value.args[0].width else _Fact()
        if isinstance(op, ops.Input):
            return _Fact(direction=1 if value.place == "node" else 0)
        if isinstance(op, ops.Output):
            return self._output(value.args[0], op.field.name)
        if isinstance(op, loops.State):
            return _Fact(value)  # by induction over the steps: its `NextState` is held to repeat
        if isinstance(op, NextState):
            return self._new_state(value)
        if isinstance(op, ops.Reduce):
            return self._reduced(value, op.how)
        if op.reads in (Reads.ROW, Reads.LINKED_ROW):
            return self._within_a_step(value)
        if isinstance(op, Previous):
            return replace(self._repeating(value, "reads the step before"), cause=value)
        if isinstance(op, Reverse):
            return _Fact(direction=-self._repeating(value, "reverses").direction)
        if isinstance(op, ops.Recur) and op.is_warped:
            return self._repeating(value, "runs over")
        raise _Broken(value, *_counts_repeats(value))

    def _direction(self, value: Value) -> int:
        directions = {self.facts[x].direction for x in value.args} - {0}
        if len(directions) > 1:
            reason = "joins a sequence with a reversed one, whose repeats fall on other steps"
            raise _Broken(value, reason, "turn it back first, as in reverse(lstm(reverse(x), n))")
        return sum(directions)

    def _within_a_step(self, value: Value) -> _Fact:
        if isinstance(value.op, AfterScan):
            # `s_j` has no place but the state's declaration, so the field takes its blame.
            fact = self.facts[value.args[0]]
            cause = value if fact.cause and isinstance(fact.cause.op, loops.State) else fact.cause
            return _Fact(cause, self._direction(value), fact.lost_zero)
        if end_of(value) == "i":
            return self._repeating(value, "reads")
        changing = [x for x in value.args if self.facts[x].cause]
        if not changing:
            return _Fact(direction=self._direction(value))
        steep, place = steep_argument(value), 1 if value.op is pw.ACOS else 0
        avoids = self.repeats.avoids_one if place else self.repeats.avoids_zero
        if steep in changing and not avoids(steep):
            raise _Broken(
                value,
                f"is infinitely steep at {place}, "
                "where it magnifies the rounding between equal steps",
                f"use tanh(d) or d / (1 + norm(d)): {_KEEP_ZERO}",
            )
        lost = next(filter(None, (self.facts[x].lost_zero for x in changing)), None)
        if self.repeats.vanishes(value):
            lost = None
        elif lost is None and all(map(self.repeats.vanishes, changing)):
            lost = value
        return _Fact(self.facts[changing[0]].cause, self._direction(value), lost)

    def _new_state(self, value: Value) -> _Fact:
        new, carried = value.args
        assert isinstance(carried.op, loops.State)
        fact, name = self.facts[new], carried.op.field
        if fact.cause is None or self.repeats[new].term == self.repeats[carried].term:
            return _Fact(direction=fact.direction)
        if fact.lost_zero:
            reason = f"is not known to be 0 on a repeated step, so the state `{name}` moves there"
            raise _Broken(fact.lost_zero, reason, _KEEP_ZERO)
        raise _Broken(
            value,
            f"is not {name}_j + d, for a d that vanishes on a repeated step",
            f"move toward it only as the input x changes: {name}_j + tanh(norm({_CHANGE})) * "
            f"(... - {name}_j)",
        )

    def _repeating(self, value: Value, verb: str) -> _Fact:
        x = value.args[0]
        if self.facts[x].cause:
            reason = f"{verb} a value that {self._behaviour(x)}"
            raise _Broken(value, reason, _USE_REPEATING)
        return self.facts[x]

    def _behaviour(self, x: Value) -> str:
        does = "is 0" if self.repeats.vanishes(x) else "changes"
        return f"{does} on a repeated step, and does not repeat with the input"

    def _reduced(self, value: Value, how: str) -> _Fact:
        x, group = value.args
        if group.is_edge_set and group.op not in _WHOLE:
            reason = "may leave out a step, but not its repeats"
            blamed = blame_neighbors(self.program, group, value)
            raise _Broken(blamed, reason, "use `neighbors: all` or `past`")
        if how in ops.SELECTING_AGGREGATORS:
            self._repeating(value, "picks from")
        elif not (how == "sum" and self.repeats.vanishes(x)):
            advice = f"use last, first, max or min, or the sum of a change such as abs({_CHANGE})"
            raise _Broken(value, "counts a step once for each time that it is repeated", advice)
        return _Fact(direction=self.facts[x].direction if has_steps(group.relation.target) else 0)

    def _output(self, x: Value, name: str) -> _Fact:
        fact = self.facts[x]
        if fact.cause:
            reason = f"makes the output `{name}` a value that {self._behaviour(x)}"
            raise _Broken(fact.cause, reason, _USE_REPEATING)
        if fact.direction < 0:
            reason = f"leaves the output `{name}` backward, where repeats fall on other steps"
            raise _Broken(self._reversal(x), reason, f"end with `{name}: reverse({name})`")
        return fact

    def _reversal(self, x: Value) -> Value:
        while not isinstance(x.op, Reverse):
            x = next(arg for arg in x.args if self.facts[arg].direction < 0)
        return x


def _counts_repeats(value: Value) -> tuple[str, str]:
    if isinstance(value.op, ops.Index | ops.Degree):
        advice = f"for a clock that stops on a repeat, use a state: `t: t_j + norm({_CHANGE})`"
        return "counts steps, and so counts their repeats", advice
    if isinstance(value.op, ops.GroupSoftmax):
        advice = "leave out `attention`, and aggregate with max, min, first or last"
        return "gives a step one share for each time that it is repeated", advice
    if isinstance(value.op, ops.Recur):
        advice = "call it on a value per step, where it takes its warp-invariant form"
        return "takes a step for each neighbour, repeats included", advice
    return "may depend on how often a step is repeated", "use last, first, max or min"


def prove_time_warp(program: Program, claim: Claim) -> Iterator[Break]:
    prover = _Prover(program)
    for value in program.values:
        prover.repeats.add(value)
        if all(arg in prover.facts for arg in value.args):
            try:
                prover.facts[value] = prover.judge(value)
            except _Broken as broken:
                yield Break(claim, broken.value, broken.reason, broken.help)
