"""Sets, in padded batches."""

from __future__ import annotations

from collections.abc import Iterator

from torch import Tensor

from blueprint.testing.choices import Choices
from blueprint.testing.worlds.points import Points
from blueprint.testing.worlds.sample import Sample


class Sets(Points):
    own_kind = "set"

    def sample(self, choices: Choices, same_size_as: Sample | None = None) -> Sample:
        nodes = same_size_as.size[0] if same_size_as else self.fixed_count
        shape = self.shape(choices, nodes) if self.has_geometry and nodes != 0 else None
        if shape:
            nodes = len(shape.points)
        elif nodes is None:
            nodes = self.node_count(choices)
        return self.filled(choices, (nodes,), same_size_as, shape)

    def readings(self, x: Tensor, sample: Sample) -> Iterator[tuple[str, Tensor]]:
        yield from super().readings(x, sample)
        if len(x) == sample.size[0]:
            yield "node", x
        if len(x) == 1:
            axes = [n for n in range(1, x.dim()) if x.shape[n] == sample.size[0]]
            # With two node axes it holds pairs, such as attention weights.
            if len(axes) < 2 or x.dim() == 3:
                yield from (("node", x[0].movedim(axis - 1, 0)) for axis in axes)
            if len(axes) < 2:
                yield "sample", x[0]
