"""Samples as a model's arguments, and one sample's part of its outputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from blueprint.domains.layout import argument_for
from blueprint.ir.declarations import OWN, PAIRS, Field
from blueprint.testing.choices import Choices
from blueprint.testing.worlds.drawing import Drawing
from blueprint.testing.worlds.joining import Joined, join
from blueprint.testing.worlds.sample import Sample


@dataclass(frozen=True)
class Batch:
    """A model's arguments, and how to find one sample's part of an output."""

    arguments: dict[str, Any]
    world: Batching
    joined: Joined
    focus: int
    pieces: tuple[int, ...] = ()  # if any, `step` gets the sequence in pieces of these lengths

    def read(self, field: Field, x: Tensor) -> Tensor:
        """Raises `BadOutput`."""
        return self.world.read(field, x, self.joined, self.focus)


class BadOutput(ValueError):
    """What a model returned is not what its spec declares."""


class Batching(Drawing):
    def _joined(self, samples: Sequence[Sample]) -> Joined:
        return join(samples, [name for name, kind in self.kinds.items() if kind != "graph"])

    def arguments(self, joined: Joined) -> dict[str, Any]:
        arguments: dict[str, Any] = {field.name: x for field, x in joined.tensors.items()}
        # What may be left out is, to take those paths through our own modules too.
        needs_batch = len(joined) > 1 or not self.bounds.strict
        for name in self.sets_of("graph"):
            if needs_batch:
                arguments[argument_for(name, "batch")] = joined.owners[name]
            if needs_batch and name == OWN:
                arguments["num_samples"] = len(joined)
            arguments[argument_for(name, "num_nodes")] = len(joined.owners[name])
        for name in self.padded_sets:
            has_input = any(field.per == name for field in joined.tensors)
            if not (self.bounds.strict and has_input and joined.masks[name].all()):
                arguments[argument_for(name, "mask")] = joined.masks[name]
        is_lone = self.bounds.strict and len(joined) == 1
        if is_lone and self.is_crystal and torch.equal(arguments["pbc"], arguments["cell"].any(-1)):
            del arguments["pbc"]
        return arguments

    def _batch(self, joined: Joined, focus: int) -> Batch:
        return Batch(self.arguments(joined), self, joined, focus)

    def collate(self, samples: Sequence[Sample], focus: int = 0) -> Batch:
        """Joins the samples into a batch, which can pick out the outputs of `samples[focus]`."""
        return self._batch(self._joined(samples), focus)

    def disordered(self, choices: Choices, samples: Sequence[Sample], focus: int) -> Batch:
        """As `collate`, in as awkward a form as the model must accept."""
        joined = self._joined(samples)
        if self.bounds.strict and self.sets_of("graph") and choices.flag():
            joined = joined.riffled(choices)
        return self._batch(joined, focus)

    def _with_padding(
        self, choices: Choices, samples: Sequence[Sample], name: str
    ) -> tuple[list[Sample], Tensor]:
        """The samples with one set padded by what must not be read, and that set's mask."""
        length = max(sample.axes(name)[0] for sample in samples) + choices.integer(1, 3)
        if not self.bounds.strict and name == OWN:
            length = min(length, self.bounds.most_nodes or length, *self.bounds.size or ())
        elif not self.bounds.strict:
            length = min(length, self.bounds.limit(name).most or length)
        # Anyone's model of a set must take padding between its nodes.
        scattered = (self.bounds.strict or self.kinds[name] == "set") and choices.flag()
        poisoned = self.bounds.strict and choices.flag()
        masks, padded = [], []
        for sample in samples:
            drawn = self.features(choices, {name: (length,)})
            tensors = {field: x for field, x in drawn.items() if field.per == name}
            places = choices.shuffled(length) if scattered else torch.arange(length)
            masks.append(places < sample.axes(name)[0])
            for field, x in tensors.items():
                if poisoned:
                    x.fill_(torch.nan if x.is_floating_point() else -1)
                x[masks[-1]] = sample.tensors[field]
            padded.append(
                replace(sample.resized(name, length), tensors={**sample.tensors, **tensors})
            )
        return padded, torch.stack(masks)

    def padded(self, choices: Choices, samples: Sequence[Sample], focus: int) -> Batch:
        """As `collate`, with some padding in every sample of each set that takes any."""
        masks = {}
        for name in self.padded_sets:
            samples, masks[name] = self._with_padding(choices, samples, name)
        joined = self._joined(samples)
        return self._batch(replace(joined, masks={**joined.masks, **masks}), focus)

    def batch(self, choices: Choices, samples: int, padded: bool) -> Batch:
        if samples < 1:
            raise ValueError(f"samples must be at least 1, but is {samples}")
        drawn = [self.sample(choices)]
        draw_mate = self.mate_to_pad if padded else self.sample
        drawn += [draw_mate(choices, drawn[0]) for _ in range(samples - 1)]
        return self.padded(choices, drawn, 0) if padded else self.collate(drawn)

    def require_shape(self, field: Field, x: Tensor, rows: Sequence[int]) -> Tensor:
        is_hidden = field.kind == "hidden"  # inside a model, so with any channels
        shape = (*rows, *(x.shape[len(rows) :] if is_hidden else self.channel_axes(field)))
        if x.shape != shape:
            raise BadOutput(
                f"the output `{field.name}` is declared {field}, so it should have shape "
                f"{list(shape)}, but it has {list(x.shape)}"
            )
        return x

    def _real_rows(self, field: Field, x: Tensor, mask: Tensor, focus: int) -> Tensor:
        self.require_shape(field, x, mask.shape)
        if self.bounds.strict and x[~mask].any():
            raise BadOutput(f"the output `{field.name}` is not 0 on padding")
        return x[focus][mask[focus]]

    def _read_pairs(self, field: Field, x: Tensor, joined: Joined, focus: int) -> Tensor:
        """[receivers, senders, ...]"""
        ends = [self.parts(end) for end in reversed(field.ends)]
        if all(parts[0] in joined.masks for parts in ends):
            i, j = map(joined.mask_of, ends)
            self.require_shape(field, x, (*i.shape, *j.shape[1:]))
            x = x.flatten(i.dim(), i.dim() + j.dim() - 2).flatten(1, i.dim() - 1)
            i, j = i.flatten(1), j.flatten(1)
            own = self._real_rows(field, x, i[:, :, None] & j[:, None], focus)
            return own.unflatten(0, (int(i[focus].sum()), int(j[focus].sum())))
        i, j = map(joined.owners_of, ends)
        x = self.require_shape(field, x, (len(i), len(j))).to_dense()
        if self.bounds.strict and x[i[:, None] != j].any():
            raise BadOutput(f"the output `{field.name}` is not 0 between samples")
        return x[i == focus][:, j == focus]

    def read(self, field: Field, x: Tensor, joined: Joined, focus: int) -> Tensor:
        """One sample's part of an output, node axes first."""
        if field.per == PAIRS:
            return self._read_pairs(field, x, joined, focus)
        if field.per not in joined.owners:
            return self._real_rows(field, x, joined.mask_of(self.parts(field.per)), focus)
        owners = joined.owners[field.per]
        own = self.require_shape(field, x, owners.shape)[owners == focus]
        return own[0] if field.per == "sample" else own

    def as_returned(self, field: Field, x: Tensor, joined: Joined) -> Tensor:
        """The reverse of `read`, for a batch of one sample. A table of pairs stays as it is."""
        has_batch_axis = field.per == "sample" or field.per not in (PAIRS, *joined.owners)
        return x[None] if has_batch_axis else x


def with_reals(arguments: Mapping[str, Any], change: Callable[[Tensor], Tensor]) -> dict[str, Any]:
    """The arguments, with each tensor of real numbers changed."""
    return {
        name: change(x) if isinstance(x, Tensor) and x.is_floating_point() else x
        for name, x in arguments.items()
    }
