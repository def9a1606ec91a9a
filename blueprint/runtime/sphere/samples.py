"""Signals on the sphere, as samples and as spherical harmonic coefficients.

Coefficients are [sample, degree, order, 2, channel]. The pair multiplies cos(m phi) and
-sin(m phi), and the coefficient of degree 0 is the signal's mean.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from blueprint.runtime.core.checks import require_tensor
from blueprint.runtime.core.groups import widened
from blueprint.runtime.core.nodes import EqualSamples
from blueprint.runtime.sphere.tables import (
    fourier_means,
    fourier_table,
    legendre_quadrature,
    legendre_table,
    ring_shares,
    sphere_table,
)

# Below this bandwidth, a product with the Fourier matrix is faster than an FFT.
FFT_BANDWIDTH = 100


def along_rows(matrix: Tensor, x: Tensor) -> Tensor:
    """`matrix @ x`, for each row of each sphere. With few channels, one product does them all."""
    if x.shape[-1] < 16:
        return F.linear(x.mT.contiguous(), matrix).mT
    return matrix.expand(*x.shape[:2], -1, -1) @ x


class SphereSamples(EqualSamples):
    """Rows as in `SPHERE_RINGS[rings]`, and columns at longitude 2 pi k / nlon."""

    def __init__(
        self, size: int, nlat: int, nlon: int, device: torch.device, rings: str = "centres"
    ) -> None:
        super().__init__(size, nlat * nlon, device)
        self.nlat, self.nlon, self.rings = nlat, nlon, rings
        self.shape = (size, nlat, nlon)

    def resampled(self, nlat: int, nlon: int) -> "SphereSamples":
        """A working sampling. It ignores the caller's rows, so a model is the same on any."""
        return SphereSamples(self.size, nlat, nlon, self.device)

    def constants(self, make: Callable[..., Tensor], like: Tensor, *sizes: int | str) -> Tensor:
        if not all(isinstance(n, (int, str)) for n in sizes):
            return sphere_table(make, sizes, like)  # a traced size can't be a key
        return self.remember((make, sizes, like.dtype), lambda: sphere_table(make, sizes, like))

    def area_mean(self, x: Tensor) -> Tensor:
        shares = self.constants(ring_shares, x, self.rings, self.nlat)
        return (self.unpack(x).mean(2) * shares[:, None]).sum(1)

    def analyse(self, x: Tensor, bandwidth: int) -> Tensor:
        """The coefficients of the degrees below `bandwidth`."""
        grid = self.unpack(x)
        if bandwidth < FFT_BANDWIDTH or grid.numel() == 0:
            fourier = self.constants(fourier_means, x, bandwidth, self.nlon)
            waves = along_rows(fourier, grid).unflatten(2, (-1, 2))
        else:
            spectrum = torch.fft.rfft(widened(grid), dim=2, norm="forward")[:, :, :bandwidth]
            waves = torch.view_as_real(spectrum).transpose(3, 4).to(x.dtype)
        quadrature = self.constants(legendre_quadrature, x, bandwidth, self.rings, self.nlat)
        return torch.einsum("mlt,btmpc->blmpc", quadrature, waves)

    def synthesise(self, coefficients: Tensor) -> Tensor:
        bandwidth = coefficients.shape[1]
        legendre = self.constants(legendre_table, coefficients, bandwidth, self.rings, self.nlat)
        waves = torch.einsum("mlt,blmpc->btmpc", legendre, coefficients)
        if bandwidth < FFT_BANDWIDTH or waves.numel() == 0:
            fourier = self.constants(fourier_table, waves, bandwidth, self.nlon)
            return self.pack(along_rows(fourier.T, waves.flatten(2, 3)))
        spectrum = torch.complex(*widened(waves).unbind(3))
        # irfft adds the conjugate of every order but 0.
        spectrum = torch.cat([spectrum[:, :, :1], spectrum[:, :, 1:] / 2], 2)
        return self.pack(torch.fft.irfft(spectrum, self.nlon, 2, "forward").to(waves.dtype))


def sphere_samples(
    x: Any, name: str, axes: int, bandwidth: int, rows: str | None = None
) -> SphereSamples:
    """The caller's sampling. `rows` is None if the spec doesn't give it."""
    shape = require_tensor(x, name).shape
    if len(shape) != axes:
        wanted = "[batch, channels, nlat, nlon]" if axes == 4 else "[batch, nlat, nlon]"
        raise ValueError(f"{name} must have shape {wanted}, but has {list(shape)}")
    nlat, nlon = shape[-2:]
    # Two rows hold only a constant, wherever they lie.
    if rows is None and nlat > 2 and nlon == 2 * (nlat - 1):
        raise ValueError(
            f"{name} has {nlat} by {nlon} samples, as a grid from pole to pole such as ERA5's has, "
            f"and the spec doesn't say where the rows lie. Write sphere(bandwidth={bandwidth}, "
            "rows=poles) if the first and last are the poles, and else rows=centres or rows=gauss"
        )
    if rows is None:
        least_rows = least_columns = 2 * bandwidth
    else:
        least_rows = bandwidth + 1 if rows == "poles" else bandwidth
        least_columns = 2 * bandwidth - 1
    if nlat < least_rows or nlon < least_columns:
        raise ValueError(
            f"{name} must have at least {least_rows} rows and {least_columns} columns for "
            f"bandwidth {bandwidth}, but has {nlat} by {nlon}"
        )
    return SphereSamples(shape[0], nlat, nlon, x.device, rows or "centres")


def with_bandwidth(coefficients: Tensor, bandwidth: int) -> Tensor:
    """Without the degrees from `bandwidth` up, or with zeros up to it."""
    more = bandwidth - coefficients.shape[1]
    return F.pad(coefficients, (0, 0, 0, 0, 0, more, 0, more))


def plus_constant(coefficients: Tensor, constant: Tensor) -> Tensor:
    higher = coefficients.shape[1] - 1
    padded = F.pad(constant[None, None, None], (0, 0, 0, 1, 0, higher, 0, higher))
    return coefficients + padded.to(coefficients.dtype)
