"""For each domain, its inputs and how its groups act on them. No rule here is the checker's."""

from __future__ import annotations

from blueprint.testing.worlds.base import World
from blueprint.testing.worlds.graph import Graphs
from blueprint.testing.worlds.grid import Grids
from blueprint.testing.worlds.mesh import Meshes
from blueprint.testing.worlds.sequence import Sequences
from blueprint.testing.worlds.set import Sets
from blueprint.testing.worlds.sphere import Spheres

WORLDS: dict[str, type[World]] = {
    "graph": Graphs,
    "set": Sets,
    "sequence": Sequences,
    "grid": Grids,
    "sphere": Spheres,
    "mesh": Meshes,
}
