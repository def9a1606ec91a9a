import copy
import math
import pickle

import numpy as np
import pytest
import torch
import trimesh
from numpy.testing import assert_allclose
from torch.testing import assert_close
from torch_geometric.data import Batch, Data
from torch_geometric.utils import get_mesh_laplacian

import blueprint
from blueprint.runtime.mesh import geometry as mesh_geometry
from tests.domains.surfaces import Geometry, as_complex, blob, folded, sheet, tensors
from tests.support import SPECS, built, spec

CLAIMS = ["permutation", "isometry", "gauge"]
MESHES = {"closed": blob(), "open": sheet()}
on_meshes = pytest.mark.parametrize("mesh", MESHES.values(), ids=MESHES)


def model(outputs, inputs=None, symmetry=CLAIMS, key="update", **formulas):
    return built(spec([{key: formulas}], inputs or {}, outputs, "mesh", symmetry))


def scalar(formula, **options):
    return model({"h": "scalar"}, h=formula, **options)


@pytest.fixture(scope="module")
def builtins():
    return model(
        {
            "a": "scalar",
            "k": "scalar",
            "l": "scalar",
            "c": "scalar",
            "d": "tangent",
            "t": "tangent",
        },
        {"x": "scalar", "v": "tangent"},
        a="area",
        k="curvature",
        l="sum(length * x_j)",
        c="sum(cotan * x_j)",
        d="sum(direction * x_j)",
        t="sum(rot90(transport(v_j)) * x_j)",
    )


def features(mesh):
    n = len(mesh["pos"])
    return {"x": torch.randn(n).double(), "v": torch.randn(n, 2).double()}


@on_meshes
def test_builtins_match_loops_over_edge_lengths(builtins, mesh):
    given, g = features(mesh), Geometry(**mesh)
    x, v, found = given["x"].numpy(), as_complex(given["v"]), builtins(**given, **mesh)
    assert_allclose(found.a, g.area)
    assert_allclose(found.k, g.curvature, atol=1e-12)
    assert_allclose(found.l, g.summed(lambda i, j: g.length[i, j] * x[j]))
    assert_allclose(found.c, g.summed(lambda i, j: g.cotan[i, j] * x[j]))
    assert_allclose(as_complex(found.d), g.summed(lambda i, j: g.direction[i, j] * x[j]))
    assert_allclose(as_complex(found.t), g.summed(lambda i, j: 1j * g.transported(v, i, j) * x[j]))


@pytest.mark.parametrize(("name", "euler"), [("closed", 2), ("open", 1)])
def test_gauss_bonnet(name, euler):
    assert float(scalar("curvature")(**MESHES[name]).sum()) == pytest.approx(2 * math.pi * euler)


@on_meshes
def test_gauge_turns_each_frame_anticlockwise(builtins, mesh):
    given = features(mesh)
    gauge = 7 * torch.rand_like(given["x"])
    phase = np.exp(-1j * gauge.numpy())
    v = torch.view_as_real(torch.from_numpy(as_complex(given["v"]) * phase))
    before, after = builtins(**given, **mesh), builtins(given["x"], v, **mesh, gauge=gauge)
    assert_allclose(as_complex(after.d), as_complex(before.d) * phase)
    assert_allclose(as_complex(after.t), as_complex(before.t) * phase)


def test_a_fold_changes_nothing(builtins):
    mesh = sheet()
    given = features(mesh)
    assert_close(
        builtins(*given.values(), folded(mesh["pos"]), mesh["face"]), builtins(**given, **mesh)
    )


def test_a_constant_field_on_a_plane_is_parallel_up_to_the_boundary():
    mesh = sheet(bumps=0)
    flat = as_complex(mesh["pos"][:, :2])
    edges = Geometry(**mesh).length
    axes = np.array([flat[min(j for k, j in edges if k == i)] for i in range(len(flat))]) - flat
    v = torch.view_as_real(torch.from_numpy((1 + 2j) * abs(axes) / axes))
    assert_close(model({"h": "tangent"}, {"v": "tangent"}, h="mean(transport(v_j))")(v, **mesh), v)


