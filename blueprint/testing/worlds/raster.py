"""What grids and spheres share: tensors of shape [batch, channels, *size]."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from torch import Tensor

from blueprint.ir.declarations import OWN, PAIRS, Field
from blueprint.testing.worlds.base import World
from blueprint.testing.worlds.batches import BadOutput
from blueprint.testing.worlds.joining import Joined
from blueprint.testing.worlds.sample import Sample


class Rasters(World):
    own_kind = "raster"

    def arguments(self, joined: Joined) -> dict[str, Any]:
        cells = tuple(range(1, joined.masks[OWN].dim()))
        return super().arguments(joined) | {
            field.name: x.movedim(cells, tuple(range(-len(cells), 0))).contiguous()
            for field, x in joined.tensors.items()
            if field.per == OWN and x.dim() > joined.masks[OWN].dim()
        }

    def _scales(self, size: tuple[int, ...]) -> list[tuple[int, ...]]:
        """The sizes that an output may have, finest first."""
        strides = range(1, self.bounds.multiple + 1)
        return [tuple(n // s for n in size) for s in strides if self.bounds.multiple % s == 0]

    def own_size(self, sample: Sample, nodes: int) -> tuple[int, ...]:
        return next(size for size in self._scales(sample.size) if math.prod(size) == nodes)

    def _read_at_any_scale(self, field: Field, x: Tensor, joined: Joined, focus: int) -> Tensor:
        mask, errors = joined.masks[OWN], []
        for size in self._scales(mask.shape[1:]):
            masks = {**joined.masks, OWN: mask.new_ones(len(mask), *size)}
            try:
                return super().read(field, x, replace(joined, masks=masks), focus)
            except BadOutput as error:
                errors.append(error)
        raise errors[0]

    def read(self, field: Field, x: Tensor, joined: Joined, focus: int) -> Tensor:
        if field.per == PAIRS or len(self.parts(field.per)) > 1:
            return self._read_at_any_scale(field, x, joined, focus)
        if field.per != OWN:
            return super().read(field, x, joined, focus)
        # A node output may be on a coarser level, of any size.
        axes = joined.masks[OWN].dim() - 1
        if field.kind == "hidden":
            return x[focus].flatten(0, -axes - 1).movedim(0, -1)
        leading = (len(joined), *self.channel_axes(field))
        if x.shape[:-axes] != leading:
            wanted = ", ".join(map(str, leading))
            raise BadOutput(
                f"the output `{field.name}` is declared {field}, so it should have shape "
                f"[{wanted}] and then {axes} axes of cells, but it has {list(x.shape)}"
            )
        return x[focus].movedim(tuple(range(-axes, 0)), tuple(range(axes)))

    def as_returned(self, field: Field, x: Tensor, joined: Joined) -> Tensor:
        if field.per == OWN:
            axes = joined.masks[OWN].dim() - 1
            x = x.movedim(tuple(range(axes)), tuple(range(-axes, 0)))
        return super().as_returned(field, x, joined)

    def readings(self, x: Tensor, sample: Sample) -> Iterator[tuple[str, Tensor]]:
        yield from super().readings(x, sample)
        axes = len(sample.size)
        if len(x) == 1 and x.dim() >= axes + 2:
            yield "node", x.flatten(0, -axes - 1).movedim(0, -1)
        if len(x) == 1 and x.shape[1:-1] == sample.size:
            yield "node", x[0]
        if len(x) == 1 and x.dim() <= 2:
            yield "sample", x[0]
