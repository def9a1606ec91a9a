"""Each message times a mask on its edge, which an explainer trains to find the edges that matter.

As in PyTorch Geometric, an added loop has the mask 1, and degrees and attention don't see it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from blueprint.checker.neighbors import Neighborhood
from blueprint.ir import build, ops
from blueprint.ir.declarations import Argument
from blueprint.ir.graph import Op, Tensor, Type, Value, walk
from blueprint.ir.patterns import edge_aggregator, end_of
from blueprint.ir.program import Program
from blueprint.ir.rewrite import transform
from blueprint.ir.traits import Reads
from blueprint.library.images import lineage

MASKS = "_masks"  # no name of a user's starts with an underscore


class EdgeMask(Op):
    """(the masks, by the names of the edges' arguments; the listed edges)"""

    reads = Reads.LINKED_ROW

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[1])


def with_edge_masks(program: Program) -> Program:
    masks = ops.Argument(MASKS)()

    def masked(old: Value, value: Value) -> Value:
        if not edge_aggregator(value):
            return value
        x, edges = value.args
        listed = lineage(edges)[-1]
        if not isinstance(listed.op, ops.GivenEdges):
            return value
        # A sum of the edges' own weights is a degree.
        reads_sender = any(end_of(y) == "j" for y in walk([x], stop=lambda y: y.place != "edge"))
        if not (reads_sender or program.labels.get(old.args[0]) == "message"):
            return value
        mask = EdgeMask()(masks, listed)
        mask = Neighborhood(edges, {MASKS: build.literal(1)}).adopt(MASKS, mask)
        return value.changed(args=(build.mul(mask, x), edges))

    arguments = (*program.arguments, Argument(MASKS, optional=True, annotation="dict"))
    return replace(transform(program, masked), arguments=arguments)
