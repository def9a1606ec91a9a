"""Random edge lists, within one node set or between two."""

from __future__ import annotations

import torch
from torch import Tensor

from blueprint.ir.declarations import OWN, Field
from blueprint.testing.choices import Choices
from blueprint.testing.worlds.bounds import Bounds
from blueprint.testing.worlds.shapes import Shape


def _random_edges(choices: Choices, counts: Tensor, bounds: Bounds) -> Tensor:
    """Directed, with loops, repeats and lone nodes."""
    count = choices.integer(0, 4 * int(counts.max()))
    has_hub = bounds.large and choices.flag()
    choices.reseed()
    edges = choices.below(counts, count, 2).T
    if has_hub:
        edges[1, ::2] = 0
    return edges


def _edges_with_hub(choices: Choices, counts: Tensor) -> Tensor:
    """One node both sends to and hears from many."""
    choices.reseed()
    nodes = int(counts.min())
    members = choices.shuffled(nodes)[: choices.style.hub + 1]
    spokes = torch.stack([members[1:], members[0].expand(len(members) - 1)])
    return torch.cat([choices.below(counts[:, None], 2, 2 * nodes), spokes, spokes.flip(0)], 1)


def draw_edges(
    choices: Choices, listing: Field, counts: Tensor, bounds: Bounds, shape: Shape | None
) -> Tensor:
    """Sorted by receiver, as some layers demand. `counts` is of senders and of receivers."""
    if not counts.all():
        return torch.zeros(2, 0, dtype=torch.long)
    if shape and listing.ends == (OWN, OWN):
        edges = shape.bonds(shells=choices.pick((1, 1, 2, 3)))
    elif choices.style.nodes:
        edges = _edges_with_hub(choices, counts)
    else:
        edges = _random_edges(choices, counts, bounds)
    if not bounds.strict:
        # Of two loops on one node, PyTorch Geometric keeps whichever is listed last.
        is_loop = edges[0] == edges[1]
        edges = torch.cat([edges[:, ~is_loop], edges[0, is_loop].unique().expand(2, -1)], 1)
    return edges[:, edges[1].argsort(stable=True)]
