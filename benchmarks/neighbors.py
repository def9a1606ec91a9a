"""`radius` and `knn` against scipy's cKDTree, on uniform points in a cube, or against vesin.

Blueprint's time is a whole model call that gives each node's degree: checks, search, and both
directions of every edge, in order. scipy's is the tree and its fastest query.
"""

import argparse
import math
from functools import partial

import ase.build
import torch
from scipy.spatial import cKDTree

import blueprint
from benchmarks.measure import measure, print_table, race

NEIGHBORS = 30


def degrees(neighbors, *claims):
    return {
        "domain": "graph",
        "symmetry": ["permutation", "E(3)", *claims],
        "inputs": {"pos": "position"},
        "layers": [{"neighbors": neighbors, "update": "degree"}],
        "outputs": {"h": "scalar"},
    }


def in_crystals():
    """Silicon within 5 Å. vesin gives the same lists: both atoms of each pair, and the image."""
    import vesin

    model, rows = blueprint.build(degrees("radius(pos, 5)", "lattice")), []
    for cells in (3, 6, 14):
        atoms = ase.build.bulk("Si", cubic=True).repeat(cells)
        atoms.rattle(0.05)
        pos, cell = torch.tensor(atoms.positions).float(), torch.tensor(atoms.cell.array).float()
        peer = vesin.NeighborList(cutoff=5, full_list=True)
        steps = {
            "vesin": partial(peer.compute, atoms.positions, atoms.cell.array, True, "ijS"),
            "ours": partial(model, pos, cell=cell),
        }
        assert len(steps["vesin"]()[0]) == steps["ours"]().sum()
        theirs, ours = race(steps, 1).values()
        rows.append(
            [f"{len(atoms):,}", f"{1e3 * theirs:.2f}", f"{1e3 * ours:.2f}", f"{theirs / ours:.2f}x"]
        )
    print_table(["atoms", "vesin (ms)", "Blueprint (ms)", "speed"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=100_000)
    parser.add_argument(
        "--crystals", action="store_true", help="race vesin, which must be installed"
    )
    options = parser.parse_args()
    if options.crystals:
        return in_crystals()
    points = options.points
    pos = torch.rand(points, 3, generator=torch.Generator().manual_seed(0))
    r = float(f"{(NEIGHBORS / points * 3 / (4 * math.pi)) ** (1 / 3):.3g}")
    threads, array = torch.get_num_threads(), pos.numpy()
    peers = {
        f"radius(pos, {r})": lambda: cKDTree(array).query_pairs(r, output_type="ndarray"),
        f"knn(pos, {NEIGHBORS})": lambda: cKDTree(array).query(
            array, NEIGHBORS + 1, workers=threads
        ),
    }
    rows = []
    for neighbors, peer in peers.items():
        models = {x: blueprint.build(degrees(neighbors), backend=x) for x in ("native", "torch")}
        edges = int(models["native"](pos).sum())
        steps = {"cKDTree": peer} | {name: partial(x, pos) for name, x in models.items()}
        results = measure(steps)
        for name, x in results.items():
            ratio = x.seconds / results["cKDTree"].seconds
            figures = [f"{1000 * x.seconds:.0f}", f"{ratio:.2f}", f"{x.megabytes:.0f}"]
            rows.append([f"`{neighbors}`", f"{edges:,}", name, *figures])
    print(f"{points:,} points, {threads} threads\n")
    print_table(["search", "edges", "by", "ms", "time / cKDTree's", "peak MB"], rows)


if __name__ == "__main__":
    main()
