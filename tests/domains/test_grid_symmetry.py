"""Each verdict of the grid's proof, against what the built model does."""

import pytest
import torch

import blueprint
from tests.domains.grids import assert_same, grid, images, messages, pooled
from tests.support import built, errors

MOTIONS = {
    "translation": [lambda x: x.roll(1, -1), lambda x: x.roll(3, 2)],
    "flip": [lambda x: x.flip(-1)],
    "C4": [lambda x: x.rot90(1, (2, 3))],
    "D4": [lambda x: x.rot90(1, (2, 3)), lambda x: x.flip(2)],
    "octahedral": [lambda x: x.rot90(1, (2, 3)), lambda x: x.rot90(1, (3, 4))],
}
INVARIANT = "scalar(4) per sample"


def defect(model, x, motion):
    before, after = model(x), model(motion(x))
    expected = motion(before) if before.dim() > 2 else before
    return float(((after - expected).abs().max() / expected.abs().max()).detach())


def worst_defect(model, x, *claims):
    return max(defect(model, x, motion) for claim in claims for motion in MOTIONS[claim])


@pytest.mark.parametrize("boundary", ["periodic", "zeros"])
@pytest.mark.parametrize(
    ("claims", "extent", "order", "other"),
    [
        (["flip"], (7,), 2, None),
        (["flip"], (5, 6), 2, lambda x: x.flip(2)),
        (["C4"], (5, 6), 4, lambda x: x.flip(2)),
        (["D4"], (5, 6), 8, None),
        (["flip", "C4"], (5, 6), 8, None),
        (["octahedral"], (3, 4, 5), 24, lambda x: x.flip(2)),
        (["octahedral", "flip"], (3, 3, 4), 48, None),
    ],
)
def test_a_group_cnn_has_its_symmetry_and_no_more(claims, extent, order, other, boundary):
    layers = [
        "tanh(conv(x, 2, name=lift))",
        "tanh(conv(h, 4, groups=2, dilation=2, name=w))",
        messages("kernel(h_j, 4)", update="group_pool(m)"),
    ]
    written = grid(layers, "scalar(4)", claims, len(extent), boundary)
    report, model, x = blueprint.check(written), built(written), images(*extent)
    assert {guarantee.status for guarantee in report.guarantees} == {"exact"}
    assert worst_defect(model, x, *claims) < 1e-10
    assert other is None or defect(model, x, other) > 1e-3
    window = (3,) * len(extent)
    assert model.lift.weight.shape == (2, 4, *window)
    assert model.w.weight.shape == (4, 1, order, *window)
    assert report.parameters == sum(x.numel() for x in model.state_dict().values())


def test_lifting_applies_the_kernel_in_each_of_its_turns():
    model, x = (
        built(grid(["group_pool(conv(x, 4, name=w))"], symmetry="C4", boundary="zeros")),
        images(5, 6),
    )
    turns = [model.w.weight.rot90(n, (2, 3)) for n in range(4)]
    results = [torch.conv2d(x, weight, model.w.bias, padding=1) for weight in turns]
    assert_same(model(x), torch.stack(results).amax(0))


def test_groups_keep_regular_fields_apart():
    model = built(grid(["group_pool(conv(conv(x, 4, groups=2), 4, groups=2))"], symmetry="D4"))
    x = images(4, 4).requires_grad_()
    (gradient,) = torch.autograd.grad(model(x)[:, :2].sum(), x)
    assert gradient[:, :2].all() and not gradient[:, 2:].any()


