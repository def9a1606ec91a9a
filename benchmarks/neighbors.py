"""`radius` and `knn` against scipy's cKDTree, on uniform points in a cube.

Blueprint's time is a whole model call that gives each node's degree: checks, search, and both
directions of every edge, in order. scipy's is the tree and its fastest query.
"""

import argparse
import math
from functools import partial

import torch
from scipy.spatial import cKDTree

import blueprint
from benchmarks.measure import measure, print_table

NEIGHBORS = 30


def degrees(neighbors):
    return {
        "domain": "graph",
        "symmetry": ["permutation", "E(3)"],
        "inputs": {"pos": "position"},
        "layers": [{"neighbors": neighbors, "update": "degree"}],
        "outputs": {"h": "scalar"},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=100_000)
    points = parser.parse_args().points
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
