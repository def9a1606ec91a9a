"""A sum that a symmetry makes 0 is 0, whatever magnifies it, and the claim says what is left."""

import itertools

import pytest
import torch

import blueprint
from tests.support import BACKENDS, SPECS, as_tuple, built, redraw, spec

every_backend = pytest.mark.parametrize("backend", BACKENDS)

CORNERS = [[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]
SALT = list(itertools.product([0, -1, 1], repeat=3))
# Each has its centre first.
SHAPES = {
    "methane": ([6, 1, 1, 1, 1], 0.63 * torch.tensor([[0, 0, 0], *CORNERS])),
    "co2": ([6, 8, 8], 1.16 * torch.tensor([[0, 0, 0], [1, 0, 0], [-1, 0, 0]])),
    "sf6": ([2] + [9] * 6, 1.56 * torch.cat([torch.zeros(1, 3), torch.eye(3), -torch.eye(3)])),
    "salt": ([1 + sum(x) % 2 for x in SALT], 1.3 * torch.tensor(SALT)),
}


def moved(pos, seed):
    generator = torch.Generator().manual_seed(seed)
    turn = torch.linalg.qr(torch.randn(3, 3, generator=generator, dtype=torch.float64)).Q
    return pos.double() @ turn + 3 * torch.randn(3, generator=generator), turn


def normed_painn():
    text = (SPECS / "painn.yaml").read_text()
    plain = "v: v + gate[2 * width:] * a"
    assert plain in text
    return blueprint.Spec.from_yaml(text.replace(plain, "v: layer_norm(v + gate[2 * width:] * a)"))


@every_backend
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 3e-4), (torch.float64, 1e-11)])
def test_painn_with_norms_on_symmetric_molecules(backend, shape, dtype, tolerance):
    model = blueprint.build(normed_painn(), {"depth": 3}, backend=backend).to(dtype)
    z, pos = torch.tensor(SHAPES[shape][0]), SHAPES[shape][1]
    energy, force = model(z, pos.to(dtype))
    atol = tolerance * force.abs().max().item()
    for seed in range(3):
        there, turn = moved(pos, seed)
        there = there.to(dtype).requires_grad_()
        found = model(z, there)
        torch.testing.assert_close(found.energy, energy, rtol=tolerance, atol=0)
        by_autograd = -torch.autograd.grad(found.energy, there)[0]
        for forces in (found.force, by_autograd):
            torch.testing.assert_close(forces, force @ turn.to(dtype), rtol=0, atol=atol)
            assert forces[0].abs().max() <= atol


def around_centre(update, kind="vector", **keys):
    layers = [
        {"pool": {"centre": "mean(pos)"}},
        {"neighbors": "others", "let": {"r": "pos_j - pos_i"}, "update": update},
    ]
    return spec(layers, {"pos": "position"}, {"h": kind}, symmetry=["permutation", "E(3)"], **keys)


MAGNIFIED = [
    ("unit(sum(r))", "vector"),
    ("unit(mean(unit(r)))", "vector"),
    ("unit(pos - centre)", "vector"),
    ("unit(pos - centre + sum(r))", "vector"),
    ("layer_norm(layer_norm(sum(r)))", "vector"),
    ("sum(r) / (norm(sum(r)) + 0.01)", "vector"),
    ("sum(r) / maximum(norm(sum(r)), 1e-9)", "vector"),
    ("sum(r) * (dot(sum(r), sum(r)) + 1e-12) ** -0.5", "vector"),
    ("inv_sqrt(dot(sum(r), sum(r)))", "scalar"),
    ("sqrt(norm(linear(sum(r), 1)))", "scalar"),
    ("inv_sqrt(std(norm(r)))", "scalar"),
    ("dot(inv_sqrt(concat(degree, dot(sum(r), sum(r)))), range(2))", "scalar"),
    ("inv_sqrt(max(norm(r)) - min(norm(r)))", "scalar"),
    ("sum(unit(cross(r, 3 * r)))", "pseudovector"),
]


@every_backend
@pytest.mark.parametrize(("update", "kind"), MAGNIFIED)
@pytest.mark.parametrize("unit", [1, 1e-4, 1e5])
def test_the_centre_gets_exactly_zero_in_any_unit(backend, update, kind, unit):
    model = redraw(blueprint.build(around_centre(update, kind), backend=backend))
    for shape in ("methane", "co2", "sf6"):
        found = model((unit * moved(SHAPES[shape][1], 1)[0]).float())
        assert (found[0] == 0).all()
        assert found.isfinite().all()


