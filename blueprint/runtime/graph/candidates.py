"""Which of a block's candidates are neighbours of its queries.

A block is `queries`, [batch, m], and `candidates`, [batch, n]. Both number points, and -1 pads.
"""

import torch
from torch import Tensor

from blueprint.runtime.core.groups import Groups

# A distance within this factor of the k-th is tied with it.
KNN_TIE = 1 + 1e-5
DISTANCES_AT_ONCE = 2**19
DEVICE_DISTANCES_AT_ONCE = 2**24


def separation(points: Tensor, i: Tensor, j: Tensor) -> Tensor:
    return (points.index_select(0, i) - points.index_select(0, j)).square().sum(1).sqrt()


def within_reach(distance: Tensor, receivers: Groups, r: float, k: int) -> Tensor:
    """Which candidates are neighbours: those closer than r, or if k is given, the k nearest."""
    if not k:
        return distance < r
    longest = receivers.longest()
    if torch.compiler.is_compiling():
        torch._check(longest > 0)
    table = distance.new_full((receivers.size, longest + k), torch.inf)
    table = table.index_put((receivers.index, receivers.rank()), distance)
    return distance <= receivers.spread(table.topk(k, largest=False).values[:, -1]) * KNN_TIE


def rough_squares(
    points: Tensor, queries: Tensor, candidates: Tensor, r: float, k: int
) -> tuple[Tensor, Tensor]:
    """The squared distances, and for each query a limit that no neighbour's is above."""
    centre = points[queries[:, :1]]
    a = (points[queries] - centre).masked_fill(queries[..., None] < 0, 0)
    b = (points[candidates] - centre).masked_fill(candidates[..., None] < 0, 0)
    a_squared, b_squared = a.square().sum(-1, keepdim=True), b.square().sum(-1)[:, None]
    # A matrix product rounds too coarsely to decide, so it only rules out the clearly distant.
    rounding = 4 * (points.shape[1] + 4) * torch.finfo(points.dtype).eps
    slack = rounding * (a_squared + b_squared.amax(-1, keepdim=True))
    offsets = b_squared.masked_fill(candidates[:, None] < 0, torch.inf)
    squares = torch.baddbmm(offsets, a, b.mT, alpha=-2).add_(a_squared)
    limit = r * r + slack
    if 0 < k < squares.shape[-1]:
        nearest = squares.topk(k + 1, largest=False, sorted=False).values  # itself among them
        limit = (nearest.amax(-1, keepdim=True) + slack) * KNN_TIE**2 + slack
    return squares, limit.clamp(max=torch.finfo(limit.dtype).max)


def are_neighbors(points: Tensor, i: Tensor, j: Tensor, rows: Groups, r: float, k: int) -> Tensor:
    """Decides on each pair, by its exact distance. `rows` groups the pairs by their query."""
    at_once = DISTANCES_AT_ONCE if points.is_cpu else DEVICE_DISTANCES_AT_ONCE
    step = max(1, at_once // points.shape[1])
    parts = zip(i.split(step), j.split(step), strict=True)
    distance = torch.cat([separation(points, at_i, at_j) for at_i, at_j in parts])
    return within_reach(distance, rows, r, k)


def pairs_among(points: Tensor, queries: Tensor, candidates: Tensor, r: float, k: int) -> Tensor:
    """A block's edges, each as i * nodes + j."""
    squares, limit = rough_squares(points, queries, candidates, r, k)
    block, row, column = (squares <= limit).nonzero().unbind(1)
    i, j = queries[block, row], candidates[block, column]
    real = ((i >= 0) & (i != j)).nonzero()[:, 0]
    i, j, row = i[real], j[real], (block * queries.shape[1] + row)[real]
    return (i * len(points) + j)[are_neighbors(points, i, j, Groups(row, queries.numel()), r, k)]
