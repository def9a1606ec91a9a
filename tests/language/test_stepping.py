"""`step` against one call on all the steps."""

import pytest
import torch

import blueprint
from tests.support import built, spec

ATTEND = {
    "attention": "dot(linear(h_i, 4), rope(h_j, index_j), heads=2)",
    "message": "h_j",
    "aggregate": "sum",
}
WINDOW = "where(past, index_i - index_j < 3)"
CELL = {"neighbors": "previous", "state": {"s": "scalar(4)"}}
FIXED = {
    "lstm": [{"update": "gru(lstm(h, 5), 4)"}],
    "delay": [{"repeat": 3, "update": "tanh(linear(delay(h, 2), 4) + h + index)"}],
    "cell": [{**CELL, "update": [{"s": "gru_cell(h - h_j, s_j)"}, "s + s_j"]}],
    "running": [
        {"neighbors": "past", "message": "h_j", "aggregate": ["sum", "mean", "max", "min"]},
        {"update": "linear(h, 4)"},
    ],
    "window": [{"repeat": 2, "neighbors": WINDOW, **ATTEND}],
    "norm": [{"update": "batch_norm(h)"}],
    "memory": [{"update": "h + attend(h, attend(y, y)) + c"}],
    "pooled memory": [{"neighbors": "all(y, h)", "update": "h * degree + mean(y_j)"}],
}
GROWING = {
    "attention": [{"repeat": 3, "neighbors": "past", **ATTEND}],
    "messages": [
        {"neighbors": "past", "message": "tanh(h_i - h_j) / (1 + degree_j)", "aggregate": "std"}
    ],
    "band": [{"neighbors": WINDOW, "message": "h_i * h_j", "aggregate": "median"}],
    "chosen": [{"neighbors": "where(past, h_j[0] > h_i[0])", "update": "gru(h_j)"}],
    "first": [{"update": "h + first(h_j)"}],
    "loops": [{"neighbors": "where(past, h_j[0] > 0) + self", "update": "mean(h_j)"}],
    "prefix": [
        {"update": {"t": "join(y, h)"}},
        {"update": "only(attend(t, t, neighbors=past), node)"},
    ],
}


def causal(layers, outputs=None, symmetry="causal"):
    inputs = {"x": "scalar(4)", "y": "scalar(4) per memory", "c": "scalar(4) per sample"}
    nodes = {"memory": "set", "both": "memory + node"}
    layers = [{"update": "x"}, *layers]
    return spec(layers, inputs, outputs, "sequence", symmetry, nodes=nodes, use="attention")


def inputs():
    torch.manual_seed(0)
    return [torch.randn(*shape, dtype=torch.float64) for shape in ((3, 11, 4), (3, 2, 4), (3, 4))]


def in_pieces(model, x, *others, mask=None, lengths=(2, 1, 0, 4, 1, 3)):
    state, results, states = None, [], []
    masks = [None] * len(lengths) if mask is None else mask.split(lengths, 1)
    for piece, real in zip(x.split(lengths, 1), masks, strict=True):
        result, state = model.step(piece, *others, mask=real, state=state)
        results.append(result)
        states.append(state)
    return torch.cat(results, 1), states


@pytest.mark.parametrize("backend", ["reference", "torch"])
@pytest.mark.parametrize("name", [*FIXED, *GROWING])
def test_steps_equal_one_call(name, backend):
    model, given = built(causal((FIXED | GROWING)[name]), backend), inputs()
    holes = torch.rand(3, 11) < 0.7
    holes[0, :3] = False
    for mask in (None, holes):
        found, states = in_pieces(model, *given, mask=mask)
        torch.testing.assert_close(found, model(*given, mask=mask))
        assert all(type(x) is torch.Tensor and len(x) == 3 for x in states[-1])
        if name in FIXED and backend == "torch":
            assert [x.shape for x in states[-1]] == [x.shape for x in states[-3]]


