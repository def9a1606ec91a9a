import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.testing import assert_close

import blueprint
from tests.domains.surfaces import Geometry, as_complex, blob, folded, sheet
from tests.support import SPECS, assert_backends_agree, built, errors, spec

CLAIMS = ["permutation", "isometry", "gauge"]
INPUTS = {"x": "scalar(2)", "v": "tangent(2)"}


def mesh_spec(formula, output="scalar(2)", symmetry=CLAIMS, **layer):
    key = "pool" if "per sample" in output else "update"
    return spec([{**layer, key: {"h": formula}}], INPUTS, {"h": output}, "mesh", symmetry)


def arguments(mesh):
    n = len(mesh["pos"])
    return {"x": torch.randn(n, 2).double(), "v": torch.randn(n, 2, 2).double(), **mesh}


def in_frames(v, gauge):
    return torch.view_as_real(torch.from_numpy(as_complex(v)) * (-1j * gauge[:, None]).exp())


def gauge_error(model, given):
    gauge = 7 * torch.rand(len(given["pos"])).double()
    before, after = (
        model(**given),
        model(**given | {"v": in_frames(given["v"], gauge)}, gauge=gauge),
    )
    expected = in_frames(before, gauge) if before.dim() == 3 else before
    return float((after - expected).detach().abs().max())


BROKEN = [
    ("sum(dot(v_i, v_j))", "scalar(2)"),
    ("norm(mean(v_j))", "scalar(2)"),
    ("sum(norm(v_j - v_i))", "scalar(2)"),
    ("sum(norm(v_j + direction))", "scalar(2)"),
    ("sum(dot(zeros(tangent(2)) + v_j, direction))", "scalar(2)"),
    ("sum(norm(linear(concat(v_i, v_j), 2)))", "scalar(2)"),
    ("sum(norm(where(x_i > 0, v_i, v_j) + v_i))", "scalar(2)"),
    ("sum(transport(v_i))", "tangent(2)"),
    ("sum(transport(transport(v_j)))", "tangent(2)"),
    ("sum(transport(direction * x_j))", "tangent(2)"),
    ("sum(rot90(linear(v_j, 2)) * x_i)", "tangent(2)"),
    ("relu(v)", "tangent(2)"),
    ("v * v", "tangent(2)"),
    ("v + x", "tangent(2)"),
    ("bias(v)", "tangent(2)"),
    ("conv(x, tangent(2), bias=true)", "tangent(2)"),
    ("max(transport(v_j))", "tangent(2)"),
    ("components(v)", "scalar(4)"),
    ("norm(mean(v))", "scalar(2) per sample"),
    ("norm(sum(v))", "scalar(2) per sample"),
    ("norm(std(v))", "scalar(2) per sample"),
]


@pytest.mark.parametrize(("formula", "output"), BROKEN)
def test_what_is_refused_really_depends_on_the_frames(formula, output):
    found = errors(mesh_spec(formula, output))
    assert {x.symmetry for x in found} == {"gauge", "permutation"}
    assert all(x.kind == "symmetry" and x.help for x in found)
    blueprint.check(mesh_spec(formula, output, "isometry"))
    unchecked = built(mesh_spec(formula, output), unchecked=True)
    assert gauge_error(unchecked, arguments(blob())) > 1e-3


SOUND = [
    ("sum(norm(v_j) + dot(v_j, rot90(linear(v_j, 2))))", "scalar(2)"),
    ("mean(transport(linear(v_j, 2) * x_i + v_j) - v_i)", "tangent(2)"),
    ("mean(transport(zeros(tangent(2)) + v_j))", "tangent(2)"),
    ("layer_norm(batch_norm(dropout(unit(v))))", "tangent(2)"),
    ("max(kernel(v_j, 2) + kernel(v_i, 2) + kernel(direction * length, 2))", "scalar(2)"),
    ("sum(cotan * kernel(v_j, tangent(2))) + mean(kernel(x_j, tangent(2)))", "tangent(2)"),
    ("conv(conv(v, tangent(4), groups=2), 2, groups=2) + conv(x, 2)", "scalar(2)"),
]


@pytest.mark.parametrize(("formula", "output"), SOUND)
def test_what_is_accepted_survives_turned_frames_and_a_fold(formula, output):
    written = mesh_spec(formula, output, neighbors="edges + self")
    assert {x.status for x in blueprint.check(written).guarantees} == {"exact"}
    model, given = built(written), arguments(sheet())
    assert gauge_error(model, given) < 1e-12
    assert_close(model(**given | {"pos": folded(given["pos"])}), model(**given))


@pytest.mark.parametrize(("formula", "output"), SOUND[-3:])
def test_backends_agree(formula, output):
    assert_backends_agree(mesh_spec(formula, output, neighbors="edges + self"), arguments(blob()))


def test_sparse_products_agree_with_the_reference():
    written, given = mesh_spec("conv(conv(linear(v, 64), tangent(64)), 2)"), arguments(blob(200))
    assert "neighbor_sum(" in blueprint.emit(written)
    assert_backends_agree(written, given, backends=["torch"])


