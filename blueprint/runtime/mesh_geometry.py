"""What a mesh's positions decide. All but the normals follow from the edge lengths alone.

Areas and angles are taken from cross products, which thin triangles don't trouble as they do
Heron's formula and the law of cosines.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.checks import floats, tracing
from blueprint.runtime.functions import root
from blueprint.runtime.groups import Groups, per_row
from blueprint.runtime.mesh import MeshEdges, fans_of, refuse_first
from blueprint.runtime.twins import transformed


def measured(
    quantity: Callable[[MeshEdges, Tensor], Tensor], mesh: MeshEdges, pos: Tensor
) -> Tensor:
    """The quantity, worked out once for these positions unless it is to be differentiated."""
    pos = pos.squeeze(-1)
    if tracing() or transformed() or (pos.requires_grad and torch.is_grad_enabled()):
        return quantity(mesh, pos).to(pos.dtype).unsqueeze(-1)
    copy, known = mesh.memo.get("geometry", (None, {}))
    # An edit through numpy leaves no trace on a tensor, so only a private copy can tell.
    if copy is None or copy.dtype != pos.dtype or not torch.equal(copy, pos):
        copy, known = mesh.memo["geometry"] = pos.detach().clone(), {}
    if quantity not in known:
        known[quantity] = quantity(mesh, copy).to(pos.dtype).unsqueeze(-1)
    # It may become an output, which the caller is free to edit.
    return known[quantity].clone()


def precise(pos: Tensor) -> Tensor:
    return pos.float() if pos.device.type == "mps" else pos.double()


def face_sides(mesh: MeshEdges, pos: Tensor) -> tuple[Tensor, Tensor]:
    """The vector from each corner to the next, and each face's normal times twice its area."""
    corners = precise(pos)[mesh.face]
    sides = corners.roll(-1, 0) - corners
    normals = torch.linalg.cross(sides[0], sides[1])
    # A flat face gets exactly 0, and not whatever rounding leaves after a motion.
    rounding = 1e-13 if pos.dtype == torch.float64 else 3e-7
    is_flat = normals.detach().norm(dim=-1) <= rounding * sides.detach().square().sum((0, 2))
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
    return root((mesh.at_j(precise(pos)) - mesh.at_i(precise(pos))).square().sum(-1))


def corner_legs(mesh: MeshEdges, pos: Tensor) -> tuple[Tensor, Tensor]:
    """The sine and the cosine of each corner, times one positive number."""
    sides, normals = face_sides(mesh, pos)
    twice = root(normals.square().sum(-1))

    def describe(f: int) -> str:
        fault = "is flat" if sides[:, f].isfinite().all() else "has a pos that is not finite"
        return f"face {f} {fault}, so it has no angles: its vertices are {mesh.face[:, f].tolist()}"

    refuse_first(~(twice > 0), "face has a flat triangle", describe)
    return twice.expand(3, -1), -(sides * sides.roll(1, 0)).sum(-1)


def cotan_weights(mesh: MeshEdges, pos: Tensor) -> Tensor:
    reverse = fans_of(mesh).reverse
    sine, cosine = corner_legs(mesh, pos)
    opposite = mesh.opens.roll(-1, 0).flatten()
    halves = sine.new_zeros(mesh.rows).scatter(0, opposite, (cosine / sine).flatten() / 2)
    return halves + halves[reverse]


def angle_defects(mesh: MeshEdges, pos: Tensor) -> Tensor:
    """What the angles lack of 2 pi, or on the boundary of pi, so that Gauss-Bonnet holds."""
    on_boundary = fans_of(mesh).on_boundary
    total = around_vertices(mesh, torch.atan2(*corner_legs(mesh, pos)))
    flat = math.pi * (2 - on_boundary.to(total.dtype))
    return (flat - total).masked_fill(mesh.counts() == 0, 0)


def edge_bearings(mesh: MeshEdges, pos: Tensor) -> Tensor:
    """Each neighbour's angle, anticlockwise from the lowest-numbered one.

    Angles around an interior vertex are scaled to add up to 2 pi. On the boundary they stay.
    """
    fans = fans_of(mesh)
    angles = torch.atan2(*corner_legs(mesh, pos)).flatten()
    steps = angles.new_zeros(mesh.rows).scatter(0, mesh.closes.flatten(), angles)
    total = mesh.sum(steps).masked_fill(fans.on_boundary, 2 * math.pi)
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
