import copy

import pytest
import torch

import blueprint
from blueprint.ir.pointwise import POINTWISE
from blueprint.library import FUNCTIONS
from tests.support import SPECS, assert_backends_agree, built, errors, redraw, spec

INPUTS = {"x": "scalar(4)", "pos": "position"}
OUTPUTS = {"energy": "scalar per sample", "slope": "vector"}
PAIR = {"r": "pos_j - pos_i", "d": "norm(r)"}


def with_energy(*layers, pool="sum(linear(h, 1))", by="pos", outputs=None, **keys):
    last = [{"pool": {"energy": pool}}, {"update": {"slope": f"grad(energy, {by})"}}]
    keys = {"inputs": INPUTS, "symmetry": ["permutation", "E(3)"]} | keys
    return spec([*layers, *last], outputs=OUTPUTS | (outputs or {}), **keys)


def layer(message, aggregate="sum", neighbors="others", **keys):
    return {"neighbors": neighbors, "let": PAIR, "message": message, "aggregate": aggregate, **keys}


def molecules():
    x, pos = torch.randn(9, 4).double(), torch.randn(9, 3).double()
    return {"x": x, "pos": pos, "batch": torch.tensor([0, 1, 0, 1, 0, 1, 0, 0, 3])}


def assert_matches_autograd(model, arguments, by="pos"):
    """In value, and in the gradient that a loss on it gives every weight."""
    x = arguments[by].requires_grad_()
    energy, slope = model(**arguments)[:2]
    (expected,) = torch.autograd.grad(energy.sum(), x, create_graph=True)
    assert expected.abs().max() > 1e-6
    torch.testing.assert_close(slope, expected, rtol=1e-9, atol=1e-10)
    leaves = [x, *model.parameters()]
    found, wanted = (
        torch.autograd.grad(y.sin().sum(), leaves, retain_graph=True, materialize_grads=True)
        for y in (slope, expected)
    )
    torch.testing.assert_close(found, wanted, rtol=1e-7, atol=1e-8)


UNARY = [name for name in POINTWISE if name in FUNCTIONS and len(POINTWISE[name].derivatives) == 1]
SMOOTH = layer("tanh(x_j * d)")
MOVED = layer("r * linear(x_j, 4)", update={"v": "m"})
ENERGIES = {
    "unary": [layer(" + ".join(f"{name}(tanh(d) * sigmoid(x_j))" for name in UNARY))],
    "binary": [
        layer(
            "leaky_relu(d - 2, 0.1) * maximum(d, x_j) / (d + 1) + minimum(x_i, d) + d ** x_j"
            " + 2 ** d - d ** 2 + d ** 0 + where(d > 2, -d, x_j) + d // 1"
        )
    ],
    "bases": [layer("concat(rbf(d, 4, 3) * envelope(d, 3), sinusoid(d, 4))")],
    "aggregators": [layer("tanh(x_j * d)", ["mean", "max", "min", "std"])],
    "attention": [layer("x_j * d", attention="linear(concat(x_i, d), 2)")],
    "channels": [
        SMOOTH,
        {"update": "softmax(h) * log_softmax(h) + layer_norm(h) + linear(h, 4, groups=2)"},
        {"update": "concat(h[1:3], h[:3], h[3], matvec(h, h[:2]), mean_heads(h, 2), dot(h, x, 2))"},
    ],
    "vectors": [
        MOVED,
        {"update": {"v": "cross(cross(v, v[0]), unit(v[1])) + layer_norm(v) / exp(norm(v[2]))"}},
        {"update": "concat(dot(v, linear(v, 4, groups=2)), dot(v[0], v), norm(v))"},
    ],
    "moved positions": [
        {"pool": {"c": "mean(pos)"}},
        layer("r * x_j[0]", "mean", update={"p": "pos + m"}),
        layer("tanh(norm(p_j - c) * x_i)", neighbors="knn(p, 2) + self"),
    ],
    "edge field on loops": [
        {"neighbors": "others", "update": {"w": "norm(pos_j - pos_i)"}},
        {"neighbors": "others + self(w=1)", "update": "sum(sin(w) * x_j)"},
    ],
    "top": [
        SMOOTH,
        {"pool": {"g": "sum(h * h)"}, "over": "top(h[0], 0.5)"},
        {"unpool": "g"},
        {"update": "g + h"},
    ],
}


@pytest.mark.parametrize("name", ENERGIES)
@pytest.mark.parametrize("backend", ["reference", "torch"])
def test_equals_autograd(name, backend):
    assert_matches_autograd(built(with_energy(*ENERGIES[name]), backend), molecules())


