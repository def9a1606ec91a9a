"""Tangents between vertices: `transport`, `rot90`, `kernel` and `conv`."""

from __future__ import annotations

from blueprint.domains.mesh import operations as m
from blueprint.domains.mesh.geometry import along, mesh_of
from blueprint.domains.points import Points
from blueprint.frontend.diagnostics import Refusal
from blueprint.frontend.syntax.tree import Expr
from blueprint.groups.intertwiners import intertwiners
from blueprint.groups.orthogonal import TANGENT
from blueprint.groups.representations import SCALAR, Rep
from blueprint.ir import build, ops
from blueprint.ir.graph import Tensor, Value
from blueprint.ir.ops.base import numeric
from blueprint.ir.patterns import end_of
from blueprint.library.channels import require_divisible
from blueprint.library.equivariant import side_by_side
from blueprint.library.learned import warn_of_split_groups
from blueprint.library.table import Call, Count, Flag, Table

FUNCTIONS = Table(Points.functions)

# A turn between two frames. Turning all frames together leaves it alone.
_TURN = Rep("turn", "transport", 2)


def _require_tangent(call: Call, v: Value) -> None:
    if v.rep.group != "gauge":
        raise Refusal(f"{call.name} takes a tangent, not {v.tensor}")


def _transported(call: Call, v: Value) -> Value:
    """The cosine times v, plus the sine times v turned by a right angle."""
    assert v.site is not None
    mesh = mesh_of(call)
    angle = along(call, m.TransportAngle()(mesh.bearing(), mesh.edges), v.site)
    maps = enumerate(intertwiners((TANGENT,), TANGENT))
    turn = tuple(((n, *index), number) for n, entries in maps for index, number in entries)
    return m.Transport(turn, TANGENT, keeps_lengths=True)(m.Harmonic(1, _TURN)(angle), v)


def _is_in_senders_frame(x: Value) -> bool:
    while x.place == "edge" and x.rep.group == "gauge" and not isinstance(x.op, m.Transport):
        tangents = [arg for arg in x.args if arg.rep.group == "gauge"]
        if end_of(x) or not tangents:
            return end_of(x) == "j"
        x = tangents[0]
    return False


def _require_on_edges(call: Call, x: Value) -> Value:
    if x.place == "node":
        arguments = "h_j, n" if call.name == "kernel" else "h_j"
        raise Refusal(
            f"{call.name} takes what a neighbour sends, and this value is per node",
            f"read it at the sender, as in {call.name}({arguments})",
        )
    return x if x.place == "edge" else build.to_site(x, call.edges())


@FUNCTIONS.add("geometry")
def transport(call: Call, v: Value) -> Value:
    """A neighbour's tangent in i's frame, carried so that it keeps its angle to their edge."""
    _require_tangent(call, v)
    return _transported(call, _require_on_edges(call, v))


@FUNCTIONS.add("geometry")
def rot90(call: Call, v: Value) -> Value:
    """A tangent, turned anticlockwise by a right angle."""
    _require_tangent(call, v)
    _, quarter_turn = intertwiners((TANGENT,), TANGENT)
    return ops.Contract(quarter_turn, TANGENT, keeps_lengths=True)(v)


def _may_have_loops(edges: Value) -> bool:
    source = edges.args[0]
    return edges.relation.has_loops or (source.is_edge_set and _may_have_loops(source))


def _basis(call: Call, x: Value, given: Rep, wanted: Rep) -> list[Value]:
    """Every map of x that commutes with each change of frame, for neighbours and then for loops.

    On an edge a map may read the direction, and any power of it. On a loop it has x alone.
    """
    edges = x.site
    assert edges is not None
    mesh, on_loops = mesh_of(call), m.OnLoops()(edges)
    directions = [along(call, mesh.harmonic(times), edges) for times in (1, 2)]
    if not _may_have_loops(edges):
        if given == wanted == SCALAR:
            return [x]
        readable = [build.literal(1), *directions]
    else:
        readable = [build.sub(1, on_loops), *directions, on_loops]
    if given == wanted == SCALAR:
        return [build.mul(factor, x) for factor in readable if not factor.rep.has_components]
    return [
        ops.Contract(coefficients, wanted, keeps_lengths=True)(factor, x)
        for factor in readable
        for coefficients in intertwiners((factor.rep, given), wanted)
    ]


def _features(call: Call, x: Value, wanted: Tensor, groups: int) -> Value:
    """The kernel's basis applied to an edge value, for a `linear` to mix."""
    has_frame = numeric(x).rep.group == "gauge"
    # Vectors in space have no frame, so a kernel mixes their channels as it would scalars.
    is_frameless = x.rep.has_components and not has_frame
    rep = SCALAR if is_frameless and wanted.rep != TANGENT else wanted.rep
    if rep not in (SCALAR, TANGENT) or wanted.categories or (is_frameless and rep == TANGENT):
        raise Refusal(
            f"no kernel on a mesh maps a {x.tensor.kind} to a {wanted.kind}",
            "it maps between scalars and tangents: ask for n or tangent(n)",
        )
    given = TANGENT if has_frame else SCALAR
    parts = _basis(call, _transported(call, x) if _is_in_senders_frame(x) else x, given, rep)
    weights = "1 weight" if len(parts) == 1 else f"{len(parts)} weights"
    call.note(f"maps {given} to {rep}, with {weights} for a channel pair")
    return side_by_side(parts, groups)


@FUNCTIONS.add("learned")
def kernel(call: Call, x: Value, n: Expr, *, groups: Count = 1) -> Value:
    """The general gauge-equivariant map of x_j to n scalars or `tangent(n)`, with transport."""
    wanted = call.type(n)
    require_divisible(x.width, groups, "groups")
    features = _features(call, _require_on_edges(call, x), wanted, groups)
    return call.invoke("linear", features, wanted.width, bias=False, groups=groups)


@FUNCTIONS.add("learned")
def conv(
    call: Call,
    x: Value,
    n: Expr,
    size: Count = 3,
    *,
    bias: Flag | None = None,
    groups: Count = 1,
    dilation: Count = 1,
) -> Value:
    """The mean of `kernel(x_j, n)` over `edges + self`, plus a bias if the result is scalar."""
    if (size, dilation) != (3, 1):
        raise Refusal(
            "on a mesh, conv reaches one ring of neighbours",
            "leave out `size` and `dilation`, and repeat the layer to reach further",
        )
    wanted = call.type(n)
    require_divisible(x.width, groups, "groups")
    warn_of_split_groups(call, x, groups)
    edges = call.site(ops.WithLoops()(call.edge_set("edges")))
    at_j = build.gather(build.to_site(x, call.nodes), edges, "j")
    mean = build.reduce(_features(call, at_j, wanted, groups), edges, "mean")
    return call.invoke("linear", mean, wanted.width, bias=bias, groups=groups)
