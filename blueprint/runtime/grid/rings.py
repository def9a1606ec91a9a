"""The band-limited filters of `ring_harmonics`, sampled on a window's cells."""

import functools

import torch
from torch import Tensor

from blueprint.groups.windows import ring_harmonics

RING_WIDTH = 0.6  # in cells
HIGHEST_MOMENT = 4


def circular_harmonics(points: Tensor, frequency: int) -> Tensor:
    """[point, 1 or 2]. They are 0 at the centre, which has no angle."""
    if frequency == 0:
        return torch.ones_like(points[:, :1])
    angles = frequency * torch.atan2(points[:, 1], points[:, 0])
    return torch.stack([angles.cos(), angles.sin()], 1).where(points.any(1, keepdim=True), 0)


@functools.lru_cache(maxsize=16)
def ring_filters(size: int) -> Tensor:
    """[cell, filter]. Each filter has a sum of squares of about 1.

    As sampled, a filter of one frequency also responds to the others, so that even a constant
    image would seem to have a direction. Each is changed as little as will give it the moments of
    a continuous one. Then it turns exactly, on images that are polynomials of a low degree.
    """
    with torch.device("cpu"), torch.inference_mode(False):
        steps = torch.arange(size, dtype=torch.float64) - (size - 1) / 2
        points = torch.cartesian_prod(steps, steps)
        radii, degree = points.norm(dim=1, keepdim=True), min(size - 1, HIGHEST_MOMENT)
        powers = [(n, k) for n in range(degree + 1) for k in range(n % 2, n + 1, 2)]
        polynomials = [(2 * radii / size) ** n * circular_harmonics(points, k) for n, k in powers]
        moments = torch.cat(polynomials, 1).T
        filters = []
        for radius, frequency in ring_harmonics(size):
            ring = (
                torch.exp(-((radii - radius) / RING_WIDTH).square() / 2) if radius else radii == 0
            )
            sampled = ring * circular_harmonics(points, frequency)
            one = torch.eye(sampled.shape[1], dtype=torch.float64)
            wanted = [
                one * (x * sampled).sum() / len(one)
                if k == frequency
                else one.new_zeros(x.shape[1], len(one))
                for (_, k), x in zip(powers, polynomials, strict=True)
            ]
            mended = sampled + torch.linalg.pinv(moments) @ (torch.cat(wanted) - moments @ sampled)
            filters.append(mended / mended.square().sum(0).mean().sqrt())
        return torch.cat(filters, 1)
