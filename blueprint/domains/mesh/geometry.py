"""A mesh's built-in values, and pooling by area."""

from __future__ import annotations

import math

from blueprint.domains import base
from blueprint.domains.base import Coarsening
from blueprint.domains.layout import Layout, argument
from blueprint.domains.mesh import operations as m
from blueprint.frontend.diagnostics import Refusal
from blueprint.groups.orthogonal import frequency, pseudovector, vector
from blueprint.ir import build, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.declarations import Field
from blueprint.ir.graph import Tensor, Value
from blueprint.library.relations import inherited
from blueprint.library.table import Call, Table

BUILTINS = Table(base.BUILTINS)

AREA = m.Measure("vertex_areas")
CURVATURE = m.Measure("angle_defects", cancels=4 * math.pi)
NORMAL = m.Measure("vertex_normals", rep=pseudovector(3), is_intrinsic=False)
LENGTH = m.Measure("edge_lengths", per_edge=True)
COTAN = m.Measure("cotan_weights", per_edge=True)
DEFAULT_BEARING = m.Measure("edge_bearings", per_edge=True)


class MeshLayout(Layout):
    def __init__(self) -> None:
        pos = argument("pos")
        super().__init__(m.Vertices()(pos, argument("batch"), argument("num_samples")), "pos")
        self.edges = self.edge_sets["edges"] = m.MeshEdges()(self.nodes, argument("face"))
        position = Tensor(None, 1, vector(3), affine=True)
        self.pos = ops.Input("pos", position, False, components=(3,))(pos, self.nodes)

    def read(
        self, field: Field, declared: Tensor, site: Value, within: tuple[int, int] | None = None
    ) -> Value:
        if declared.rep.group == "gauge" and site is not self.nodes:
            raise Refusal("a tangent belongs to a vertex", f"leave out `per {field.per}`")
        return super().read(field, declared, site, within)

    def measure(self, op: m.Measure) -> Value:
        return op(self.edges, self.pos, self.nodes)

    def bearing(self) -> Value:
        return m.Bearing()(self.measure(DEFAULT_BEARING), self.edges, argument("gauge"))

    def harmonic(self, times: int) -> Value:
        """The direction toward j, as a complex number, to this power."""
        return m.Harmonic(times, frequency(times))(self.bearing())


def mesh_of(call: Call) -> MeshLayout:
    assert isinstance(call.domain.layout, MeshLayout)
    return call.domain.layout


def along(call: Call, x: Value, edges: Value) -> Value:
    """A value of the mesh's own edges, on a neighbourhood made from them. It is 0 on a loop."""
    if edges is x.site:
        return x
    found = None
    if isinstance(edges.op, ops.WithLoops):
        found = ops.Extend()(along(call, x, edges.args[0]), edges, build.literal(0))
    elif isinstance(edges.op, ops.SomeEdges):
        found = inherited(along(call, x, edges.args[0]), edges)
    if found is None:
        raise Refusal(
            f"`{call.name}` exists only along the mesh's own edges",
            "use `neighbors: edges` or `edges + self`",
        )
    return found


def _on_layer_edges(call: Call, op: m.Measure) -> Value:
    return along(call, mesh_of(call).measure(op), call.edges())


@BUILTINS.add("built-in")
def pos(call: Call) -> Value:
    """The vertex's position."""
    return mesh_of(call).pos


@BUILTINS.add("built-in")
def area(call: Call) -> Value:
    """A third of each face around the vertex."""
    return mesh_of(call).measure(AREA)


@BUILTINS.add("built-in")
def curvature(call: Call) -> Value:
    """The angle defect: 2 pi less the angles at the vertex, or on the boundary, pi less them."""
    return mesh_of(call).measure(CURVATURE)


@BUILTINS.add("built-in")
def normal(call: Call) -> Value:
    """The unit normal, a pseudovector: the faces around the vertex, weighted by area."""
    return mesh_of(call).measure(NORMAL)


@BUILTINS.add("built-in")
def length(call: Call) -> Value:
    """The edge's length."""
    return _on_layer_edges(call, LENGTH)


@BUILTINS.add("built-in")
def cotan(call: Call) -> Value:
    """Half the sum of the cotangents of the angles opposite the edge. Slivers are mollified."""
    return _on_layer_edges(call, COTAN)


@BUILTINS.add("built-in")
def direction(call: Call) -> Value:
    """The unit tangent at i that points toward j, and 0 on a loop."""
    return along(call, mesh_of(call).harmonic(1), call.edges())


class WholeMesh(Coarsening):
    """`sum`, `mean` and `std` weigh by area."""

    def __init__(self, mesh: MeshLayout) -> None:
        super().__init__(mesh.nodes, mesh.nodes, mesh.samples)
        self.area = mesh.measure(AREA)

    def _mean(self, x: Value) -> Value:
        return m.AreaMean()(x, self.membership, self.area)

    def pool(self, call: Call, x: Value, how: str) -> Value:
        if how == "mean":
            return self._mean(x)
        if how == "std":
            x = m.Shifted()(x, self.membership)
            centred = build.sub(x, self._mean(x))
            return build.pointwise(pw.ROOT, self._mean(build.mul(centred, centred)))
        return super().pool(call, build.mul(x, self.area) if how == "sum" else x, how)

    def weights(self, scores: Value) -> Value:
        return m.AreaSoftmax()(scores, self.membership, self.area)
