"""The constants of the spherical harmonic transform, worked out in float64."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.checks import can_remember


def float64_range(start: int, end: int) -> Tensor:
    return torch.arange(start, end, dtype=torch.float64, device="cpu")


def centre_rings(nlat: int) -> tuple[Tensor, Tensor]:
    """Fejer's first rule, which is exact for the degrees below nlat."""
    theta = (float64_range(0, nlat) + 0.5) * math.pi / nlat
    even = 2 * float64_range(1, nlat // 2 + 1)
    waves = torch.cos(theta[:, None] * even) / (even * even - 1)
    return theta, (1 - 2 * waves.sum(1)) / nlat


def pole_rings(nlat: int) -> tuple[Tensor, Tensor]:
    """The Clenshaw-Curtis rule, which is exact for the degrees below nlat."""
    steps = nlat - 1
    row = float64_range(0, nlat)
    theta = row * math.pi / steps
    even = 2 * float64_range(1, steps // 2 + 1)
    waves = torch.cos(theta[:, None] * even) / (even * even - 1)
    # The highest frequency and the two poles are ends of a cosine transform, and count half.
    waves = torch.where(even == steps, waves / 2, waves)
    shares = (1 - 2 * waves.sum(1)) / steps
    return theta, torch.where((row == 0) | (row == steps), shares / 2, shares)


def gauss_rings(nlat: int) -> tuple[Tensor, Tensor]:
    """The Gauss-Legendre rule, which is exact for the degrees below 2 nlat.

    Newton's method finds the roots of the Legendre polynomial, written as a series of cosines.
    """
    k = float64_range(0, nlat + 1)
    binomials = torch.where(k == 0, 1, 1 - 0.5 / k).cumprod(0)
    amplitudes, frequencies = binomials * binomials.flip(0), nlat - 2 * k
    theta = (k[:-1] + 0.75) * math.pi / (nlat + 0.5)
    for _ in range(5):
        angles = theta[:, None] * frequencies
        derivative = -(angles.sin() * amplitudes * frequencies).sum(1)
        theta = theta - (angles.cos() * amplitudes).sum(1) / derivative
    return theta, derivative**-2


# For each `rows=`, the rows' colatitudes from north to south, and their shares of the area.
SPHERE_RINGS = {"centres": centre_rings, "poles": pole_rings, "gauss": gauss_rings}


def ring_shares(rings: str, nlat: int) -> Tensor:
    return SPHERE_RINGS[rings](nlat)[1]


def legendre_table(bandwidth: int, rings: str, nlat: int) -> Tensor:
    """[order, degree, row], scaled so that each real harmonic has a mean square of 1."""
    theta = SPHERE_RINGS[rings](nlat)[0]
    m = float64_range(0, bandwidth)[:, None]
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
    return without_denormals(torch.stack(degrees[1:], 1))


def without_denormals(table: Tensor) -> Tensor:
    """Near the poles high orders would be denormal in float32, and slow every product down."""
    return table.masked_fill(table.abs() < 1e-20, 0)


def legendre_quadrature(bandwidth: int, rings: str, nlat: int) -> Tensor:
    """[order, degree, row]: from the rows' Fourier means to coefficients."""
    table = legendre_table(bandwidth, rings, nlat)
    weighted = table * ring_shares(rings, nlat)
    if rings == "gauss" or nlat >= 2 * bandwidth - 1:
        return weighted
    # The rule can't integrate a product of two harmonics on so few rows, but the samples still
    # determine the signal. Least squares, weighted by area, recovers it.
    n = float64_range(0, bandwidth)
    order = n[:, None, None]
    gram = weighted @ table.mT / torch.where(order == 0, 1, 2)
    absent = torch.diag_embed((n < n[:, None]).double())  # no degree is below its order
    return without_denormals(torch.linalg.solve(gram + absent, weighted))


def fourier_table(bandwidth: int, nlon: int) -> Tensor:
    """[2 * order + part, column]: the real and imaginary parts of exp(-i m phi)."""
    steps = torch.arange(bandwidth, device="cpu")[:, None] * torch.arange(nlon, device="cpu")
    phi = (steps % nlon).double() * (2 * math.pi) / nlon
    return torch.stack([phi.cos(), -phi.sin()], 1).flatten(0, 1)


def fourier_means(bandwidth: int, nlon: int) -> Tensor:
    """A row's plain sums would overflow float16."""
    return fourier_table(bandwidth, nlon) / nlon


SPHERE_TABLES: dict[Any, Tensor] = {}


def sphere_table(make: Callable[..., Tensor], sizes: tuple[int | str, ...], like: Tensor) -> Tensor:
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
