"""Where an error about a neighbourhood points."""

from __future__ import annotations

from blueprint.ir.graph import Value
from blueprint.ir.program import Program


def blame_neighbors(program: Program, edges: Value, reader: Value) -> Value:
    """The `neighbors` of the reader's layer. Layers share an edge set, which keeps only the place
    of the first to name it, so in a later layer it is the reader itself."""
    layers = [x.origin and program.stages[x.origin.stage - 1].span for x in (edges, reader)]
    return edges if layers[0] == layers[1] else reader
