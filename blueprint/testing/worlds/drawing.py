"""Drawing one sample: the size of each set, its edges and its values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from blueprint.ir.declarations import OWN, Field
from blueprint.testing.choices import Choices
from blueprint.testing.styles import Style
from blueprint.testing.worlds.edges import draw_edges
from blueprint.testing.worlds.sample import Sample
from blueprint.testing.worlds.shapes import Shape, draw_shape
from blueprint.testing.worlds.structure import Structure
from blueprint.testing.worlds.values import large_cloud, scaled, tied


class Drawing(Structure):
    """A subclass draws the domain's own set. The further sets are alike on every domain."""

    def draws(self, style: Style) -> bool:
        """Whether the domain has such examples."""
        return not (style.ties or style.nodes)

    def sample(self, choices: Choices, same_size_as: Sample | None = None) -> Sample:
        """Draws a valid input. Given `same_size_as`, it stacks with that one without padding."""
        raise NotImplementedError

    def mate_to_pad(self, choices: Choices, sample: Sample) -> Sample:
        """Draws one that shares a batch with this one once both are padded."""
        is_free = OWN in self.padded_sets
        return self.sample(choices, None if is_free else Sample(sample.size, {}))

    def filled(
        self,
        choices: Choices,
        size: tuple[int, ...],
        same_size_as: Sample | None = None,
        shape: Shape | None = None,
    ) -> Sample:
        """Draws the rest of a sample whose own set has this size."""
        sets: dict[str, int] = {}
        for name in (name for name in self.kinds if name != OWN):
            if same_size_as and name in same_size_as.sets and name in self.padded_sets:
                sets[name] = same_size_as.sets[name]
            else:
                sets[name] = self._further_count(choices, name, [*size, *sets.values()])
        bare, edges = Sample(size, {}, sets), {}
        for listing in self.listings:
            counts = torch.tensor([bare.axes(end)[0] for end in listing.ends])
            edges[listing] = draw_edges(choices, listing, counts, self.bounds, shape)
        rows = {name: bare.axes(name) for name in self.kinds}
        rows |= {listing.per: x.shape[1:] for listing, x in edges.items()}
        return Sample(size, self.features(choices, rows, shape) | edges, sets)

    @property
    def fixed_count(self) -> int | None:
        return self.bounds.size[0] if self.bounds.size else self.bounds.nodes

    def shape(self, choices: Choices, nodes: int | None) -> Shape | None:
        """Where ties are wanted, most samples are symmetric shapes."""
        if choices.style.ties and choices.pick((True, True, True, False)):
            return draw_shape(choices, self.dimension, nodes, self.bounds.most_nodes)
        return None

    def _drawn_count(self, choices: Choices, name: str, most: int | None) -> int:
        # Some samples are large, so that `knn` and the like have nodes to leave out.
        ranges = [(1, 4), (1, 10), (1, 10), (1, 40)]
        if self.bounds.large:
            ranges.append((34, 140))
        ends = (min(n, most or n) for n in choices.pick(ranges))
        count = choices.integer(*ends)
        has_others = any(not (x.size or x.parts) for x in self.sets.values())
        may_be_empty = has_others and self.bounds.strict and self.bounds.limit(name).may_be_empty
        # The claims of a sequence need a step to speak of.
        if may_be_empty and (name != OWN or self.own_kind != "sequence"):
            return choices.pick((count, 0, *[count] * 6))
        return count

    def node_count(self, choices: Choices) -> int:
        if self.fixed_count:
            return self.fixed_count
        if choices.style.nodes:
            return min(choices.style.nodes, self.bounds.most_nodes or choices.style.nodes)
        return self._drawn_count(choices, OWN, self.bounds.most_nodes)

    def _further_count(self, choices: Choices, name: str, taken: Sequence[int]) -> int:
        """If it can be, unlike the other sets' sizes, so that a confusion of two sets shows."""
        limit = self.bounds.limit(name)
        if self.sets[name].size:
            return self.sets[name].size
        if limit.exactly is not None:
            return limit.exactly
        if choices.style.nodes:
            count = 1 + choices.style.nodes // 3
        elif not (count := self._drawn_count(choices, name, limit.most)):
            return 0
        taken = [*taken, *(x.size for x in self.sets.values())]
        most = count + len(taken) if limit.most is None else limit.most
        count = min(count, most)
        nearby = (*range(count, most + 1), *range(count, 0, -1))
        return next((n for n in nearby if n not in taken), count)

    def values(self, choices: Choices, field: Field, rows: Sequence[int], spread: float) -> Tensor:
        if field.columns:
            return choices.below(torch.tensor(field.columns), *rows, len(field.columns))
        if field.kind in ("category", "cluster"):
            return choices.below(field.count or rows[0] // 2 + 1, *rows)
        x = choices.normal(*rows, *self.channel_axes(field))
        if field.kind != "position":
            return x.abs() / 2 + 0.1 if field.name in choices.positive else x
        if choices.style.ties and field.per in self.sets:
            return x.round() * choices.stretch
        is_large = choices.style.nodes and field.per in self.kinds
        return large_cloud(choices, x) if is_large else x * spread

    def features(
        self, choices: Choices, rows: Mapping[str, Sequence[int]], shape: Shape | None = None
    ) -> dict[Field, Tensor]:
        """Values for the inputs per sample and on the sites in `rows`, which has their axes."""
        # A model's cutoff is unknown, so points are drawn close together and far apart.
        spread = choices.pick((1.0, 0.3, 3.0, 0.05))
        choices.reseed()
        rows, tensors = {"sample": (), **rows}, {}
        for field in (x for x in self.signature.inputs if x.kind != "edges" and x.per in rows):
            x = self.values(choices, field, rows[field.per], spread)
            if choices.style.ties:
                x = tied(choices, field, x, rows[field.per], shape)
            elif choices.style.scale != 1 and x.is_floating_point():
                x = scaled(choices, x, rows[field.per])
            tensors[field] = x.abs() if field.name in choices.positive else x
        return tensors
