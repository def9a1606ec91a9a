"""Any triangles, glued into an oriented manifold. No vertex moves, and no face is lost.

`face` is [faces, 3]. Corner 3 f + k is `face[f, k]`, and the side of the same number runs from that
corner to the next.
"""

from __future__ import annotations

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, dijkstra


def lowest_connected(size: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """For each of `size` items, the lowest one that links from a to b connect it with."""
    links = coo_array((np.ones(len(a), bool), (a, b)), shape=(size, size))
    labels = connected_components(links, directed=False)[1]
    return np.unique(labels, return_index=True)[1][labels]


def _following(corners: np.ndarray) -> np.ndarray:
    return corners - corners % 3 + (corners + 1) % 3


def _edges(face: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each side: its edge, that edge's number of faces, and whether its vertex number rises."""
    start, end = face.ravel(), np.roll(face, -1, 1).ravel()
    keys = np.minimum(start, end) * (face.max(initial=0) + 1) + np.maximum(start, end)
    _, edge, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return edge, counts[edge], start < end


def with_seams_joined(pos: np.ndarray, face: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Vertices on open edges that lie in the same place become one. Closed parts stay apart.

    The result is the vertices that are kept, in their order, and the faces in their numbering.
    """
    is_open = np.flatnonzero(_edges(face)[1] == 1)
    rim = np.unique(face.ravel()[np.r_[is_open, _following(is_open)]])
    # Copies that an exporter worked out separately differ by rounding.
    places = np.round(pos[rim] / (1e-8 * np.ptp(pos, axis=0).max() or 1))
    _, first, place = np.unique(places, axis=0, return_index=True, return_inverse=True)
    twin = np.arange(len(pos))
    twin[rim] = rim[first][place.reshape(-1)]
    kept, number = np.unique(twin, return_inverse=True)
    return kept, number[face]


def oriented(pos: np.ndarray, face: np.ndarray) -> np.ndarray:
    """With faces flipped to agree with their neighbours, as far as the surface allows.

    A piece whose faces disagreed ends up facing outward if it is closed, and otherwise as most of
    its faces did.
    """
    edge, count, rising = _edges(face)
    shared = np.flatnonzero(count == 2)
    a, b = shared[edge[shared].argsort(kind="stable")].reshape(-1, 2).T
    clash = rising[a] == rising[b]
    if not clash.any():
        return face
    # A clash has an odd length, so the distance to a piece's first face says whether to flip.
    pairs = (np.stack([a, b]) // 3).astype(np.int32)
    steps = coo_array((2.0 + clash, pairs), shape=(len(face),) * 2)
    piece = lowest_connected(len(face), *pairs)
    flip = dijkstra(steps, directed=False, indices=np.unique(piece), min_only=True) % 2 == 1

    def total(of_faces: np.ndarray) -> np.ndarray:
        return np.bincount(piece, of_faces)[piece]

    signs = np.where(flip, -1, 1)
    volumes = np.linalg.det(pos[face] - pos[face[piece, :1]])
    is_closed = total((count != 2).reshape(-1, 3).any(1)) == 0
    votes = np.where(is_closed & (total(flip) > 0), volumes, 1)
    flip ^= total(signs * votes) < 0
    return np.where(flip[:, None], face[:, ::-1], face)


def _split(face: np.ndarray, source: np.ndarray, most: float) -> tuple[np.ndarray, np.ndarray]:
    """Each fan of faces gets a vertex of its own. An edge in over `most` faces joins none."""
    edge, count, rising = _edges(face)
    up, down = (np.flatnonzero(way & (count <= most)) for way in (rising, ~rising))
    _, first_up, first_down = np.intersect1d(edge[up], edge[down], return_indices=True)
    a, b = up[first_up], down[first_down]
    fan = lowest_connected(face.size, np.r_[a, b], _following(np.r_[b, a]))
    firsts, fan = np.unique(fan, return_inverse=True)
    vertex = face.ravel()[firsts]
    is_copy = np.ones(len(vertex), bool)
    is_copy[np.unique(vertex, return_index=True)[1]] = False
    number = np.where(is_copy, len(source) + is_copy.cumsum() - 1, vertex)
    return np.r_[source, source[vertex[is_copy]]], number[fan].reshape(-1, 3)


def as_manifold(face: np.ndarray, source: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cuts the surface where it is no oriented manifold, by giving vertices copies at the end.

    `source` has a label for each vertex. The result is the longer `source`, and the new faces.
    """
    # At an edge in three faces or more, first keep one pair together, so that a fin or a repeated
    # face comes off without leaving a hole. Then cut the edges that this didn't separate.
    source, face = _split(face, source, np.inf)
    return _split(face, source, 2)
