"""Hand-written cells, against plain loops."""

import pytest
import torch

import blueprint
from tests.domains.sequences import MASK, assert_equals_on_each, cell, padded_with_nan, sequence
from tests.support import BACKENDS, assert_backends_agree, built, derivatives, errors, spec

TWO = {"h": "scalar(4)", "c": "scalar(4)"}
LSTM = cell(
    {
        "c": "sigmoid(m[0:4]) * c_j + sigmoid(m[4:8]) * tanh(m[8:12])",
        "h": "sigmoid(m[12:16]) * tanh(c)",
    },
    TWO,
    message="linear(concat(x_i, h_j), 16, name=w)",
)


def looped(step, states=1):
    """`step(x_i, x_j, *states)` gives the output, then the new states."""

    def run(x):
        before, *carried = x.new_zeros(states + 1, 4)
        outputs = []
        for now in x:
            output, *carried = step(now, before, *carried)
            outputs.append(output)
            before = now
        return torch.stack(outputs)

    return run


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_cell_with_two_states(backend):
    model = built(sequence(LSTM), backend)

    def step(x, _, h, c):
        keep, enter, new, show = model.w(torch.cat([x, h])).chunk(4)
        c = keep.sigmoid() * c + enter.sigmoid() * new.tanh()
        return (show.sigmoid() * c.tanh(),) * 2 + (c,)

    assert_equals_on_each(model, looped(step, 2))


FORMS = {
    "no state": ([cell("x_i - 2 * x_j", {})], looped(lambda x, b: [x - 2 * b], 0)),
    "no input": ([cell("h_j + range(4)")], looped(lambda x, b, h: [h + torch.arange(4)] * 2)),
    "only a message": (
        [{"neighbors": "previous", "state": {"h": "scalar(4)"}, "message": "h_j + x_j + 1"}],
        looped(lambda x, b, h: [h + b + 1] * 2),
    ),
    "aggregators of one": (
        [cell("m[0:4] + m[4:8] + max(h_j) + degree", message="x_i", aggregate=["mean", "std"])],
        looped(lambda x, b, h: [x + h + 1] * 2),
    ),
    "a field that is not a state": (
        [cell({"s": "s_j + x", "h": "s * s_j"}, {"s": "scalar(4)"})],
        looped(lambda x, b, s: [(s + x) * s, s + x]),
    ),
    "the step before of a field that reads a state": (
        [cell({"y": "sin(h_j + x_i)", "h": "y + 2 * y_j"})],
        looped(lambda x, b, h, y: [(h + x).sin() + 2 * y] * 2 + [(h + x).sin()], 2),
    ),
    "two steps back": (
        [cell({"y": "h_j", "h": "x_i + y_j"})],
        looped(lambda x, b, h, y: [x + y, x + y, h], 2),
    ),
    "a state with an input's name": (
        [{"update": "x"}, cell("h_i + h_j / 2")],
        looped(lambda x, b, h: [x + h / 2] * 2),
    ),
    "a state assigned twice": (
        [cell(["h_j + x_i", "tanh(h) - h_j"])],
        looped(lambda x, b, h: [(h + x).tanh() - h] * 2),
    ),
    "states that swap": (
        [cell({"h": "c_j + x_i", "c": "h_j"}, TWO)],
        looped(lambda x, b, h, c: [c + x, c + x, h], 2),
    ),
    "repeated": (
        [{"update": "x"}, cell("h_j + h_i", repeat=3)],
        lambda x: x.cumsum(0).cumsum(0).cumsum(0),
    ),
    "a vector": (
        [cell({"v": "v_j + x_i * (zeros(vector(4)) + 1)", "h": "norm(v)"}, {"v": "vector(4)"})],
        lambda x: x.cumsum(0).abs() * 3**0.5,
    ),
}


@pytest.mark.parametrize("backend", ["reference", "torch"])
@pytest.mark.parametrize("form", FORMS)
def test_forms(form, backend):
    layers, expected = FORMS[form]
    assert_equals_on_each(built(sequence(*layers), backend), expected)


@pytest.mark.parametrize(
    "layer",
    [
        LSTM,
        cell("tanh(linear(concat(h_j, x_i, concat(x_j, 1), h_j * x_i), 4))"),
        cell("mlp(concat(h_j, x_i), 6, 4, act=tanh) * param(4) + layer_norm(h_j + x_i)"),
        cell("tanh(concat(m[0:3], m[2:3]) + m[1:5])", message="linear(h_j + x_i, 6)"),
    ],
)
def test_back_ends_agree(layer):
    assert_backends_agree(sequence(layer), {"x": padded_with_nan(), "mask": MASK})


def test_the_input_projection_leaves_the_loop():
    model, widths = built(sequence(LSTM)), []

    class Products(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function is torch.nn.functional.linear:
                widths.append(tuple(args[0].shape))
            return function(*args, **(kwargs or {}))

    with Products():
        model(torch.zeros(2, 3, 4, dtype=torch.float64))
    assert widths == [(6, 4), (2, 4), (2, 4), (2, 4)]


def test_padding_reaches_no_gradient_even_where_the_cell_has_a_pole():
    model = built(sequence(cell("tanh(param(4) / (x_i * (2 + h_j)))")))
    found = derivatives(model, {"x": padded_with_nan(), "mask": MASK})
    assert all(x.isfinite().all() for x in found)


def test_dropout_in_a_cell_is_drawn_once_for_all_that_read_it():
    layer = cell({"y": "dropout(0 * h_j + 1)", "h": "y"})
    model = blueprint.build(sequence(layer, outputs={"h": "scalar(4)", "y": "scalar(4)"}))
    h, y = model(torch.zeros(3, 9, 4))
    assert torch.equal(h, y) and h.unique().tolist() == [0, 2]


def test_an_unused_state_has_no_weights():
    unused = sequence(cell({"c": "linear(c_j, 4)", "h": "h_j + x_i"}, TWO))
    assert [x.message for x in blueprint.check(unused).diagnostics] == ["`c` is unused"]
    assert not list(blueprint.build(unused).parameters())


@pytest.mark.parametrize(
    ("layer", "words"),
    [
        (cell("linear(h_j + x_i, 5)"), "but is assigned scalar(5)"),
        (cell({"h": "c_j + h_j"}, TWO), "`c` is never assigned"),
        (cell("x_i + h_j", {}), "under `state`"),
        (cell("x_i + h"), "left `h_j`"),
        (cell("h_j + x", {"h": "category(3)"}), "has no zero"),
        (cell("lstm(h_j + x_i, 4)"), "reads all steps at once"),
        (cell("batch_norm(h_j + x_i)"), "layer_norm"),
        (cell("h_j + m", message="x_j", attention="x_j"), "attention is always 1"),
        (cell("h_j + m", message="x_j", aggregate="lstm"), "unknown aggregator"),
        ({"neighbors": "previous + self", "update": "sum(x_j)"}, "stands alone"),
    ],
)
def test_refusals(layer, words):
    (error,) = errors(sequence(layer))
    assert words in f"{error.message} {error.help}"


def test_previous_needs_a_sequence():
    (error,) = errors(spec([cell("h_j + x_i")]))
    assert "sequence" in error.help
