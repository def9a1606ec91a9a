"""Spherical signals from scipy's harmonics, which share nothing with the runtime."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from scipy.special import roots_legendre, sph_harm_y


def colatitudes(nlat, rows="centres"):
    if rows == "gauss":
        return np.arccos(roots_legendre(nlat)[0][::-1])
    return (
        np.linspace(0, np.pi, nlat) if rows == "poles" else (np.arange(nlat) + 0.5) * np.pi / nlat
    )


def sample_points(nlat, nlon, rows="centres"):
    longitudes = np.arange(nlon) * 2 * np.pi / nlon
    theta, phi = np.meshgrid(colatitudes(nlat, rows), longitudes, indexing="ij")
    return np.stack([np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)], -1)


def harmonics(bandwidth, points):
    """The degree of each real harmonic, and its values, which have a mean square of 1."""
    theta = np.arccos(points[..., 2].clip(-1, 1))
    phi = np.arctan2(points[..., 1], points[..., 0])
    degrees, values = [], []
    for n in range(bandwidth):
        for m in range(n + 1):
            y = sph_harm_y(n, m, theta, phi) * np.sqrt(4 * np.pi * (1 + (m > 0)))
            values += [y.real, y.imag] if m else [y.real]
        degrees += [n] * (2 * n + 1)
    return np.array(degrees), np.stack(values)


class Signal:
    """A batch of random band-limited functions."""

    def __init__(self, bandwidth, channels, batch=2, seed=0):
        self.bandwidth = bandwidth
        random = np.random.default_rng(seed)
        self.coefficients = random.normal(size=(batch, channels, bandwidth**2)) / bandwidth

    def at(self, points):
        return np.tensordot(self.coefficients, harmonics(self.bandwidth, points)[1], 1)

    def sampled(self, nlat=None, nlon=None, rows="centres"):
        least = 2 * self.bandwidth
        return torch.from_numpy(self.at(sample_points(nlat or least, nlon or least, rows)))


def gauss_points(n):
    """Points and shares of the area that average the degrees below 2 n exactly."""
    z, weights = np.polynomial.legendre.leggauss(n)
    z, phi = np.meshgrid(z, np.arange(2 * n) * np.pi / n, indexing="ij")
    radius = np.sqrt(1 - z * z)
    points = np.stack([radius * np.cos(phi), radius * np.sin(phi), z], -1)
    return points.reshape(-1, 3), np.repeat(weights / (4 * n), 2 * n)


def turned(x, bandwidth, seed=0):
    """Band-limited samples [B, c, nlat, nlon], after a random rotation."""
    points = sample_points(*x.shape[-2:]).reshape(-1, 3)
    before = harmonics(bandwidth, points)[1]
    after = harmonics(bandwidth, Rotation.random(random_state=seed).apply(points))[1]
    return (x.flatten(-2) @ torch.from_numpy(np.linalg.pinv(before) @ after)).view_as(x)


def rotation_error(model, x, bandwidth, seed=0):
    with torch.no_grad():
        expected, found = model(x), model(turned(x, bandwidth, seed))
    if expected.dim() == 4:
        expected = turned(expected, bandwidth, seed)
    return float((found - expected).abs().max() / expected.abs().max())
