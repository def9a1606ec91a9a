"""`radius` and `knn` on a device: in large blocks, and with four waits at most.

The waits read the samples' sizes, how many tiles are near each tile, how many pairs each block
leaves, and the number of edges.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from blueprint.runtime.core.groups import Groups
from blueprint.runtime.core.waiting import places_of, read_now, rows_and_columns
from blueprint.runtime.graph.candidates import (
    DEVICE_DISTANCES_AT_ONCE,
    KNN_TIE,
    are_neighbors,
    rough_squares,
)

WIDEST_TILE = 256
FEW_TILES = 4  # in a sample with no more, all pairs are compared
KEPT_BLOCKS = 16  # the others' candidates are found twice, so that memory stays linear


class Tiles:
    """Some points, in rows of `members` that each lie in one sample. -1 is padding.

    The points are those from number `start` on. Sample s has `counts[s]` tiles, from `firsts[s]`.
    """

    def __init__(self, samples: Groups, start: int) -> None:
        self.samples, self.start = samples, start
        # One large sample among many small ones must not pad them all to its size.
        widest = min(max(2 * samples.rows // samples.size, 32), WIDEST_TILE)
        side = samples.counts().max().clamp(max=widest)
        self.counts = (samples.counts() + side - 1) // side
        self.firsts = self.counts.cumsum(0) - self.counts
        self.sizes = side, self.counts.sum(), self.counts.max()  # for `fill`, once they are read

    def fill(self, points: Tensor, side: int, size: int, most: int) -> None:
        """A large sample is halved across its longest side, again and again, as a k-d tree is."""
        self.side, self.size, self.most = side, size, most
        sample, order = self.samples.index.sort(stable=True)
        rank, first, order = self.samples.rank()[order], self.firsts[sample], order + self.start
        for level in range((most - 1).bit_length() if most > FEW_TILES else 0, 0, -1):
            cells, own = Groups(first + (rank // self.side >> level << level), size), points[order]
            axis = (cells.max(own) - cells.min(own)).argmax(1, keepdim=True)
            along = own.gather(1, axis[cells.index])[:, 0].argsort()
            order = order[along[cells.index[along].argsort(stable=True)]]
        # One more tile is empty, and is what a tile of -1 reads.
        members = order.new_full(((size + 1) * self.side,), -1)
        self.members = members.scatter(0, first * self.side + rank, order).view(-1, self.side)
        self.sample = self.samples.index[self.members[:-1, 0] - self.start]

    def corners(self, points: Tensor) -> tuple[Tensor, Tensor]:
        own = points[self.members.where(self.members >= 0, self.members[:, :1])]
        return own.amin(1), own.amax(1)

    def beside(self, sample: Tensor) -> Tensor:
        """The tiles of each of these samples, and then -1."""
        steps = torch.arange(self.most, device=sample.device)
        return (self.firsts[sample, None] + steps).where(steps < self.counts[sample, None], -1)


def near_tiles(points: Tensor, senders: Tiles, receivers: Tiles, r: float, k: int) -> Tensor:
    """For each tile of receivers, those of senders that may reach into it, and then -1."""
    (lows, highs), (own_lows, own_highs) = senders.corners(points), receivers.corners(points)
    few = min(k // senders.side + FEW_TILES, senders.most)
    cost = max(senders.most * points.shape[1], receivers.side * few * senders.side if k else 0)
    numbers, found = torch.arange(receivers.size, device=points.device), []
    for own in numbers.split(max(1, DEVICE_DISTANCES_AT_ONCE // cost)):
        tiles = senders.beside(receivers.sample[own])
        above, below = lows[tiles] - own_highs[own, None], own_lows[own, None] - highs[tiles]
        is_near, squared_reach = tiles >= 0, r * r
        gaps = torch.maximum(above, below).clamp(min=0).square().sum(-1) / KNN_TIE**4
        if k:  # the k nearest in any few tiles give a bound
            apart = (above - below).square().sum(-1).masked_fill(~is_near, torch.inf)
            some = senders.members[tiles.gather(1, apart.topk(few, largest=False).indices)]
            queries = receivers.members[own]
            limits = rough_squares(points, queries, some.flatten(1), r, k)[1]
            is_near &= gaps <= limits[..., 0].masked_fill(queries < 0, 0).amax(1, keepdim=True)
        is_near &= gaps <= squared_reach
        found.append(tiles.where(is_near, -1).sort(descending=True).values)
    return torch.cat(found)


def tile_blocks(
    points: Tensor, senders: Tiles, receivers: Tiles, r: float, k: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """Each receiver once as a query, beside candidates that include all its neighbours."""
    if senders.most <= FEW_TILES:
        near, queries = senders.beside(receivers.sample), receivers.members[:-1]
        widths = [senders.most] * receivers.size
    else:
        near = near_tiles(points, senders, receivers, r, k)
        # Tiles go together with others that have as many near them, so that little is padding.
        counts, order = (near >= 0).sum(1).sort(descending=True)
        near, queries, widths = near[order], receivers.members[order], read_now(counts)
    start = 0
    while start < receivers.size and widths[start]:
        columns = widths[start] * senders.side
        rows = max(1, DEVICE_DISTANCES_AT_ONCE // columns)
        stop = start + max(1, rows // max(receivers.side, points.shape[1]))
        candidates = senders.members[near[start:stop, : widths[start]]].flatten(1)
        yield from ((part, candidates) for part in queries[start:stop].split(rows, 1))
        start = stop


def pairs_in_blocks(
    points: Tensor, blocks: list[tuple[Tensor, Tensor]], r: float, k: int
) -> Tensor:
    """As `pairs_among`, for all the blocks. It counts their pairs first, and then lists them."""

    def may_be_edge(queries: Tensor, candidates: Tensor) -> Tensor:
        squares, limit = rough_squares(points, queries, candidates, r, k)
        limit = limit.masked_fill(queries[..., None] < 0, -torch.inf)
        return ((squares <= limit) & (queries[..., None] != candidates[:, None])).flatten(0, 1)

    kept, sizes = {}, []
    for number, block in enumerate(blocks):
        flags = may_be_edge(*block)
        sizes += [(counts := flags.sum(1)).sum(), counts.max()]
        if number < KEPT_BLOCKS:
            kept[number] = flags
    numbers, codes, verdicts = read_now(*sizes), [], []
    for number, (queries, candidates) in enumerate(blocks):
        flags = kept.pop(number) if number in kept else may_be_edge(queries, candidates)
        row, column = rows_and_columns(flags, numbers[2 * number])
        i, j = queries.flatten()[row], candidates[row // queries.shape[1], column]
        rows = Groups(row, queries.numel())
        rows.memo["longest"] = numbers[2 * number + 1]
        codes.append(i * len(points) + j)
        verdicts.append(are_neighbors(points, i, j, rows, r, k))
    return torch.cat(codes)[places_of(torch.cat(verdicts))]


def search_by_tiles(
    points: Tensor, sample: Tensor, size: int, senders: int | None, r: float, k: int
) -> Tensor:
    """The edges among the points, or from the first `senders` to the others, as i * points + j."""
    ends = [(0, len(points))] if senders is None else [(0, senders), (senders, len(points))]
    if any(start == stop for start, stop in ends):
        return sample[:0]
    tilings = [Tiles(Groups(sample[start:stop], size), start) for start, stop in ends]
    sizes = read_now(*(n for tiles in tilings for n in tiles.sizes))
    for number, tiles in enumerate(tilings):
        tiles.fill(points, *sizes[3 * number : 3 * number + 3])
    blocks = list(tile_blocks(points, tilings[0], tilings[-1], r, k))
    return pairs_in_blocks(points, blocks, r, k) if blocks else sample[:0]
