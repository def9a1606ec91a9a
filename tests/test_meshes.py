import struct

import numpy as np
import pytest
import torch
import trimesh

import blueprint

CORNERS = [[x, y, z] for x in (0, 1) for y in (0, 1) for z in (0, 1)]
QUADS = [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]


def lines(rows, prefix="", shift=0):
    return "".join(f"{prefix}{' '.join(str(n + shift) for n in row)}\n" for row in rows)


OBJ = lines(CORNERS, "v ") + lines(QUADS, "f ", 1)
OFF = "OFF\n8 6 0\n" + lines(CORNERS) + lines(QUADS, "4 ")
PLY = (
    "ply\nformat ascii 1.0\nelement vertex 8\nproperty float x\nproperty float y\n"
    "property float z\nelement face 6\nproperty list uchar int vertex_indices\nend_header\n"
    + lines(CORNERS)
    + lines(QUADS, "4 ")
)
TEXTURED = (
    lines(CORNERS, "v ")
    + "mtllib none.mtl\nvn 0 0 1\n"
    + lines(CORNERS[:4], "vt ")
    + "".join(
        f"usemtl side{side}\nf {' '.join(f'{n + 1}/{k + 1}/1' for k, n in enumerate(quad))}\n"
        for side, quad in enumerate(QUADS)
    )
)


MIXED = [*QUADS[1:], [0, 1, 3], [0, 3, 2]]
STL = trimesh.creation.box().export(file_type="stl")


def binary_ply(polygons, order="<", textured=False):
    endian = "little" if order == "<" else "big"
    header = PLY.partition("end_header")[0].replace("face 6", f"face {len(polygons)}")
    header = header.replace("ascii 1.0", f"binary_{endian}_endian 1.0\ncomment TextureFile é.png")
    body = b"".join(struct.pack(f"{order}3f", *corner) for corner in CORNERS)
    for corners in polygons:
        n = len(corners)
        body += struct.pack(f"{order}B{n}i", n, *corners)
        if textured:
            body += struct.pack(f"{order}B{2 * n}f", 2 * n, *range(2 * n))
    if textured:
        header += "property list uchar float texcoord\n"
    return f"{header}end_header\n".encode("latin-1") + body


def wrapped(text, width):
    words = text.split()
    return "\n".join(" ".join(words[n : n + width]) for n in range(0, len(words), width))


def read(tmp_path, name, content, **options):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return blueprint.read_mesh(path, **options)


def assert_closed(pos, face, cubes=1):
    solid = trimesh.Trimesh(pos, face.T, process=False)
    assert (pos.shape, face.shape) == ((8 * cubes, 3), (3, 12 * cubes))
    assert solid.is_watertight
    assert solid.volume == pytest.approx(cubes)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cube.obj", OBJ),
        ("CUBE.OBJ", "\ufeff" + OBJ.replace(" ", "\t").replace("\n", " # é\r\n")),
        ("continued.obj", OBJ.replace("f 1 2", "f 1 \\\n2").replace("\n", "\r\n")),
        ("textured.obj", TEXTURED),
        ("cube.off", OFF),
        ("glued.off", "# a cube\r" + OFF.replace("OFF\n", "OFF").replace("\n", "\r")),
        *((f"wrapped{width}.off", wrapped(OFF, width)) for width in (1, 2, 7, 99)),
        ("colours.off", "COFF 8 6\n" + lines([*x, 9, 9, 9] for x in CORNERS) + lines(QUADS, "4\n")),
        (
            "painted.off",
            "OFF 8 6 0\n" + lines(CORNERS) + lines(([*x, 3, 0.5] for x in QUADS), "4 "),
        ),
        ("cube.ply", PLY),
        ("typed.ply", "\ufeff" + PLY.replace("1.0", "1.0\ncomment é").replace("\n", " \r\n\r\n")),
        ("index.ply", PLY.replace("indices", "index").replace("\n", "\r")),
        ("newline.ply", binary_ply(QUADS) + b"\n"),
        ("mixed.ply", binary_ply(MIXED[::-1], ">")),
        ("textured.ply", binary_ply(MIXED, textured=True)),
        (
            "triangles.ply",
            binary_ply([x for a, b, c, d in QUADS for x in ([a, b, c], [a, c, d])], textured=True),
        ),
    ],
    ids=lambda x: x if isinstance(x, str) and len(x) < 20 else "",
)
def test_polygons_are_cut_and_vertices_keep_their_order(tmp_path, name, text):
    pos, face = read(tmp_path, name, text)
    assert pos.tolist() == CORNERS
    assert (pos.dtype, face.dtype) == (torch.float32, torch.int64)
    assert_closed(pos, face)


@pytest.mark.parametrize("kind", ["stl", "stl_ascii", "ply", "obj", "glb"])
def test_seams_are_joined(tmp_path, kind):
    loose = trimesh.creation.box()
    loose.unmerge_vertices()
    assert_closed(*read(tmp_path, f"cube.{kind[:3]}", loose.export(file_type=kind)))


@pytest.mark.parametrize(
    "content", [STL + b"\r\n", b"solid" + STL[5:] + bytes(64)], ids=["2", "64"]
)
def test_bytes_after_a_binary_stl_are_ignored(tmp_path, content):
    assert_closed(*read(tmp_path, "cube.stl", content))


