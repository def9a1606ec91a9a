"""`sample(X, k)`: a neighbourhood thinned at random in training."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from blueprint.ir.graph import Op, Relation, Type, Value
from blueprint.ir.traits import Reads
from blueprint.library.table import Call, Count, EdgeSet, Table


@dataclass(frozen=True)
class Sampled(Op):
    """(edges)"""

    k: int
    reads = Reads.NEIGHBORS
    stochastic = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Relation(args[0].relation.source, args[0].relation.target)


class OnSampled(Op):
    """(a value on edges, those that were drawn from them)"""

    reads = Reads.LINKED_ROW
    linear = copies = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return args[0].tensor.on(args[1])


SAMPLING = Table()


@SAMPLING.add("neighbors")
def sample(call: Call, edges: EdgeSet, k: Count) -> Value:
    """In training, at most k of each node's neighbours, drawn anew in each layer. In eval, all."""
    return Sampled(k)(edges)


def on_sampled(x: Value, edges: Value) -> Value | None:
    """A field of the edge set that `edges` samples, or None if `edges` is no sample."""
    return OnSampled()(x, edges) if isinstance(edges.op, Sampled) else None
