"""`radius` and `knn` in plain torch: any dimension, and memory linear in the edges."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from blueprint.runtime.core.checks import require, tracing, without_autocast
from blueprint.runtime.core.groups import Groups
from blueprint.runtime.core.internals import as_list, exporting
from blueprint.runtime.core.nodes import Nodes
from blueprint.runtime.core.runs import doubled
from blueprint.runtime.graph.candidates import (
    DISTANCES_AT_ONCE,
    KNN_TIE,
    pairs_among,
    separation,
    within_reach,
)
from blueprint.runtime.graph.edges import Edges, all_pairs
from blueprint.runtime.graph.search_tiles import search_by_tiles

LARGEST_UNSPLIT_SAMPLE = 1024


def searched_points(x: Tensor) -> Tensor:
    return doubled(x.detach().flatten(1))


def require_searchable(points: Tensor, name: str, k: int) -> None:
    largest = torch.finfo(points.dtype).max ** 0.5 / 1e4  # whose squares still add up
    require(points.abs() < largest, f"{name} must be finite for {'knn' if k else 'radius'}")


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
    if points.is_cpu:
        blocks = search_blocks(points, Groups(sample, size), r, k)
        found = [pairs_among(points, queries, candidates, r, k) for queries, candidates in blocks]
    else:
        found = [search_by_tiles(points, sample, size, None, r, k)]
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
    with without_autocast(points):
        return Edges(*search(points, nodes.index, nodes.size, r, k), nodes.rows)


def nearby_operator() -> Any:
    """The search as one step, which `torch.compile` places in a graph without looking inside."""

    def find(points: Tensor, name: str, sample: Tensor, size: int, r: float, k: int) -> Tensor:
        # After a graph break the compiler would trace this too, and come back here without end.
        edges = torch.compiler.disable(nearby)(points, name, Nodes(sample, size), r, k)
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
