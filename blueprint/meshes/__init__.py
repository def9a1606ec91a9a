"""Mesh files, as the tensors that a model takes."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Literal, NamedTuple, overload

import torch
from torch import Tensor


class TriangleMesh(NamedTuple):
    pos: Tensor  # [vertices, 3]
    face: Tensor  # [3, faces]


class IndexedMesh(NamedTuple):
    pos: Tensor
    face: Tensor
    file_index: Tensor  # [vertices]: each one's number in the file, from 0


@overload
def read_mesh(
    path: str | os.PathLike[str],
    dtype: torch.dtype | None = None,
    *,
    return_index: Literal[False] = False,
) -> TriangleMesh: ...


@overload
def read_mesh(
    path: str | os.PathLike[str], dtype: torch.dtype | None = None, *, return_index: Literal[True]
) -> IndexedMesh: ...


def read_mesh(
    path: str | os.PathLike[str], dtype: torch.dtype | None = None, *, return_index: bool = False
) -> TriangleMesh | IndexedMesh:
    """`pos` and `face` from an OBJ, OFF, PLY, STL or GLB file, mended into an oriented manifold.

    Vertices keep the file's order, except that copies along a seam are joined, and those that a cut
    needs are added at the end. With `return_index`, a third tensor has each one's number in the
    file. `dtype` is that of `pos`, by default torch's own default.
    """
    if dtype is not None and not (isinstance(dtype, torch.dtype) and dtype.is_floating_point):
        raise ValueError(f"dtype must be a floating-point dtype of torch's, but is {dtype!r}")
    try:
        from blueprint.meshes.reader import read_mended
    except ModuleNotFoundError as error:
        raise ImportError(f"read_mesh needs {error.name}: install gdl-blueprint[mesh]") from None
    pos, face, index = read_mended(Path(path), dtype or torch.get_default_dtype())
    return IndexedMesh(pos, face, index) if return_index else TriangleMesh(pos, face)
