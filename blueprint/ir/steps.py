"""Values that run step by step along a sample.

A hand-written cell is lowered into the flat graph, where proofs can read it. Its cycle is cut at
`CARRIED`, and `close_loops` turns it into a call to a step function before any back end sees it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from blueprint.ir import build
from blueprint.ir import primitives as p
from blueprint.ir.graph import Primitive, Value, originating, walk
from blueprint.ir.program import Program
from blueprint.ir.rewrite import outline, rebuilt, remapped, substitute


def _scan(value: Value) -> str:
    groups: dict[str, list[str]] = {"start": [], "inputs": [], "constants": []}
    for number, arg in enumerate(value.args[1:], 1):
        role = "start" if number <= value["states"] else "inputs" if arg.site else "constants"
        groups[role].append(f"{{{number}}}")
    lists = (f"{role}=[{', '.join(items)}]" for role, items in groups.items() if items)
    return f"scan_steps({{step}}, {{0}}, {', '.join(lists)})"


PREVIOUS = Primitive("previous", "previous_step({0}, {1})", linear=True, ordered=True)

CARRIED = Primitive("carried", "", ordered=True)  # (nodes): a state as the step before left it
NEXT = Primitive("next", "{0}", rowwise=True)  # (value, carried): what this step leaves
LOOP = Primitive(
    "loop", "", ordered=True
)  # (value, each NEXT that it needs): as later layers see it

SCAN = Primitive("scan", _scan, ordered=True)  # (nodes, each state's start, inputs, constants)
SCANNED = Primitive("scanned", "{1}.unpad({0}[{number}])", ordered=True)  # (scan, nodes)


def previous(x: Value) -> Value:
    assert x.site is not None
    return build.like(x, PREVIOUS, x.site)


def from_before(stage: int) -> Callable[[Value], bool]:
    """Picks the values that an earlier layer made, where a walk over one cell can stop."""
    return lambda value: value.origin is None or value.origin.stage < stage


def recurrent(results: Iterable[Value], stop: Callable[[Value], bool]) -> dict[Value, None]:
    """What the results need that reads a state, each after its arguments."""
    found: dict[Value, None] = {}
    for value in walk(results, stop):
        if value.op is CARRIED or any(arg in found for arg in value.args):
            found[value] = None
    return found


def scan(
    carried: Sequence[Value],
    results: Sequence[Value],
    inside: Collection[Value],
    labels: Mapping[Value, str],
) -> Value:
    """The loop over `inside`. The first results are the states' new values, one for each."""
    nodes = carried[0].site
    assert nodes is not None
    read = dict.fromkeys(arg for value in inside if value not in carried for arg in value.args)
    given = [x for x in read if x not in inside and x.op not in p.INLINE]
    given.sort(key=lambda x: x.site is None)
    start = [Value(p.ZEROS, width=x.width, rep=x.rep) for x in carried]
    step = outline("step", results, [*carried, *given], labels)
    return Value(SCAN, (nodes, *start, *given), attrs={"step": step, "states": len(carried)})


def _close(exits: Sequence[Value], labels: Mapping[Value, str]) -> dict[Value, Value]:
    """What one layer's values become. Only what feeds a state is computed step by step."""
    stop, nodes = from_before(exits[0]["stage"]), exits[0].args[1].site
    assert nodes is not None
    states = {new.args[1]: new for value in exits for new in value.args[1:]}
    inside = recurrent(states.values(), stop)
    # The step before's value of anything that reads a state must be carried too.
    states |= {x: x.args[0] for x in inside if x.op is PREVIOUS}
    wanted = [value.args[0] for value in exits]
    after = [x for x in recurrent(wanted, stop) if x not in inside]
    read = [x for x in (*wanted, *(arg for value in after for arg in value.args)) if x in inside]
    results = [*states.values()]
    results += dict.fromkeys(x for x in read if x not in states and x not in results)
    loop = scan(list(states), results, inside, labels)
    changes = {
        x: replace(x, op=SCANNED, args=(loop, nodes), attrs={"number": number})
        for number, x in enumerate(results)
    }
    changes |= {x: previous(changes[new]) for x, new in states.items() if x not in changes}
    for value in after:
        changes[value] = rebuilt(value, changes)
    return changes | {value: changes[value.args[0]] for value in exits}


def close_loops(program: Program) -> Program:
    layers: dict[int, list[Value]] = {}
    for value in program.values:
        if value.op is LOOP:
            layers.setdefault(value["stage"], []).append(value)
    done: dict[Value, Value] = {}
    for _, exits in sorted(layers.items()):
        fresh = walk(exits, stop=done.__contains__, sites=True)
        for value in fresh:
            done[value] = rebuilt(value, done)
        labels = {done[x]: program.labels[x] for x in fresh if x in program.labels}
        with originating(exits[0].origin):
            closed = _close([done[x] for x in exits], labels)
        done |= {x: closed[done[x]] for x in fresh if done[x] in closed}
    return remapped(program, substitute(program.outputs.values(), done)) if layers else program
