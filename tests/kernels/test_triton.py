"""Triton kernels against the reference back end: on a GPU if there is one, and else interpreted."""

import itertools
import os

import pytest
import torch

import blueprint
from blueprint.backends.triton.blocks import BlockWriter
from blueprint.backends.triton.target import is_installed
from tests.kernels.sm_90 import kernels_of
from tests.kernels.test_random_formulas import Formulas, arguments_for
from tests.kernels.test_targets import POOLS
from tests.models.library import NAMES, assert_near, inputs_of, model_of
from tests.support import built, derivatives, spec
from tests.versions import needs_triton_tools

pytestmark = [pytest.mark.skipif(not is_installed(), reason="Triton is only for Linux")]
if not torch.cuda.is_available():
    pytestmark.append(needs_triton_tools)

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
EXAMPLES = int(os.environ.get("BLUEPRINT_FORMULAS", "8"))


def moved(arguments, device=DEVICE):
    return {name: x.to(device) if torch.is_tensor(x) else x for name, x in arguments.items()}


def have_run(model):
    return [list(x.loops.verdicts.values()) == [True] for x in kernels_of(model)]


def assert_agrees(described, *calls, tolerance=1e-9, second=False):
    model, reference = built(described, "triton").to(DEVICE), built(described, "reference")
    for arguments in calls:
        found = derivatives(model, moved(arguments), second)
        assert_near([x.cpu() for x in found], derivatives(reference, arguments, second), tolerance)
    assert any(x.loops.verdicts for x in kernels_of(model))


def tangle(nodes, edges=50):
    """The last node has no edge, and node 4 is a hub at both ends."""
    hub = torch.stack([torch.randint(nodes - 1, (14,)), torch.full((14,), 4)])
    pairs = torch.cat([torch.randint(nodes - 1, (2, edges - 28)), hub, hub.flip(0)], 1)
    return pairs[:, torch.randperm(edges)]


def graph(width=4, nodes=12):
    return {"x": torch.randn(nodes, width, dtype=torch.float64), "edge_index": tangle(nodes)}


@pytest.mark.parametrize("seed", range(EXAMPLES))
def test_random_formulas(seed):
    drawn = Formulas(seed).spec()
    graphs = (15, tangle(15)), (2, torch.zeros(2, 0, dtype=torch.long))
    assert_agrees(drawn, *(arguments_for(drawn["inputs"], *x) for x in graphs), tolerance=1e-7)


def test_work_that_is_shared_among_programs(monkeypatch):
    layer = {"attention": "x_i[:2] * x_j[2:]", "message": "sin(x_j * param(4))", "aggregate": "sum"}
    each = {"neighbors": "edges", "update": {"each": "tanh(sin(e * param(300)) * e)"}}
    inputs = {"x": "scalar(4)", "e": "scalar(300) per edge"}
    outputs = {"h": "scalar(4)", "each": "scalar(300) per edge"}
    described = spec([layer, each], inputs, outputs)
    runtime = built(described, "triton").forward.__globals__
    monkeypatch.setitem(runtime, "INTERPRETED_ROWS", 8)
    monkeypatch.setitem(runtime, "SUMMING_PROGRAMS", 20)
    assert_agrees(described, graph(nodes=20) | {"e": torch.randn(50, 300).double()})


@pytest.mark.parametrize("name", NAMES)
def test_the_kernels_of_a_shipped_spec(name, monkeypatch):
    model = model_of(name, "triton").double().to(DEVICE)
    if not kernels_of(model):
        pytest.skip("it has no kernel")
    if DEVICE == "cpu":  # the trials would double the time
        monkeypatch.setitem(model.forward.__globals__, "complaint_of_trial", lambda *_: "")
    arguments = inputs_of(name, dtype=torch.float64)
    expected = derivatives(model_of(name, "reference").double(), arguments)
    assert_near([x.cpu() for x in derivatives(model, moved(arguments))], expected, 1e-8)


@pytest.mark.parametrize("layer", POOLS[:4], ids=str)
def test_pools(layer):
    batch = torch.cat([torch.full((22,), 3), torch.randint(2, (9,))])[torch.randperm(31)]
    arguments = {"x": torch.randn(31, 4).double(), "batch": batch, "num_samples": 5}
    assert_agrees(spec([layer], outputs={"h": "scalar(4) per sample"}), arguments)


@pytest.mark.parametrize(
    ("message", "how", "width"),
    [
        ("w * linear(x_j, 4, by=kind)", "sum", 5),
        ("linear(x_j, 4, by=kind, bias=false)", "mean", 4),
        ("linear(x_j, 4, by=kind, bias=false)", "sum", 1),
    ],
)
def test_a_matrix_for_each_label(message, how, width):
    inputs = {"x": f"scalar({width})", "kind": "category(4) per edge", "w": "scalar per edge"}
    arguments = graph(width) | {"kind": torch.randint(3, (50,)), "w": torch.randn(50).double()}
    assert_agrees(spec([{"message": message, "aggregate": how}], inputs), arguments, second=True)


def test_a_mean_by_label_fits_in_float16_where_its_sum_would_not():
    layer = {"message": "linear(x_j, 4, by=kind)", "aggregate": "mean"}
    described = spec([layer], {"x": "scalar(4)", "kind": "category(2) per edge"})
    ones = torch.ones(60, dtype=torch.long)
    arguments = {"edge_index": torch.stack([ones, 0 * ones]), "kind": ones}
    x = torch.full((2, 4), 3000.0)
    model = built(described, "triton").to(DEVICE, torch.float16)
    found = model(x.to(DEVICE, torch.float16), **moved(arguments))
    assert_near(found.double().cpu(), built(described, "reference")(x.double(), **arguments), 1e-2)


