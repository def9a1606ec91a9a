"""What a mesh's positions decide. All but the normals follow from the edge lengths alone.

Areas and angles are taken from cross products, which thin triangles don't trouble as they do
Heron's formula and the law of cosines. Only `edge_bearings` needs an oriented manifold.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.checks import floats, require, tracing
from blueprint.runtime.core.functions import root
from blueprint.runtime.core.groups import Groups, per_row
from blueprint.runtime.core.runs import doubled
from blueprint.runtime.core.twins import transformed
from blueprint.runtime.mesh.topology import MeshEdges, fans_of, refuse_first

# A face is a sliver if its three cotangents add up to more than this, as they do once a single
# angle is below half a degree. Those of an equilateral face add up to 1.7.
SLIVER_COTANGENTS = 125


def measured(
    quantity: Callable[[MeshEdges, Tensor], Tensor], mesh: MeshEdges, pos: Tensor, nodes: Groups
) -> Tensor:
    """The quantity, worked out once for these positions unless it is to be differentiated."""
    pos = pos.squeeze(-1)
    is_varying = tracing() or transformed() or (pos.requires_grad and torch.is_grad_enabled())
    if is_varying or not pos.is_cpu:  # a device would have to be waited for, to compare them
        nodes.remember("resolved", lambda: require_resolved(mesh, pos.detach(), nodes))
        return quantity(mesh, pos).to(pos.dtype).unsqueeze(-1)
    copy, known = mesh.memo.get("geometry", (None, {}))
    # An edit through numpy leaves no trace on a tensor, so only a private copy can tell.
    if copy is None or copy.dtype != pos.dtype or not torch.equal(copy, pos):
        require_resolved(mesh, pos.detach(), nodes)
        copy, known = mesh.memo["geometry"] = pos.detach().clone(), {}
    if quantity not in known:
        known[quantity] = quantity(mesh, copy).to(pos.dtype).unsqueeze(-1)
    # It may become an output, which the caller is free to edit.
    return known[quantity].clone()


def require_resolved(mesh: MeshEdges, pos: Tensor, nodes: Groups) -> None:
    """Refuses a sample that lies so far from the origin that rounding has bent its faces."""
    if pos.dtype == torch.float64:
        return
    # Up to this many mean edge lengths away, float32 is within a few thousandths of an edge.
    reach = 4e4 if pos.dtype == torch.float32 else 64
    distances = doubled(pos).abs().amax(-1) * mesh.counts()
    lengths = mesh.sum(edge_lengths(mesh, pos))
    require(
        ~(nodes.sum(distances) > reach * nodes.sum(lengths)),
        f"pos lies too far from the origin for {pos.dtype} to hold the lengths of its edges. Keep "
        "it in float64 from the start, and then subtract its mean, or use model.double()",
    )


def rounding_of(pos: Tensor) -> float:
    """Relative to a face's squared sides, the product of two of them that counts as 0."""
    return 1e-13 if pos.dtype == torch.float64 else 3e-7


def face_sides(mesh: MeshEdges, pos: Tensor) -> tuple[Tensor, Tensor]:
    """The vector from each corner to the next, and each face's normal times twice its area."""
    corners = doubled(pos)[mesh.face]
    sides = corners.roll(-1, 0) - corners
    normals = torch.linalg.cross(sides[0], sides[1])
    # A flat face gets exactly 0, and not whatever rounding leaves after a motion.
    noise = rounding_of(pos) * sides.detach().square().sum((0, 2))
    is_flat = normals.detach().norm(dim=-1) <= noise
    return sides, normals.masked_fill(is_flat.unsqueeze(-1), 0)


def around_vertices(mesh: MeshEdges, of_corners: Tensor) -> Tensor:
    return Groups(mesh.face.flatten(), mesh.size).sum(of_corners.flatten(0, 1))


def vertex_areas(mesh: MeshEdges, pos: Tensor) -> Tensor:
    twice = root(face_sides(mesh, pos)[1].square().sum(-1))
    return around_vertices(mesh, twice.expand(3, -1)) / 6


def vertex_normals(mesh: MeshEdges, pos: Tensor) -> Tensor:
    """The faces' normals, weighted by area. Where they cancel, rounding must not pick a way."""
    total = around_vertices(mesh, face_sides(mesh, pos)[1].expand(3, -1, -1))
    length = torch.maximum(root(total.square().sum(-1)), 1e-3 * vertex_areas(mesh, pos))
    return total / length.masked_fill(length == 0, 1).unsqueeze(-1)


def edge_lengths(mesh: MeshEdges, pos: Tensor) -> Tensor:
    return root((mesh.at_j(doubled(pos)) - mesh.at_i(doubled(pos))).square().sum(-1))


