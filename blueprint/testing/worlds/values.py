"""Random values made hard: tied, of another size, or crowded together."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from blueprint.ir.declarations import Field
from blueprint.testing.choices import Choices
from blueprint.testing.worlds.shapes import Shape
from blueprint.testing.worlds.types import is_geometric


def _symmetric(field: Field, x: Tensor, shape: Shape) -> Tensor:
    """Rows that every symmetry of the shape keeps."""
    if field.per != "node":
        return x * 0 if is_geometric(field) else x[:1].expand_as(x)
    alike = x[shape.species.clamp(max=len(x) - 1)]
    if field.kind == "vector":
        outward = shape.points if field.count is None else shape.points[:, None]
        return alike[..., :1] * outward
    return alike * 0 if is_geometric(field) else alike


def _patterned(choices: Choices, x: Tensor) -> Tensor:
    pattern = choices.pick(("repeated", "one-hot", "levels", "repeated", "levels", "distinct"))
    kinds = choices.pick((2, 1, 3))
    if pattern == "distinct":
        return x
    if pattern == "repeated" or not x.is_floating_point():
        return x[choices.below(min(kinds, len(x)), len(x))]
    if pattern == "levels":
        levels = x.round().clamp(-1, 1) + 0.0
    elif x.dim() > 1 and x.shape[-1] > 1:
        levels = (x == x.amax(-1, keepdim=True)).double()
    else:
        levels = (x > 0).double()
    return levels * choices.stretch


def tied(
    choices: Choices, field: Field, x: Tensor, rows: Sequence[int], shape: Shape | None
) -> Tensor:
    listed = x.reshape(math.prod(rows), *x.shape[len(rows) :])
    if field.kind == "position":
        if shape and field.per == "node":
            listed = shape.points * choices.stretch
    elif shape and shape.is_pure:
        listed = _symmetric(field, listed, shape)
    else:
        listed = _patterned(choices, listed)
    x = listed.reshape(x.shape).clone()
    if choices.blur and is_geometric(field):
        x += choices.blur * torch.randn_like(x)
    return x


def scaled(choices: Choices, x: Tensor, rows: Sequence[int]) -> Tensor:
    """Spread over the style's scale, or as it was but that far from 0, or left alone."""
    how = choices.pick(("spread", "spread", "spread", "above", "below", "alone"))
    size = choices.style.scale * choices.pick((1, 2))
    offset = size * (1 + choices.uniform(*x.shape[len(rows) :]))
    return {"spread": x * size, "above": x + offset, "below": x - offset, "alone": x}[how]


def large_cloud(choices: Choices, x: Tensor) -> Tensor:
    """From standard normal points. Half are within any usual cutoff of each other."""
    is_crowded = choices.shuffled(len(x)) <= choices.style.hub
    return x * torch.where(is_crowded, 0.05, 10.0)[:, None]
