"""`radius` and `knn` in plain torch: any dimension, any device, memory linear in the edges."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from blueprint.runtime.core.checks import require, tracing
from blueprint.runtime.core.groups import Groups
from blueprint.runtime.core.internals import as_list, exporting
from blueprint.runtime.core.nodes import Nodes
from blueprint.runtime.graph.edges import Edges, all_pairs

# A distance within this factor of the k-th is tied with it.
KNN_TIE = 1 + 1e-5
DISTANCES_AT_ONCE = 2**19
LARGEST_UNSPLIT_SAMPLE = 1024


def searched_points(x: Tensor) -> Tensor:
    return x.detach().flatten(1).to(torch.float32 if x.is_mps else torch.float64)


def require_searchable(points: Tensor, name: str, k: int) -> None:
    largest = torch.finfo(points.dtype).max ** 0.5 / 1e4  # whose squares still add up
    require(points.abs() < largest, f"{name} must be finite for {'knn' if k else 'radius'}")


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


def pairs_among(points: Tensor, queries: Tensor, candidates: Tensor, r: float, k: int) -> Tensor:
    """The edges from `candidates[b]` to `queries[b]`, each as i * nodes + j. -1 is padding."""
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
    limit = limit.clamp(max=torch.finfo(limit.dtype).max)
    block, row, column = (squares <= limit).nonzero().unbind(1)
    i, j = queries[block, row], candidates[block, column]
    real = ((i >= 0) & (i != j)).nonzero()[:, 0]
    i, j, row = i[real], j[real], (block * queries.shape[1] + row)[real]
    step = max(1, DISTANCES_AT_ONCE // points.shape[1])
    parts = zip(i.split(step), j.split(step), strict=True)
    distance = torch.cat([separation(points, at_i, at_j) for at_i, at_j in parts])
    return (i * len(points) + j)[within_reach(distance, Groups(row, queries.numel()), r, k)]


def compact_cells(points: Tensor, members: Tensor, most: int) -> list[Tensor]:
    """The members, halved across their longest side until no part has more than `most`."""
    if len(members) <= most:
        return [members]
    own = points[members]
    order = own[:, (own.amax(0) - own.amin(0)).argmax()].argsort()
    return [x for half in members[order].chunk(2) for x in compact_cells(points, half, most)]


def cell_blocks(
    points: Tensor, members: Tensor, r: float, k: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """One large sample, as cells with the points that are near enough to reach into each."""
    cells = compact_cells(points, members, max(256, 2 * k + 2))
    lows = torch.stack([points[cell].amin(0) for cell in cells])
    highs = torch.stack([points[cell].amax(0) for cell in cells])
    for cell, low, high in zip(cells, lows, highs, strict=True):
        reach = r
        if 0 < k < len(cell):
            own = points[cell]
            inside = torch.cdist(own, own, compute_mode="donot_use_mm_for_euclid_dist")
            reach = float(inside.kthvalue(k + 1).values.max())
        reach *= KNN_TIE**2
        gaps = torch.maximum(lows - high, low - highs).clamp(min=0).norm(dim=1)
        near = torch.cat([cells[n] for n in as_list((gaps <= reach).nonzero()[:, 0])])
        around = points[near]
        near = near[(around - around.clamp(low, high)).norm(dim=1) <= reach]
        for queries in cell.split(max(16, DISTANCES_AT_ONCE // len(near))):
            yield queries[None], near[None]


def search_blocks(
    points: Tensor, samples: Groups, r: float, k: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """Each node once as a query, beside candidates that include all its neighbours."""
    order, counts = samples.index.argsort(stable=True), samples.counts()
    starts, is_large = counts.cumsum(0) - counts, counts > LARGEST_UNSPLIT_SAMPLE
    for start, count in zip(as_list(starts[is_large]), as_list(counts[is_large]), strict=True):
        yield from cell_blocks(points, order[start : start + count], r, k)
    # Small samples go together with others of like size, so that little is padding.
    small = ((counts > 1) & ~is_large).nonzero()[:, 0]
    small = small[counts[small].argsort(descending=True)]
    while len(small):
        longest = int(counts[small[0]])
        chosen = small[: max(1, DISTANCES_AT_ONCE // longest**2)]
        small, places = small[len(chosen) :], torch.arange(longest, device=order.device)
        members = F.pad(order, (0, longest))[starts[chosen, None] + places]
        members = members.masked_fill(places >= counts[chosen, None], -1)
        yield members, members


def search_by_blocks(
    points: Tensor, sample: Tensor, size: int, r: float, k: int
) -> tuple[Tensor, Tensor]:
    """Senders and receivers, ordered by receiver and then by sender."""
    blocks = search_blocks(points, Groups(sample, size), r, k)
    found = [pairs_among(points, queries, candidates, r, k) for queries, candidates in blocks]
    codes = torch.cat([sample[:0], *found]).sort().values
    return codes % max(len(points), 1), codes // max(len(points), 1)


def nearby(
    x: Tensor,
    name: str,
    nodes: Nodes,
    r: float = torch.inf,
    k: int = 0,
    search: Callable[..., tuple[Tensor, Tensor]] = search_by_blocks,
) -> Edges:
    """To each node, from the others of its sample that are closer than r, or its k nearest."""
    points = searched_points(x)
    if torch.compiler.is_compiling() and not exporting():
        sender, receiver = NEARBY_OPERATOR(points, name, nodes.index, nodes.size, r, k)
        return Edges(sender, receiver, nodes.rows)
    require_searchable(points, name, k)
    if tracing():
        # An exported program runs without this file, and can't branch on the data.
        pairs = all_pairs(nodes, "others")
        distance = separation(points, pairs.index, pairs.sender)
        kept = within_reach(distance, pairs, r, k).nonzero()[:, 0]
        return Edges(pairs.sender[kept], pairs.index[kept], nodes.rows)
    with torch.autocast(points.device.type, enabled=False):
        return Edges(*search(points, nodes.index, nodes.size, r, k), nodes.rows)


def nearby_operator() -> Any:
    """The search as one step, which `torch.compile` places in a graph without looking inside."""

    def find(points: Tensor, name: str, sample: Tensor, size: int, r: float, k: int) -> Tensor:
        edges = nearby(points, name, Nodes(sample, size), r, k)
        return torch.stack([edges.sender, edges.index])

    def shape(points: Tensor, *others: Any) -> Tensor:
        return points.new_empty(2, torch.library.get_ctx().new_dynamic_size(), dtype=torch.long)

    if not hasattr(torch.ops.blueprint, "nearby"):
        takes = "Tensor points, str name, Tensor sample, SymInt size, float r, int k"
        torch.library.define("blueprint::nearby", f"({takes}) -> Tensor")
        torch.library.impl("blueprint::nearby", "default", find)
        torch.library.register_fake("blueprint::nearby", shape)
    return torch.ops.blueprint.nearby.default


NEARBY_OPERATOR = nearby_operator()