def corner_legs(mesh: MeshEdges, pos: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each corner's sine and cosine, times one positive number, and the square of its far side."""
    sides, normals = face_sides(mesh, pos)
    squares = sides.square().sum(-1).roll(-1, 0)
    refuse_first(
        ~squares.isfinite().all(0),
        "pos is not finite",
        lambda f: f"pos is not finite in face {f}, whose vertices are {mesh.face[:, f].tolist()}",
    )
    twice = root(normals.square().sum(-1))
    return twice.expand(3, -1), -(sides * sides.roll(1, 0)).sum(-1), squares


def corner_angles(mesh: MeshEdges, pos: Tensor) -> Tensor:
    """A flat face has pi at its middle corner, or shares it among corners that coincide."""
    sine, cosine, squares = corner_legs(mesh, pos)
    is_flat = sine == 0
    blunt = (cosine <= rounding_of(pos) * squares.sum(0)).to(cosine.dtype)
    shares = math.pi * blunt / blunt.sum(0).clamp(min=1)
    return torch.where(is_flat, shares, torch.atan2(sine, cosine.masked_fill(is_flat, 1)))


def mollified_cotangents(squares: Tensor, strength: Tensor) -> Tensor:
    """The cotangents after each side is lengthened by `strength` times the sides' mean."""
    lengths = root(squares)
    a = lengths + strength * lengths.mean(0)
    b, c = a.roll(1, 0), a.roll(-1, 0)
    four_areas = ((a + b + c) * (b + c - a) * (c + a - b) * (a + b - c)).sqrt()
    return (b * b + c * c - a * a) / four_areas


def cotan_weights(mesh: MeshEdges, pos: Tensor) -> Tensor:
    """A sliver's cotangents grow without bound, so they come from longer sides instead.

    This is intrinsic mollification (Sharp and Crane 2020), but face by face, so that no other face
    and no other sample changes. It fades in smoothly, so rounding can't tip a face in or out.
    """
    sine, cosine, squares = corner_legs(mesh, pos)
    squares = squares.masked_fill(squares.sum(0) == 0, 1)  # a point stands for an equilateral face
    fullness = 2 * SLIVER_COTANGENTS * sine[0] / squares.sum(0)
    is_sliver = fullness < 1
    # Each branch gets harmless arguments where the other is taken, or its gradient would be NaN.
    strength = torch.where(is_sliver, (1 - fullness.square()).square(), 1)
    exact = cosine / sine.masked_fill(is_sliver, 1)
    return mesh.across(torch.where(is_sliver, mollified_cotangents(squares, strength), exact)) / 2


def angle_defects(mesh: MeshEdges, pos: Tensor) -> Tensor:
    """What the angles lack of 2 pi, or on the boundary of pi, so that Gauss-Bonnet holds.

    In general each edge that lies in n faces adds (n - 2) pi / 2 at both of its ends.
    """
    angles = corner_angles(mesh, pos).masked_fill(mesh.collapsed, 0)
    faces = mesh.across(torch.ones_like(angles))
    flat = math.pi * (2 + mesh.sum((faces / 2 - 1).masked_fill(faces == 0, 0)))
    return (flat - around_vertices(mesh, angles)).masked_fill(mesh.sum(faces) == 0, 0)


def edge_bearings(mesh: MeshEdges, pos: Tensor) -> Tensor:
    """Each neighbour's angle, anticlockwise from the lowest-numbered one.

    Angles around an interior vertex are scaled to add up to 2 pi. On the boundary they stay.
    """
    fans = fans_of(mesh)
    angles = corner_angles(mesh, pos).flatten()
    steps = angles.new_zeros(mesh.rows).scatter(0, mesh.closes.flatten(), angles)
    total = mesh.sum(steps)
    total = total.masked_fill(fans.on_boundary | (total == 0), 2 * math.pi)
    running = steps.masked_fill(fans.starts, 0)
    for hop in fans.hops:
        running = running + running[hop]
    return (running - running[fans.lowest]) * (2 * math.pi / mesh.spread(total))


def in_gauge(bearings: Tensor, mesh: MeshEdges, gauge: Any) -> Tensor:
    if gauge is None:
        return bearings
    return bearings - mesh.at_i(floats(gauge, "gauge", (mesh.size,), bearings)).unsqueeze(-1)


def transport_angles(bearings: Tensor, mesh: MeshEdges) -> Tensor:
    """What carries j's frame to i's: a tangent keeps its angle to the edge between them."""
    return bearings - bearings[fans_of(mesh).reverse] + math.pi


def mean_by_area(x: Tensor, area: Tensor, nodes: Groups) -> Tensor:
    """A sample that has no area weighs its vertices alike, so a position stays a position."""
    weight = area.masked_fill(nodes.spread(nodes.sum(area)) == 0, 1)
    share = weight / nodes.spread(nodes.sum(weight))
    return nodes.sum(x * per_row(share[:, 0], x))


def softmax_by_area(scores: Tensor, area: Tensor, nodes: Groups) -> Tensor:
    """A density, whose sum by area is 1."""
    area = per_row(area[:, 0], scores)
    heights = nodes.softmax(scores.masked_fill(area == 0, torch.finfo(scores.dtype).min))
    total = nodes.sum(heights * area)
    return heights / nodes.spread(total.masked_fill(total == 0, 1))