@pytest.mark.parametrize(("update", "kind"), MAGNIFIED)
def test_the_claims_are_conditional_and_name_the_line(update, kind):
    written = blueprint.Spec(**around_centre(update, kind))
    line = next(n for n, text in enumerate(written.to_yaml().split("\n"), 1) if "update:" in text)
    for guarantee in blueprint.check(written).guarantees:
        assert guarantee.status == "conditional"
        assert guarantee.conditions[0].endswith(f"magnifies what is left (line {line})")


@pytest.mark.parametrize(
    "update",
    [
        "sum(unit(r))",
        "sum(r / (norm(r) + 0.01))",
        "sum(r) / (1 + norm(sum(r)))",
        "sum(r) * sigmoid(norm(sum(r)))",
        "sum(r) * sqrt(dot(sum(r), sum(r)) + 1e-8)",
        "sum(r) / (degree + 0.01)",
        "sum(r) * layer_norm(concat(norm(sum(r)), degree))[0]",
        "sum(r) * inv_sqrt(dot(concat(norm(sum(r)), degree), 1))",
    ],
)
def test_what_magnifies_no_sum_stays_exact(update):
    assert {x.status for x in blueprint.check(around_centre(update)).guarantees} == {"exact"}


@every_backend
def test_ordinary_inputs_are_left_alone(backend):
    model, pos = built(around_centre("unit(sum(r))"), backend), torch.randn(50, 3).double()
    expected = torch.nn.functional.normalize(pos.mean(0) - pos)
    torch.testing.assert_close(model(pos), expected)
    far = blueprint.build(around_centre("unit(pos - centre)"), backend=backend)(
        (pos + 1000).float()
    )
    torch.testing.assert_close(far, -expected.float(), rtol=0, atol=2e-3)


@every_backend
def test_the_slope_at_the_centre_is_kept(backend):
    """A Hessian is taken at just such a geometry."""
    model = built(around_centre("sum(r) / (dot(sum(r), sum(r)) + 0.5)"), backend)
    assert torch.autograd.gradcheck(model, moved(SHAPES["methane"][1], 0)[0].requires_grad_())


@every_backend
def test_the_force_of_a_norm_and_the_direction_of_a_force(backend):
    layers = [
        {"neighbors": "others", "update": "norm(sum(pos_j - pos_i))"},
        {"pool": {"energy": "sum(h)"}},
        {"update": {"force": "-grad(energy, pos)", "heading": "unit(force)"}},
    ]
    written = spec(layers, {"pos": "position"}, {"heading": "vector"}, symmetry="E(3)")
    assert blueprint.check(written).guarantees[0].status == "conditional"
    pos = moved(SHAPES["methane"][1], 2)[0].float()
    heading = blueprint.build(written, backend=backend)(pos)
    expected = torch.nn.functional.normalize(pos[0] - pos)
    torch.testing.assert_close(heading, expected, rtol=0, atol=1e-4)


@every_backend
def test_a_pseudoscalar_of_a_flat_molecule(backend):
    volume = "dot(cross(sum(r), sum(r * norm(r))), sum(r * dot(r, r)))"
    model = blueprint.build(around_centre(f"unit({volume})", "pseudoscalar"), backend=backend)
    flat = torch.randn(6, 3) * torch.tensor([1, 1, 0])
    assert (model(moved(flat, 0)[0].float()) == 0).all()


@every_backend
def test_scalars_that_a_renumbering_exchanges(backend):
    layers = [{"update": "sum(tanh(x_j))"}, {"update": "sum(unit(h_j - h_i))"}]
    pairs = torch.cartesian_prod(torch.arange(30), torch.arange(30))[torch.randperm(900)].T
    assert (blueprint.build(spec(layers), backend=backend)(torch.rand(30, 4), pairs) == 0).all()
    assert blueprint.check(spec(layers)).guarantees[0].status == "conditional"


def icosahedron():
    golden = (1 + 5**0.5) / 2
    signs = itertools.product([1, -1], [golden, -golden])
    pos = torch.tensor([[0, a, b] for a, b in signs], dtype=torch.float64)
    pos = torch.cat([pos.roll(n, 1) for n in range(3)])
    faces = [
        (a, b, c) if pos[[a, b, c]].det() > 0 else (a, c, b)
        for a, b, c in itertools.combinations(range(12), 3)
        if torch.pdist(pos[[a, b, c]]).max() < 2.1
    ]
    return pos, torch.tensor(faces).T


