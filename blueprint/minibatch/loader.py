"""`NeighborLoader`."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, RandomSampler

from blueprint.checker.signature import Overrides
from blueprint.frontend.spec import SpecLike
from blueprint.minibatch.reach import reach_of
from blueprint.minibatch.refusals import require_local
from blueprint.minibatch.seeds import Seeds, seed_numbers, seed_site
from blueprint.minibatch.subgraphs import MiniBatch, Subgraphs
from blueprint.minibatch.whole import WholeGraph
from blueprint.report import judge

Fanout = int | Sequence[int | None] | None


def _fanout_by_hop(fanout: Any, hops: int) -> list[int | None]:
    given = list(fanout) if isinstance(fanout, Sequence) else [fanout]
    if not given or not all(
        k is None or (isinstance(k, Integral) and (int(k) > 0 or k == -1)) for k in given
    ):
        wanted = "a count of 1 or more, None for no limit, or a list of these"
        raise ValueError(f"fanout must be {wanted}, but is {fanout!r}")
    if len(given) > max(hops, 1):
        raise ValueError(f"fanout lists {len(given)} hops, but the model reads only {hops}")
    limits = [None if k in (None, -1) else int(k) for k in given]
    return (limits + limits[-1:] * hops)[:hops]


class _Collate:
    """Draws depend on the seed, the epoch and the batch, and not on which process makes them."""

    def __init__(self, subgraphs: Subgraphs, seeds: Tensor, seed: int) -> None:
        self.subgraphs, self.seeds, self.seed = subgraphs, seeds, seed
        self.epoch = torch.zeros((), dtype=torch.long).share_memory_()  # workers may persist

    def key(self, *numbers: int) -> int:
        return hash((self.seed, int(self.epoch), *numbers))

    def __call__(self, places: list[int]) -> MiniBatch:
        seeds = self.seeds[places]
        generator = torch.Generator().manual_seed(self.key(*seeds.tolist()))
        return self.subgraphs.around(seeds, generator)


class NeighborLoader(DataLoader[int]):
    """Yields a `MiniBatch` for each few seeds, with the neighbours that their outputs depend on.

    `graph` holds the model's arguments for the whole graph: a dict, a `Data` or a `HeteroData`.
    `seeds` are nodes, or edges if an output is per edge: numbers or a mask, by default all. With
    outputs on several sets, name the one that the seeds are in: `("item", numbers)`.
    `fanout` is how many edges of each set to draw into a node: one count, or a list from the seeds
    outward whose last entry goes for any further hops. With None, outputs equal the whole graph's.
    Other options are `DataLoader`'s. A sampler picks places in `seeds`.

    Raises `SpecError` for a spec whose outputs depend on more than a neighbourhood.
    """

    _collate: _Collate
    _order: torch.Generator

    def __init__(
        self,
        spec: SpecLike,
        graph: Any,
        seeds: Seeds = None,
        *,
        params: Overrides = None,
        fanout: Fanout = None,
        batch_size: int = 1024,
        shuffle: bool = False,
        seed: int | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(batch_size, Integral) or batch_size < 1:
            raise ValueError(f"batch_size must be a count of 1 or more, but is {batch_size!r}")
        if shuffle and options.get("sampler") is not None:
            raise ValueError("shuffle and sampler both set the order: give only one")
        report = judge(spec, params, unchecked=True)
        require_local(report)
        site, seeds = seed_site(report, seeds)
        reach = reach_of(report.program, site)
        self.hops = max(reach.hops.values(), default=0)
        self.fanout = _fanout_by_hop(fanout, self.hops)
        subgraphs = Subgraphs(WholeGraph(report.program, graph), site, reach, self.fanout)
        self.seeds = seed_numbers(seeds, subgraphs.possible_seeds)
        seed = int(torch.randint(2**62, ())) if seed is None else seed
        self._collate = _Collate(subgraphs, self.seeds, seed)
        self._order = torch.Generator()
        places = range(len(self.seeds))
        if shuffle and places:
            options["sampler"] = RandomSampler(places, generator=self._order)
        options.setdefault("generator", torch.Generator().manual_seed(seed))
        super().__init__(places, int(batch_size), collate_fn=self._collate, **options)

    def __iter__(self) -> Any:
        self._collate.epoch += 1
        self._order.manual_seed(self._collate.key())
        return super().__iter__()
