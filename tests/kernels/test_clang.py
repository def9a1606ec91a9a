"""One kernel of each kind under clang, against the reference back end."""

import pytest
import torch

import blueprint
from blueprint import importer
from tests.domains.grids import grid, images
from tests.domains.sequences import sequence, steps
from tests.kernels.compilers import use_compiler
from tests.support import built, derivatives, spec


def edges(nodes, count):
    return torch.randint(nodes, (2, count))


def degrees(neighbors, *claims):
    layer = {"neighbors": neighbors, "update": "degree"}
    return spec([layer], {"pos": "position"}, {"h": "scalar"}, symmetry=["permutation", *claims])


ATTENTION = {
    "attention": "dot(x_i, x_j, heads=3)",
    "message": "linear(sin(x_i * x_j), 21) * x_j",
    "aggregate": "sum",
}
# By the helper that runs it: a spec, and a function that draws its arguments.
KINDS = {
    "EdgeKernel": (
        spec([ATTENTION], {"x": "scalar(21)"}, {"h": "scalar(21)"}),
        lambda: {"x": steps(50, 21), "edge_index": edges(50, 5000)},
    ),
    "ScanKernel": (
        sequence({"update": "gru(x, 4)"}, symmetry="causal"),
        lambda: {"x": steps(11, 5, 4), "mask": torch.rand(11, 5) < 0.7},
    ),
    "AttentionKernel": (
        sequence(
            {
                "neighbors": "past",
                "attention": "dot(x_i, x_j, heads=2)",
                "message": "x_j",
                "aggregate": "sum",
            }
        ),
        lambda: {"x": steps(4, 70, 4)},
    ),
    "GroupNormKernel": (grid(["group_norm(x, 2)"]), lambda: {"x": images(7, 11)}),
    "BatchNorms": (
        spec([{"update": "relu(x + batch_norm(x))"}]),
        lambda: {"x": steps(5001, 4)},
    ),
    "GroupConvolution": (
        grid(["conv(x, 16)", "conv(h, 17)", "conv(h, scalar(4))"], symmetry="C4"),
        lambda: {"x": images(5, 6)},
    ),
    "Winograd": (
        grid(["conv(x, 47)", "conv(h, 48)", "tanh(linear(h, 4) / 10)"]),
        lambda: {"x": images(33, 32, batch=8)},
    ),
    "SmallProducts": (
        spec([{"update": "linear(x, 4, by=c)"}], {"x": "scalar(21)", "c": "category(3)"}),
        lambda: {"x": steps(200, 21), "c": torch.randint(3, (200,))},
    ),
    "GroupProducts": (
        spec([{"update": "mlp(x, regular(19), regular(17), scalar(4))"}], symmetry="G")
        | {"groups": {"G": {"turn": [[2, 3, 1]]}}},
        lambda: {"x": steps(200, 4)},
    ),
    "HarmonicTransform": (
        grid(["conv(x, 19)", "conv(relu(h), 4)"]) | {"domain": "sphere(bandwidth=5)"},
        lambda: {"x": images(10, 11)},
    ),
    "KdTree": (degrees("knn(pos, 5)"), lambda: {"pos": steps(300, 3).round(decimals=1)}),
    "BinSearch": (
        degrees("radius(pos, 1.5)", "lattice"),
        lambda: {"pos": steps(20, 3), "cell": torch.eye(3).double() * 2},
    ),
}


@pytest.fixture
def compiled(monkeypatch):
    """The sources that clang is given. A module keeps its libraries, so each test has new ones."""
    use_compiler("clang", monkeypatch)
    sources, load = [], importer.load

    def load_anew(source):
        module = load(f"{source}\n# under clang\n")
        if load_c := getattr(module, "load_c", None):
            monkeypatch.setattr(module, "load_c", lambda text: sources.append(text) or load_c(text))
        return module

    monkeypatch.setattr(importer, "load", load_anew)
    return sources


@pytest.mark.parametrize("kind", KINDS)
def test_values_and_gradients(kind, compiled):
    written, draw = KINDS[kind]
    assert f"{kind}(" in blueprint.emit(written, backend="native")
    arguments = draw()
    found, expected = (
        derivatives(built(written, backend, 0.1).train(), arguments)
        for backend in ("native", "reference")
    )
    torch.testing.assert_close(found, expected, rtol=1e-8, atol=1e-8)
    assert compiled


def test_a_sparse_input_in_float32(compiled):
    layer = {"message": "linear(x_j, 7)", "aggregate": "sum"}
    written = spec([layer], {"x": "scalar(531)"}, {"h": "scalar(7)"})
    arguments, results = (1.0 * (torch.rand(2000, 531) < 0.02), edges(2000, 500)), []
    for backend in ("native", "reference"):
        model = built(written, backend).float()
        h = model(*arguments)
        results.append([h, *torch.autograd.grad(h.sin().sum(), list(model.parameters()))])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)
    assert any("nonzeros" in source for source in compiled)
