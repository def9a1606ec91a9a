"""`time_warp` and `causal`: what is accepted holds, and what is refused is false."""

import random

import pytest
import torch

import blueprint
from tests.domains.sequences import cell, sequence, steps
from tests.support import built, errors

POOLED = "scalar(4) per sample"
TWO = {"h": "scalar(4)", "c": "scalar(4)"}


def warp_error(model):
    x, times = steps(3, 6, 4), torch.tensor([3, 1, 2, 1, 4, 2])
    before, after = model(x), model(x.repeat_interleave(times, 1))
    expected = before.repeat_interleave(times, 1) if before.dim() == 3 else before
    return ((after - expected).abs().max() / (1 + before.abs().max())).item()


def future_error(model):
    x = steps(3, 6, 4)
    other = torch.cat([x[:, :3], 3 * steps(3, 5, 4)], 1)
    return (model(x)[:, :3] - model(other)[:, :3]).abs().max().item()


ERRORS = {"time_warp": warp_error, "causal": future_error}


def claiming(claim, layers):
    return sequence(*layers, symmetry=claim, out=POOLED if "pool" in layers[-1] else "scalar(4)")


def moving(change, **keys):
    return [cell(f"h_j + {change}", let={"d": "x_i - x_j"}, **keys)]


def over(neighbors, update, **keys):
    return {"neighbors": neighbors, **keys, "update": update}


CHANGE = cell({"d": "abs(x_i - x_j)"}, {})
ATTENTION = {"attention": "dot(x_i, x_j)", "message": "x_j", "aggregate": "sum"}
TRUE = {
    "time_warp": [
        [{"update": "gru(lstm(x, 5), 4)"}],
        [{"update": "reverse(lstm(reverse(x), 4)) + x"}],
        [{"update": "lstm(reverse(x), 4)"}, {"pool": "last"}],
        [{"pool": {"g": "max(x)"}}, {"update": "x - g"}],
        [over("past", "max(x_j * x_i) + first(x_j)")],
        [over("all", "min(linear(x_j - x_i, 4))")],
        [CHANGE, {"pool": "sum(d * x)"}],
        [CHANGE, over("past", "sum(d_j * x_i)")],
        moving("linear(d, 4, bias=false) * sin(h_j)"),
        moving("(1 - exp(-abs(d))) * (x_j - h_j)"),
        moving("d / (1 + norm(d)) + d ** 2 / (1 + h_j * h_j)"),
        moving("maximum(d, 0) - norm(concat(d, x_j - x_i))"),
        moving("(linear(x_i, 4, name=w) - linear(x_j, 4, name=w))"),
        [cell("(1 - g) * h_j + g * x_i", let={"g": "tanh(abs(x_i - x_j))"})],
        [cell({"c": "c_j + abs(x_i - x_j)", "h": "h_j + (c - c_j) * cos(h_j)"}, TWO)],
        [{"update": "lstm(x, 4)"}, cell({"s": "s_j + abs(h_i - h_j)", "h": "s"}, {"s": TWO["h"]})],
    ],
    "causal": [
        [over("past", "m / degree + index", **ATTENTION)],
        [over("past", "lstm(x_j * x_i, 4)")],
        [{"pool": {"g": "max(x)"}}, cell("tanh(h_j + x_j) + lstm(x, 4)")],
    ],
}
FALSE = {
    "time_warp": [
        ("index", [{"update": "x + index"}]),
        ("degree", [{"update": "x + degree"}]),
        ("others", [over("others", "max(x_j)")]),
        ("attention", [over("past", "m", **ATTENTION)]),
        ("lstm", [over("past", "lstm(x_j, 4)")]),
        ("sum", [over("past", "sum(x_j)")]),
        *((how, [{"pool": f"{how}(x)"}]) for how in ("sum", "mean", "std")),
        *((how, [CHANGE, {"pool": f"{how}(d)"}]) for how in ("mean", "min", "last")),
        ("sum", [cell({"d": "x_j"}, {}), {"pool": "sum(d)"}]),
        ("lstm", [CHANGE, {"update": "lstm(d, 4)"}]),
        ("reverse", [CHANGE, {"update": {"d": "reverse(d)"}}, over("past", "sum(d_j)")]),
        ("d_i", [CHANGE, over("past", "sum(d_j * d_i)")]),
        ("d_j", [CHANGE, cell("h_j + d_i * d_j")]),
        ("x_j", [cell("x_i - x_j", {})]),
        ("the field h", [cell({"s": "s_j + (x_i - x_j)", "h": "s_j"}, {"s": "scalar(4)"})]),
        ("reverse", [{"update": "lstm(reverse(x), 4)"}]),
        ("`+`", [{"update": "x + reverse(x)"}, {"pool": "max"}]),
        ("linear", moving("linear(d, 4)")),
        ("sigmoid", moving("sigmoid(d) * x_i")),
        ("index", moving("d * index")),
        ("the new h", moving("(linear(x_i, 4) - linear(x_j, 4))")),
        ("the new h", moving("(x_i - 2 * x_j)")),
        ("the new h", [cell("0.5 * h_j + (x_i - x_j)")]),
        ("the new h", [cell("(x_i - x_j) - h_j")]),
        ("the new h", [{"update": "x"}, cell("h_j + tanh(h_i - h_j)")]),
        ("the new c", [cell({"c": "c_j + x_i", "h": "h_j + (x_i - x_j) * c"}, TWO)]),
        ("the new c", [cell({"c": "h_j + (x_i - x_j)", "h": "c_j + abs(x_i - x_j)"}, TWO)]),
        (
            "the field h",
            [
                {"update": {"y": "reverse(x)"}},
                cell({"c": "c_j + (y_i - y_j)", "h": "h_j + (x_i - x_j) * c_j"}, TWO),
            ],
        ),
    ],
    "causal": [
        ("all", [over("all", "mean(x_j)")]),
        ("others", [over("others", "max(x_j)")]),
        ("all", [{"update": "x + degree"}]),
        ("all", [over("all", "m", **ATTENTION)]),
        ("reverse", [{"update": "reverse(x)"}]),
        ("mean", [{"pool": {"g": "mean(x)"}}, cell("h_j + g")]),
        ("mean", [{"pool": "mean(x)"}, {"unpool": "h"}]),
        ("reverse", [{"update": {"y": "reverse(x)"}}, cell({"h": "c_j", "c": "y_i"}, TWO)]),
    ],
}