ON_REGULAR_FIELDS = {
    "channels": ["softmax(concat(h[0:2], dot(h, h, heads=2))) * x + norm(h) + param(4)"],
    "learned": ["bias(layer_norm(batch_norm(linear(concat(h, x), 4, groups=2)))) + mlp(h, 3, 4)"],
    "attention": [messages("kernel(h_j - h_i, 4)", attention="dot(h_i, h_j, heads=2)")],
    "filters": [messages("h_j * x_i", ["max", "std"], "window(5)", update="linear(m, 4)")],
    "all": [messages("h_j", neighbors="all", attention="dot(h_i, h_j)")],
    "others": [messages("h_j * x_i", "max", "others")],
    "knn": [messages("h_j", "mean", "knn(h, 3)")],
    "sample": [messages("h_j", "mean", "sample(window(3), 2)")],
    "squeeze": [{"pool": {"g": "max(h)"}}, "h * sigmoid(g) + conv(g, 4)"],
    "adaptive": [pooled("max", 2, "adaptive"), "conv(h, 4)", {"unpool": "h"}],
    "weighed": [pooled("sum", 2, "adaptive", attention="h[0]"), "conv(h, 4)", {"unpool": "h"}],
}


@pytest.mark.parametrize("backend", ["reference", "native"])
@pytest.mark.parametrize("name", ON_REGULAR_FIELDS)
def test_what_is_accepted_on_regular_fields_keeps_p4m(name, backend):
    layers = ["tanh(conv(x, 4))", *ON_REGULAR_FIELDS[name], "group_pool(conv(h, 4))"]
    model = built(grid(layers, symmetry="p4m"), backend)
    assert worst_defect(model, images(4, 6), "translation", "D4") < 1e-10


def test_batch_statistics_are_shared_across_the_group():
    model = built(grid(["group_pool(batch_norm(conv(x, 4), name=w))"], symmetry="D4")).train()
    assert model.w.running_mean.shape == (4,)
    assert worst_defect(model, images(4, 4), "D4") < 1e-10


@pytest.mark.parametrize("pool", ["max(x)", "flatten(x, 2)", "sqrt(sum(x * x))", "first(x)"])
def test_phases_that_tie_do_not_go_by_their_order(pool):
    layers = [pooled(pool, 2, "adaptive"), "conv(h, 4)", {"unpool": "h"}]
    model = built(grid(layers, symmetry="translation", axes=1, x="scalar(1)"))
    assert worst_defect(model, images(4, channels=1, batch=50), "translation") < 1e-10


FIXED, ADAPTIVE, MEAN = pooled("max"), pooled("max", 2, "adaptive"), {"pool": "mean"}
BROKEN = [
    ("translation", "index", ["x + index[1]"]),
    ("C4", "index", ["x + embed(index, 4, size=8)"]),
    ("flip", "offset", [messages("x_j * offset[1]")]),
    ("C4", "first", [messages("x_j", "first")]),
    ("flip", "lstm", [messages("x_j", "lstm")]),
    ("translation", "last", [messages("x_j", "last", "all")]),
    ("translation", "gru", ["gru(x, 4)"]),
    ("translation", "first", [{"pool": "first(x)"}]),
    ("translation", "flatten", [{"pool": "linear(flatten(x, 64), 4)"}]),
    ("C4", "flatten", [pooled("linear(flatten(x, 4), 4)")]),
    ("D4", "last", [pooled("last(x)")]),
    ("translation", "blocks", ["x", FIXED, MEAN]),
    ("translation", "blocks", ["x", ADAPTIVE, FIXED, MEAN]),
    ("C4", "blocks", ["x", ADAPTIVE, FIXED, MEAN]),
    ("C4", "the output h", ["x", ADAPTIVE]),
    # No output reads `unused`, but it moves the phase.
    (
        "translation",
        "index",
        [pooled({"h": "max(x)", "unused": "max(index)"}, 2, "adaptive"), MEAN],
    ),
]


@pytest.mark.parametrize(("claim", "culprit", "layers"), BROKEN)
def test_what_is_refused_does_break(claim, culprit, layers):
    is_pooled = isinstance(layers[-1], dict) and list(layers[-1]) == ["pool"]
    written = grid(layers, INVARIANT if is_pooled else "scalar(4)", claim)
    (error,) = errors(written)
    assert error.message == f"{culprit} breaks {claim}" and error.help
    model = built(written, unchecked=True)
    assert worst_defect(model, images(8, 8, batch=8), claim) > 1e-3