def test_on_a_loop_direction_is_zero_and_transport_the_identity():
    mesh = blob()
    v = features(mesh)["v"]
    update = {"h": "sum(transport(v_j) + direction * (1 + length + cotan))"}
    plain, looped = (
        built(
            spec(
                [{"neighbors": edges, "update": update}], {"v": "tangent"}, {"h": "tangent"}, "mesh"
            )
        )
        for edges in ("edges", "edges + self")
    )
    assert_close(looped(v, **mesh), plain(v, **mesh) + v)


def test_normals_point_out_and_are_zero_where_faces_cancel():
    normals = model({"h": "pseudovector"}, symmetry="E(3)", h="normal")
    assert_close(normals(**sheet(bumps=0)), torch.tensor([0.0, 0, 1]).double().expand(20, 3))
    assert (
        normals(**tensors(np.random.default_rng(0).random((3, 3)), [[0, 1, 2], [1, 0, 2]]))
        .abs()
        .max()
        < 1e-12
    )


def test_pooling_weighs_by_area():
    mesh = blob()
    x, area = features(mesh)["x"], torch.from_numpy(Geometry(**mesh).area)
    outputs = dict.fromkeys("smd", "scalar per sample") | {"c": "position per sample"}
    pools = {"s": "sum(x)", "m": "mean(x)", "d": "std(x)", "c": "mean(pos)"}
    pooling, share = model(outputs, {"x": "scalar"}, "E(3)", "pool", **pools), area / area.sum()
    found = pooling(x, **mesh)
    assert_close(found.s[0], area @ x)
    assert_close(found.m[0], share @ x)
    assert_close(found.d[0], (share @ (x - share @ x) ** 2).sqrt())
    assert_close(found.c[0], share @ mesh["pos"])
    faceless = pooling(torch.full_like(x, 0.3), mesh["pos"], mesh["face"][:, :0])
    assert_close(faceless.c[0], mesh["pos"].mean(0))
    assert faceless.d == 0


def test_attention_is_a_density():
    mesh = blob()
    x, area = features(mesh)["x"], torch.from_numpy(Geometry(**mesh).area)
    layers = [{"update": "x"}, {"attention": "2 * x", "pool": "sum"}]
    attention = built(spec(layers, {"x": "scalar"}, {"h": "scalar per sample"}, "mesh", CLAIMS))
    assert_close(attention(x, **mesh)[0], (2 * x + area.log()).softmax(0) @ x)


def test_unused_vertices_and_batches_in_any_order(builtins):
    meshes = [Data(**mesh, **features(mesh)) for mesh in MESHES.values()]
    lone = {"pos": torch.ones(1, 3).double(), "face": torch.zeros(3, 0).long()}
    meshes.insert(1, Data(**lone, **features(lone)))
    batch = Batch.from_data_list(meshes)
    apart = [torch.cat(parts) for parts in zip(*map(builtins, meshes), strict=True)]
    assert_close(list(builtins(batch)), apart)
    assert not any(x[12].any() for x in apart)
    # Interleaved, with each mesh's own order kept, as the frames follow it.
    order = torch.cat([torch.arange(mesh.num_nodes) for mesh in meshes]).argsort(stable=True)
    x, v, pos, samples = (batch[name][order] for name in ("x", "v", "pos", "batch"))
    mixed = builtins(x, v, pos, order.argsort()[batch.face], samples)
    assert_close(list(mixed), [x[order] for x in apart])


def test_no_vertices_and_empty_samples():
    network, mesh = built(SPECS / "gauge_mesh_cnn.yaml", params={"depth": 1}), blob()
    assert network(mesh["pos"][:0], mesh["face"][:, :0]).isfinite().all()
    found = network(**mesh, batch=torch.zeros(12, dtype=torch.int32), num_samples=2)
    assert found.isfinite().all()
    assert_close(found[:1], network(**mesh))


