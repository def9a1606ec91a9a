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


def read(tmp_path, name, content):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return blueprint.read_mesh(path)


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
        ("cube.ply", PLY),
    ],
    ids=lambda x: x[:14],
)
def test_polygons_are_cut_and_vertices_keep_their_order(tmp_path, name, text):
    pos, face = read(tmp_path, name, text)
    assert pos.tolist() == CORNERS
    assert (pos.dtype, face.dtype) == (torch.float32, torch.int64)
    assert_closed(pos, face)


@pytest.mark.parametrize("kind", ["stl", "stl_ascii", "ply", "obj"])
def test_seams_are_joined(tmp_path, kind):
    loose = trimesh.creation.box()
    loose.unmerge_vertices()
    assert_closed(*read(tmp_path, f"cube.{kind[:3]}", loose.export(file_type=kind)))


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
        ("a.glb", OBJ, "ends in .obj"),
        ("a.obj", "", "no faces"),
        ("a.obj", lines(CORNERS, "v "), "no faces"),
        ("a.obj", OBJ.encode("utf-16"), "UTF-16"),
        ("a.obj", OBJ + "f 1 2 9\n", "line 15 names a vertex"),
        ("a.obj", OBJ + "f 0 1 2\n", "line 15 names a vertex"),
        ("a.obj", "v 0,5 1 2\n" + OBJ, "line 1 "),
        ("a.obj", "v 0 1\n" + OBJ, "line 1 "),
        ("a.obj", "v nan 1 2\n" + OBJ, "vertex 0 is not finite"),
        ("a.off", OFF[:-10], "ends before"),
        ("a.off", OFF[:-3], "face 5 lacks a vertex"),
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


def test_a_ply_that_is_cut_short(tmp_path):
    (tmp_path / "cube.ply").write_text("".join(PLY.splitlines(keepends=True)[:-2]))
    with pytest.raises(ValueError, match="ends before"):
        blueprint.read_mesh(tmp_path / "cube.ply")
