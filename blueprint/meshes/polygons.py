"""Polygons as triangles that cover them once."""

from __future__ import annotations

import math

import mapbox_earcut
import numpy as np


def _doubled_areas(pos: np.ndarray, face: np.ndarray) -> np.ndarray:
    """Each triangle's normal, times twice its area."""
    a, b, c = pos[face.T]
    return np.cross(b - a, c - a)


def _ears(pos: np.ndarray, polygon: np.ndarray, normal: np.ndarray) -> np.ndarray | None:
    """The triangles of a concave polygon, or None if it crosses itself as seen along its normal."""
    plane = np.linalg.svd(normal[None])[2][1:]
    outline = (pos[polygon] - pos[polygon[0]]) @ plane.T
    rings = np.array([len(polygon)], np.uint32)
    ears = polygon[mapbox_earcut.triangulate_float64(outline, rings)].reshape(-1, 3)
    covered = _doubled_areas(pos, ears).sum(0) @ normal
    if not math.isclose(abs(covered), normal @ normal, rel_tol=1e-6):
        return None
    return ears if covered > 0 else ears[:, ::-1]


def triangulated(pos: np.ndarray, corners: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """[faces, 3], from all polygons' corners in a row and the number that each has.

    A polygon becomes a fan from its first corner, unless that would overlap itself.
    """
    starts = sizes.cumsum() - sizes
    owner = np.repeat(np.arange(len(sizes)), sizes - 2)
    second = np.arange(len(owner)) + 2 * owner + 1
    face = corners[np.stack([starts[owner], second, second + 1], 1)]
    areas, firsts = _doubled_areas(pos, face), starts - 2 * np.arange(len(sizes))
    normals = np.add.reduceat(areas, firsts)
    kept = np.ones(len(face), bool)
    for n in np.unique(owner[(areas * normals[owner]).sum(1) < 0]):
        ears = _ears(pos, corners[starts[n] : starts[n] + sizes[n]], normals[n])
        if ears is not None:
            # A polygon that repeats a corner has fewer ears than its fan has triangles.
            face[firsts[n] : firsts[n] + len(ears)] = ears
            kept[firsts[n] + len(ears) : firsts[n] + sizes[n] - 2] = False
    return face[kept]