def test_a_vertex_with_hundreds_of_neighbours(builtins):
    angle = np.sort(np.random.default_rng(0).random(300) + 2 * np.arange(300)) * math.pi / 300
    rim = np.arange(300)
    cone = np.r_[np.c_[np.cos(angle), np.sin(angle), 0 * angle], [[0, 0, 1]]]
    mesh = tensors(cone, np.c_[rim, (rim + 1) % 300, 0 * rim + 300])
    given, g = features(mesh), Geometry(**mesh)
    expected = g.summed(lambda i, j: g.direction[i, j] * float(given["x"][j]))
    assert_allclose(as_complex(builtins(**given, **mesh).d), expected)


CORNERS = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 1], [0, -1, 1], [2, 0, 0], [3, 1, 2]]
TETRAHEDRON = np.array([[0, 2, 1], [0, 1, 3], [1, 2, 3], [2, 0, 3]])
FAULTS = [
    ([[0, 1, 2], [1, 0, 3], [1, 0, 4]], r"edge \(0, 1\): it lies in 3 faces"),
    ([[0, 1, 2], [0, 1, 3]], r"not oriented at the edge \(0, 1\): faces 0 and 1"),
    ([[0, 1, 2], [0, 3, 4]], "vertex 0"),
    (np.r_[TETRAHEDRON, TETRAHEDRON + 3], "vertex 3"),
    (np.r_[TETRAHEDRON, [[3, 4, 5]]], "vertex 3"),
    ([[0, 1, 2], [3, 3, 4]], "face 1 is flat"),
]


def test_directions_need_an_oriented_manifold_and_name_the_place():
    needy = scalar("norm(sum(direction))")
    for face, message in FAULTS:
        with pytest.raises(ValueError, match=message):
            needy(**tensors(CORNERS, face))


def test_nothing_else_does():
    formula = "conv(area + curvature + sum(length + cotan) + norm(normal), 1)"
    modest = scalar(formula, symmetry="permutation")
    for face, _ in FAULTS:
        mesh = tensors(CORNERS, face)
        found = modest(mesh["pos"].requires_grad_(), mesh["face"])
        assert found.isfinite().all()
        assert torch.autograd.grad(found.sum(), mesh["pos"])[0].isfinite().all()


def test_a_face_that_is_flat_but_for_rounding_is_flat():
    mesh = tensors(np.outer([0.1, 0.7, 1.9], [0.3, 0.7, 1.1]) + 0.6, [[0, 1, 2]])
    assert not scalar("sqrt(area)")(**mesh).any()
    assert_allclose(scalar("curvature")(**mesh), [math.pi, 0, math.pi])


@pytest.mark.parametrize("face", [face for face, _ in FAULTS])
def test_cotan_and_gauss_bonnet_hold_on_any_triangles(face):
    mesh = tensors(CORNERS, face)
    mesh["pos"] += 0.1 * torch.randn(7, 3)
    x = features(mesh)["x"]
    proper = mesh["face"][:, (mesh["face"] != mesh["face"].roll(1, 0)).all(0)]
    edges, weights = get_mesh_laplacian(mesh["pos"], proper)
    expected = torch.zeros_like(x).index_add(0, edges[0], weights * x[edges[1]])
    assert_close(scalar("sum(cotan * (x_j - x_i))", inputs={"x": "scalar"})(x, **mesh), expected)
    euler = trimesh.Trimesh(mesh["pos"], proper.T, process=False).euler_number
    assert float(scalar("curvature")(**mesh).sum()) == pytest.approx(2 * math.pi * euler)


def with_sliver(height, along):
    """The blob, with a vertex added in its first face, close to a point on one side."""
    pos, face = blob().values()
    a, b, c = face[:, 0].tolist()
    new = pos[a].lerp(pos[b], along).lerp(pos[c], height)
    parts = torch.tensor([[a, b, 12], [b, c, 12], [c, a, 12]]).T
    return {"pos": torch.cat([pos, new[None]]), "face": torch.cat([face[:, 1:], parts], 1)}