def test_a_long_formula_on_the_nodes():
    layer = {"update": "tanh(x * sin(x) + cos(x) / (2 + x * x)) * param(600)"}
    described = spec([layer], {"x": "scalar(600)"}, {"h": "scalar(600)"}, domain="set")
    assert_agrees(described, {"x": torch.randn(2, 20, 600).double()})


FUNCTIONS = (
    *(f"{name}(e)" for name in ("elu", "gelu", "softplus", "tanh", "exp", "log", "sin", "sqrt")),
    *("acos(e)", "atan2(e, f)", "e ** f", "e // f", "e / f", "1 / -e", "e != f", "round(e)"),
    *("maximum(e, f)", "minimum(e, f)", "where(e, 1, 0.1)"),
)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_functions_at_their_special_values(dtype):
    layer = {"message": f"concat({', '.join(FUNCTIONS)}) * x_j", "aggregate": "sum"}
    inputs = {"x": "scalar", "e": "scalar per edge", "f": "scalar per edge"}
    described = spec([layer], inputs, {"h": f"scalar({len(FUNCTIONS)})"})
    values = [0, -0.0, 1e-12, -1e-6, 0.5, 1, -2, 2.5, 50, -90, torch.inf, -torch.inf, torch.nan]
    e, f = torch.cartesian_prod(*[torch.tensor(values, dtype=dtype)] * 2).unbind(1)
    loops = torch.arange(len(e)).expand(2, -1)
    arguments = {"x": torch.ones_like(e), "e": e, "f": f, "edge_index": loops}
    found = built(described, "triton").to(DEVICE, dtype)(**moved(arguments))
    expected = built(described, "reference").to(dtype)(**arguments)
    rtol = 16 * torch.finfo(dtype).eps
    torch.testing.assert_close(found.cpu(), expected, rtol=rtol, atol=1e-7 * rtol, equal_nan=True)


SQUARES = spec([{"message": "tanh(x_i * x_j)", "aggregate": "sum"}])


def test_strided_and_half_precision_arguments():
    model, arguments = blueprint.build(SQUARES, backend="triton"), moved(graph(8))
    x, edge_index = arguments["x"].float(), arguments["edge_index"].T.contiguous().T.int()
    unaligned = x.flatten()[1:49].view(12, 4)
    for view in (x[:, ::2], unaligned, x[:1, :4].expand(12, 4), x[:, :4].bfloat16()):
        expected = built(SQUARES, "reference")(view.double(), edge_index).to(view.dtype)
        torch.testing.assert_close(model(view, edge_index), expected)


def test_half_precision_is_summed_in_float32():
    edge_index = torch.stack([torch.ones(600), torch.zeros(600)]).long().to(DEVICE)
    model = blueprint.build(spec([{"message": "x_i * x_j", "aggregate": "sum"}]), backend="triton")
    x = torch.ones(2, 4, dtype=torch.bfloat16, device=DEVICE)
    assert model(x, edge_index)[0].tolist() == [600] * 4


@pytest.mark.parametrize("trained", ["first", "second", "last"])
def test_a_gradient_by_only_one_layer(trained):
    message = (
        "linear(tanh(linear(tanh(linear(x_j, 9, name=first) * x_i), 9, name=second)), 4, name=last)"
    )
    described = spec([{"message": message, "aggregate": "max"}], {"x": "scalar(9)"})
    arguments, gradients = moved(graph(9)), []
    for backend in ("triton", "reference"):
        model = built(described, backend).to(DEVICE).requires_grad_(False)
        weights = list(getattr(model, trained).requires_grad_().parameters())
        gradients.append(torch.autograd.grad(model(**arguments).sin().sum(), weights))
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("message", ["{}", "linear(tanh(concat({}, x_i, x_j)), 24)"])
def test_a_maximum_is_found_again_whichever_way_a_sum_rounds(message, monkeypatch):
    reduced, errors = BlockWriter.reduced, itertools.count()

    def rounded_otherwise(self, x):
        return f"({reduced(self, x)}) * (1 + {next(errors)} * 2.0**-48)"

    monkeypatch.setattr(BlockWriter, "reduced", rounded_otherwise)
    layer = {"message": message.format("sin(x_j) * dot(x_i, x_j)"), "aggregate": "max"}
    assert_agrees(spec([{**layer, "update": "linear(m, 4)"}]), graph())


def test_a_negative_root_is_refused():
    layer = {"message": "x_j * inv_sqrt(x_i * x_j)", "aggregate": "sum"}
    model, arguments = built(spec([layer]), "triton"), moved(graph())
    with pytest.raises(ValueError, match="inv_sqrt got a negative argument"):
        model(**arguments)
    assert model(arguments["x"].abs(), arguments["edge_index"]).isfinite().all()
    assert have_run(model) == [True]


def test_a_compiled_model_holds_the_kernel_as_an_operator():
    layer = {"message": "inv_sqrt(1e-9 + x_i * x_j) * linear(x_j, 4)", "aggregate": "mean"}
    model, arguments, graphs = built(spec([layer]), "triton").to(DEVICE), moved(graph()), []

    arguments["x"].abs_()  # the trial's first numbers have no root

    def recorded(module, examples):
        graphs.append(module.code)
        return torch._dynamo.lookup_backend("aot_eager")(module, examples)

    found = derivatives(torch.compile(model, backend=recorded, fullgraph=True), arguments)
    assert "torch.ops.blueprint.fused" in graphs[0]
    assert_near(found, derivatives(built(spec([layer]), "reference").to(DEVICE), arguments), 1e-9)
