"""Samples joined as a caller would join them, and one sample's rows found again."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import torch
from torch import Tensor

from blueprint.ir.declarations import Field
from blueprint.testing.choices import Choices
from blueprint.testing.worlds.sample import Sample, numbered_sets, reordered


@dataclass(frozen=True)
class Joined:
    """A site's rows are either listed on one axis, as a graph's are, or stacked batch first."""

    tensors: Mapping[Field, Tensor]
    owners: Mapping[str, Tensor]  # at each listed site, the sample that each row came from
    masks: Mapping[str, Tensor]  # at each stacked one, [batch, *nodes], true for real nodes

    def __len__(self) -> int:
        return len(self.owners["sample"])

    def mask_of(self, parts: Sequence[str]) -> Tensor:
        """Of one stacked set, or of several side by side."""
        masks = [self.masks[part] for part in parts]
        return masks[0] if len(masks) == 1 else torch.cat([x.flatten(1) for x in masks], 1)

    def owners_of(self, parts: Sequence[str]) -> Tensor:
        """The sample of each real node, however the set lies."""
        if parts[0] in self.owners:
            return self.owners[parts[0]]
        return self.mask_of(parts).nonzero()[:, 0]

    def riffled(self, choices: Choices) -> Joined:
        """The listed rows of the samples are mixed together, each sample keeping its own order."""
        orders = {
            site: owner[choices.shuffled(len(owner))].argsort(stable=True).argsort()
            for site, owner in self.owners.items()
            if site != "sample"
        }
        owners = {site: self.owners[site][order] for site, order in orders.items()}
        tensors = {field: reordered(field, x, orders) for field, x in self.tensors.items()}
        return replace(self, tensors=tensors, owners={**self.owners, **owners})


def _joined_edges(listing: Field, samples: Sequence[Sample]) -> Tensor:
    parts = [sample.tensors[listing] for sample in samples]
    starts = [
        [0, *accumulate(sample.axes(nodes)[0] for sample in samples[:-1])]
        for nodes in numbered_sets(listing, parts[0])
    ]
    shifts = torch.tensor(starts).split(1, 1)
    return torch.cat([x + shift for x, shift in zip(parts, shifts, strict=True)], 1)


def join(samples: Sequence[Sample], stacked: Collection[str]) -> Joined:
    """Each of the `stacked` sets must have one size in all the samples."""
    tensors = {}
    for field in samples[0].tensors:
        parts = [sample.tensors[field] for sample in samples]
        if field.kind == "edges":
            tensors[field] = _joined_edges(field, samples)
        elif field.per == "sample" or field.per in stacked:
            tensors[field] = torch.stack(parts)
        else:
            tensors[field] = torch.cat(parts)
    counts = [sample.row_counts for sample in samples]
    owners = {
        site: torch.repeat_interleave(torch.tensor([n[site] for n in counts]))
        for site in counts[0]
        if site not in stacked
    }
    masks = {x: torch.ones(len(samples), *samples[0].axes(x), dtype=torch.bool) for x in stacked}
    return Joined(tensors, owners, masks)
