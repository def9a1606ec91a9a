"""`lstm`, `gru`, `reverse` and `past`, against torch.nn and plain loops."""

import copy
import io

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import blueprint
from tests.domains.sequences import (
    MASK,
    assert_equals_on_each,
    cell,
    padded_with_nan,
    sequence,
    steps,
)
from tests.support import BACKENDS, SPECS, assert_backends_agree, built, derivatives, errors, redraw

PEERS = {"lstm": nn.LSTM, "gru": nn.GRU}
RECURRENT = ["lstm", "time_warp_lstm", "bidirectional_lstm", "gru_cell"]


def small(name, **options):
    params = {"features": 4, "n" if name == "gru_cell" else "hidden": 5}
    return blueprint.build(SPECS / f"{name}.yaml", params, **options)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", PEERS)
def test_two_layers_equal_torch_nn(name, backend):
    layers = {"update": f"{name}(x, 5, name=a)"}, {"update": f"{name}(h, 4, name=b)"}
    model = built(sequence(*layers), backend)
    a, b = PEERS[name](4, 5).double(), PEERS[name](5, 4).double()
    nn.ModuleDict({"a": a, "b": b}).load_state_dict(model.state_dict())
    assert_equals_on_each(model, lambda x: b(a(x)[0])[0])


def test_a_seed_gives_the_weights_of_torch_nn():
    model = blueprint.build(sequence({"update": "lstm(x, 4, name=w)"}))
    torch.manual_seed(1)
    found = type(model)().w.state_dict()
    torch.manual_seed(1)
    torch.testing.assert_close(found, nn.LSTM(4, 4).state_dict())


def test_the_bidirectional_spec_equals_torch_nn():
    model = redraw(small("bidirectional_lstm").double())
    peer = nn.LSTM(4, 5, bidirectional=True).double()
    back = {f"{key}_reverse": x for key, x in model.back.state_dict().items()}
    peer.load_state_dict(model.onward.state_dict() | back)
    assert_equals_on_each(model, lambda x: model.head(peer(x)[0]))


def test_the_gru_cell_spec_equals_torch_nn():
    model, peer = redraw(small("gru_cell").double()), nn.GRU(4, 5).double()
    names = {key: key.split(".") for key in model.state_dict()}
    peer.load_state_dict({f"{b}_{a}_l0": model.get_parameter(k) for k, (a, b) in names.items()})
    assert_equals_on_each(model, lambda x: peer(x)[0])


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_decoder_spec_equals_torch_nn(backend):
    params = {"vocabulary": 7, "width": 8, "heads": 2, "depth": 1}
    model = built(SPECS / "transformer_decoder.yaml", backend, params=params)
    peer = nn.TransformerEncoderLayer(8, 2, 32, 0.0, batch_first=True, norm_first=True).double()
    for name in ("norm1", "norm2", "linear1", "linear2"):
        setattr(peer, name, getattr(model, name)[0])
    peer.self_attn.out_proj = model.out[0]
    for kind in ("weight", "bias"):
        parts = [getattr(x[0], kind) for x in (model.query, model.key, model.value)]
        setattr(peer.self_attn, f"in_proj_{kind}", nn.Parameter(torch.cat(parts)))
    tokens = torch.randint(7, (2, 5))
    angles = torch.arange(5.0).double()[:, None] / 10 ** torch.arange(4)
    h = model.embedding(tokens) + torch.stack([angles.sin(), angles.cos()], -1).flatten(1)
    future = torch.ones(5, 5, dtype=torch.bool).triu(1)
    torch.testing.assert_close(model(tokens), model.head(model.norm(peer(h, future))))


@pytest.mark.parametrize("name", PEERS)
def test_the_warp_form_moves_toward_torch_nns_cell(name):
    spec = sequence({"update": f"{name}(x, 4, name=w)"}, symmetry="time_warp")
    assert "warp-invariant form" in blueprint.check(spec).notes[0].text
    model, peer = built(spec), PEERS[name](4, 4).double()
    weights = model.w.state_dict()
    gate = weights.pop("weight_warp")
    peer.load_state_dict(weights)

    def expected(x):
        state, outputs = x.new_zeros(2, 1, 4), []
        for now, change in zip(x, x.diff(dim=0, prepend=x.new_zeros(1, 4)), strict=True):
            new = peer(now[None], tuple(state) if name == "lstm" else state[0])[1]
            new = torch.stack(new) if name == "lstm" else new
            state = state + (1 - torch.exp(-F.linear(change, gate).abs())) * (new - state)
            outputs.append(state[0])
        return torch.cat(outputs)

    assert_equals_on_each(model, expected)


