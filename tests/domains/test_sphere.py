import math
import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.special import sph_harm_y
from torch.testing import assert_close

import blueprint
from blueprint.runtime.sphere import samples as sphere
from tests.domains.spheres import (
    Signal,
    colatitudes,
    gauss_points,
    harmonics,
    rotation_error,
    sample_points,
)
from tests.support import SPECS, assert_backends_agree, built, errors, spec

L = 4
POOLED = "scalar(2) per sample"
POINTS, SHARES = gauss_points(24)


def sphere_spec(*layers, output="scalar(2)", symmetry="SO(3)", inputs=None, rows=None):
    layers = [{"update": layer} if isinstance(layer, str) else layer for layer in layers]
    inputs = inputs or {"x": "scalar(2)"}
    domain = f"sphere(bandwidth={L}, rows={rows})" if rows else f"sphere(bandwidth={L})"
    return spec(layers, inputs, {"h": output}, domain, symmetry)


def projected(values, points, bandwidth=L):
    """Values at `POINTS`, without the degrees from `bandwidth` up, at other points."""
    coefficients = (values * SHARES) @ harmonics(bandwidth, POINTS)[1].T
    return np.tensordot(coefficients, harmonics(bandwidth, points)[1], 1)


@pytest.mark.parametrize(
    ("bandwidth", "rows", "nlat", "nlon"),
    [
        (1, "centres", 2, 2), (7, "centres", 15, 19), (128, "centres", 256, 257),
        (1, "centres", 1, 1), (7, "centres", 7, 13), (7, "centres", 12, 14),
        (48, "centres", 48, 96),
        (1, "poles", 2, 1), (7, "poles", 8, 13), (7, "poles", 13, 24), (7, "poles", 14, 26),
        (120, "poles", 121, 240), (32, "poles", 721, 1440),
        (1, "gauss", 1, 1), (7, "gauss", 7, 13), (7, "gauss", 10, 20), (128, "gauss", 128, 256),
    ],
)  # fmt: skip
def test_the_transform_matches_scipy(bandwidth, rows, nlat, nlon):
    random, top = np.random.default_rng(0), bandwidth - 1
    theta, phi = colatitudes(nlat, rows)[:, None], np.arange(nlon) * 2 * np.pi / nlon
    pairs = {(0, 0), (top, 0), (top, top), (top, top // 2)}
    pairs |= {(n, random.integers(n + 1)) for n in range(bandwidth)}
    coefficients, signal = torch.zeros(1, bandwidth, bandwidth, 2, 1).double(), 0
    for n, m in pairs:
        a, b = random.normal(size=2) * [1, m > 0]
        coefficients[0, n, m, :, 0] = torch.tensor([a, b])
        y = sph_harm_y(n, m, theta, 0) * np.exp(1j * m * phi) * (-1) ** m
        signal = signal + ((a + 1j * b) * y).real * np.sqrt(4 * np.pi * (1 + (m > 0)))
    samples = sphere.SphereSamples(1, nlat, nlon, torch.device("cpu"), rows)
    values = torch.from_numpy(signal).reshape(-1, 1)
    assert_close(samples.synthesise(coefficients), values, rtol=0, atol=1e-10)
    assert_close(samples.analyse(values, bandwidth), coefficients, rtol=0, atol=1e-11)


@pytest.mark.parametrize("fft_bandwidth", [0, 100])
def test_the_transform_is_twice_differentiable(monkeypatch, fft_bandwidth):
    monkeypatch.setattr(sphere, "FFT_BANDWIDTH", fft_bandwidth)
    samples = sphere.SphereSamples(1, 6, 7, torch.device("cpu"))

    def run(x):
        return samples.synthesise(samples.analyse(x * x, 3))

    x = torch.randn(42, 1, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(run, x, fast_mode=True)
    assert torch.autograd.gradgradcheck(run, x, fast_mode=True)


def test_conv_holds_one_matrix_for_each_degree():
    model, signal = built(sphere_spec("conv(x, 3, name=w)", output="scalar(3)")), Signal(L, 2)
    weight, bias = (model.state_dict()[key].numpy() for key in ("w.weight", "w.bias"))
    assert weight.shape == (L, 3, 2)
    degrees, values = harmonics(L, sample_points(9, 12))
    expected = np.einsum("koi,bik,ktp->botp", weight[degrees], signal.coefficients, values)
    assert_allclose(
        model(signal.sampled(9, 12)).detach(), expected + bias[:, None, None], atol=1e-13
    )


def test_inputs_are_projected():
    signal = Signal(L + 2, 2)
    expected = projected(signal.at(POINTS), sample_points(12, 12))
    assert_allclose(built(sphere_spec("x"))(signal.sampled()), expected, atol=1e-13)


@pytest.mark.parametrize("power", [2, 3, 7])
def test_polynomials_are_exact_on_the_fewest_samples(power):
    signal = Signal(L, 2)
    expected = projected(signal.at(POINTS) ** power, sample_points(8, 8))
    found = built(sphere_spec(f"x ** {power - 1} * x"))(signal.sampled())
    assert_allclose(found, expected, atol=1e-13 * abs(expected).max())


def test_pooling_weighs_by_area():
    signal = Signal(L, 2)
    cubes = signal.at(POINTS) ** 3
    mean = cubes @ SHARES
    expected = np.c_[4 * math.pi * mean, mean, np.sqrt(cubes**2 @ SHARES - mean**2)]
    written = sphere_spec("x ** 3", {"pool": ["sum", "mean", "std"]}, output="scalar(6) per sample")
    assert_allclose(built(written)(signal.sampled()), expected)


def test_attention_is_a_density():
    signal, layer = Signal(L, 2), {"attention": "x", "pool": "sum"}
    x = signal.at(POINTS)
    model = built(sphere_spec("x", layer, output=POOLED, symmetry="SO(3) within 0.01"))
    assert_allclose(model(signal.sampled()), (np.exp(x) * x) @ SHARES / (np.exp(x) @ SHARES), 1e-5)


def test_bandwidth_drops_degrees_and_unpool_copies():
    layers = ["x * x", {"pool": "mean", "over": "bandwidth(3)"}, "h * h", {"unpool": "h"}, "h * x"]
    signal = Signal(L, 2)
    x = signal.at(POINTS)
    expected = projected(projected(x * x, POINTS, 3) ** 2 * x, sample_points(8, 10))
    assert_allclose(built(sphere_spec(*layers))(signal.sampled(8, 10)), expected, atol=1e-12)


def test_unpool_copies_what_is_no_polynomial_too():
    layers = [{"pool": "mean(x)", "over": "bandwidth(2)"}, "tanh(h)", {"unpool": "h"}]
    signal = Signal(L, 2)
    expected = projected(np.tanh(projected(signal.at(POINTS), POINTS, 2)), sample_points(8, 8))
    model = built(sphere_spec(*layers, symmetry="SO(3) within 0.01"))
    assert_allclose(model(signal.sampled()), expected, atol=1e-5)


@pytest.mark.parametrize(
    "layers",
    [
        ["layer_norm(x) * batch_norm(dropout(x)) + noise(2)"],
        ["conv(x * x, 4, groups=2, bias=false)", "matvec(h, x) * dot(x, x) / 3"],
        [{"pool": {"g": "tanh(std(x * x))"}}, "x * x / (1 + exp(g))"],
        [{"pool": "mean(x * x)", "over": "bandwidth(1)"}, "relu(h)", {"unpool": "h"}, "h * x"],
    ],
)
def test_polynomials_turn_exactly(layers):
    for symmetry in ("SO(3)", "SO(3) within 0.1")[: 1 + ("norm" not in str(layers))]:
        written = sphere_spec(*layers, symmetry=symmetry)
        assert blueprint.check(written).guarantees[0].status == "exact"
    assert rotation_error(built(written), Signal(L, 2).sampled(), L) < 1e-12


@pytest.mark.parametrize(
    "formula",
    ["relu(x)", "1 / (9 + x)", "(9 + x) ** 0.5", "(9 + x) ** -1", "2 ** x", "x * norm(x)",
     "softmax(x)", "maximum(x, 0)", "mlp(x, 4, 2)", "x > 0", "where(x, x, 1)"],
)  # fmt: skip
def test_what_is_no_polynomial_needs_a_tolerance(formula):
    found = errors(sphere_spec(formula))
    assert all(x.symmetry == "SO(3)" and "within" in x.help for x in found)
    tolerant = sphere_spec(formula, symmetry="SO(3) within 0.1")
    assert blueprint.check(tolerant).guarantees[0].status == "approximate"


@pytest.mark.parametrize(
    ("layers", "output"), [(["relu(x)"], "scalar(2)"), ([{"pool": "max(x)"}], POOLED)]
)
def test_a_smaller_tolerance_buys_finer_sampling(layers, output):
    x = Signal(L, 2).sampled()
    unchecked = built(sphere_spec(*layers, output=output), unchecked=True)
    assert errors(sphere_spec(*layers, output=output))
    assert rotation_error(unchecked, x, L) > 1e-4
    for tolerance in (0.1, 0.005):
        model = built(sphere_spec(*layers, output=output, symmetry=f"SO(3) within {tolerance}"))
        assert rotation_error(model, x, L) < tolerance


@pytest.mark.parametrize(
    ("layer", "output"),
    [("x * index", "scalar(2)"), ("lstm(x)", "scalar(2)"), ({"pool": "first(x)"}, POOLED)],
)
def test_the_order_of_samples_is_out_of_reach(layer, output):
    assert errors(sphere_spec(layer, output=output, symmetry="SO(3) within 0.5"))[0].symmetry
    assert "order" in errors(sphere_spec(layer, output=output, symmetry="none"))[0].message


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (sphere_spec("mean(x_j)"), "no edges"),
        (sphere_spec("conv(x, 2, size=5)"), "covers all"),
        (sphere_spec("x ** 400"), "exact only on 1,204 points"),
        (sphere_spec({"pool": "max(x)", "over": "bandwidth(2)"}), "takes no max"),
        (sphere_spec({"pool": "mean(x)", "over": "bandwidth(5)"}), "can't raise"),
        (sphere_spec({"pool": "mean(x)", "over": "bandwidth(2)"}), "pooled nodes"),
        (sphere_spec("one_hot(x)", inputs={"x": "category(2)"}), "can't be rotated"),
        (sphere_spec("x", rows="era5"), "unknown rows `era5`"),
        (sphere_spec("x", symmetry="SO(2)"), "not a symmetry"),
        (sphere_spec("x", symmetry=["SO(3)", "SO(3) within 0.1"]), "twice"),
    ],
)
def test_refusals(written, message):
    assert message in errors(written)[0].message


def test_inputs_without_channels_and_per_sample():
    inputs = {"x": "scalar", "gain": "scalar per sample"}
    model = built(sphere_spec("x * gain", output="scalar", inputs=inputs))
    x, gain = Signal(L, 1).sampled()[:, 0], torch.tensor([2.0, 3]).double()
    assert_close(model(x, gain), x * gain[:, None, None])
    assert model(x[:0], gain[:0]).shape == (0, 8, 8)
    for wrong, message in [(x[:, :7], "x must have at least 8 rows"), (x[0], "x must have shape")]:
        with pytest.raises(ValueError, match=message):
            model(wrong, gain)


@pytest.mark.parametrize("backend", ["reference", "torch"])
def test_training_is_equivariant_and_batch_norm_weighs_by_area(backend):
    model, signal = built(sphere_spec("batch_norm(x, name=n)"), backend).train(), Signal(L, 2)
    x, (gain, shift) = signal.at(POINTS), (w.detach().numpy() for w in model.parameters())
    mean, square = (x @ SHARES).mean(0), (x**2 @ SHARES).mean(0)
    scale = gain / np.sqrt(square - mean**2 + 1e-5)
    expected = (signal.sampled().movedim(1, -1).numpy() - mean) * scale + shift
    before = model.n.running_mean.clone().numpy()
    assert_allclose(model(signal.sampled()).detach().movedim(1, -1), expected, atol=1e-12)
    assert_allclose(model.n.running_mean, 0.9 * before + 0.1 * mean)


def test_dropout_takes_whole_channels():
    x = Signal(L, 2, batch=20).sampled()
    ratios = (built(sphere_spec("dropout(x)")).train()(x) / x).round(decimals=6).flatten(2)
    assert ratios.unique().tolist() == [0, 2]
    assert (ratios == ratios[..., :1]).all()


@pytest.mark.parametrize("name", ["spherical_cnn", "spherical_relu_cnn", "spherical_unet"])
def test_the_library(name):
    path, params, x = SPECS / f"{name}.yaml", {"bandwidth": L, "width": 3}, Signal(L, 1).sampled()
    assert rotation_error(built(path, params=params), x, L) < (0.1 if "relu" in name else 1e-12)
    assert_backends_agree(path, {"x": x}, params=params)


def test_modules_behave_as_torch_expects():
    model = built(sphere_spec("batch_norm(conv(x * x, 2))", {"pool": "std"}, output=POOLED)).float()
    x = Signal(L, 2).sampled(11, 13).float()
    with torch.inference_mode():
        expected = model(x)
    (gradient,) = torch.autograd.grad(model(x.requires_grad_()).sum(), x)
    assert_close(torch.func.grad(lambda x: model(x).sum())(x), gradient)
    assert_close(pickle.loads(pickle.dumps(model))(x), expected)
    assert_close(torch.compile(model, fullgraph=True, backend="eager")(x), expected)
    with torch.autocast("cpu", torch.bfloat16):
        assert (model(x) - expected).norm() < 0.05 * expected.norm()
    assert rotation_error(model.double(), Signal(L, 2).sampled(), L) < 1e-12