def test_through_every_pool():
    pool = "linear(concat(sum(h), mean(h), max(h), min(h), std(h)), 1)"
    assert_matches_autograd(built(with_energy(SMOOTH, pool=pool)), molecules())


def test_through_what_breaks_symmetry():
    update = "tanh(components(concat(relu(v + h[0]), pos, h)))"
    layers = [MOVED, layer("x_j * d", ["first", "last", "lstm(2)"]), {"update": update}]
    assert_matches_autograd(built(with_energy(*layers, symmetry="none")), molecules())


def test_through_the_geometry_of_a_mesh():
    layers = [
        {"update": "tanh(sum(cotan * length * x_j) + curvature + dot(normal, mean(normal_j)))"}
    ]
    model = built(with_energy(*layers, domain="mesh", inputs={"x": "scalar(4)"}))
    face = torch.tensor([[0, 2, 1], [0, 1, 3], [1, 2, 3], [2, 0, 3]]).T
    arguments = {"x": torch.randn(4, 4).double(), "pos": torch.randn(4, 3).double(), "face": face}
    assert_matches_autograd(model, arguments)
    with torch.inference_mode():
        quiet = model(**arguments).slope
    torch.testing.assert_close(quiet, model(**arguments).slope)


def test_through_clusters_with_attention():
    pool = {"pool": ["sum", "max"], "over": "clusters(c)", "attention": "h[0]"}
    layers = [SMOOTH, pool, {"update": "tanh(h)"}, {"unpool": "h"}]
    model = built(with_energy(*layers, inputs=INPUTS | {"c": "cluster"}))
    assert_matches_autograd(model, molecules() | {"c": torch.arange(9) // 4})


@pytest.mark.parametrize(
    "update",
    [
        "tanh(batch_norm(h))",
        "tanh(dropout(h, 0.3))",
        "norm(batch_norm(v) + dropout(v, 0.3)) * h",
        "tanh(h + noise(4))",
    ],
)
@pytest.mark.parametrize("training", [True, False])
def test_energy_and_gradient_share_their_randomness_and_statistics(update, training):
    layers = [MOVED, layer("tanh(x_j * d)", neighbors="sample(others, 2)"), {"update": update}]
    assert_matches_autograd(built(with_energy(*layers)).train(training), molecules())


def test_running_statistics_move_once_a_call():
    layers = [MOVED, {"update": "batch_norm(norm(batch_norm(v, name=a)), name=b)"}]
    energy_only = with_energy(*layers) | {"outputs": {"energy": "scalar per sample"}}
    models, arguments = [built(x).train() for x in (with_energy(*layers), energy_only)], molecules()
    for model in models:
        model(**arguments)
    torch.testing.assert_close(models[0].state_dict(), models[1].state_dict())


def test_by_a_scalar_field_and_by_a_field_of_the_sample():
    by_charge = with_energy(SMOOTH, by="x", outputs={"slope": "scalar(4)"})
    assert_matches_autograd(built(by_charge), molecules(), by="x")
    dipole = with_energy(
        layer("tanh(x_j * dot(r, field))"),
        by="field",
        inputs=INPUTS | {"field": "vector per sample"},
        outputs={"slope": "vector per sample"},
    )
    arguments = molecules() | {"field": torch.randn(4, 3).double()}
    assert_matches_autograd(built(dipole), arguments, by="field")


def test_a_gradient_can_be_differentiated_in_the_spec():
    inner = with_energy(layer("dropout(tanh(x_j * d), 0.2)", ["sum", "max"]))["layers"]
    nested = with_energy(*inner, pool="sum(dot(slope, slope))")
    assert_matches_autograd(built(nested).train(), molecules())


def test_on_a_padded_set():
    model = built(with_energy(layer("tanh(x_j * d)", neighbors="knn(pos, 2)"), domain="set"))
    mask = torch.tensor([[1, 0, 1, 1, 1], [0, 0, 0, 0, 0], [1, 1, 0, 0, 0]]).bool()
    pos = torch.randn(3, 5, 3).double().masked_fill(~mask[..., None], torch.nan)
    assert_matches_autograd(model, {"x": torch.randn(3, 5, 4).double(), "pos": pos, "mask": mask})


@pytest.fixture(scope="module")
def painn():
    return built(SPECS / "painn.yaml")


def atoms():
    return torch.randint(10, (6,)), torch.randn(6, 3).double() * 2


@pytest.mark.parametrize("name", ["painn", "schnet"])
def test_forces_agree_with_finite_differences(name):
    model, (z, pos) = built(SPECS / f"{name}.yaml"), atoms()
    steps = 1e-6 * torch.eye(18).double().view(18, 6, 3)
    slopes = [(model(z, pos + x).energy - model(z, pos - x).energy) / 2e-6 for x in steps]
    force = model(z, pos).force
    assert (force + torch.cat(slopes).view(6, 3)).abs().max() < 1e-6 * force.abs().max()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_needs_no_autograd_and_trains_afterwards(mode):
    layers = [layer("sinusoid(d, 4) * x_j", ["mean", "max"], "knn(pos, 2)")]
    model, arguments = built(with_energy(*layers)), molecules()
    with mode():
        quiet = model(**{name: x.clone() for name, x in arguments.items()}).slope
    assert not quiet.requires_grad
    slope = model(**arguments).slope
    torch.testing.assert_close(slope, quiet)
    assert not arguments["pos"].requires_grad
    slope.square().sum().backward()
    assert all(x.grad.any() for name, x in model.named_parameters() if "weight" in name)


def test_back_ends_agree_to_the_third_derivative():
    searched = layer("tanh(x_j * d)", neighbors="radius(pos, 2)")
    assert_backends_agree(with_energy(searched), molecules())


def test_forces_ignore_batch_mates(painn):
    (z, pos), batch = atoms(), torch.tensor([0, 1, 0, 1, 0, 1])
    torch.testing.assert_close(painn(z, pos, batch).force[::2], painn(z[::2], pos[::2]).force)


def test_atoms_in_one_place_give_finite_derivatives(painn):
    z, pos = atoms()
    pos[1] = pos[0]
    force = painn(z, pos.requires_grad_()).force
    gradients = torch.autograd.grad(
        force.square().sum(), [pos, *painn.parameters()], allow_unused=True
    )
    assert all(x.isfinite().all() for x in [force, *gradients] if x is not None)


@pytest.mark.parametrize("nodes", [0, 1])
def test_without_edges_there_is_no_force(painn, nodes):
    force = painn(torch.zeros(nodes).long(), torch.ones(nodes, 3).double()).force
    assert force.shape == (nodes, 3) and not force.any()


def test_torch_func_gives_a_symmetric_hessian(painn):
    z, pos = atoms()
    for jacobian in (torch.func.jacrev, torch.func.jacfwd):
        hessian = jacobian(lambda x: painn(z, x).force)(pos).view(18, 18)
        assert hessian.any()
        torch.testing.assert_close(hessian, hessian.T)


@pytest.mark.parametrize("neighbors", ["radius(pos, 2)", "knn(pos, 3)"])
def test_exports_and_compiles(neighbors):
    model = built(with_energy(layer("tanh(x_j * d)", ["sum", "max"], neighbors)))
    first, second = ((torch.randn(7, 4).double(), torch.randn(7, 3).double()) for _ in range(2))
    exported = torch.export.export(model, first).module()
    compiled = torch.compile(model, fullgraph=True, backend="eager")
    for traced in (exported, compiled):
        torch.testing.assert_close(tuple(traced(*second)), tuple(model(*second)))


def test_export_names_a_step_that_only_torch_can_differentiate():
    model = built(with_energy(layer("sinusoid(d, 4)")))
    with pytest.raises(RuntimeError, match="grad through sinusoid can't be exported"):
        torch.export.export(model, (torch.randn(3, 4).double(), torch.randn(3, 3).double()))


def test_under_autocast():
    model = redraw(blueprint.build(with_energy(*ENERGIES["vectors"]), backend="torch"))
    arguments = {"x": torch.randn(5, 4), "pos": torch.randn(5, 3)}
    with torch.autocast("cpu"):
        slope = copy.deepcopy(model)(**arguments).slope
    assert torch.cosine_similarity(slope.flatten(), model(**arguments).slope.flatten(), 0) > 0.9


@pytest.mark.parametrize(
    ("layers", "by", "words"),
    [
        ([SMOOTH, {"update": {"pos": "pos + sum(pos_j - pos_i)"}}], "pos", "not computed from"),
        ([SMOOTH, {"update": {"w": "param(1)", "h": "h * w"}}], "w", "constant"),
        ([MOVED, {"update": {"o": "0"}}, {"unpool": "o"}, {"update": "norm(v + o)"}], "o", "const"),
        ([layer("x_j * d / 0")], "pos", "no value"),
    ],
)
def test_refuses_what_has_no_derivative(layers, by, words):
    (error,) = errors(with_energy(*layers, by=by))
    assert error.kind == "type" and words in error.message


@pytest.mark.parametrize(("energy", "words"), [("h[0]", "per sample"), ("h", "one scalar")])
def test_refuses_what_is_no_energy(energy, words):
    layers = [SMOOTH, {"update": {"slope": f"grad({energy}, pos)"}}]
    (error,) = errors(spec(layers, INPUTS, {"slope": "vector"}))
    assert words in error.message and error.help


def test_an_energy_that_ignores_an_input_is_warned_of():
    flat = with_energy({"update": "x"})
    assert "does not depend" in blueprint.check(flat).diagnostics[0].message
    assert not built(flat)(**molecules()).slope.any()


def test_the_energy_is_held_to_the_claims_though_it_is_no_output():
    broken = with_energy({"update": "x * norm(pos)"}) | {"outputs": {"slope": "vector"}}
    assert errors(broken)[0].message == "norm breaks E(3)"


def test_the_gradient_of_a_pseudoscalar_is_a_pseudovector():
    layers = [MOVED, {"update": "dot(cross(v[0], v[1]), v[2])"}]
    signed = {"energy": "pseudoscalar per sample"}
    assert "mirror" in errors(with_energy(*layers, outputs=signed))[0].reason
    model = built(with_energy(*layers, outputs=signed | {"slope": "pseudovector"}))
    x, pos = torch.randn(5, 4).double(), torch.randn(5, 3).double()
    torch.testing.assert_close(model(x, -pos).slope, model(x, pos).slope)


@pytest.mark.parametrize(
    ("layers", "status"),
    [
        ([layer("silu(x_j * envelope(d, 2)) * dot(unit(r), r)")], "exact"),
        ([layer("relu(x_j) * d")], "exact"),
        ([layer("relu(d - 1) * x_j")], "conditional"),
        ([layer("d * x_j", "max")], "conditional"),
        ([MOVED, {"update": "norm(v)"}], "conditional"),
        ([MOVED, {"update": "sqrt(dot(v, v) + 1e-8)"}], "conditional"),
        ([MOVED, {"update": "sqrt(dot(v, v) + 1)"}], "exact"),
    ],
)
def test_a_corner_in_the_energy_makes_the_claims_conditional(layers, status):
    assert {x.status for x in blueprint.check(with_energy(*layers)).guarantees} == {status}


def test_a_hook_on_the_last_layer_of_an_energy():
    layers = [
        {"pool": {"energy": "sum(linear(tanh(dot(v, v)), 1, name=out))"}},
        {"update": {"force": "grad(energy, v)"}},
    ]
    outputs = {"energy": "scalar per sample", "force": "vector"}
    model = built(spec(layers, {"v": "vector"}, outputs, "graph", "O(3)"))
    v = torch.randn(5, 3).double()
    expected = model(v)
    model.out.register_forward_hook(lambda layer, given, result: 2 * result)
    torch.testing.assert_close(model(v), [2 * x for x in expected])


def along_a_text(*layers):
    inputs = {"x": "scalar(4) per text", "y": "scalar(4) per text"}
    outputs = {"slope": "scalar(4) per text"}
    keys = {"inputs": inputs, "symmetry": "none", "nodes": {"text": "sequence"}}
    return with_energy(*layers, by="x", outputs=outputs, **keys)


def cell(**formulas):
    state = dict.fromkeys(formulas, "scalar(4)")
    return {"neighbors": "previous", "state": state, "update": formulas}


def test_a_path_through_a_cell_is_refused():
    (error,) = errors(along_a_text(cell(h="tanh(h_j + x)")))
    assert error.message == "grad can't differentiate through a layer with `state`"


@pytest.mark.parametrize("backend", ["reference", "torch", "native"])
@pytest.mark.parametrize("formula", ["gru(x, 4)", "lstm(x, 4)", "tanh(x * still)"])
def test_a_path_through_a_recurrent_layer_or_beside_a_cell(formula, backend):
    written = along_a_text(
        cell(moved="tanh(moved_j + x)", still="tanh(still_j + y)"), {"update": formula}
    )
    written["outputs"]["moved"] = "scalar(4) per text"
    model, (x, y) = built(written, backend), torch.randn(2, 3, 5, 4).double()
    assert_matches_autograd(model, {"x": x, "y": y}, by="x")