def test_order_within_a_window_or_a_block_survives_a_shift():
    layers = [messages("x_j * offset[0]", "lstm"), pooled("first"), pooled("flatten(4)"), MEAN]
    written = grid(layers, "scalar(16) per sample", "translation(4)")
    assert defect(built(written), images(8, 8), lambda x: x.roll(4, 2)) < 1e-10


def test_levels_multiply_and_both_fixes_work():
    layers = ["x", FIXED, "conv(h, 4)", pooled("max", 3), MEAN]
    (error,) = errors(grid(layers, INVARIANT, "translation(2)"))
    assert "translation(6)" in error.help and "blocks(3, phase=adaptive)" in error.help
    x, claimed = images(12, 18), grid(layers, INVARIANT, "translation(6)")
    assert defect(built(claimed), x, lambda x: x.roll(6, 3)) < 1e-10
    layers[3] = pooled("max", 3, "adaptive")
    adapted = grid(layers, INVARIANT, "translation(2)")
    assert defect(built(adapted), x, lambda x: x.roll(2, 3)) < 1e-10
    assert [blueprint.check(x).guarantees[0].status for x in (claimed, adapted)] == [
        "exact",
        "conditional",
    ]


def test_a_coarse_output_moves_by_whole_blocks():
    model, x = built(grid(["conv(x, 4)", FIXED], symmetry="translation(2)")), images(6, 8)
    assert_same(model(x.roll(4, 3)), model(x).roll(2, 3))


@pytest.mark.parametrize("claim", ["translation", "flip"])
def test_an_adaptive_phase_needs_a_periodic_grid(claim):
    layers = ["x", ADAPTIVE, "group_pool(conv(h, 4))", MEAN]
    (error,) = errors(grid(layers, INVARIANT, claim, boundary="zeros"))
    assert error.symmetry == claim and "boundary=periodic" in error.help


CONV = "tanh(conv(h, 4))"
MARGINS = {
    "dilated": (["tanh(conv(h, 4, size=5, dilation=2))", CONV], 1, 5),
    "messages": ([CONV, messages("h_j * h_i", "mean", "window(5)")], 1, 3),
    "attention": ([CONV, messages("h_j", neighbors="all", attention="dot(h_i, h_j)"), CONV], 1, 2),
    "squeezed": ([CONV, CONV, {"pool": {"g": "mean(h)"}}, "conv(x * g, 4)"], 1, 2),
    "strided": ([CONV, pooled("mean", 3), CONV], 3, 6),
    "unet": ([CONV, FIXED, CONV, {"unpool": "h"}, CONV], 2, 6),
    "weighed": ([CONV, pooled("sum", 3, attention="h[0]"), CONV, {"unpool": "h"}], 3, 11),
}


def padded(content, left, right):
    return torch.nn.functional.pad(content, (left, right))


@pytest.mark.parametrize("name", MARGINS)
def test_the_margin_of_a_zero_boundary_is_enough(name):
    layers, step, radius = MARGINS[name]
    written = grid(["x", *layers], "scalar(4)", f"translation({step})", 1, "zeros")
    written["layers"].append({"pool": {"total": "sum(h)"}})
    written["outputs"]["total"] = INVARIANT
    report, model = blueprint.check(written), built(written)
    (condition,) = report.guarantees[0].conditions
    assert report.sizes.radius == radius and f"{2 * radius} cells from the border" in condition
    content, margin = images(step + -4 * radius % step), 2 * radius
    left = model(padded(content, margin, margin + step))
    right = model(padded(content, margin + step, margin))
    assert_same(left.total, right.total)
    stride = round((content.shape[2] + 2 * margin + step) / left.h.shape[2])
    inside, shift = radius // stride, step // stride
    assert_same(left.h[..., inside : -inside - shift], right.h[..., inside + shift : -inside])


def test_the_receptive_radius_alone_is_too_small_a_margin():
    model = built(grid(["x", CONV, CONV, CONV, MEAN], INVARIANT, "translation", 1, "zeros"))
    content = images(3)
    assert not torch.allclose(model(padded(content, 3, 9)), model(padded(content, 6, 6)))
