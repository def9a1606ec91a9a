"""Whatever `read_mesh` is given, both shipped mesh specs take what it returns."""

import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial.transform import Rotation

import blueprint
from tests.domains.surfaces import blob
from tests.support import SPECS
from tests.test_meshes import CORNERS, QUADS, lines, read


@pytest.fixture(scope="module")
def networks():
    paths = (SPECS / f"{name}_mesh_cnn.yaml" for name in ("laplacian", "gauge"))
    return [blueprint.build(path, params={"depth": 1}).eval() for path in paths]


@pytest.fixture
def mended(tmp_path, networks):
    def mend(points, polygons):
        points = np.array(points, float)
        text = lines(points, "v ") + lines(polygons, "f ", 1)
        pos, face, index = read(tmp_path, "a.obj", text, dtype=torch.float64, return_index=True)
        assert pos.tolist() == points[index].tolist()
        for network in networks:
            assert network(pos.float(), face).isfinite().all()
        surface = trimesh.Trimesh(pos, face.T, process=False)
        assert surface.is_winding_consistent
        assert surface.area_faces.min() > 1e-6
        return surface, index.tolist()

    return mend


OUTLINES = {
    "pentagon": ([(0, 0), (1, 0), (2, 0), (2, 1), (0, 1)], 2),
    "triangle": ([(0, 0), (1, 0), (2, 0), (3, 0), (2, 1), (1, 2), (0, 3), (0, 2), (0, 1)], 4.5),
    "comb": ([(0, 0), (1, 0), (2, 0), (3, 0), (3, 1), (3, 2), (2, 2), (2, 1), (1, 1), (1, 2),
              (0, 2)], 5),
}  # fmt: skip


@pytest.mark.parametrize(("outline", "area"), OUTLINES.values(), ids=OUTLINES)
@pytest.mark.parametrize("tilted", [False, True])
def test_collinear_corners_stay_in_the_surface(mended, outline, area, tilted):
    points, n = np.c_[outline, np.zeros(len(outline))], len(outline)
    for first in range(n):
        turned = Rotation.random(random_state=first).apply(points).round(6) if tilted else points
        # With a cone on it, the polygon closes a solid only if it keeps every side.
        cone = [[(k + 1) % n, k, n] for k in range(n)]
        polygon = np.roll(np.arange(n), first)
        assert mended([*turned, [5, 6, 7]], [polygon, *cone])[0].is_watertight
        surface, index = mended(turned, [polygon])
        assert (len(surface.faces), index) == (n - 2, list(range(n)))
        assert surface.area == pytest.approx(area, 1e-5)


def test_a_polygon_that_crosses_itself_keeps_its_sides(mended):
    surface, _ = mended([[0, 0, 0], [3, 0, 0], [1, 1, 0.1], [2, 1, 0]], [[0, 1, 2, 3]])
    assert len(surface.faces) == 2


def test_a_pinch_gets_a_copy_at_the_end(mended):
    points = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [-1, 0, 0], [-1, -1, 0]]
    surface, index = mended(points, [[0, 1, 2], [0, 3, 4]])
    assert (surface.faces.tolist(), index) == ([[0, 1, 2], [5, 3, 4]], [0, 1, 2, 3, 4, 0])


@pytest.mark.parametrize("shift", [(1, 1, 1), (1, 1, 0)], ids=["vertex", "edge"])
def test_cubes_that_share_vertices_stay_closed(mended, shift):
    points, number = np.unique([*CORNERS, *np.add(CORNERS, shift)], axis=0, return_inverse=True)
    quads = number[np.r_[QUADS, np.add(QUADS, 8)]]
    surface, index = mended(points, np.random.default_rng(0).permutation(quads))
    assert (surface.is_watertight, len(index)) == (True, 16)
    assert surface.volume == pytest.approx(2)


@pytest.mark.parametrize("extra", [[0, 1, 8], [0, 1, 3], [3, 1, 0]], ids=["fin", "twice", "back"])
def test_a_spare_face_comes_off_without_a_hole(mended, extra):
    surface, _ = mended([*CORNERS, [-1, -1, 0]], [*QUADS, extra])
    assert trimesh.Trimesh(surface.vertices, surface.faces[:12], process=False).is_watertight
    assert len(surface.faces) == 13


@pytest.mark.parametrize("share", [0.1, 0.9])
def test_a_closed_piece_of_mixed_orientation_faces_outward(mended, share):
    pos, face = (x.numpy() for x in blob(40).values())
    flip = np.random.default_rng(0).random(face.shape[1]) < share
    surface, index = mended(pos + 9, np.where(flip, face[::-1], face).T)
    assert (surface.faces.tolist(), index) == (face.T.tolist(), list(range(40)))


def test_a_moebius_strip_is_cut_once(mended):
    angles = np.arange(8) * np.pi / 4
    points = [
        [
            (3 + s * np.cos(t / 2)) * np.cos(t),
            (3 + s * np.cos(t / 2)) * np.sin(t),
            s * np.sin(t / 2),
        ]
        for t in angles
        for s in (-1, 1)
    ]
    quads = [[k, k + 1, k + 3, k + 2] for k in range(0, 14, 2)] + [[14, 15, 0, 1]]
    surface, index = mended(points, quads)
    assert (len(surface.faces), len(index), surface.body_count) == (16, 18, 1)


@pytest.mark.parametrize("along", [0, 0.4], ids=["needle", "cap"])
def test_flat_faces_go_without_leaving_a_hole(mended, along):
    pos, face = (x.numpy() for x in blob().values())
    a, b, c = face[:, 0]
    points = [*pos, pos[a] + along * (pos[b] - pos[a])]
    surface, index = mended(points, [*face.T[1:], [a, b, 12], [b, c, 12], [c, a, 12], [a, a, b]])
    assert (surface.is_watertight, index) == (True, list(range(13)))
    assert surface.area == pytest.approx(trimesh.Trimesh(pos, face.T).area)


@pytest.mark.parametrize("seed", range(30))
def test_any_triangles_are_mended_and_keep_their_area(mended, seed):
    random = np.random.default_rng(seed)
    # On a small lattice, many vertices coincide or lie in a line.
    points = random.integers(3, size=(random.integers(6, 30), 3))
    faces = random.integers(len(points), size=(random.integers(5, 120), 3))
    surface, _ = mended(points, faces)
    assert surface.area == pytest.approx(trimesh.Trimesh(points, faces, process=False).area)
