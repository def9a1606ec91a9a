"""Tangents, as [rows, 2, channels], and the gauge-equivariant kernel between them and scalars."""

from collections.abc import Callable

import torch
from torch import Tensor

from blueprint.runtime.core.groups import per_row
from blueprint.runtime.graph.edges import Edges
from blueprint.runtime.graph.sparse import neighbor_sum


def quarter_turn(v: Tensor) -> Tensor:
    return torch.stack([-v[..., 1, :], v[..., 0, :]], -2)


def turned_by(v: Tensor, angle: Tensor) -> Tensor:
    return angle.cos().unsqueeze(-1) * v + angle.sin().unsqueeze(-1) * quarter_turn(v)


def kernel_parts(
    form: str, scaled: Callable[[Tensor], Tensor], apart: Tensor, bearing: Tensor, turn: Tensor
) -> list[Tensor]:
    """A basis of the linear maps that commute with every change of frame, applied to x.

    `scaled(a)` is x times a number for each edge. As complex numbers, with d the direction and
    w the transported x, the maps give d x, conj(d) w, and w and d^2 conj(w), each also times i.
    """

    def turned(angle: Tensor) -> Tensor:
        return scaled(apart * angle.cos()) + quarter_turn(scaled(apart * angle.sin()))

    if form == "scalar to tangent":
        outward = torch.stack([scaled(apart * bearing.cos()), scaled(apart * bearing.sin())], -2)
        return [outward, quarter_turn(outward)]
    if form == "tangent to scalar":
        return list(turned(turn - bearing).unbind(-2))
    kept, (along, across) = turned(turn), turned(turn - 2 * bearing).unbind(-2)
    mirrored = torch.stack([along, -across], -2)
    return [kept, quarter_turn(kept), mirrored, quarter_turn(mirrored)]


def kernel_features(
    x: Tensor,
    edges: Edges,
    form: str,
    bearing: Tensor | None = None,
    turn: Tensor | None = None,
    *,
    loops: bool = False,
    groups: int = 1,
    how: str | None = None,
    weight: Tensor | None = None,
) -> Tensor:
    """All that a kernel mixes. With `loops`, a node's own value has parts of its own.

    x is per edge. With `how`, it is per node, and the result is the sum or mean of `weight` times
    the features of x_j, found by sparse products that store no message.
    """
    apart = (edges.sender != edges.index).to((x if bearing is None else bearing).dtype)[:, None]
    own = 1 - apart
    if weight is not None:
        apart, own = apart * weight, own * weight

    def scaled(factor: Tensor) -> Tensor:
        if how is None:
            return x * per_row(factor[:, 0], x)
        return neighbor_sum(x, edges, factor, mean=how == "mean")

    if bearing is None:
        parts = [scaled(apart)]
    else:
        turn = torch.zeros_like(bearing) if turn is None else turn
        parts = kernel_parts(form, scaled, apart, bearing, turn)
    if loops:
        if how is not None:
            own = edges.mean(own) if how == "mean" else edges.sum(own)
        parts.append(x * per_row(own[:, 0], x))
        parts += [] if bearing is None else [quarter_turn(parts[-1])]
    return torch.cat(
        [part.unflatten(-1, (groups, x.shape[-1] // groups)) for part in parts], -1
    ).flatten(-2)
