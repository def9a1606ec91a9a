"""Mesh files, as the tensors that a model takes."""

from __future__ import annotations

import io
import os
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from blueprint.meshes.text import as_bare_obj

FORMATS = ("obj", "off", "ply", "stl")


class TriangleMesh(NamedTuple):
    pos: Tensor  # [vertices, 3]
    face: Tensor  # [3, faces]


def _joined(pos: np.ndarray, face: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Closes the seams: vertices on open edges that lie in the same place become one.

    Closed parts that merely touch stay apart, and the order of vertices is kept.
    """
    sides = np.sort(np.stack([face, np.roll(face, 1, 1)], -1).reshape(-1, 2))
    keys, counts = np.unique(sides[:, 0] * len(pos) + sides[:, 1], return_counts=True)
    rim = np.unique(np.divmod(keys[counts == 1], len(pos)))
    # Copies that an exporter worked out separately differ by rounding.
    places = np.round(pos[rim] / (1e-8 * np.ptp(pos, axis=0).max() or 1))
    _, first, place = np.unique(places, axis=0, return_index=True, return_inverse=True)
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
    content, form = path.read_bytes(), kind
    try:
        if kind in ("obj", "off") or (kind == "ply" and b"format ascii" in content[:100]):
            text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "replace").read()
            content, form = as_bare_obj(text, kind).encode(), "obj"
        elif kind == "ply":
            # Trimesh would decode each comment, and look for the texture that one names.
            header, end, body = content.partition(b"end_header")
            content = re.sub(rb"(?m)^comment.*\n", b"", header) + end + body
        mesh = trimesh.load_mesh(
            io.BytesIO(content), form, process=False, maintain_order=True, fix_texture=False
        )
    except Exception as error:  # trimesh's parsers raise whatever they run into
        hint = " (in a binary one, all faces need the same number of corners)" * (form == "ply")
        raise ValueError(f"{path} is not a readable {kind.upper()} file{hint}: {error}") from None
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
