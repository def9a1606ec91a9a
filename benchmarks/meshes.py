"""The geometry of a large mesh, beside trimesh and PyTorch Geometric.

python -m benchmarks.meshes
"""

import argparse
import math
from functools import partial

import torch
import trimesh
from torch_geometric.utils import get_mesh_laplacian

import blueprint
from benchmarks.measure import print_table, race


def torus(vertices):
    """Numbered at random, so that nothing gains from the order in which it was made."""
    side = math.ceil(math.sqrt(vertices))
    steps = torch.arange(side) * 2 * math.pi / side
    u, v = torch.cartesian_prod(steps, steps).T
    pos = torch.stack([(2 + v.cos()) * u.cos(), (2 + v.cos()) * u.sin(), v.sin()], 1)
    a = torch.arange(side * side).view(side, side)
    b, c, d = a.roll(-1, 0), a.roll((-1, -1), (0, 1)), a.roll(-1, 1)
    face = torch.cat([torch.stack(corners).flatten(1) for corners in ((a, b, c), (a, c, d))], 1)
    order = torch.randperm(len(pos))
    return pos[order], order.argsort()[face]


def model_of(formula):
    layers, outputs = [{"update": [{"v": "sum(direction)"}, formula]}], {"h": "scalar"}
    spec = {
        "domain": "mesh",
        "symmetry": "none",
        "inputs": {},
        "layers": layers,
        "outputs": outputs,
    }
    return blueprint.build(spec, backend="torch")


def with_trimesh(pos, face):
    mesh = trimesh.Trimesh(pos.numpy(), face.T.numpy(), process=False)
    return mesh.vertex_defects, mesh.vertex_normals, mesh.edges_unique_length


ROWS = [
    ("cotan", "sum(cotan)", "PyG `get_mesh_laplacian`", get_mesh_laplacian),
    (
        "curvature, normal, length",
        "curvature + norm(normal) + sum(length)",
        "trimesh",
        with_trimesh,
    ),
    (
        "every built-in, and transport",
        "area + curvature + norm(normal) + sum(cotan * length) + norm(sum(transport(v_j)))",
        "",
        None,
    ),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vertices", type=int, default=100_000)
    pos, face = torus(parser.parse_args().vertices)
    rows = []
    for title, formula, peer_name, peer in ROWS:
        model = model_of(formula)

        def first_call(model=model):
            # A face order that no earlier call has seen, so nothing is remembered.
            model(pos, face.roll(int(torch.randint(1, face.shape[1], ())), 1))

        again = race({"again": partial(model, pos, face)}, 0)["again"]
        steps = {"first": first_call}
        steps |= {"peer": partial(peer, pos, face)} if peer else {}
        first, *seconds = race(steps, 0).values()
        beside = ["", ""]
        if peer:
            beside = [f"{peer_name}: {1000 * seconds[0]:.0f}", f"{seconds[0] / first:.1f}x"]
        rows.append([title, f"{1000 * first:.0f}", f"{1000 * again:.0f}", *beside])
    print(f"{len(pos):,} vertices, {face.shape[1]:,} faces, {torch.get_num_threads()} threads\n")
    print_table(["values", "first call, ms", "later calls, ms", "peer, ms", "peer / first"], rows)


if __name__ == "__main__":
    main()
