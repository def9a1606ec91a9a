"""How far from its seeds a model reads, worked out from its IR."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Value
from blueprint.ir.patterns import end_of
from blueprint.ir.program import Program
from blueprint.minibatch.ways import Way, way_read

# The furthest from a seed that a value is needed; for an edge, at its receiver and its sender.
Distance = tuple[int, int]


@dataclass(frozen=True)
class Reach:
    """`hops` has each way that the model reads, with 0 if no seed depends on it."""

    hops: Mapping[Way, int]  # edges are read into nodes fewer than this many hops away
    singular: bool  # a node that has lost all its edges may get a value that is not finite


def _needs_of_arguments(value: Value, i: int, j: int) -> Iterator[tuple[Value, Distance]]:
    if way_read(value):
        j = max(j, i + 1)
    first, *others = value.args
    if end := end_of(value):
        yield first, (i, i) if end == "i" else (j, j)
    elif isinstance(value.op, ops.Reversed | ops.OnReversed):
        yield first, (j, i)
    else:
        yield first, (i, j)
    for arg in others:
        yield arg, (i, j)


def _hops(program: Program, site: Value) -> dict[Way, int]:
    read = set(map(way_read, program.values))
    listed = [x.op.parameter for x in program.values if isinstance(x.op, ops.GivenEdges)]
    hops = {way: 0 for name in listed for way in (Way(name), Way(name).opposite) if way in read}
    # A loss on edges may also read the outputs at their ends, as a VGAE's does.
    served = [site, site.relation.source, site.relation.target] if site.is_edge_set else [site]
    furthest = {x: (0, 0) for x in program.outputs.values() if x.site in served}
    for value in reversed(program.values):
        if value not in furthest or not value.args:
            continue
        if way := way_read(value):
            hops[way] = max(hops[way], furthest[value][0] + 1)
        for arg, (i, j) in _needs_of_arguments(value, *furthest[value]):
            known_i, known_j = furthest.get(arg, (0, 0))
            furthest[arg] = max(known_i, i), max(known_j, j)
    return hops


def _is_singular(program: Program) -> bool:
    gathered: set[Value] = set()
    for value in program.values:
        if way_read(value) or not gathered.isdisjoint(value.args):
            gathered.add(value)
        if value.op in (pw.DIV, pw.FLOOR_DIV) and value.args[1] in gathered:
            return True
        if value.op in (pw.LOG, pw.SQRT, pw.POW) and value.args[0] in gathered:
            return True
    return False


def reach_of(program: Program, site: Value) -> Reach:
    """For seeds in `site`, which is a node set or listed edges."""
    return Reach(_hops(program, site), _is_singular(program))
