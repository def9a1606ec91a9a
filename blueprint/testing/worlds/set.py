"""Sets, in padded batches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

from blueprint.ir.declarations import Field
from blueprint.testing.choices import Choices
from blueprint.testing.worlds.base import BadOutput, Batch, Sample, stacked
from blueprint.testing.worlds.points import Points


class Sets(Points):
    pads = True
    pads_anywhere: ClassVar[bool] = True  # whether any model must take padding between nodes

    def sample(self, choices: Choices, same_size_as: Sample | None = None) -> Sample:
        nodes = same_size_as.size[0] if same_size_as else self.fixed_count
        shape = self.shape(choices, nodes) if self.has_geometry else None
        size = (len(shape.points) if shape else nodes or self.node_count(choices),)
        return Sample(size, self.features(choices, {"node": size}, shape))

    def _batch(self, samples: Sequence[Sample], mask: Tensor, focus: int) -> Batch:
        arguments: dict[str, Any] = {field.name: x for field, x in stacked(samples).items()}
        if not (self.bounds.strict and mask.all()):
            arguments["mask"] = mask

        def read(field: Field, x: Tensor) -> Tensor:
            if field.per == "sample":
                return self.require_shape(field, x, mask.shape[:1])[focus]
            self.require_shape(field, x, mask.shape)
            if self.bounds.strict and x[~mask].any():
                raise BadOutput(f"the output `{field.name}` is not 0 on padding")
            return x[focus, mask[focus]]

        return Batch(arguments, read)

    def collate(self, samples: Sequence[Sample], focus: int = 0) -> Batch:
        mask = torch.ones(len(samples), *samples[0].size, dtype=torch.bool)
        return self._batch(samples, mask, focus)

    def padded(self, choices: Choices, samples: Sequence[Sample], focus: int) -> Batch:
        """Every sample gets some padding, filled with what must not be read."""
        length = max(sample.size[0] for sample in samples) + choices.integer(1, 3)
        if not self.bounds.strict:
            length = min(length, self.bounds.most_nodes or length, *self.bounds.size or ())
        scattered = (self.bounds.strict or self.pads_anywhere) and choices.flag()
        poisoned = self.bounds.strict and choices.flag()
        masks, padded = [], []
        for sample in samples:
            tensors = self.features(choices, {"node": (length,)})
            places = choices.shuffled(length) if scattered else torch.arange(length)
            mask = places < sample.size[0]
            for field, x in sample.tensors.items():
                if field.per == "sample":
                    tensors[field] = x
                    continue
                if poisoned:
                    tensors[field].fill_(torch.nan if x.is_floating_point() else -1)
                tensors[field][mask] = x
            masks.append(mask)
            padded.append(Sample((length,), tensors))
        return self._batch(padded, torch.stack(masks), focus)

    def readings(self, x: Tensor, sample: Sample) -> Iterator[tuple[str, Tensor]]:
        if len(x) == sample.size[0]:
            yield "node", x
        if len(x) == 1:
            axes = [n for n in range(1, x.dim()) if x.shape[n] == sample.size[0]]
            # With two node axes it holds pairs, such as attention weights.
            if len(axes) < 2 or x.dim() == 3:
                yield from (("node", x[0].movedim(axis - 1, 0)) for axis in axes)
            if len(axes) < 2:
                yield "sample", x[0]
