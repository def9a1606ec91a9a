import numpy as np
import pytest
import torch
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

import blueprint
from blueprint.backends.c.sources import c_file
from blueprint.runtime.core.nodes import batched_nodes
from blueprint.runtime.graph import search
from blueprint.runtime.native.search_tree import KdTree
from tests.support import BACKENDS, SPECS, built, errors, spec

TREE = KdTree(c_file("kd_tree.c"))


@pytest.fixture(params=["torch", "native"])
def find(request):
    """The (receiver, sender) pairs that a back end finds, in the order that it lists them."""

    def pairs(points, batch=None, **limit):
        points = torch.as_tensor(points)
        batch = None if batch is None else torch.as_tensor(batch)
        if request.param == "native":
            limit["search"] = TREE
        edges = search.nearby(points, "pos", batched_nodes(points, "pos", 2, batch, None), **limit)
        return torch.stack([edges.index, edges.sender], 1).numpy()

    return pairs


def by_brute_force(points, batch=None, r=None, k=None):
    distance = cdist(points, points)
    if batch is not None:
        distance[batch[:, None] != batch] = np.inf
    np.fill_diagonal(distance, np.inf)
    if k is None:
        return np.argwhere(distance < r)
    last = np.sort(distance)[:, min(k, len(points)) - 1, None]
    return np.argwhere((distance <= last * (1 + 1e-5)) & np.isfinite(distance))


def cloud(nodes, dimension=3):
    return np.random.default_rng(0).normal(size=(nodes, dimension))


CLOUDS = {
    "line": cloud(1100, 1) * 30,
    "plane": cloud(1100, 2) * 3,
    "space": cloud(1100),
    "features": cloud(200, 7) / 4,
    "far from the origin": cloud(1100) + 1e9,
    "float32, far from the origin": (cloud(300) + 1e4).astype(np.float32),
    "two far clusters": cloud(300) + 1e9 * (np.arange(300) % 2)[:, None],
    "an outlier": np.concatenate([cloud(1100), [[1e12, 0, 0]]]),
    "lattice": np.argwhere(np.ones((11, 10, 10))) / 2,
    "repeated points": cloud(40).repeat(30, 0),
}


@pytest.mark.parametrize("name", CLOUDS)
@pytest.mark.parametrize("limit", [{"r": 1.0}, {"k": 5}])
def test_equals_brute_force(find, name, limit):
    np.testing.assert_array_equal(
        find(CLOUDS[name], **limit), by_brute_force(CLOUDS[name], **limit)
    )


@pytest.mark.parametrize("limit", [{"r": 0.5}, {"k": 1}, {"k": 4}, {"k": 300}])
def test_stays_within_shuffled_samples_of_every_size(find, limit):
    batch = np.random.default_rng(1).permutation(np.arange(8).repeat([1, 0, 2, 4, 5, 1030, 60, 25]))
    points = cloud(len(batch))
    np.testing.assert_array_equal(
        find(points, batch, **limit), by_brute_force(points, batch, **limit)
    )


def test_equals_a_kd_tree_on_many_points(find):
    points = np.random.default_rng(0).uniform(size=(10_000, 3))
    found, expected = find(points, r=0.06), cKDTree(points).query_pairs(0.06)
    assert len(found) == 2 * len(expected)
    assert {(i, j) for i, j in found.tolist() if i < j} == expected


@pytest.mark.parametrize("limit", [{"r": 1.0}, {"k": 2}])
@pytest.mark.parametrize("nodes", [0, 1])
def test_too_few_nodes_for_an_edge(find, nodes, limit):
    assert find(cloud(nodes), **limit).shape == (0, 2)


def degrees(neighbors, inputs=None, **keys):
    layers = [{"neighbors": neighbors, "update": "degree"}]
    return spec(layers, inputs or {"pos": "position"}, {"h": "scalar"}, **keys)


@pytest.mark.parametrize("backend", BACKENDS)
def test_there_is_no_cap(backend):
    assert built(degrees("radius(pos, 2)"), backend)(torch.rand(34, 3).double()).sum() == 1122


@pytest.mark.parametrize("backend", BACKENDS)
def test_ties_within_a_relative_1e_5_are_kept(backend):
    pos = torch.tensor([[0, 0, 0], [1, 0, 0], [0, 1 + 9e-6, 0], [0, 0, 1 + 2e-5]]).double()
    assert built(degrees("knn(pos, 1)"), backend)(pos)[0] == 2


@pytest.mark.parametrize("backend", BACKENDS)
def test_padding_is_no_neighbour(backend):
    model = built(degrees("knn(pos, 2)", domain="set"), backend)
    mask = torch.tensor([[1, 0, 1, 0], [0, 0, 0, 0], [1, 1, 1, 1]]).bool()
    pos = torch.randn(3, 4, 3).double().masked_fill(~mask[..., None], torch.nan)
    assert model(pos, mask).tolist() == [[1, 0, 1, 0], [0] * 4, [2] * 4]


@pytest.mark.parametrize("backend", ["torch", "native"])
@pytest.mark.parametrize(("kind", "shape"), [("scalar(40)", (40,)), ("vector(2)", (2, 3))])
def test_distance_runs_over_all_channels_and_components(backend, kind, shape):
    f = torch.randn(30, *shape).double()
    distance = torch.cdist(f.flatten(1), f.flatten(1))
    r = round(float(distance.median()), 2)
    model = built(degrees(f"radius(f, {r})", {"f": kind}, symmetry="E(3)"), backend)
    assert model(f).tolist() == ((distance < r).sum(1) - 1).tolist()


@pytest.mark.parametrize("backend", ["torch", "native"])
@pytest.mark.parametrize("bad", [torch.nan, torch.inf, -1e200])
def test_coordinates_must_be_finite(backend, bad):
    pos = torch.randn(5, 3).double()
    pos[2, 1] = bad
    with pytest.raises(ValueError, match="pos must be finite for radius"):
        built(degrees("radius(pos, 1)"), backend)(pos)


@pytest.mark.parametrize("backend", ["torch", "native"])
def test_sees_positions_that_were_edited_in_place(backend):
    model, pos = built(degrees("radius(pos, 1)"), backend), torch.zeros(2, 3).double()
    assert model(pos).sum() == 2
    pos.numpy()[0] = 5
    assert model(pos).sum() == 0


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_equal_search_runs_once(backend):
    def searches(name, **params):
        source = blueprint.emit(SPECS / f"{name}.yaml", params, backend=backend)
        return source.partition("def reset_parameters")[0].count("nearby(")

    assert searches("schnet", depth=3) == searches("point_cloud_classifier") == 1
    assert searches("dgcnn") == 2


@pytest.mark.parametrize(
    ("neighbors", "words"),
    [
        ("radius(pos, 0)", "above 0"),
        ("knn(pos, 0)", "1 or more"),
        ("knn(z, 2)", "label"),
        ("knn(centre, 2)", "per sample"),
        ("radius(1, 2)", "constant"),
    ],
)
def test_refuses_a_search_that_means_nothing(neighbors, words):
    inputs = {"pos": "position", "z": "category(3)", "centre": "position per sample"}
    (error,) = errors(degrees(neighbors, inputs))
    assert words in error.message
