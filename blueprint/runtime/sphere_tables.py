"""The constants of the spherical harmonic transform, worked out in float64."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.checks import can_remember


def colatitudes(nlat: int) -> Tensor:
    return (torch.arange(nlat, dtype=torch.float64, device="cpu") + 0.5) * (math.pi / nlat)


def ring_shares(nlat: int) -> Tensor:
    """Each row's share of the area, by Fejer's first rule: exact for the degrees below nlat."""
    even = 2 * torch.arange(1, nlat // 2 + 1, dtype=torch.float64, device="cpu")
    waves = torch.cos(colatitudes(nlat)[:, None] * even) / (even * even - 1)
    return (1 - 2 * waves.sum(1)) / nlat


def legendre_table(bandwidth: int, nlat: int) -> Tensor:
    """[order, degree, row], scaled so that each real harmonic has a mean square of 1."""
    theta = colatitudes(nlat)
    m = torch.arange(bandwidth, dtype=torch.float64, device="cpu")[:, None]
    gain = ((2 * m + 1) / (2 * m).clamp(min=1)).cumprod(0) * (1 + (m > 0))
    sectoral, height = gain.sqrt() * theta.sin() ** m, theta.cos()
    degrees = [torch.zeros_like(sectoral), sectoral * (m == 0)]
    previous = torch.ones_like(m)
    for n in range(1, bandwidth):
        # The three-term recurrence, for all orders at once. Orders above n stay 0.
        factor = ((4 * n * n - 1) / (n * n - m * m).clamp(min=1)).sqrt()
        raised = factor * (height * degrees[-1] - degrees[-2] / previous)
        degrees.append(torch.where(m == n, sectoral, raised))
        previous = factor
    table = torch.stack(degrees[1:], 1)
    # Near the poles high orders would be denormal in float32, and slow every product down.
    return table.masked_fill(table.abs() < 1e-20, 0)


def legendre_quadrature(bandwidth: int, nlat: int, nlon: int) -> Tensor:
    return legendre_table(bandwidth, nlat) * (ring_shares(nlat) / nlon)


def fourier_table(bandwidth: int, nlon: int) -> Tensor:
    """[2 * order + part, column]: the real and imaginary parts of exp(-i m phi)."""
    steps = torch.arange(bandwidth, device="cpu")[:, None] * torch.arange(nlon, device="cpu")
    phi = (steps % nlon).double() * (2 * math.pi / nlon)
    return torch.stack([phi.cos(), -phi.sin()], 1).flatten(0, 1)


SPHERE_TABLES: dict[Any, Tensor] = {}


def sphere_table(make: Callable[..., Tensor], sizes: tuple[int, ...], like: Tensor) -> Tensor:
    """`make(*sizes)`, rounded once to the dtype in use and kept for later calls."""
    if not can_remember():
        return make(*sizes).to(like)
    key = (make, sizes, like.dtype, like.device)
    table = SPHERE_TABLES.get(key)
    if table is None:
        if len(SPHERE_TABLES) >= 64:
            SPHERE_TABLES.clear()
        with torch.inference_mode(False):
            table = SPHERE_TABLES[key] = make(*sizes).to(like)
    return table
