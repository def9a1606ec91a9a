"""A mesh's own operations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from blueprint.groups.representations import SCALAR, Rep
from blueprint.ir import ops
from blueprint.ir.graph import Op, Relation, Tensor, Type, Value
from blueprint.ir.ops.base import function_of, linear_in
from blueprint.ir.traits import Reads


class Vertices(ops.MakesNodes):
    """(pos, batch, num_samples)"""

    irregular = True


class MeshEdges(Op):
    """(vertices, face)"""

    reads = Reads.LINKED_ROW

    def result_type(self, args: Sequence[Value]) -> Type:
        return Relation(args[0], args[0])


class Geometric(Op):
    """It follows from the faces around a vertex or an edge, and moves as its type says."""

    reads = Reads.SAMPLE
    equivariant = relative = True


@dataclass(frozen=True)
class Measure(Geometric):
    """(the mesh's edges, pos, the vertices)"""

    quantity: str
    per_edge: bool = False
    rep: Rep = SCALAR
    is_intrinsic: bool = True  # it follows from the edge lengths alone
    cancels: float = 0

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[0] if self.per_edge else args[2], 1, self.rep)


class Bearing(Geometric):
    """(default bearing, edges, gauge). It changes with the frames, so no formula is handed one."""


class TransportAngle(Geometric):
    """(bearing, edges): the angle that carries j's frame to i's."""


@dataclass(frozen=True)
class Harmonic(Op):
    """(angle): the cosine and the sine of so many `times` it, as components."""

    times: int
    rep: Rep
    reads = Reads.LINKED_ROW
    equivariant = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[0].site, 1, self.rep)


class OnLoops(Op):
    """(edges): 1 where a node sends to itself, and otherwise 0."""

    reads = Reads.LINKED_ROW
    whole = nonnegative = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[0])


class Transport(ops.Contract):
    """(the `Harmonic` of a `TransportAngle`, a tangent in j's frame): the same in i's."""


class AreaMean(Op):
    """(value, membership, area)"""

    reads = Reads.NEIGHBORS
    linear = sums = averages = relative = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return args[0].tensor.on(args[1].relation.target)


class AreaSoftmax(Op):
    """(scores, membership, area)"""

    reads = Reads.NEIGHBORS

    def result_type(self, args: Sequence[Value]) -> Type:
        return function_of(args[0], args[0].width)


class Shifted(Op):
    """(value, membership): less one of its sample's values, so that equal ones give exactly 0.

    It is only for `std`, which no shift changes, so it needs no proof of its own.
    """

    reads = Reads.NEIGHBORS
    equivariant = relative = shifts = keeps_lengths = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return linear_in(args[0], args[0].width)
