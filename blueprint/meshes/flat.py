"""Faces without area, taken out so that the surface stays as closed as it was."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from blueprint.meshes.topology import lowest_connected

FLAT = 1e-6  # about a flat face's height over its length; text files often have six digits
SHORT = 1e-4  # a side of a flat face that is this much shorter than the longest is a point
ROUNDS = 30  # mending a flat face can expose another; any that are left after these are dropped


def without_repeats(face: np.ndarray) -> np.ndarray:
    return face[(face != np.roll(face, 1, 1)).all(1)]


def _shapes(pos: np.ndarray, face: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whether each face is flat, and the length from each of its corners to the next."""
    sides = pos[np.roll(face, -1, 1)] - pos[face]
    lengths = np.linalg.norm(sides, axis=2)
    twice_area = np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1)
    return twice_area <= FLAT * (lengths**2).sum(1), lengths


def _flipped(face: np.ndarray, flat: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Drops each flat face, and splits the faces across its longest side at its middle vertex."""
    rows: dict[int, list[int]] = {}
    around: defaultdict[int, set[int]] = defaultdict(set)

    def put(number: int, corners: list[int]) -> None:
        rows[number] = corners
        for vertex in corners:
            around[vertex].add(number)

    near = np.isin(face, face[flat]).any(1)
    for number in np.flatnonzero(near).tolist():
        put(number, face[number].tolist())
    fresh = len(face)
    # Longest first, so that a row of vertices along one line is worked into the faces beside it.
    for number in flat[np.argsort(-lengths[flat].max(1), kind="stable")].tolist():
        if rows.pop(number, None) is None:
            continue
        a, b, middle = np.roll(face[number], -lengths[number].argmax()).tolist()
        for other in sorted(around[a] & around[b]):
            if corners := rows.pop(other, None):
                for end in (a, b):
                    put(fresh, [middle if vertex == end else vertex for vertex in corners])
                    fresh += 1
    return np.r_[face[~near], np.array(list(rows.values()), np.int64).reshape(-1, 3)]


def without_flat_faces(pos: np.ndarray, face: np.ndarray) -> np.ndarray:
    """A side of no length shrinks to its lower vertex, which leaves the other in no face."""
    for _ in range(ROUNDS):
        face = without_repeats(face)
        is_flat, lengths = _shapes(pos, face)
        if not is_flat.any():
            return face
        is_short = is_flat[:, None] & (lengths <= SHORT * lengths.max(1, keepdims=True))
        if is_short.any():
            face = lowest_connected(len(pos), face[is_short], np.roll(face, -1, 1)[is_short])[face]
        else:
            face = _flipped(face, np.flatnonzero(is_flat), lengths)
    return face[~_shapes(pos, face)[0]]
