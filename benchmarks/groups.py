"""Layers under a finite group. `python -m benchmarks.groups` times their building."""

import math
import time

import torch
from torch import nn

import blueprint
from benchmarks.contest import Contest, Peer
from benchmarks.measure import print_table


def symmetric(n):
    return [[2, 1, *range(3, n + 1)], [*range(2, n + 1), 1]]


def dihedral(n):
    cos, sin = math.cos(2 * math.pi / n), math.sin(2 * math.pi / n)
    return [[[cos, -sin], [sin, cos]], [[1, 0], [0, -1]]]


def policy(generators, fields):
    return {
        "domain": "graph",
        "symmetry": "G",
        "groups": {"G": {"joints": generators}},
        "inputs": {"x": "joints(4)"},
        "layers": [{"update": f"mlp(x, regular({fields}), regular({fields}), joints(1))"}],
        "outputs": {"h": "joints(1)"},
    }


def contests(options):
    """The peer is a plain MLP of the expanded width, which is how a layer library runs it."""
    for n, fields in ((2, 128), (5, 16)):
        width = math.factorial(n) * fields
        peer = nn.Sequential(
            *(nn.Flatten(), nn.Linear(4 * n, width), nn.ReLU()),
            *(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, n)),
        )
        title, calls = f"S{n} MLP, width {width:,}", [(torch.randn(256, 4, n),)]
        yield Contest(title, policy(symmetric(n), fields), {"torch.nn": Peer(peer)}, calls)


def main():
    blueprint.build(policy(symmetric(2), 1))  # the first one imports what it needs
    groups = {"S5": symmetric(5), "D60, by matrices": dihedral(60), "D512": dihedral(512)}
    rows = []
    for name, generators in groups.items():
        start = time.perf_counter()
        blueprint.build(policy(generators, 64))
        rows.append([name, f"{time.perf_counter() - start:.2f}"])
    print_table(["an MLP of 64 regular fields", "seconds to build"], rows)


if __name__ == "__main__":
    main()
