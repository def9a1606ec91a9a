"""Graphs, batched as in PyTorch Geometric."""

from __future__ import annotations

from collections.abc import Iterator

from torch import Tensor

from blueprint.checker.signature import Signature
from blueprint.ir.declarations import OWN, Field
from blueprint.testing.choices import Choices
from blueprint.testing.worlds.bounds import Bounds
from blueprint.testing.worlds.points import Points
from blueprint.testing.worlds.sample import Sample


class Listed(Points):
    """What graphs and meshes share: the nodes of a batch lie on one axis."""

    own_kind = "graph"

    def structure(self, name: str, kind: str, per: str = OWN) -> Field:
        """An argument that comes with the domain, typed as if it were declared."""
        return Field(name, kind, None, per, self.signature.outputs[0].span)

    def readings(self, x: Tensor, sample: Sample) -> Iterator[tuple[str, Tensor]]:
        if len(x) == sample.size[0]:
            yield OWN, x
        yield from super().readings(x, sample)
        if len(x) == 1:
            yield "sample", x[0]
        if x.dim() > 2 and x.shape[:2] == (1, *sample.size):
            yield OWN, x[0]


class Graphs(Listed):
    def __init__(self, signature: Signature, bounds: Bounds) -> None:
        super().__init__(signature, bounds)
        self.listings.insert(0, self.structure("edge_index", "edges", "edges"))

    @classmethod
    def sites(cls, signature: Signature) -> set[str]:
        return {"edges", *super().sites(signature)}

    def sample(self, choices: Choices, same_size_as: Sample | None = None) -> Sample:
        shape = self.shape(choices, self.fixed_count)
        nodes = len(shape.points) if shape else self.node_count(choices)
        return self.filled(choices, (nodes,), same_size_as, shape)