@pytest.mark.parametrize("message", ["linear(x_j, 4, by=c_i)", "x_j[c_i] * x_i", "x_i[c_j] * x_j"])
def test_a_category_chooses_among_the_channels_of_earlier_steps(message):
    layer = {"neighbors": "past", "message": message, "aggregate": "sum"}
    model = built(spec([layer], {"x": "scalar(4)", "c": "category(3)"}, None, "sequence", "causal"))
    x, c = inputs()[0], torch.randint(3, (3, 11))
    _, state = model.step(x[:, :6], c[:, :6])
    torch.testing.assert_close(model.step(x[:, 6:], c[:, 6:], state=state)[0], model(x, c)[:, 6:])


def test_a_warp_invariant_cell_steps():
    model, given = built(causal([{"update": "lstm(h)"}], None, ["causal", "time_warp"])), inputs()
    torch.testing.assert_close(in_pieces(model, *given)[0], model(*given))


@pytest.mark.parametrize("name", ["lstm", "cell", "attention"])
def test_gradients_pass_through_the_state(name):
    model, given = built(causal((FIXED | GROWING)[name])), inputs()
    x = given[0].requires_grad_()
    losses = [result.sin().sum() for result in (in_pieces(model, *given)[0], model(*given))]
    torch.testing.assert_close(*(torch.autograd.grad(loss, x) for loss in losses))


def test_a_state_can_be_used_twice_and_reordered():
    model, (x, y, c) = built(causal([*GROWING["attention"], *FIXED["lstm"]])), inputs()
    _, state = model.step(x[:, :6], y, c)
    model.step(-x[:, 6:], y, c, state=state)
    beams = torch.tensor([2, 2, 0, 1])
    found, _ = model.step(x[beams, 6:], y[beams], c[beams], state=[s[beams] for s in state])
    torch.testing.assert_close(found, model(x, y, c)[beams, 6:])


def test_it_gives_only_the_outputs_per_step():
    layers = [{"update": {"g": "2 * h"}}, {"pool": {"p": "mean(h)"}}]
    outputs = {"p": "scalar(4) per sample", "h": "scalar(4)", "g": "scalar(4)"}
    result, _ = built(causal(layers, outputs)).step(*inputs())
    assert result._fields == ("h", "g")


def test_a_state_of_another_batch_or_model_is_refused():
    model, (x, y, c) = built(causal(FIXED["lstm"])), inputs()
    _, state = model.step(x, y, c)
    for wrong in (state[:-1], (*state, state[0]), [s[:2] for s in state], state[0]):
        with pytest.raises(ValueError, match="state must be"):
            model.step(x, y, c, state=wrong)


def test_batch_norm_steps_only_in_eval_mode():
    with pytest.raises(ValueError, match=r"model\.eval"):
        built(causal(FIXED["norm"])).train().step(*inputs())


def test_only_a_causal_model_steps():
    assert not hasattr(built(causal(FIXED["lstm"], symmetry="none")), "step")
    broken = causal([{"update": "reverse(h)"}])
    assert not hasattr(blueprint.build(broken, unchecked=True), "step")


def test_a_released_spec_may_call_its_weights_or_an_input_as_step_does():
    named = spec([{"update": "linear(x, 4, name=step)"}], domain="sequence", symmetry="causal")
    assert isinstance(built(named).step, torch.nn.Linear)
    layers = [{"update": "delay(state)"}]
    model = built(spec(layers, {"state": "scalar(4)"}, None, "sequence", "causal"))
    x = inputs()[0]
    assert torch.equal(model.step(x, state_=model.step(x)[1])[0][:, 0], x[:, -1])


def test_a_state_in_place_of_the_mask_is_named():
    model = built(spec([{"update": "gru(x, 4)"}], domain="sequence", symmetry="causal"))
    x = torch.randn(2, 3, 4).double()
    with pytest.raises(ValueError, match="pass it as `state=`"):
        model.step(x, model.step(x)[1])
