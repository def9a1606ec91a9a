"""The shape of each declared type, and what a linear map of space does to it."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from blueprint.ir.declarations import Field
from blueprint.testing.worlds.harmonics import degree_matrix

IN_SPACE = ("position", "vector", "pseudovector")


def is_geometric(field: Field) -> bool:
    """Whether some of its numbers turn."""
    if field.parts:
        return any(map(is_geometric, field.parts))
    return field.kind in (*IN_SPACE, "matrix", "tangent") or field.degree > 0


def irrep_size(degree: int, dimension: int) -> int:
    if degree == 0:
        return 1
    return 2 * degree + 1 if dimension == 3 else dimension


def channel_axes(field: Field, dimension: int) -> tuple[int, ...]:
    """What follows the rows in the caller's tensor."""
    if field.kind in ("category", "cluster"):
        return (len(field.columns),) if field.columns else ()
    if field.parts:
        return (sum(math.prod(channel_axes(part, dimension)) for part in field.parts),)
    components = dict.fromkeys(IN_SPACE, (dimension,)) | {
        "tangent": (2,),
        "irrep": (irrep_size(field.degree, dimension),),
        "matrix": (dimension, dimension),
    }
    if field.components:
        components = {field.kind: (field.components,)}
    counted = () if field.count is None else (field.count,)
    return (*counted, *components.get(field.kind, ()))


def split_bundle(field: Field, x: Tensor, dimension: int) -> list[tuple[Field, Tensor]]:
    """Each part, as [..., channels, *components]."""
    shapes = [(1, *channel_axes(part, dimension)) for part in field.parts]
    pieces = x.split([math.prod(shape) for shape in shapes], -1)
    return [
        (part, piece.unflatten(-1, shape))
        for part, piece, shape in zip(field.parts, pieces, shapes, strict=True)
    ]


def join_bundle(parts: list[Tensor], like: Tensor) -> Tensor:
    return torch.cat([x.flatten(like.dim() - 1) for x in parts], -1)


def times(matrix: Tensor, x: Tensor) -> Tensor:
    """Along the last axis. A matrix product could round two equal rows differently."""
    return sum((x[..., n, None] * column for n, column in enumerate(matrix.T)), x * 0)


def _is_pseudo(field: Field) -> bool:
    """Whether a mirror negates it, beyond what it does to the harmonics of its degree."""
    unnatural = "even" if field.degree % 2 else "odd"
    return field.kind.startswith("pseudo") or field.parity == unnatural


def turned(field: Field, x: Tensor, matrix: Tensor) -> Tensor:
    if field.parts:
        parts = split_bundle(field, x, len(matrix))
        return join_bundle([turned(part, piece, matrix) for part, piece in parts], x)
    if field.kind in (*IN_SPACE, "cell"):
        x = times(matrix, x)
    elif field.kind == "irrep":
        x = times(degree_matrix(matrix, field.degree), x)
    elif field.kind == "matrix":
        x = times(matrix, times(matrix, x).mT).mT
    return -x if _is_pseudo(field) and torch.linalg.det(matrix) < 0 else x
