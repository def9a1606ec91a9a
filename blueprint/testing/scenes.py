"""A failed trial as its picture needs it: lone samples, and outputs in their places."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from blueprint.ir.declarations import OWN, PAIRS, Field
from blueprint.testing.checks import InBatch
from blueprint.testing.trials import Trial
from blueprint.testing.worlds.renumbering import Renumbering
from blueprint.testing.worlds.sample import Sample


@dataclass(frozen=True)
class Scene:
    domain: str
    before: Sample
    after: Sample  # the outputs lie on this one
    padded: Sample  # `after` as the model got it, with NaN for padding
    mates: Sequence[Sample]
    order: Tensor | None  # under a renumbering, each node's old number
    output: Field | None
    expected: Tensor | None  # NaN where the claim asks nothing
    actual: Tensor | None
    is_placed: bool  # whether those two have the output's own rows, and not just the compared ones

    @property
    def has_gaps(self) -> bool:
        tensors = (*self.padded.tensors.values(), self.expected, self.actual)
        return any(x is not None and not x.isfinite().all() for x in tensors)


def _padded(trial: Trial, sample: Sample) -> Sample:
    joined, focus = trial.second.joined, trial.second.focus
    for name, masks in joined.masks.items():
        if not (mask := masks[focus]).all():
            tensors = {
                f: x[focus].double().clone() for f, x in joined.tensors.items() if f.per == name
            }
            for x in tensors.values():
                x[~mask] = torch.nan
            sample = replace(sample.resized(name, len(mask)), tensors={**sample.tensors, **tensors})
    return sample


def _placed(trial: Trial, field: Field, expected: Tensor) -> Tensor:
    """A comparison may leave rows out. Comparing their numbers shows which ones it kept."""
    after = trial.after[field]
    numbers = torch.arange(after.numel()).view(after.shape)
    whole = after.new_full((after.numel(),), torch.nan)
    whole[trial.compare(field, trial.before[field], numbers)[1]] = expected
    return whole.view(after.shape)


def scene_of(
    trial: Trial, field: Field | None, expected: Tensor | None, actual: Tensor | None
) -> Scene:
    element, domain = trial.element, trial.world.signature.domain.name
    after = element.act(trial.sample)
    is_placed = False
    if field and field.per != PAIRS and expected is not None and actual is not None:
        is_placed = expected.shape == actual.shape
        if is_placed and actual.shape != trial.after[field].shape:
            expected, actual = _placed(trial, field, expected), trial.after[field]
    mates = element.mates[: len(trial.second.joined) - 1] if isinstance(element, InBatch) else ()
    order = element.orders.get(OWN) if isinstance(element, Renumbering) else None
    padded = _padded(trial, after)
    return Scene(
        domain, trial.sample, after, padded, mates, order, field, expected, actual, is_placed
    )
