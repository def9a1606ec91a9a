"""From a file to a mesh that every model takes."""

from __future__ import annotations

from itertools import chain
from pathlib import Path

import numpy as np
import torch

from blueprint.meshes.flat import without_flat_faces, without_repeats
from blueprint.meshes.formats import READERS
from blueprint.meshes.polygons import triangulated
from blueprint.meshes.topology import as_manifold, oriented, with_seams_joined


def read_triangles(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The file's vertices in float64, and its faces as [faces, 3]."""
    kind = path.suffix.lower().removeprefix(".")
    if kind not in READERS:
        raise ValueError(f"{path}: a mesh file's name ends in .{', .'.join(READERS)}")
    content = path.read_bytes()
    try:
        points, polygons = READERS[kind](content)
        pos = np.asarray(points, np.float64)
        corners = np.fromiter(chain.from_iterable(polygons), np.int64)
    except Exception as error:  # the libraries raise whatever they run into
        raise ValueError(f"{path} is not a readable {kind.upper()} file: {error}") from None
    sizes = np.array([len(polygon) for polygon in polygons])
    if not len(sizes):
        raise ValueError(f"{path} holds {len(pos)} vertices, and no faces")
    if sizes.min() < 3:
        raise ValueError(f"{path}: face {sizes.argmin()} has fewer than three corners")
    if (is_unknown := (corners < 0) | (corners >= len(pos))).any():
        number = np.searchsorted(sizes.cumsum(), is_unknown.argmax(), "right")
        raise ValueError(f"{path}: face {number} names a vertex that doesn't exist")
    if not np.isfinite(pos).all():
        raise ValueError(f"{path}: vertex {np.isfinite(pos).all(1).argmin()} is not finite")
    return pos, triangulated(pos, corners, sizes)


def read_mended(path: Path, dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """`pos`, `face`, and each vertex's number in the file."""
    pos, face = read_triangles(path)
    index, face = with_seams_joined(pos, without_repeats(face))
    face = without_flat_faces(pos[index], face)
    if not len(face):
        raise ValueError(f"{path} holds no face that has an area")
    index, face = as_manifold(oriented(pos[index], face), index)
    exact, triangles = torch.from_numpy(pos[index]), torch.from_numpy(face.T.copy())
    rounded = exact.to(dtype)
    sides, bent = (x[triangles].diff(dim=0) for x in (exact, rounded.double()))
    error = (bent - sides).norm(dim=-1).sum() / sides.norm(dim=-1).sum()
    if not error <= max(1e-3, 32 * torch.finfo(dtype).eps):
        raise ValueError(
            f"{path} lies too far from the origin for {dtype}, which would change its edges by "
            f"{error:.1%}. Read it with dtype=torch.float64, and then subtract the mean of pos, or "
            "use model.double()"
        )
    return rounded, triangles, torch.from_numpy(index)