def test_the_parts_of_a_glb_lie_where_its_scene_puts_them(tmp_path):
    scene = trimesh.Scene(trimesh.creation.box())
    mirrored = np.array([[-1.0, 0, 0, 5], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    scene.add_geometry(trimesh.creation.box(), transform=mirrored)
    pos, face = read(tmp_path, "two.glb", scene.export(file_type="glb"))
    assert_closed(pos, face, cubes=2)
    assert pos[:, 0].unique().tolist() == [-0.5, 0.5, 4.5, 5.5]


def test_a_compressed_glb_is_named_as_such(tmp_path):
    def compress(tree):
        tree["extensionsRequired"] = ["EXT_meshopt_compression"]
        for accessor in tree["accessors"]:
            del accessor["bufferView"]

    content = trimesh.creation.box().export(file_type="glb", tree_postprocessor=compress)
    with pytest.raises(ValueError, match="EXT_meshopt_compression"):
        read(tmp_path, "small.glb", content)


FAR = [[500000, 4000000, 0], [500001, 4000000, 0], [500000, 4000000.37, 0]]
FAR_FILES = {
    "far.obj": lines(FAR, "v ") + "f 1 2 3",
    "far.off": "OFF 3 1 0\n" + lines(FAR) + "3 0 1 2",
    "far.ply": PLY.partition("end_header")[0].replace("x 8", "x 3").replace("face 6", "face 1")
    + f"end_header\n{lines(FAR)}3 0 1 2",
    "far.stl": trimesh.Trimesh(FAR, [[0, 1, 2]]).export(file_type="stl_ascii"),
}


@pytest.mark.parametrize("name", FAR_FILES)
def test_a_mesh_far_from_the_origin_needs_float64(tmp_path, name):
    with pytest.raises(ValueError, match="float64"):
        read(tmp_path, name, FAR_FILES[name])
    pos, face = read(tmp_path, name, FAR_FILES[name], dtype=torch.float64)
    assert trimesh.Trimesh(pos, face.T).area == pytest.approx(0.185)


def test_polygons_of_mixed_sizes(tmp_path):
    outline = [[0, 0, 0], [1, 0, 0], [2, 1, 0], [1, 2, 0], [0, 1, 0], [1, -1, 0]]
    text = "OFF\n6 2 0\n" + lines(outline) + "5 0 1 2 3 4\n3 1 0 5 0.5 0.5 0.5\n"
    face = read(tmp_path, "mixed.off", text).face
    assert face.T.tolist() == [[0, 1, 2], [0, 2, 3], [0, 3, 4], [1, 0, 5]]


def test_seams_may_differ_by_rounding(tmp_path):
    text = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv -1e-17 1 0\nv 1 1e-17 0\nv 1 1 0\nf 1 2 3\nf 4 5 6\n"
    assert read(tmp_path, "square.obj", text).face.T.tolist() == [[0, 1, 2], [2, 1, 3]]


def test_closed_parts_that_touch_stay_apart(tmp_path):
    parts = (lines(CORNERS, "v ", shift) + lines(QUADS, "f ", -8) for shift in (0, 1))
    assert_closed(*read(tmp_path, "two.obj", "o next\n".join(parts)), cubes=2)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.fbx", OBJ, "ends in .obj"),
        ("a.glb", OBJ, "not a readable GLB"),
        ("a.obj", "", "no faces"),
        ("a.obj", lines(CORNERS, "v "), "no faces"),
        ("a.obj", OBJ.encode("utf-16"), "UTF-16"),
        ("a.obj", OBJ + "f 1 2 9\n", "line 15 names a vertex"),
        ("a.obj", OBJ + "f 0 1 2\n", "line 15 names a vertex"),
        ("a.obj", "v 0,5 1 2\n" + OBJ, "line 1 "),
        ("a.obj", "v 0 1\n" + OBJ, "line 1 "),
        ("a.obj", "v nan 1 2\n" + OBJ, "vertex 0 is not finite"),
        ("a.off", OFF[:-10], "ends before"),
        ("a.off", OFF[:-3], "ends before"),
        ("a.off", OFF.replace("4 1 5", "4 8 5"), "face 5 names a vertex"),
        ("a.off", OFF.replace("4 1 5 7 3", "2 1 5"), "face 5 has fewer than three"),
        ("a.obj", "v 0 0 0\nv 1 0 0\nv 2 0 0\nf 1 2 3", "no face that has an area"),
        ("a.obj", "v 0 0 0\nf 1 1 1", "no face that has an area"),
        ("a.stl", STL[:-60], "ends before"),
        ("a.ply", binary_ply(QUADS)[:-20], "early end-of-file"),
        ("a.ply", PLY[:-20], "early end-of-file"),
        ("a.off", OBJ, "must start with OFF"),
        ("a.ply", "hello", "not a readable PLY"),
    ],
    ids=lambda x: str(x)[:14],
)
def test_bad_files_are_named_with_the_cause(tmp_path, name, content, message):
    with pytest.raises(ValueError, match=message) as caught:
        read(tmp_path, name, content)
    assert name in str(caught.value)


def test_a_concave_polygon_keeps_its_area(tmp_path):
    ell = [[2, 1, 0], [1, 1, 0], [1, 2, 0], [0, 2, 0], [0, 0, 0], [2, 0, 0]]
    (tmp_path / "ell.obj").write_text(lines(ell, "v ") + "f 1 2 3 4 5 6\n")
    pos, face = blueprint.read_mesh(tmp_path / "ell.obj")
    assert trimesh.Trimesh(pos, face.T).area == pytest.approx(3)
