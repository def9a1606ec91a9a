"""Text formats as bare OBJ: vertices and triangles, and nothing else.

Trimesh's own readers renumber vertices by texture and material, fail on mixed polygons, and accept
a file that is cut short.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from blueprint.meshes.polygons import Point, triangles

Polygons = tuple[list[Point], list[list[int]]]


def _point(words: Iterable[str]) -> Point:
    x, y, z = map(float, words)
    return x, y, z


def _obj(text: str) -> Polygons:
    points: list[Point] = []
    faces: dict[int, list[int]] = {}
    for number, line in enumerate(re.sub(r"\\\n", " ", text).splitlines(), 1):
        kind, *words = line.partition("#")[0].split() or [""]
        try:
            if kind == "v":
                points.append(_point(words[:3]))
            elif kind == "f":
                a, b, c, *rest = (int(word.partition("/")[0]) for word in words)
                # A negative number counts back from the vertices read so far.
                faces[number] = [n + len(points) if n < 0 else n - 1 for n in (a, b, c, *rest)]
        except ValueError:
            raise ValueError(f"line {number} needs three numbers: {line[:60]!r}") from None
    for number, corners in faces.items():
        if min(corners) < 0 or max(corners) >= len(points):
            raise ValueError(f"line {number} names a vertex that doesn't exist")
    return points, list(faces.values())


def _tables(body: str, vertices: int, faces: int, columns: Sequence[int] = (0, 1, 2)) -> Polygons:
    """A row for each vertex, then one for each face, which starts with its number of corners."""
    rows = [line.split() for line in body.splitlines() if line.strip()]
    if len(rows) < vertices + faces:
        raise ValueError(f"it ends before its {vertices} vertices and {faces} faces do")
    polygons = []
    for number, (count, *rest) in enumerate(rows[vertices : vertices + faces]):
        corners = [int(word) for word in rest[: int(count)]]
        if len(corners) < max(int(count), 3) or min(corners) < 0 or max(corners) >= vertices:
            raise ValueError(f"face {number} lacks a vertex, or names one that doesn't exist")
        polygons.append(corners)
    return [_point(row[n] for n in columns) for row in rows[:vertices]], polygons


def _off(text: str) -> Polygons:
    header = re.match(r"\s*(?:ST)?C?N?OFF\s*(\d+)\s+(\d+).*", text := re.sub("#.*", "", text))
    if header is None:
        raise ValueError("it must start with OFF and the numbers of vertices and faces")
    return _tables(text[header.end() :], int(header[1]), int(header[2]))


def _ply(text: str) -> Polygons:
    header, _, body = text.partition("end_header")
    header = re.sub(r"(?m)^(comment|obj_info).*\n", "", header)
    vertices = r"ascii.*\s+element vertex\s+(\d+)\s+((?:property.*\s+)+)"
    found = re.search(vertices + r"(?:element face\s+(\d+)\s+property list.*vertex_ind|$)", header)
    if found is None:
        raise ValueError("it must list its vertices, and then its faces with their corners first")
    names = [line.split()[-1] for line in found[2].splitlines() if line.strip()]
    return _tables(body, int(found[1]), int(found[3] or 0), [names.index(x) for x in "xyz"])


def as_bare_obj(text: str, kind: str) -> str:
    points, polygons = {"obj": _obj, "off": _off, "ply": _ply}[kind](text)
    lines = [f"v {x} {y} {z}" for x, y, z in points]
    cut = (triangle for corners in polygons for triangle in triangles(corners, points))
    return "\n".join(lines + [f"f {a + 1} {b + 1} {c + 1}" for a, b, c in cut])
