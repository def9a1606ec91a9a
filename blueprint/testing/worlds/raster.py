"""What grids and spheres share: tensors of shape [batch, channels, *size]."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from torch import Tensor

from blueprint.ir.declarations import Field
from blueprint.testing.worlds.base import BadOutput, Batch, Sample, World, stacked


class Rasters(World):
    def collate(self, samples: Sequence[Sample], focus: int = 0) -> Batch:
        axes = len(samples[0].size)
        arguments = {
            field.name: x.movedim(-1, 1).contiguous()
            if x.dim() == axes + 2 and field.per == "node"
            else x
            for field, x in stacked(samples).items()
        }

        def read(field: Field, x: Tensor) -> Tensor:
            if field.per == "sample":
                return self.require_shape(field, x, (len(samples),))[focus]
            # A node output may be on a coarser level, of any size.
            if field.kind == "hidden":
                return x[focus].flatten(0, -axes - 1).movedim(0, -1)
            leading = (len(samples), *self.channel_axes(field))
            if x.shape[:-axes] != leading:
                wanted = ", ".join(map(str, leading))
                raise BadOutput(
                    f"the output `{field.name}` is declared {field}, so it should have shape "
                    f"[{wanted}] and then {axes} axes of cells, but it has {list(x.shape)}"
                )
            return x[focus].movedim(0, -1) if len(leading) == 2 else x[focus]

        return Batch(arguments, read)

    def readings(self, x: Tensor, sample: Sample) -> Iterator[tuple[str, Tensor]]:
        axes = len(sample.size)
        if len(x) == 1 and x.dim() >= axes + 2:
            yield "node", x.flatten(0, -axes - 1).movedim(0, -1)
        if len(x) == 1 and x.shape[1:-1] == sample.size:
            yield "node", x[0]
        if len(x) == 1 and x.dim() <= 2:
            yield "sample", x[0]
