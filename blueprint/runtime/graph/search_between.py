"""`radius` and `knn` from one set of points to another."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from blueprint.runtime.core.checks import tracing, without_autocast
from blueprint.runtime.core.groups import Groups
from blueprint.runtime.core.internals import as_list
from blueprint.runtime.core.sets import only_part
from blueprint.runtime.graph.candidates import (
    DISTANCES_AT_ONCE,
    KNN_TIE,
    pairs_among,
    separation,
    within_reach,
)
from blueprint.runtime.graph.edges import Edges
from blueprint.runtime.graph.relations import SomeEdges, pairs_between
from blueprint.runtime.graph.search import compact_cells, require_searchable, searched_points
from blueprint.runtime.graph.search_tiles import search_by_tiles


def blocks_between(
    points: Tensor, senders: Tensor, receivers: Tensor, r: float, k: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """One sample's receivers, as cells with the senders that are near enough to reach into each."""
    cells = compact_cells(points, senders, max(256, k + 1))
    lows = torch.stack([points[cell].amin(0) for cell in cells])
    highs = torch.stack([points[cell].amax(0) for cell in cells])
    for cell in compact_cells(points, receivers, 256):
        own, reach = points[cell], r
        gaps = torch.maximum(lows - own.amax(0), own.amin(0) - highs).clamp(min=0).norm(dim=1)
        if 0 < k < len(senders):
            some = torch.cat([cells[n] for n in as_list(gaps.argsort()[:4])])
            apart = torch.cdist(own, points[some], compute_mode="donot_use_mm_for_euclid_dist")
            reach = float(apart.kthvalue(k).values.max())
        reached = as_list((gaps <= reach * KNN_TIE**2).nonzero()[:, 0])
        near = torch.cat([senders[:0], *(cells[n] for n in reached)])
        for queries in cell.split(max(16, DISTANCES_AT_ONCE // len(near))) if len(near) else ():
            yield queries[None], near[None]


def search_between(
    points: Tensor, sample: Tensor, size: int, senders: int, r: float, k: int
) -> Tensor:
    """The edges from the first `senders` points to the others, each as i * points + j."""
    if not points.is_cpu:
        return search_by_tiles(points, sample, size, senders, r, k).sort().values
    ends = Groups(sample[:senders], size), Groups(sample[senders:], size)
    orders = [x.index.argsort(stable=True) for x in ends]
    members = [x.split(as_list(y.counts())) for x, y in zip(orders, ends, strict=True)]
    found, small = [sample[:0]], []
    for j, i in zip(*members, strict=True):
        if len(i) * len(j) > DISTANCES_AT_ONCE:
            blocks = blocks_between(points, j, i + senders, r, k)
            found += [pairs_among(points, *block, r, k) for block in blocks]
        elif len(i) and len(j):
            small.append((i + senders, j))
    small.sort(key=lambda pair: len(pair[0]) * len(pair[1]))
    while small:
        count = max(1, DISTANCES_AT_ONCE // (len(small[-1][0]) * len(small[-1][1])))
        small, chosen = small[:-count], small[-count:]
        block = [pad_sequence(list(x), True, -1) for x in zip(*chosen, strict=True)]
        found.append(pairs_among(points, block[0], block[1], r, k))
    return torch.cat(found).sort().values


def nearby_between(x: Tensor, name: str, union: Any, r: float = torch.inf, k: int = 0) -> Edges:
    """As `nearby`, from the first part of a union to the second."""
    senders, receivers = union.parts
    parts = [only_part(x.detach(), union, number) for number in (0, 1)]
    points = searched_points(torch.cat(parts))
    require_searchable(points, name, k)
    if tracing():
        pairs = pairs_between(senders, receivers)
        distance = separation(points, pairs.index + senders.rows, pairs.sender)
        return SomeEdges(pairs, within_reach(distance, pairs, r, k))
    with without_autocast(points):
        sample = torch.cat([senders.index, receivers.index])
        codes = search_between(points, sample, senders.size, senders.rows, r, k)
    count = max(len(points), 1)
    return Edges(codes % count, codes // count - senders.rows, receivers.rows, senders.rows)
