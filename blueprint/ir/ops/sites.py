"""Node sets and the relations between them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from blueprint.ir.graph import NodeSet, Op, Relation, Type, Value
from blueprint.ir.ops.constants import merged_rep
from blueprint.ir.traits import Reads


class MakesNodes(Op):
    reads = Reads.LINKED_ROW
    irregular = False  # samples differ in size, so that pooling can't be a reshape

    def result_type(self, args: Sequence[Value]) -> Type:
        return NodeSet()


@dataclass(frozen=True)
class GivenNodes(MakesNodes):
    """A set of which the caller gives the size. `parameter`, its first input, has so many `axes`.

    With no axes, that is the mask or the number of nodes.
    """

    parameter: str
    axes: int
    nodes: NodeSet = field(default_factory=NodeSet)

    def result_type(self, args: Sequence[Value]) -> Type:
        return self.nodes


class Samples(Op):
    """(the finest nodes): the node set that has one node for each sample."""

    reads = Reads.LINKED_ROW
    inline = is_count = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return NodeSet("sample")


class Membership(Op):
    """(partition, fine nodes, coarse nodes): the relation that pooling reduces over.

    A node set is its own partition into samples.
    """

    reads = Reads.LINKED_ROW
    inline = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Relation(args[1], args[2], is_membership=True)

    def accepts(self, args: Sequence[Value]) -> bool:
        return all(isinstance(x.type, NodeSet) for x in args[1:])


@dataclass(frozen=True)
class GivenEdges(Op):
    """(argument, nodes): the edges that the caller lists."""

    parameter: str
    reads = Reads.LINKED_ROW

    def result_type(self, args: Sequence[Value]) -> Type:
        return Relation(args[1], args[1])


class WithLoops(Op):
    """(edges): those edges, followed by a loop for each node that has none."""

    reads = Reads.LINKED_ROW

    def result_type(self, args: Sequence[Value]) -> Type:
        return Relation(args[0].relation.source, args[0].relation.target, has_loops=True)


@dataclass(frozen=True)
class AllPairs(Op):
    """(nodes): every pair within a sample."""

    with_self: bool = True
    reads = Reads.SAMPLE

    def result_type(self, args: Sequence[Value]) -> Type:
        return Relation(args[0], args[0], has_loops=self.with_self)


class PastPairs(Op):
    """(nodes): to each node, from itself and from those before it."""

    reads = Reads.EARLIER

    def result_type(self, args: Sequence[Value]) -> Type:
        return Relation(args[0], args[0], has_loops=True)


class Extend(Op):
    """(value, its edges with loops, fill): the value, with the fill on the added loops."""

    reads = Reads.LINKED_ROW
    repeatable = channelwise = True

    def result_type(self, args: Sequence[Value]) -> Type:
        x, edges, fill = args
        if x.categories:
            return x.tensor.on(edges)
        return x.tensor._replace(site=edges, rep=x.rep.with_flips(merged_rep([x, fill]).flips))

    def accepts(self, args: Sequence[Value]) -> bool:
        return args[0].site is args[1].args[0] and args[2].site is None

    def merged(self, args: Sequence[Value]) -> Sequence[Value]:
        return args[0], args[2]


class DropLoops(Op):
    """(value on edges with loops, the edges without them)"""

    reads = Reads.LINKED_ROW
    linear = copies = repeatable = channelwise = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return args[0].tensor.on(args[1])