@pytest.mark.parametrize("along", [0, 0.4], ids=["needle", "cap"])
@pytest.mark.parametrize("height", [1e-3, 1e-4, 1e-7, 1e-12, 0])
@pytest.mark.parametrize("name", ["laplacian_mesh_cnn", "gauge_mesh_cnn"])
def test_slivers_give_logits_and_gradients_of_ordinary_size(name, height, along):
    torch.manual_seed(0)
    network, mesh = blueprint.build(SPECS / f"{name}.yaml").eval(), with_sliver(height, along)
    pos = mesh["pos"].float().requires_grad_()
    logits = network(pos, mesh["face"])
    assert logits.abs().max() < 100
    assert torch.autograd.grad(logits.sum(), pos)[0].isfinite().all()
    assert float(scalar("curvature")(**mesh).sum()) == pytest.approx(4 * math.pi)


@pytest.mark.parametrize("height", [3e-3, 1e-4, 0])
def test_a_sliver_keeps_the_symmetries_and_changes_only_its_own_edges(height):
    laplacian = scalar("sum(cotan * (x_j - x_i))", inputs={"x": "scalar"})
    mesh, mate = with_sliver(height, 0.4), blob(seed=1)
    x, order = features(mesh)["x"], torch.randperm(13)
    found = laplacian(x, **mesh)
    moved = mesh["pos"][order] @ torch.linalg.qr(torch.randn(3, 3).double()).Q + 3
    renumbered = order.argsort()[mesh["face"].roll(1, 0)]
    assert_close(laplacian(x[order], moved, renumbered), found[order], rtol=0, atol=1e-10)
    mate = Data(x=x[:12], pos=1000 * mate["pos"], face=mate["face"])
    assert_close(laplacian(Batch.from_data_list([Data(x=x, **mesh), mate]))[:13], found)
    sliver = mesh["face"][:, -3]
    without = laplacian(x, mesh["pos"], mesh["face"][:, np.r_[:19, 20, 21]])
    assert set((found - without).abs().gt(1e-12).nonzero()[:, 0].tolist()) == set(sliver.tolist())
    assert (found - without) @ x < 0  # a Laplacian stays negative semidefinite


def test_cotan_is_exact_down_to_half_a_degree_and_smooth_below():
    total = scalar("sum(cotan)")

    def triangle(height):
        return tensors([[0, 0, 0], [1, 0, 0], [1, height, 0]], [[0, 1, 2]])

    assert float(total(**triangle(0.009)).sum()) == pytest.approx(1 / 0.009 + 0.009, 1e-12)
    sums = np.array([float(total(**triangle(h)).sum()) for h in np.linspace(0, 0.01, 200)])
    assert sums.max() < 130
    assert abs(np.diff(sums)).max() < sums.max() / 10
    pos, face = triangle(0.005).values()
    assert torch.autograd.gradgradcheck(lambda x: total(x, face), pos.requires_grad_())


@pytest.mark.parametrize("requires_grad", [False, True])
def test_float32_far_from_the_origin_is_an_error_whatever_the_batch_mates(requires_grad):
    far = tensors(np.add([[0, 0, 0], [1, 0, 0], [0, 0.37, 0]], [5e5, 4e6, 0]), [[0, 1, 2]])
    area, mate = scalar("area"), blob()
    assert float(area(**far).sum()) == pytest.approx(0.185)
    area.float()
    for meshes in ([far], [far, mate | {"pos": 1e5 * mate["pos"]}]):
        batch = Batch.from_data_list([Data(**mesh) for mesh in meshes])
        with pytest.raises(ValueError, match="float64"):
            area(batch.pos.float().requires_grad_(requires_grad), batch.face, batch.batch)
    shifted = area((mate["pos"] + 1000).float(), mate["face"])
    assert_allclose(shifted, Geometry(**mate).area, 1e-3)


def test_vmap_over_positions():
    network, (pos, face) = (
        built(SPECS / "gauge_mesh_cnn.yaml", params={"depth": 1}),
        blob().values(),
    )
    poses = torch.stack([pos, pos * torch.tensor([1, 2, 3])])
    found = torch.func.vmap(lambda x: network(x, face))(poses)
    assert_close(found, torch.stack([network(x, face) for x in poses]))


