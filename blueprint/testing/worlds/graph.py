"""Graphs, batched as in PyTorch Geometric."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from blueprint.checker.signature import Signature
from blueprint.ir.declarations import Field
from blueprint.testing.choices import Choices
from blueprint.testing.worlds.base import Batch, Bounds, Sample
from blueprint.testing.worlds.points import Points, Renumbering, site_of
from blueprint.testing.worlds.shapes import Shape


def _random_edges(choices: Choices, nodes: int, bounds: Bounds) -> Tensor:
    """Directed, with loops, repeats and lone nodes."""
    count = choices.integer(0, 4 * nodes)
    has_hub = bounds.large and choices.flag()
    choices.reseed()
    edges = choices.below(nodes, count, 2).T
    if has_hub:
        edges[1, ::2] = 0
    return edges


def _edges_with_hub(choices: Choices, nodes: int) -> Tensor:
    """One node both sends to and hears from many."""
    choices.reseed()
    members = choices.shuffled(nodes)[: choices.style.hub + 1]
    spokes = torch.stack([members[1:], members[0].expand(len(members) - 1)])
    return torch.cat([choices.below(nodes, 2, 2 * nodes), spokes, spokes.flip(0)], 1)


def _draw_edges(choices: Choices, nodes: int, bounds: Bounds, shape: Shape | None) -> Tensor:
    """Sorted by receiver, as some layers demand."""
    if shape:
        edges = shape.bonds(shells=choices.pick((1, 1, 2, 3)))
    elif choices.style.nodes:
        edges = _edges_with_hub(choices, nodes)
    else:
        edges = _random_edges(choices, nodes, bounds)
    if not bounds.strict:
        # Of two loops on one node, PyTorch Geometric keeps whichever is listed last.
        is_loop = edges[0] == edges[1]
        edges = torch.cat([edges[:, ~is_loop], edges[0, is_loop].unique().expand(2, -1)], 1)
    return edges[:, edges[1].argsort(stable=True)]


def _row_counts(sample: Sample) -> dict[str, int]:
    listed = {site_of(f): x.shape[1] for f, x in sample.tensors.items() if f.kind == "edges"}
    return {"node": sample.size[0], **listed, "sample": 1}


class Graphs(Points):
    batch_argument = "batch"

    @classmethod
    def sites(cls, signature: Signature) -> set[str]:
        return {"node", "sample", "edges", *(x.name for x in signature.inputs if x.kind == "edges")}

    def structure(self, name: str, kind: str) -> Field:
        """An argument that comes with the domain, typed as if it were declared."""
        return Field(name, kind, None, "node", self.signature.outputs[0].span)

    def sample(self, choices: Choices, same_size_as: Sample | None = None) -> Sample:
        shape = self.shape(choices, self.fixed_count)
        nodes = len(shape.points) if shape else self.node_count(choices)
        listings = [self.structure("edge_index", "edges")]
        listings += [field for field in self.signature.inputs if field.kind == "edges"]
        edges = {field: _draw_edges(choices, nodes, self.bounds, shape) for field in listings}
        rows = {"node": (nodes,)} | {site_of(field): x.shape[1:] for field, x in edges.items()}
        return Sample((nodes,), self.features(choices, rows, shape) | edges)

    def orders(self, choices: Choices, sample: Sample) -> dict[str, Tensor]:
        """Half the time edges stay sorted by receiver, for the layers that take no others."""
        orders = super().orders(choices, sample)
        if self.bounds.strict or choices.flag():
            return orders
        for field in (field for field in sample.tensors if field.kind == "edges"):
            receivers = Renumbering(orders).move(field, sample.tensors[field])[1]
            orders[site_of(field)] = orders[site_of(field)][receivers.argsort(stable=True)]
        return orders

    def _joined(self, samples: Sequence[Sample]) -> tuple[Sample, dict[str, Tensor]]:
        """All the samples as one, and at each site the sample that each row came from."""
        starts = [0, *accumulate(sample.size[0] for sample in samples)]
        tensors = {}
        for field in samples[0].tensors:
            parts = [sample.tensors[field] for sample in samples]
            if field.kind == "edges":
                shifted = [x + start for x, start in zip(parts, starts, strict=False)]
                tensors[field] = torch.cat(shifted, 1)
            else:
                tensors[field] = torch.stack(parts) if field.per == "sample" else torch.cat(parts)
        counts = [_row_counts(sample) for sample in samples]
        owners = {
            s: torch.repeat_interleave(torch.tensor([n[s] for n in counts])) for s in counts[0]
        }
        return Sample((starts[-1],), tensors), owners

    def _batch(self, whole: Sample, owners: dict[str, Tensor], focus: int) -> Batch:
        arguments: dict[str, Any] = {field.name: x for field, x in whole.tensors.items()}
        count = len(owners["sample"])
        # A lone sample goes without `batch`, to take that path through our own modules too.
        if count > 1 or not self.bounds.strict:
            arguments |= {"batch": owners["node"], "num_samples": count}
        arguments["num_nodes"] = whole.size[0]

        def read(field: Field, x: Tensor) -> Tensor:
            own = self.require_shape(field, x, owners[field.per].shape)[owners[field.per] == focus]
            return own[0] if field.per == "sample" else own

        return Batch(arguments, read)

    def collate(self, samples: Sequence[Sample], focus: int = 0) -> Batch:
        return self._batch(*self._joined(samples), focus)

    def disordered(self, choices: Choices, samples: Sequence[Sample], focus: int) -> Batch:
        whole, owners = self._joined(samples)
        if not (self.bounds.strict and choices.flag()):
            return self._batch(whole, owners, focus)
        # The samples are riffled together, each keeping its own order.
        orders = {
            site: owner[choices.shuffled(len(owner))].argsort(stable=True).argsort()
            for site, owner in owners.items()
            if site != "sample"
        }
        owners |= {site: owners[site][order] for site, order in orders.items()}
        return self._batch(Renumbering(orders).act(whole), owners, focus)

    def readings(self, x: Tensor, sample: Sample) -> Iterator[tuple[str, Tensor]]:
        for site, count in _row_counts(sample).items():
            if len(x) == count:
                yield site, x[0] if site == "sample" else x
        if x.dim() > 2 and x.shape[:2] == (1, *sample.size):
            yield "node", x[0]