@pytest.mark.parametrize("symmetry", ["none", "time_warp"])
def test_pool_lstm_is_the_last_real_step(symmetry):
    pooled = sequence({"pool": "lstm(x, 4)"}, symmetry=symmetry, out="scalar(4) per sample")
    x = padded_with_nan()
    each = built(sequence({"update": "lstm(x, 4)"}, symmetry=symmetry))(x, MASK)
    torch.testing.assert_close(built(pooled)(x, MASK), each[range(4), [5, 6, 0, 3]])


def test_reverse_and_index_go_by_real_steps():
    model = built(sequence({"update": "reverse(x) + index"}))
    assert_equals_on_each(model, lambda x: x.flip(0) + torch.arange(len(x))[:, None])


@pytest.mark.parametrize("how", ["sum", "mean", "max", "min", "std", "first", "last"])
def test_aggregates_over_the_past(how):
    layer = {"neighbors": "past", "update": f"{how}(x_j) + degree"}
    reduce = {
        "max": lambda x: x.amax(0),
        "min": lambda x: x.amin(0),
        "std": lambda x: x.std(0, correction=0),
        "first": lambda x: x[0],
        "last": lambda x: x[-1],
    }.get(how, lambda x: getattr(x, how)(0))
    assert_equals_on_each(
        built(sequence(layer)),
        lambda x: torch.stack([reduce(x[:t]) + t for t in range(1, len(x) + 1)]),
    )
    with_ties = padded_with_nan().round()
    assert_backends_agree(sequence(layer), {"x": with_ties, "mask": MASK})


@pytest.mark.parametrize("name", RECURRENT)
@pytest.mark.parametrize("shape", [(0, 3), (2, 0), (2, 3)])
@pytest.mark.parametrize("masked", [False, True])
def test_no_steps_at_all(name, shape, masked):
    model, x = small(name), torch.randn(*shape, 4)
    mask = torch.zeros(shape, dtype=torch.bool) if masked else None
    found = derivatives(model, {"x": x, "mask": mask})
    assert found[0].shape[:-1] == shape[: found[0].dim() - 1]
    assert all(x.isfinite().all() for x in found)


@pytest.mark.parametrize("name", RECURRENT)
def test_second_derivatives_in_float32_and_func_grad(name):
    model, x = small(name), padded_with_nan()
    exact = derivatives(copy.deepcopy(model).double(), {"x": x, "mask": MASK}, second=True)
    found = derivatives(model, {"x": x.float(), "mask": MASK}, second=True)
    for one, other in zip(found, exact, strict=True):
        torch.testing.assert_close(one.double(), other, rtol=1e-3, atol=1e-4)

    def loss(weights):
        h = torch.func.functional_call(model, weights, (x.float(), MASK))
        return (h * h.sin()).sum()

    gradients = torch.func.grad(loss)(dict(model.named_parameters()))
    for (_, one), other in zip(sorted(gradients.items()), found[2:], strict=False):
        torch.testing.assert_close(one, other, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("name", RECURRENT)
def test_autocast_pickling_and_inference_mode(name):
    model, x = small(name), padded_with_nan().float()
    with torch.inference_mode():
        expected = model(x, MASK).clone()
    torch.save(model, file := io.BytesIO())
    model = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    with torch.autocast("cpu"):
        found = model(x, MASK)
    found.sum().backward()
    torch.testing.assert_close(found.float(), expected, rtol=0, atol=0.03)
    assert all(weight.grad.isfinite().all() for weight in model.parameters())


@pytest.mark.parametrize(
    "layer",
    [
        {"update": "lstm(x, 4)"},
        {"neighbors": "past", "update": "max(x_j) + mean(linear(x_j, 4))"},
        cell("h_j + (x_i - x_j) * tanh(linear(concat(x_i, h_j), 4))"),
    ],
)
def test_ten_thousand_steps(layer):
    x = steps(1, 10_000, 4).requires_grad_()
    model = built(sequence(layer))
    h = model(x)
    h[:, -1].sum().backward()
    torch.testing.assert_close(h[:, :20], model(x[:, :20]))
    assert x.grad[:, -1].abs().sum() > 0


def test_delays_make_a_dilated_causal_convolution():
    taps = "linear(concat(delay(x, 4), delay(x, 2), x), 4, name=w)"
    model = built(sequence({"update": taps}, symmetry="causal"))
    x, mask = torch.randn(1, 9, 4).double(), torch.arange(9)[None] != 3
    kernel = model.w.weight.unflatten(1, (3, 4)).transpose(1, 2)
    padded = torch.nn.functional.pad(x[mask].T, (4, 0))
    expected = torch.nn.functional.conv1d(padded, kernel, model.w.bias, dilation=2).T
    torch.testing.assert_close(model(x, mask)[mask], expected)
    assert errors(sequence({"update": taps}, symmetry="time_warp"))[0].kind == "symmetry"
