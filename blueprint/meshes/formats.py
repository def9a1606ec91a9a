"""A file's vertices and polygons, as it numbers them, in float64.

Trimesh reads the formats that hold only triangles, and plyfile reads PLY. OBJ and OFF are read
here, because each library for them gets some files silently wrong: it renumbers vertices, overlaps
the triangles of a concave polygon, reads `0,5` as 0, or drops faces whose lines are wrapped.
"""

from __future__ import annotations

import io
import re
import tempfile
from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np
import plyfile  # type: ignore[import-untyped]
import trimesh

Polygons = tuple[np.ndarray, Sequence[Sequence[int]] | np.ndarray]


def _text(content: bytes) -> str:
    """Without comments, and with every kind of line end as a newline."""
    text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "replace").read()
    if "\0" in text[:4]:
        raise ValueError("it is binary or UTF-16, and must be saved as UTF-8 text")
    return re.sub("#.*", "", text)


def _obj(content: bytes) -> Polygons:
    points: list[tuple[float, float, float]] = []
    faces: dict[int, list[int]] = {}
    for number, line in enumerate(_text(content).replace("\\\n", " ").splitlines(), 1):
        kind, *words = line.split() or [""]
        try:
            if kind == "v":
                x, y, z = map(float, words[:3])
                points.append((x, y, z))
            elif kind == "f":
                a, b, c, *rest = (int(word.partition("/")[0]) for word in words)
                # A negative number counts back from the vertices read so far.
                faces[number] = [n + len(points) if n < 0 else n - 1 for n in (a, b, c, *rest)]
        except ValueError:
            raise ValueError(f"line {number} needs three numbers: {line[:60]!r}") from None
    for number, corners in faces.items():
        if min(corners) < 0 or max(corners) >= len(points):
            raise ValueError(f"line {number} names a vertex that doesn't exist")
    return np.array(points), list(faces.values())


def _off(content: bytes) -> Polygons:
    text = _text(content)
    header = re.match(r"\s*(?:ST)?C?N?OFF\s*(\d+)\s+(\d+)", text)
    if header is None:
        raise ValueError("it must start with OFF and the numbers of vertices and faces")
    vertices, faces = int(header[1]), int(header[2])
    lines = [line.split() for line in text[header.end() :].split("\n")]
    words, counts = list(chain.from_iterable(lines)), [len(line) for line in lines]

    def records(at: int, following: Sequence[int]) -> list[list[str]]:
        """The words of each vertex and face. After word n, the next starts at `following[n]`."""
        found: list[list[str]] = []
        while len(found) < vertices + faces and at < len(words):
            corners = int(words[at]) if words[at].isdecimal() else 0
            end = at + (3 if len(found) < vertices else 1 + corners)
            if end > len(words):
                break
            found.append(words[at:end])
            at = following[end - 1]
        return found

    # Lines may be wrapped anywhere, unless there are spare words: colours, which end a line.
    # The number of edges comes first, but if the header's line lacks it, it may be left out.
    for start in (1,) if counts[0] else (0, 1):
        found = records(start, range(1, len(words) + 1))
        if len(found) == vertices + faces and start + sum(map(len, found)) >= len(words):
            break
    else:
        found = records(counts[0], np.repeat(np.cumsum(counts), counts).tolist())
    if len(found) < vertices + faces:
        raise ValueError(f"it ends before its {vertices} vertices and {faces} faces do")
    return np.array(found[:vertices], float), [list(map(int, x[1:])) for x in found[vertices:]]


def _binary_ply(content: bytes) -> plyfile.PlyData:
    """Plyfile is far faster on a file that it can map, if it knows that faces are triangles."""
    with tempfile.TemporaryFile() as file:
        file.write(content)
        file.seek(0)
        try:
            lengths = {"vertex_indices": 3, "vertex_index": 3, "texcoord": 6}
            return plyfile.PlyData.read(file, known_list_len={"face": lengths})
        except plyfile.PlyElementParseError:
            file.seek(0)
            return plyfile.PlyData.read(file)


def _ply(content: bytes) -> Polygons:
    header, end, body = content.partition(b"end_header")
    # Comments may be in any encoding, and plyfile takes only ASCII.
    header = re.sub(rb"(?<=[\r\n])(comment|obj_info)[^\r\n]*[\r\n]+", b"", header)
    if b"format ascii" in header:
        # Text may have more digits than the `float` that it declares.
        text = _text(re.sub(rb"\bfloat(32)?\b", b"double", header) + end + body)
        lines = (line.strip() + "\n" for line in text.splitlines() if line.strip())
        data = plyfile.PlyData.read(io.StringIO("".join(lines)))
    else:
        data = _binary_ply(header + end + body)
    pos = np.stack([data["vertex"][axis] for axis in "xyz"], 1)
    if "face" not in data:
        return pos, []
    name = "vertex_index" if "vertex_index" in data["face"] else "vertex_indices"
    return pos, np.asarray(data["face"][name])


def _triangles(kind: str, content: bytes) -> Polygons:
    mesh = trimesh.load_mesh(io.BytesIO(content), kind, process=False, skip_materials=True)
    return mesh.vertices, mesh.faces


def _stl(content: bytes) -> Polygons:
    # A binary file says how long it is, and trimesh takes it for text if more bytes follow.
    # In a text file these four bytes spell a length of gigabytes.
    length = 84 + 50 * int.from_bytes(content[80:84], "little")
    if len(content) < length and b"endsolid" not in content.lower().replace(b"\0", b""):
        raise ValueError("it ends before its triangles do")
    return _triangles("stl", content[:length])


def _glb(content: bytes) -> Polygons:
    pos, faces = _triangles("glb", content)
    # Trimesh gives zeros for what it can't decompress.
    if not pos.any() and (extension := re.search(rb'"(\w+_compression)"', content)):
        raise ValueError(f"it uses {extension[1].decode()}; export it without compression")
    return pos, faces


READERS: dict[str, Callable[[bytes], Polygons]] = {
    "obj": _obj,
    "off": _off,
    "ply": _ply,
    "stl": _stl,
    "glb": _glb,
}
