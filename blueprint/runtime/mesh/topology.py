"""A mesh's edges, and the order in which they lie around each vertex."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.checks import (
    below,
    can_remember,
    integers,
    require,
    require_tensor,
    tracing,
)
from blueprint.runtime.core.groups import Groups
from blueprint.runtime.core.memory import RECENT, remembered
from blueprint.runtime.core.nodes import Nodes, batched_nodes
from blueprint.runtime.core.waiting import places_of, read_now, when_read
from blueprint.runtime.graph.edges import Edges


def refuse_first(bad: Tensor, summary: str, describe: Callable[[int], str]) -> None:
    """Raises if any entry is true. Unless it is traced, `describe` words the first of them."""
    if tracing():
        require(~bad, summary)
        return
    values = torch.func.debug_unwrap(bad)  # under vmap, this reads the whole batch

    def complaint(is_bad: int) -> str | None:
        if not is_bad:
            return None
        return describe(int(bad.nonzero()[0])) if values is bad else summary

    when_read(values.any(), complaint)


class MeshEdges(Edges):
    """Both directions of every side of a face, sorted by receiver and then by sender.

    Going anticlockwise, the corner `face[k, f]` lies between the edges `opens[k, f]` and
    `closes[k, f]` of its vertex. A face that repeats a vertex is `collapsed`. It adds no loop, and
    has `rows`, which numbers no edge, in the place of one.
    """

    def __init__(self, face: Tensor, size: int) -> None:
        self.face = face
        pairs = face * size + torch.stack([face.roll(-1, 0), face.roll(1, 0)])
        pairs, numbers = pairs.unique(return_inverse=True)
        sender, receiver = pairs % max(size, 1), pairs // max(size, 1)
        real = sender != receiver
        numbers = torch.where(real, real.cumsum(0) - 1, real.sum())[numbers]
        self.opens, self.closes = numbers[0], numbers[1]
        self.collapsed = (face == face.roll(1, 0)).any(0)
        kept = places_of(real)
        super().__init__(sender[kept], receiver[kept], size)

    def across(self, of_corners: Tensor) -> Tensor:
        """For each edge, the sum over the corners that face it, in any number of faces."""
        terms = of_corners.masked_fill(self.collapsed, 0).flatten()
        total = terms.new_zeros(self.rows + 1)
        for opposite in (self.opens.roll(-1, 0), self.closes.roll(1, 0)):
            total = total.scatter_add(0, opposite.flatten(), terms)
        return total[: self.rows]


class Fans:
    """How the corners follow one another around each vertex of an oriented manifold."""

    def __init__(self, mesh: MeshEdges) -> None:
        self.mesh, face = mesh, mesh.face
        refuse_first(
            mesh.collapsed,
            "face repeats a vertex",
            lambda f: f"face {f} is flat: it repeats a vertex, {face[:, f].tolist()}",
        )
        rounds = 20 if tracing() else mesh.longest().bit_length()
        read_now()  # a collapsed face has numbers that are no edge's
        opens, closes = mesh.opens.flatten(), mesh.closes.flatten()
        opened, closed = (
            torch.zeros_like(mesh.index).scatter_add(0, x, torch.ones_like(x))
            for x in (opens, closes)
        )
        refuse_first((opened > 1) | (closed > 1), "face is no oriented manifold", self.edge_fault)
        own = torch.arange(mesh.rows, device=face.device)
        back = mesh.closes.roll(-1, 0).flatten()
        self.reverse = own.scatter(0, opens, back).scatter(0, back, opens)
        self.lowest = mesh.spread(mesh.counts().cumsum(0) - mesh.counts())
        self.on_boundary = mesh.sum(1 - closed) > 0
        # A boundary fan starts at its boundary edge. A closed one is cut at its lowest neighbour.
        self.starts = (closed == 0) | ((own == self.lowest) & ~mesh.spread(self.on_boundary))
        # `hops[k]` goes back 2^k edges, or to the start, so a running sum takes few steps.
        hop = torch.where(self.starts, own, own.scatter(0, closes, opens))
        self.hops = []
        for _ in range(rounds):
            self.hops.append(hop)
            hop = hop[hop]
        refuse_first(
            hop != hop[self.lowest],
            "face is no manifold",
            lambda e: (
                f"face is no manifold at vertex {int(mesh.index[e])}: "
                "its faces form separate fans that touch only there"
            ),
        )
        read_now()  # faulty fans must not be remembered

    def edge_fault(self, e: int) -> str:
        mesh = self.mesh
        edge = f"the edge ({int(mesh.index[e])}, {int(mesh.sender[e])})"
        faces = ((mesh.opens == e) | (mesh.closes == e)).any(0).nonzero()[:, 0].tolist()
        if len(faces) > 2:
            return f"face is no manifold at {edge}: it lies in {len(faces)} faces, {faces[:8]}"
        return (
            f"face is not oriented at {edge}: faces {faces[0]} and {faces[1]} run along it the "
            "same way, so one of them must be flipped"
        )


def fans_of(mesh: MeshEdges) -> Fans:
    return mesh.remember("fans", lambda: Fans(mesh))


def remembered_mesh(face: Tensor, size: int) -> MeshEdges:
    """The mesh of an earlier call if its faces are the same, with all that was derived from it."""
    corners = remembered(
        "meshes", lambda x: Groups(below(x, "face", size).flatten(), size), face, size, 32
    )
    read_now()  # on a device, this tells whether they are
    mesh = corners.remember("mesh", lambda: MeshEdges(corners.index.view(face.shape), size))
    if can_remember():
        # Beside the newest mesh, keep only as many as have 250,000 faces in all.
        recent = RECENT.get("meshes", [])
        while sum(faces.shape[1] for _, faces, _ in recent[1:]) > 250_000:
            recent = RECENT["meshes"] = recent[:-1]
    return mesh


def mesh_vertices(pos: Any, batch: Any, num_samples: Any) -> Nodes:
    """`pos` counts the vertices, so a wrong one must be named before other arguments disagree."""
    shape = require_tensor(pos, "pos").shape
    if not pos.is_floating_point():
        raise ValueError(
            f"pos must hold floating-point numbers, but is {pos.dtype} of shape {list(shape)}. "
            "Are pos and face swapped? pos comes first"
        )
    if len(shape) != 2 or shape[1] != 3:
        raise ValueError(f"pos must have shape [vertices, 3], but has {list(shape)}")
    return batched_nodes(pos, "pos", 2, batch, num_samples)


def mesh_edges(face: Any, nodes: Nodes) -> MeshEdges:
    mesh = remembered_mesh(integers(face, "face", (3, "faces")), nodes.rows)
    if not hasattr(nodes, "shape"):  # else there is one sample
        samples = nodes.index[mesh.face]
        refuse_first(
            (samples != samples[0]).any(0),
            "face joins vertices that batch puts in different samples",
            lambda f: f"face {f} joins vertices that batch puts in different samples",
        )
    return mesh
