"""A hand-written cell, as the checker leaves it, and as a `Scan`.

Proofs read a cell value by value, as if each stood for all steps at once. `AfterScan` marks each
field that later layers see. `close_loops` then finds what must really run step by step.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from blueprint.ir.graph import Op, Value, in_place_of, walk
from blueprint.ir.loops import Scan, Scanned, Scopes, State
from blueprint.ir.program import Program
from blueprint.ir.rewrite import rebuilt, remapped
from blueprint.ir.traits import Reads


class Previous(Op):
    """(value, its nodes): the value at the step before, and 0 at the first."""

    reads = Reads.EARLIER
    linear = repeatable = channelwise = True


class NextState(Op):
    """(value, state): what this step leaves in the state."""

    reads = Reads.ROW

    def merged(self, args: Sequence[Value]) -> Sequence[Value]:
        return args


class AfterScan(Op):
    """(value, step, each `NextState` that it needs): the value, as later layers see it."""

    reads = Reads.LINKED_ROW
    closes_loop = 1
    equivariant = True


def previous(x: Value) -> Value:
    assert x.site is not None
    return Previous()(x, x.site)


def recurrent(results: Iterable[Value], step: Value, scopes: Scopes) -> list[Value]:
    """What the results need that reads a state of this cell, each after its arguments."""
    return walk(results, stop=lambda x: x is step or scopes[x] is not step)


def _closed(exits: Sequence[Value], scopes: Scopes) -> tuple[dict[Value, Value], list[Value]]:
    """What each value of a cell becomes, and its exits. Only what feeds a state is in the loop."""
    step = exits[0].args[1]
    updates = {new.args[1]: new for value in exits for new in value.args[2:]}
    body: dict[Value, Value] = {}
    for x in recurrent(updates.values(), step, scopes):
        if isinstance(x.op, Previous):
            # The step before's value of anything that reads a state must be carried too.
            updates[x] = x.args[0]
            body[x] = x.changed(op=State(f"{len(updates)}", x.width, x.rep), args=(step,))
        else:
            body[x] = (
                body.get(x.args[0], x.args[0]) if isinstance(x.op, NextState) else rebuilt(x, body)
            )
    wanted = [value.args[0] for value in exits]
    after = [x for x in recurrent(wanted, step, scopes) if x not in body]
    read = [x for x in (*wanted, *(arg for value in after for arg in value.args)) if x in body]
    results = list(updates.values())
    results += dict.fromkeys(x for x in read if x not in updates and x not in results)
    states = [body[x] for x in updates]
    scan = Scan(len(states))(step, *states, *(body[x] for x in results))
    outside = {
        x: x.changed(op=Scanned(n), args=(scan,), as_written=False) for n, x in enumerate(results)
    }
    outside |= {x: previous(outside[new]) for x, new in updates.items() if x not in outside}
    for x in after:
        outside[x] = rebuilt(x, outside)
    return outside | body, [outside[x] for x in wanted]


def close_loops(program: Program) -> Program:
    exits: dict[Value, list[Value]] = {}
    for value in program.values:
        if isinstance(value.op, AfterScan):
            exits.setdefault(value.args[1], []).append(value)
    if not exits:
        return program

    def needs(x: Value) -> Sequence[Value]:
        siblings = exits[x.args[1]] if isinstance(x.op, AfterScan) else [x]
        return [arg for sibling in siblings for arg in sibling.args]

    new: dict[Value, Value] = {}
    closed: dict[Value, Value] = {}
    scopes = Scopes()
    for old in walk(program.outputs.values(), reads=needs):
        if not isinstance(old.op, AfterScan):
            new[old] = rebuilt(old, new)
        elif old not in new:
            own = exits[old.args[1]]
            with in_place_of(old):
                changes, results = _closed([rebuilt(x, new) for x in own], scopes)
            closed |= changes
            new |= dict(zip(own, results, strict=True))
    return remapped(program, {old: closed.get(value, value) for old, value in new.items()})
