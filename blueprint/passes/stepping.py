"""A causal program, made to take a few steps at a time.

Whatever reads earlier steps gets them from a `Memory`, which holds no more than it must: a cell's
state, a running total, or the keys and values of attention. All else runs on the new steps alone.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from blueprint.domains.sequence import operations as s
from blueprint.ir import loops, ops
from blueprint.ir.cells import Previous
from blueprint.ir.declarations import OWN
from blueprint.ir.graph import OPAQUE, Op, Relation, Type, Value
from blueprint.ir.patterns import end_of, relation_read, sets_read
from blueprint.ir.program import Program
from blueprint.ir.rewrite import transform
from blueprint.ir.traits import Reads
from blueprint.passes.bands import UNBOUNDED, Band
from blueprint.passes.labels import SelectAtEnd, SumByLabel
from blueprint.passes.patterns import WhereRead
from blueprint.passes.recognise import Attention, OverSample, SampleSize

MEMORY = "(memory)"  # its key among the outputs


class Memory(Op):
    """(the caller's state, the new steps)"""

    reads = Reads.LINKED_ROW

    def result_type(self, args: Sequence[Value]) -> Type:
        return OPAQUE


class StepsSoFar(ops.MakesNodes):
    """(memory): the earlier steps and the new ones."""


class OnOtherSteps(Op):
    """(value, memory, the steps that it moves to)"""

    reads = Reads.EARLIER

    def result_type(self, args: Sequence[Value]) -> Type:
        return args[0].tensor.on(args[2])


class History(OnOtherSteps):
    """From the new steps to all so far."""


class Newest(OnOtherSteps):
    """From all the steps so far to the new ones."""


@dataclass(frozen=True)
class PairsSoFar(Op):
    """(memory, the steps so far, the new ones): a `Band` into the new steps."""

    behind: int
    ahead: int
    reads = Reads.EARLIER

    def result_type(self, args: Sequence[Value]) -> Type:
        return Relation(args[1], args[2])


@dataclass(frozen=True)
class Continued(Op):
    """(the arguments of `op`, memory): `op`, going on from where the call before has left off."""

    op: Op
    reads = Reads.EARLIER

    @property
    def calls(self) -> bool:  # type: ignore[override]
        return self.op.calls

    @property
    def stochastic(self) -> bool:  # type: ignore[override]
        return self.op.stochastic

    def result_type(self, args: Sequence[Value]) -> Type:
        return self.op.result_type(args[:-1])


_CONTINUING = ops.Index | s.Delay | Previous | s.Running | ops.Recur | Attention
_OF_PAST = ops.PastPairs | Band


def _reads_steps(x: Value) -> bool:
    return any("own" in nodes.kinds for nodes in sets_read(x))


def _reads_earlier(x: Value) -> bool:
    """Whether x reads other steps by itself, and not along a relation."""
    is_local = x.op.reads in (Reads.ROW, Reads.LINKED_ROW) or relation_read(x) is not None
    # No `all` is left among the steps, so a whole sample that sends to them is of another set.
    is_pool = isinstance(x.op, OverSample | SampleSize)
    is_from_others = is_pool or (isinstance(x.op, Attention) and len(x.args) > 4)
    is_edges_from_others = x.is_edge_set and x.relation.source.node_set.kind != "own"
    return _reads_steps(x) and not (is_local or is_from_others or is_edges_from_others)


def _can_continue(x: Value) -> bool:
    if isinstance(x.op, ops.Union | ops.WithLoops | ops.WithoutLoops | ops.Reversed):
        return not _reads_steps(x)
    known = _CONTINUING | _OF_PAST | loops.Step | loops.State | s.StepGroups | ops.SomeEdges
    return isinstance(x.op, known) or not _reads_earlier(x)


def with_steps_alone(program: Program) -> Program:
    """Only the outputs per step. These read no more of `all` than its first, as `past` has it."""
    outputs = {name: x for name, x in program.outputs.items() if x.site_name == OWN}

    def change(_: Value, x: Value) -> Value:
        is_all = x.op == ops.AllPairs() and x.relation.target.node_set.kind == "own"
        return x.changed(op=ops.PastPairs()) if is_all else x

    return transform(replace(program, outputs=outputs), change)


def _senders_read(x: Value) -> Value | None:
    """The nodes that send along x's edges, if x reads its first argument at that end."""
    if end_of(x) == "j" or x.op == SelectAtEnd("j") or isinstance(x.op, SumByLabel):
        return next(arg for arg in x.args if arg.is_edge_set).relation.source
    return None


def _continued(program: Program, memory: Value, seen: Value) -> Program:
    def change(old: Value, x: Value) -> Value:
        if not _reads_steps(old):
            return x
        if isinstance(x.op, _OF_PAST):
            reach = (x.op.behind, x.op.ahead) if isinstance(x.op, Band) else (UNBOUNDED, 0)
            return PairsSoFar(*reach)(memory, seen, x.args[0])
        if isinstance(x.op, loops.Step):
            return x.changed(args=(x.args[0], memory))
        if isinstance(x.op, _CONTINUING) and _reads_earlier(old):
            return x.changed(op=Continued(x.op), args=(*x.args, memory))
        if _senders_read(x) is seen:
            return x.changed(args=(History()(x.args[0], memory, seen), *x.args[1:]))
        if x.op == WhereRead("j") and x.args[1].relation.source is seen:
            return x.args[0]
        return x

    return transform(program, change)


def _started_anew(program: Program, memory: Value, seen: Value) -> Program:
    """The memory holds the inputs, and each call computes all the steps so far."""
    nodes = memory.args[1]

    def change(old: Value, x: Value) -> Value:
        if isinstance(old.op, ops.Input) and old.site is nodes:
            return History()(old, memory, seen)
        if isinstance(old.op, ops.Output):
            return x.changed(args=(Newest()(x.args[0], memory, nodes), nodes))
        return seen if old is nodes else x

    return transform(program, change)


def _in_eval_only(program: Program, memory: Value) -> Program:
    def change(_: Value, x: Value) -> Value:
        if isinstance(x.op, ops.BatchNorm) and len(x.args) > 2:
            return x.changed(op=Continued(x.op), args=(*x.args[:2], memory))
        return x

    return transform(program, change)


def with_memory(program: Program, nodes: Value, state: str) -> Program:
    """`nodes` are the steps, and `state` names the argument that holds the earlier ones."""
    nodes = next((x for x in program.values if x.op == nodes.op), nodes)
    memory = Memory()(ops.Argument(state)(), nodes)
    seen, program = StepsSoFar()(memory), _in_eval_only(program, memory)
    can_continue = all(isinstance(x.op, Continued) or _can_continue(x) for x in program.values)
    program = (_continued if can_continue else _started_anew)(program, memory, seen)
    labels = {**program.labels, memory: "memory", seen: "steps_so_far"}
    return replace(program, outputs={**program.outputs, MEMORY: memory}, labels=labels)
