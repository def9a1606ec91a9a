"""Further node sets, their unions, and the relations between two sets or made from another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from blueprint.ir.graph import NodeSet, Op, Relation, Type, Value
from blueprint.ir.ops.constants import merged_rep
from blueprint.ir.ops.sites import GivenEdges, MakesNodes, Samples
from blueprint.ir.traits import Reads


@dataclass(frozen=True)
class CountedSamples(Samples):
    """(so many `batches`, so many `padded` tensors), and perhaps `num_samples`."""

    batches: int
    padded: int
    inline = False


@dataclass(frozen=True)
class FixedNodes(MakesNodes):
    """(samples)"""

    nodes: NodeSet

    def result_type(self, args: Sequence[Value]) -> Type:
        return self.nodes


@dataclass(frozen=True)
class Union(MakesNodes):
    """(each part). In each sample, one part's nodes follow another's."""

    name: str

    def result_type(self, args: Sequence[Value]) -> Type:
        return NodeSet("node", self.name, "union", parts=tuple(x.node_set for x in args))


class Join(Op):
    """(a value on each part, their union)"""

    reads = Reads.LINKED_ROW
    repeatable = True

    def result_type(self, args: Sequence[Value]) -> Type:
        *parts, union = args
        if parts[0].categories:
            return parts[0].tensor.on(union)
        is_position = all(x.affine for x in parts)
        return parts[0].tensor._replace(site=union, rep=merged_rep(parts), affine=is_position)

    def accepts(self, args: Sequence[Value]) -> bool:
        return all((x.width, x.rep.size) == (args[0].width, args[0].rep.size) for x in args[:-1])

    def merged(self, args: Sequence[Value]) -> Sequence[Value]:
        return args[:-1]


@dataclass(frozen=True)
class Only(Op):
    """(value on a union, that union, its part of this `number`)"""

    number: int
    reads = Reads.LINKED_ROW
    linear = copies = repeatable = channelwise = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return args[0].tensor.on(args[2])

    def accepts(self, args: Sequence[Value]) -> bool:
        return args[0].site is args[1]


class GivenBetween(GivenEdges):
    """(argument, senders, receivers)"""

    def result_type(self, args: Sequence[Value]) -> Type:
        return Relation(args[1], args[2])


class CrossPairs(Op):
    """(senders, receivers): every pair within a sample, of two different sets."""

    reads = Reads.SAMPLE

    def result_type(self, args: Sequence[Value]) -> Type:
        return Relation(args[0], args[1])


class Reversed(Op):
    """(edges): the same rows, with the ends exchanged."""

    reads = Reads.LINKED_ROW

    def result_type(self, args: Sequence[Value]) -> Type:
        relation = args[0].relation
        return replace(relation, source=relation.target, target=relation.source)


class SomeEdges(Op):
    """Its first argument is an edge set, of which it keeps some, in their order."""

    reads = Reads.LINKED_ROW

    def result_type(self, args: Sequence[Value]) -> Type:
        return Relation(args[0].relation.source, args[0].relation.target)


class EdgesWhere(SomeEdges):
    """(edges, a condition on them)"""

    def accepts(self, args: Sequence[Value]) -> bool:
        return args[1].site is args[0] and args[1].width == 1


class WithoutLoops(SomeEdges):
    """(edges)"""


class OnEdges(Op):
    """(a value on edges, another edge set whose rows are among theirs)"""

    reads = Reads.LINKED_ROW
    linear = copies = repeatable = channelwise = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return args[0].tensor.on(args[1])


class OnKept(OnEdges):
    """To `SomeEdges`."""


class OnReversed(OnEdges):
    """To the reverse of its edges, or back."""