def test_swapped_pos_and_face_are_named():
    mesh = blob()
    with pytest.raises(ValueError, match="pos and face swapped"):
        scalar("sum(x_j)", inputs={"x": "scalar"})(features(mesh)["x"], mesh["face"], mesh["pos"])


def test_bad_arguments_are_named():
    directions, mesh = scalar("norm(sum(direction))"), blob()
    pos, face = mesh.values()
    for name, wrong in [
        ("face", face.T), ("face", face.double()), ("face", face + 1), ("face", face - 1),
        ("face", None), ("pos", pos[:, :2]), ("pos", pos * torch.nan), ("gauge", pos),
        ("batch", torch.arange(12) % 2),
    ]:  # fmt: skip
        with pytest.raises(ValueError, match=name):
            directions(**{**mesh, name: wrong})
    assert_close(directions(pos, face.int()), directions(pos, face))


def test_geometry_is_computed_once_and_never_stale(monkeypatch):
    curvature, mesh, calls = scalar("curvature"), blob(seed=5), []
    atan2 = torch.atan2
    monkeypatch.setattr(mesh_geometry.torch, "atan2", lambda *x: calls.append(1) or atan2(*x))
    curvature(**mesh).zero_()
    assert_allclose(curvature(**copy.deepcopy(mesh)), Geometry(**mesh).curvature)
    assert len(calls) == 1
    mesh["pos"].numpy()[0] *= 1.5
    assert_allclose(curvature(**mesh), Geometry(**mesh).curvature)
    mesh["face"].numpy()[:] = blob(seed=6)["face"].numpy()
    assert_allclose(curvature(**mesh), Geometry(**mesh).curvature)


def test_geometry_is_twice_differentiable_in_pos(builtins):
    mesh = sheet(2, 3)
    given = features(mesh)

    def run(pos):
        return torch.cat([x.flatten() for x in builtins(**given, pos=pos, face=mesh["face"])])

    run(mesh["pos"])
    assert torch.autograd.gradcheck(run, mesh["pos"].requires_grad_(), fast_mode=True)
    assert torch.autograd.gradgradcheck(run, mesh["pos"], fast_mode=True)


def test_grad_by_pos_goes_through_the_geometry():
    layers = [
        {"update": "conv(conv(curvature, tangent(2)), 1) * sum(cotan * length)"},
        {"pool": {"e": "mean(h) + sum(h)"}},
        {"update": {"f": "grad(e, pos)"}},
    ]
    forces = built(spec(layers, {}, {"e": "scalar per sample", "f": "vector"}, "mesh", "E(3)"))
    pos, face = blob().values()
    with torch.no_grad():
        found = forces(pos, face).f
    assert_close(found, torch.func.grad(lambda x: forces(x, face).e.sum())(pos))


def test_modules_train_after_inference_and_survive_pickling_and_autocast():
    network, mesh = built(SPECS / "gauge_mesh_cnn.yaml", params={"depth": 1}).float(), blob(seed=9)
    mesh["pos"] = mesh["pos"].float()
    with torch.inference_mode():
        expected = network(**mesh)
    network(**mesh).sum().backward()
    assert all(weight.grad is not None for weight in network.parameters())
    assert_close(pickle.loads(pickle.dumps(network))(**mesh), expected)
    with torch.autocast("cpu", torch.bfloat16):
        assert (network(**mesh) - expected).norm() < 0.1 * expected.norm()


@pytest.mark.parametrize(("name", "depth"), [("gauge_mesh_cnn", 0), ("laplacian_mesh_cnn", 1)])
def test_export_takes_another_mesh(name, depth):
    network = built(SPECS / f"{name}.yaml", params={"depth": depth}).float()
    first, second = ((x["pos"].float(), x["face"]) for x in (blob(), blob(seed=1)))
    exported = torch.export.export(network, first).module()
    assert_close(exported(*second), network(*second))