@every_backend
@pytest.mark.parametrize(
    "update",
    [
        "unit(sum(direction))",
        "layer_norm(conv(area, tangent(1)))",
        "batch_norm(batch_norm(conv(area, tangent(1))))",
    ],
)
def test_tangents_on_an_icosahedron(backend, update):
    written = spec([{"update": update}], {}, {"h": "tangent"}, "mesh", ["isometry", "gauge"])
    pos, face = icosahedron()
    model = redraw(blueprint.build(written, backend=backend))
    assert (as_tuple(model(moved(pos, 0)[0].float(), face))[0] == 0).all()


@every_backend
@pytest.mark.parametrize("size", ["norm(curvature)", "abs(curvature)"])
def test_a_straight_boundary_feels_no_force_from_the_size_of_its_curvature(size, backend):
    layers = [{"pool": {"energy": f"sum({size} * x)"}}, {"update": "grad(energy, pos)"}]
    written = spec(layers, {"x": "scalar"}, {"h": "vector"}, "mesh", "E(3)")
    half_fan = torch.tensor([[0.0, 0, 0], [1, 0, 0], [0.5, 1, 0], [-0.5, 1, 0], [-1, 0, 0]])
    face, only_the_hub = torch.tensor([[0, 0, 0], [1, 2, 3], [2, 3, 4]]), torch.eye(5)[0]
    model = blueprint.build(written, backend=backend)
    for seed in range(8):
        assert (model(only_the_hub, moved(half_fan, seed)[0].float(), face) == 0).all()
    half_fan[0, 1] = 0.01
    assert model(only_the_hub, half_fan, face).norm() > 1


@every_backend
def test_the_curvature_of_a_flat_sheet(backend):
    written = spec([{"update": "unit(curvature)"}], {}, {"h": "scalar"}, "mesh", "E(3)")
    angles = torch.arange(6) * torch.pi / 3
    rim = torch.stack([angles.cos(), angles.sin(), torch.zeros(6)], 1)
    face = torch.tensor([[0, 1 + n, 1 + (n + 1) % 6] for n in range(6)]).T
    model = blueprint.build(written, backend=backend)
    for seed in range(5):
        pos = moved(torch.cat([torch.zeros(1, 3), rim]), seed)[0].float()
        torch.testing.assert_close(model(pos, face), torch.tensor([0.0] + [1] * 6))
    assert blueprint.check(written).guarantees[0].status == "conditional"


@every_backend
def test_a_true_spread_beside_a_large_offset_is_kept(backend):
    layers = [
        {"update": "linear(x, 4)"},
        {"pool": {"middle": "mean(h)", "spread": "std(h)"}},
        {"update": "(h - middle) / (spread + 1e-5)"},
    ]
    model, x = redraw(blueprint.build(spec(layers), backend=backend)), 3e3 + torch.randn(50, 4)
    found = model(x)
    torch.testing.assert_close(found.double(), model.double()(x.double()), rtol=0, atol=1e-2)


@every_backend
def test_velocities_that_share_a_large_drift_keep_their_differences(backend):
    layer = {"neighbors": "all", "update": "unit(mean(v_j) - v)"}
    model = blueprint.build(spec([layer], {"v": "vector"}, {"h": "vector"}), backend=backend)
    v = 1000 + torch.randn(500, 3)
    expected = torch.nn.functional.normalize(v.double().mean(0) - v.double())
    torch.testing.assert_close(model(v).double(), expected, rtol=0, atol=5e-3)


@every_backend
@pytest.mark.parametrize(
    ("pool", "update"), [("std(v)", "0 * v + pooled"), ("mean(v)", "unit(v - pooled)")]
)
def test_a_mesh_pool_keeps_the_differences_of_vectors_that_share_a_drift(backend, pool, update):
    layers = [{"pool": {"pooled": pool}}, {"update": update}]
    written = spec(layers, {"v": "vector"}, {"h": "vector"}, "mesh", "none")
    model, (pos, face) = blueprint.build(written, backend=backend), icosahedron()
    v = 3000 + torch.randn(12, 3, generator=torch.Generator().manual_seed(0))
    centred = v.double() - v.double().mean(0)  # every vertex has the same area
    if pool == "std(v)":
        expected = centred.square().mean(0).sqrt().expand(12, 3)
    else:
        expected = torch.nn.functional.normalize(centred)
    torch.testing.assert_close(model(v, pos.float(), face).double(), expected, rtol=0, atol=2e-3)
