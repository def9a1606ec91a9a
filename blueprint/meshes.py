"""Mesh files, as the tensors that a model takes."""

from __future__ import annotations

import io
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

FORMATS = ("obj", "off", "ply", "stl")


class TriangleMesh(NamedTuple):
    pos: Tensor  # [vertices, 3]
    face: Tensor  # [3, faces]


def _bare_obj(text: str) -> str:
    """Only vertices and faces. Trimesh would split and renumber them by texture and material."""
    vertices: list[str] = []
    faces: list[str] = []
    for number, line in enumerate(text.replace("\\\r", "\\").replace("\\\n", " ").splitlines(), 1):
        kind, *words = line.partition("#")[0].split() or [""]
        if kind in ("v", "f") and len(words) < 3:
            raise ValueError(f"line {number} has fewer than three numbers")
        if kind == "v":
            vertices.append(f"v {' '.join(repr(float(x)) for x in words[:3])}")
        elif kind == "f":
            corners = [int(word.partition("/")[0]) for word in words]
            # A negative number counts back from the vertices read so far.
            corners = [n + len(vertices) + 1 if n < 0 else n for n in corners]
            if min(corners) < 1:
                raise ValueError(f"line {number} names a vertex that doesn't exist")
            faces.append(f"f {' '.join(map(str, corners))}")
    return "\n".join(vertices + faces)


def _joined(pos: np.ndarray, face: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Closes the seams: vertices on open edges that lie in the same place become one.

    Closed parts that merely touch stay apart, and the order of vertices is kept.
    """
    sides = np.sort(np.stack([face, np.roll(face, 1, 1)], -1).reshape(-1, 2))
    keys, counts = np.unique(sides[:, 0] * len(pos) + sides[:, 1], return_counts=True)
    rim = np.unique(np.divmod(keys[counts == 1], len(pos)))
    _, first, place = np.unique(pos[rim], axis=0, return_index=True, return_inverse=True)
    twin = np.arange(len(pos))
    twin[rim] = rim[first][place.reshape(-1)]
    kept, number = np.unique(twin, return_inverse=True)
    return pos[kept], number[face]


def read_mesh(path: str | os.PathLike[str], dtype: torch.dtype | None = None) -> TriangleMesh:
    """`pos` and `face` from an OBJ, OFF, PLY or STL file, with polygons cut into triangles.

    Vertices keep the file's order, except that copies along a seam are joined. `dtype` is that of
    `pos`, by default torch's own default.
    """
    try:
        import trimesh
    except ImportError:
        raise ImportError("read_mesh needs trimesh: install gdl-blueprint[mesh]") from None
    path = Path(path)
    kind = path.suffix.lower().removeprefix(".")
    if kind not in FORMATS:
        raise ValueError(f"{path}: a mesh file's name ends in .obj, .off, .ply or .stl")
    content = path.read_bytes()
    try:
        if kind == "obj":
            content = _bare_obj(content.decode("utf-8-sig", "replace")).encode()
        mesh = trimesh.load_mesh(
            io.BytesIO(content), kind, process=False, maintain_order=True, fix_texture=False
        )
    except Exception as error:  # trimesh's parsers raise whatever they run into
        raise ValueError(f"{path} is not a readable {kind.upper()} file: {error}") from None
    pos, face = np.asarray(mesh.vertices, np.float64), np.asarray(mesh.faces, np.int64)
    if not len(face):
        raise ValueError(f"{path} holds no faces: is it a point cloud, or saved as UTF-16?")
    if face.min() < 0 or face.max() >= len(pos):
        raise ValueError(f"{path}: a face names a vertex that doesn't exist")
    if not np.isfinite(pos).all():
        raise ValueError(f"{path}: vertex {np.isfinite(pos).all(1).argmin()} is not finite")
    pos, face = _joined(pos, face)
    return TriangleMesh(
        torch.tensor(pos, dtype=dtype or torch.get_default_dtype()), torch.tensor(face.T.copy())
    )