@pytest.mark.parametrize(
    ("source", "target", "apart", "own"),
    [("x", "1", 1, 1), ("x", "tangent(1)", 2, 0), ("v", "1", 2, 0), ("v", "tangent(1)", 4, 2)],
)
def test_the_kernel_is_general_and_has_no_idle_weight(source, target, apart, own):
    given = arguments(blob())
    for neighbors, count in [("edges", apart), ("edges + self", apart + own)]:
        output = "scalar(1)" if target == "1" else target
        model = built(mesh_spec(f"sum(kernel({source}_j, {target}))", output, neighbors=neighbors))
        (weight,) = model.parameters()
        rows = [
            torch.autograd.grad(y, weight, retain_graph=True)[0] for y in model(**given).flatten()
        ]
        assert weight.numel() == torch.linalg.matrix_rank(torch.cat(rows)) == 2 * count


def test_conv_between_tangents_matches_complex_arithmetic():
    given = arguments(sheet())
    model = built(mesh_spec("conv(v, tangent(3), name=w)", "tangent(3)"))
    real = model.state_dict()["w.weight"].view(3, 3, 2, 2).numpy()
    kept, mirrored, own = (real[:, :, 0] + 1j * real[:, :, 1]).transpose(1, 0, 2)
    g, v = Geometry(given["pos"], given["face"]), as_complex(given["v"])

    def message(i, j):
        w = g.transported(v, i, j)
        return kept @ w + mirrored @ (g.direction[i, j] ** 2 * w.conj())

    expected = (g.summed(message) + v @ own.T) / (g.summed(lambda i, j: np.ones(1)) + 1)
    assert_allclose(as_complex(model(**given)), expected)


@pytest.mark.parametrize(
    "formula", ["sum(norm(pos_j - pos_i))", "sum(dot(normal_i, normal_j))", "norm(pos)"]
)
def test_isometry_refuses_pos_and_normal(formula):
    assert {x.symmetry for x in errors(mesh_spec(formula, "scalar"))} == {"isometry"}
    blueprint.check(mesh_spec(formula, "scalar", ["permutation", "gauge", "O(3)"]))


def test_searches_are_held_to_the_claims():
    (by_pos,) = errors(mesh_spec("sum(x_j)", neighbors="knn(pos, 3)"))
    (by_tangent,) = errors(mesh_spec("sum(x_j)", symmetry="gauge", neighbors="knn(v, 3)"))
    assert (by_pos.symmetry, by_tangent.symmetry) == ("isometry", "gauge")


def test_a_normal_is_a_pseudovector():
    convexity = "sum(dot(normal_i, pos_j - pos_i))"
    assert errors(mesh_spec(convexity, "scalar", "E(3)"))[0].symmetry == "E(3)"
    model, given = built(mesh_spec(convexity, "pseudoscalar", "E(3)")), arguments(blob())
    assert_close(model(**given | {"pos": 3 - given["pos"]}), -model(**given))
    assert errors(mesh_spec("sum(pos)", "position per sample", "E(3)"))[0].symmetry == "E(3)"


@pytest.mark.parametrize("neighbors", ["all", "knn(x, 2)", "others + self"])
@pytest.mark.parametrize(
    "message", ["norm(transport(v_j))", "norm(direction)", "kernel(x_j, 1)", "cotan"]
)
def test_nothing_is_transported_off_the_mesh_edges(message, neighbors):
    (found,) = errors(mesh_spec(f"sum({message})", neighbors=neighbors))
    assert "only along the mesh's own edges" in found.message


def test_sampled_neighbourhoods_keep_their_geometry():
    given, formula = arguments(blob()), "sum(kernel(v_j, tangent(2)) + direction)"
    whole, sampled = (
        built(mesh_spec(formula, "tangent(2)", neighbors=neighbors))
        for neighbors in ("edges + self", "sample(edges + self, 2)")
    )
    assert_close(sampled(**given), whole(**given))
    assert sampled.train()(**given).shape == (12, 2, 2)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (mesh_spec("transport(v)"), "per node"),
        (mesh_spec("rot90(x)"), "takes a tangent"),
        (mesh_spec("conv(x, vector(2))"), "no kernel"),
        (mesh_spec("conv(x, 2, size=5)"), "one ring"),
        (mesh_spec("x", symmetry="E(2)"), "3 dimensions"),
        (mesh_spec("x") | {"inputs": {"x": "tangent per sample"}}, "belongs to a vertex"),
    ],
)
def test_type_errors(written, message):
    assert message in errors(written)[0].message


@pytest.mark.parametrize("name", ["laplacian_mesh_cnn", "gauge_mesh_cnn"])
def test_the_library_survives_renumbering_a_fold_and_a_mirror(name):
    model, (pos, face) = built(SPECS / f"{name}.yaml", params={"depth": 2}), sheet().values()
    order = torch.randperm(len(pos))
    renumbered = order.argsort()[face.roll(1, 0)[:, torch.randperm(face.shape[1])]]
    expected = model(pos, face).detach()
    assert (model(5 - folded(pos)[order], renumbered) - expected).norm() < 1e-11 * expected.norm()