@pytest.mark.parametrize(("claim", "layers"), [(c, x) for c, all in TRUE.items() for x in all])
def test_true_claims_are_exact(claim, layers):
    spec = claiming(claim, layers)
    assert [x.status for x in blueprint.check(spec).guarantees] == ["exact"]
    assert ERRORS[claim](built(spec)) < 1e-12


@pytest.mark.parametrize(
    ("claim", "blamed", "layers"), [(c, *x) for c, all in FALSE.items() for x in all]
)
def test_false_claims_are_refused(claim, blamed, layers):
    spec = claiming(claim, layers)
    found = errors(spec)
    assert all(x.symmetry == claim and x.help for x in found)
    assert f"{blamed} breaks {claim}" in [x.message for x in found]
    assert ERRORS[claim](built(spec, unchecked=True)) > 1e-4


@pytest.mark.parametrize(
    "change",
    [
        "unit(d)",
        "sqrt(abs(d))",
        "abs(d) ** 0.5",
        "(d > 0)",
        "(x_i != x_j)",
        "where(d, 1, zeros(4))",
        "d * inv_sqrt(dot(d, d))",
        "d / (norm(d) + 1e-12)",
        "d * (1 / (1e-12 + abs(x_i + -x_j)))",
    ],
)
def test_what_would_magnify_rounding_keeps_no_zero(change):
    assert [x.symmetry for x in errors(claiming("time_warp", moving(change)))] == ["time_warp"]


def test_sample_outputs_need_not_be_causal():
    layers = over("all", "mean(x_j) + reverse(x)"), {"pool": "mean"}
    assert blueprint.check(claiming("causal", layers)).guarantees[0].status == "exact"


def test_a_later_layer_is_blamed_for_its_own_neighbours():
    free, read = over("all", {"y": "max(x_j)"}), over("all", "mean(x_j)")
    outputs = {"h": "scalar(4)", "g": POOLED}
    spec = sequence(free, {"pool": {"g": "max(y)"}}, read, symmetry="causal", outputs=outputs)
    assert [x.message for x in errors(spec)] == ["mean breaks causal"]


def formula(draw, leaves, depth):
    if depth == 0 or draw.random() < 0.2:
        return draw.choice(leaves)
    forms = ["({} + {})", "({} - {})", "({} * {})", "({} * {})", "maximum({}, {})", "tanh({})"]
    forms += ["cos({})", "(1 - cos({}))", "linear({}, 4)", "linear({}, 4, bias=false)"]
    forms += ["reverse({})", "({} / (2 + abs({})))", "softmax({})"]
    return draw.choice(forms).format(*(formula(draw, leaves, depth - 1) for _ in range(2)))


def random_layers(draw):
    leaves = ["x_i", "x_j", "h_j", "c_j", "y_j", "(y_i - y_j)", "(x_i - x_j)", "(x_i - x_j)"]
    update = {
        "c": f"c_j + {formula(draw, leaves, 1)} * (x_i - x_j)",
        "h": f"h_j + {formula(draw, [*leaves, 'c', '(c - c_j)'], 2)}",
        "z": formula(draw, ["h", "c", "(h - h_j)", "y"], 1),
    }
    how = draw.choice(["sum", "max", "last", "first"])
    ends = [{"update": "z"}, {"pool": f"{how}(z)"}, over("past", f"{how}(z_j * x_i)")]
    first = formula(draw, ["x", "gru(x, 4)", "reverse(x)", "(zeros(4) + 1)"], 1)
    return [{"update": {"y": first}}, cell(update, TWO), draw.choice(ends)]


def test_every_random_model_that_is_accepted_ignores_warps():
    draw, accepted = random.Random(0), 0
    for _ in range(150):
        spec = claiming("time_warp", random_layers(draw))
        try:
            model = built(spec)
        except blueprint.SpecError:
            continue
        accepted += 1
        assert warp_error(model) < 1e-10, spec
    assert accepted > 20


def test_the_first_of_all_steps_is_causal():
    since_start = sequence({"message": "x_i - x_j", "aggregate": "first"}, symmetry="causal")
    x = torch.randn(2, 5, 4)
    torch.testing.assert_close(blueprint.build(since_start)(x), x - x[:, :1])
