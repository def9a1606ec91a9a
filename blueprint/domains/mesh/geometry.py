"""A mesh's built-in values, and pooling by area."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from blueprint.domains import base
from blueprint.domains.base import Coarsening
from blueprint.domains.layout import Layout, argument
from blueprint.frontend.diagnostics import Refusal
from blueprint.ir import build, reps
from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Primitive, Value
from blueprint.ir.program import Field
from blueprint.ir.reps import Rep
from blueprint.library.table import Call, Table

BUILTINS = Table(base.BUILTINS)

_AS_TYPED: dict[str, Any] = {"equivariant": True, "relative": True}


def _measure(name: str, quantity: str) -> Primitive:
    """Its arguments are the mesh's edges, `pos` and the vertices."""
    return Primitive(name, f"measured({quantity}, {{0}}, {{1}}, {{2}})", **_AS_TYPED)


VERTICES = Primitive("nodes", "mesh_vertices({0}, {1}, {2})", makes="node")
MESH_EDGES = Primitive("edges", "mesh_edges({1}, {0})", makes="edge")
AREA = _measure("area", "vertex_areas")
CURVATURE = replace(_measure("curvature", "angle_defects"), cancels=4 * math.pi)
NORMAL = _measure("normal", "vertex_normals")
LENGTH = _measure("length", "edge_lengths")
COTAN = _measure("cotan", "cotan_weights")
DEFAULT_BEARING = _measure("bearing", "edge_bearings")
INTRINSIC = (AREA, CURVATURE, LENGTH, COTAN, DEFAULT_BEARING)

# These angles change with the frames, so no formula is ever handed one.
BEARING = Primitive("bearing", "in_gauge({0}, {1}, {2})")
TURN = Primitive("turn", "transport_angles({0}, {1})")
DIRECTION = Primitive("direction", "torch.stack([{0}.cos(), {0}.sin()], -2)")

# (value, area, nodes)
AREA_MEAN = Primitive("pooled", "mean_by_area({0}, {1}, {2})", sums=True, **_AS_TYPED)
AREA_SOFTMAX = Primitive("alpha", "softmax_by_area({0}, {1}, {2})")
# Only for `std`, which no shift changes: measured from one of them, equal values give exactly 0.
SHIFTED = Primitive(
    "shifted",
    "{0} - {1}.spread({1}.max({0}.detach()))",
    lengths=lambda value, lengths: lengths,
    **_AS_TYPED,
)


class MeshLayout(Layout):
    def __init__(self) -> None:
        args = (argument("pos"), argument("batch"), argument("num_samples"))
        nodes = Value(VERTICES, args)
        super().__init__(nodes, "pos")
        self.edges = self.edge_sets["edges"] = build.edge_set(MESH_EDGES, nodes, argument("face"))
        form = "floats({0}, 'pos', ({1}.rows, 3), like).unsqueeze(-1)"
        self.pos = Value(p.INPUT, (args[0], nodes), nodes, 1, reps.position(3), {"form": form})

    def read(self, field: Field, rep: Rep, site: Value) -> Value:
        if rep.group == "gauge" and site is not self.nodes:
            raise Refusal("a tangent belongs to a vertex", "leave out `per sample`")
        return super().read(field, rep, site)

    def measure(self, op: Primitive, site: Value, rep: Rep = reps.SCALAR) -> Value:
        return Value(op, (self.edges, self.pos, self.nodes), site, 1, rep)

    def bearing(self) -> Value:
        default = self.measure(DEFAULT_BEARING, self.edges)
        return build.like(default, BEARING, self.edges, argument("gauge"))

    def turn(self) -> Value:
        return build.like(self.bearing(), TURN, self.edges)


def mesh_of(call: Call) -> MeshLayout:
    assert isinstance(call.domain.layout, MeshLayout)
    return call.domain.layout


def along(call: Call, x: Value, edges: Value) -> Value:
    """A value of the mesh's own edges, on a neighbourhood made from them. It is 0 on a loop."""
    if edges is x.site:
        return x
    found = None
    if edges.op is p.WITH_LOOPS:
        args = (along(call, x, edges.args[0]), edges, build.literal(0))
        found = Value(p.EXTEND, args, edges, x.width, x.rep)
    elif edges.args[0].op.makes == "edge":
        found = call.domain.inherit(along(call, x, edges.args[0]), edges)
    if found is None:
        raise Refusal(
            f"`{call.name}` exists only along the mesh's own edges",
            "use `neighbors: edges` or `edges + self`",
        )
    return found


def _on_layer_edges(call: Call, op: Primitive) -> Value:
    mesh = mesh_of(call)
    return along(call, mesh.measure(op, mesh.edges), call.edges())


@BUILTINS.add("built-in")
def pos(call: Call) -> Value:
    """The vertex's position."""
    return mesh_of(call).pos


@BUILTINS.add("built-in")
def area(call: Call) -> Value:
    """A third of each face around the vertex."""
    return mesh_of(call).measure(AREA, call.nodes)


@BUILTINS.add("built-in")
def curvature(call: Call) -> Value:
    """The angle defect: 2 pi less the angles at the vertex, or on the boundary, pi less them."""
    return mesh_of(call).measure(CURVATURE, call.nodes)


@BUILTINS.add("built-in")
def normal(call: Call) -> Value:
    """The unit normal, a pseudovector: the faces around the vertex, weighted by area."""
    return mesh_of(call).measure(NORMAL, call.nodes, reps.vector(3, odd=True))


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
    unit = build.like(mesh_of(call).bearing(), DIRECTION, rep=reps.TANGENT)
    return along(call, unit, call.edges())


class WholeMesh(Coarsening):
    """`sum`, `mean` and `std` weigh by area."""

    def __init__(self, mesh: MeshLayout) -> None:
        super().__init__(mesh.nodes, mesh.nodes, mesh.samples)
        self.area = mesh.measure(AREA, mesh.nodes)

    def _mean(self, x: Value) -> Value:
        return Value(AREA_MEAN, (x, self.area, self.groups), self.coarse, x.width, x.rep)

    def pool(self, call: Call, x: Value, how: str) -> Value:
        if how == "mean":
            return self._mean(x)
        if how == "std":
            x = build.like(x, SHIFTED, self.groups, rep=build.unanchored(x))
            centred = build.sub(x, self._mean(x))
            return build.pointwise(pw.ROOT, self._mean(build.mul(centred, centred)))
        return super().pool(call, build.mul(x, self.area) if how == "sum" else x, how)

    def weights(self, scores: Value) -> Value:
        return build.like(scores, AREA_SOFTMAX, self.area, self.groups, rep=build.carrier([scores]))
