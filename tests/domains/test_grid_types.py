"""Vector fields, filters of `offset`, flattened boards and finer turns."""

import math
from functools import reduce

import numpy as np
import pytest
import torch

import blueprint
from tests.domains.grids import assert_same, grid, images, messages, pooled
from tests.groups.examples import invariants, matrix
from tests.support import assert_backends_agree, built, errors

MOTIONS = {
    "C2": [[-1, -2]],
    "C4": [[2, -1]],
    "D1": [[1, -2]],
    "D2": [[-1, 2], [1, -2]],
    "D4": [[2, -1], [1, -2]],
}


def holds(written, examples=3):
    return blueprint.verify(written, examples=examples, backend="torch", unchecked=True).ok


def test_a_point_group_turns_the_arrows_with_the_picture():
    layers = ["relu(conv(u, 2) + conv(w, 2))", "conv(h, vector(1)) * w * w"]
    model = built(grid(layers, "vector", "D4", u="vector(2)", w="pseudoscalar"))
    u, w = torch.randn(3, 2, 2, 5, 6).double(), torch.randn(3, 5, 6).double()

    def turned(v):
        """`rot90` takes axis 0 to axis 1."""
        along_rows, along_columns = v.rot90(1, (-2, -1)).unbind(-3)
        return torch.stack([-along_columns, along_rows], -3)

    def mirrored(v):
        return v.flip(-1) * v.new_tensor([1, -1])[:, None, None]

    assert model(u, w).shape == (3, 2, 5, 6)
    assert_same(model(turned(u), w.rot90(1, (-2, -1))), turned(model(u, w)))
    assert_same(model(mirrored(u), -w.flip(-1)), mirrored(model(u, w)))


def on_type(kind, motion):
    arrow = matrix(motion)
    sign = np.linalg.det(arrow) if kind.startswith("pseudo") else 1
    return sign * (arrow if kind.endswith("vector") else np.eye(1))


def on_cells(side, motion):
    steps = np.arange(side) - (side - 1) / 2
    cells = np.stack(np.meshgrid(steps, steps, indexing="ij"), -1).reshape(-1, 2)
    return (cells[:, None] == cells @ matrix(motion).T).all(-1).astype(float)


@pytest.mark.parametrize("claim", MOTIONS)
@pytest.mark.parametrize(
    ("given", "wanted"),
    [("vector", "vector"), ("scalar", "pseudovector"), ("pseudoscalar", "scalar"), ("scalar",) * 2],
)
def test_each_layer_has_a_weight_for_each_equivariant_map(claim, given, wanted):
    call = f"(x, {wanted}(2), name=w"
    layers = {
        5: [f"conv{call}, size=5, bias=false)"],
        7: [f"spectral{call}, modes=4)"],
        4: [pooled({"x": "mean(x)"}, 4), {"unpool": {"h": f"kernel{call}, bias=false)"}}],
        6: [{"pool": {"x": "flatten(x, 36)"}}, f"linear{call}, bias=false)"],
    }
    for side, own in layers.items():
        factors = [
            (on_type(given, x), on_type(wanted, x), on_cells(side, x)) for x in MOTIONS[claim]
        ]
        count = invariants([reduce(np.kron, x) for x in factors]).shape[1]
        site = " per sample" if side == 6 else ""
        written = grid(own, f"{wanted}(2){site}", claim, x=f"{given}(3)")
        model = blueprint.build(written, backend="torch")
        assert model.w.weight.numel() == blueprint.check(written).parameters == 6 * count


SOUND = {
    "bundles": (["conv(bundle(u, w), scalar(2) + pseudovector(1))"], "scalar(2) + pseudovector(1)"),
    "scalar to scalar": (["conv(norm(u), scalar(2), size=5, groups=2, dilation=2)"], "scalar(2)"),
    "odd functions": (["layer_norm(tanh(u)) * tanh(w * w)"], "vector(2)"),
    "kernel": ([messages("kernel(bundle(u_j, w_j), pseudoscalar(1))")], "pseudoscalar(1)"),
    "gradient": ([messages("norm(u_j) * offset + u_j * dot(u_i, offset)")], "vector(2)"),
    "matrices": (["matvec(conv(outer(u, u), matrix(2)), u)"], "vector(2)"),
    "pooled": (["conv(u, 2)", {"pool": "mean"}, "linear(h, vector(1))"], "vector per sample"),
    "scales": (
        [
            pooled({"u": "mean(u)", "g": "max(conv(w, 2))"}),
            {"unpool": ["interpolate(u)", "kernel(g, vector(2))"]},
            "u + g",
        ],
        "vector(2)",
    ),
    "spectral": (
        ["spectral(relu(spectral(u, 2, modes=2, bias=true)), vector(1), modes=3)"],
        "vector",
    ),
    "patches": ([pooled("flatten(u, 4)"), "linear(tanh(h), vector(2))"], "vector(2)"),
}


@pytest.mark.parametrize("name", SOUND)
def test_typed_fields_keep_p4m_on_every_back_end(name):
    written = grid(*SOUND[name], ["translation(2)", "D4"], u="vector(2)", w="pseudoscalar(2)")
    assert blueprint.check(written).ok and holds(written)
    given = {"u": torch.randn(2, 2, 2, 4, 6).double(), "w": images(4, 6, channels=2)}
    assert_backends_agree(written, given, second=False)


@pytest.mark.parametrize(
    ("claims", "axes"), [("flip", 1), ("D1", 2), ("C2", 2), ("D2", 2), (["octahedral", "flip"], 3)]
)
def test_each_point_group_takes_vectors(claims, axes):
    product = "cross(u, conv(h, vector(1)))" if axes == 3 else "u * conv(h, pseudoscalar(1))"
    assert holds(
        grid(["relu(conv(u, 1))", product], "pseudovector", claims, axes, "zeros", u="vector")
    )


@pytest.mark.parametrize(
    ("formula", "output"),
    [
        ("relu(u)", "vector(2)"),
        ("relu(w)", "pseudoscalar(2)"),
        ("w", "scalar(2)"),
        ("u * w", "vector(2)"),
    ],
)
def test_what_breaks_a_typed_field_is_refused(formula, output):
    written = grid([formula], output, "D4", u="vector(2)", w="pseudoscalar(2)")
    assert [x.symmetry for x in errors(written)] == ["D4"]
    assert not holds(written)


def test_without_a_point_group_a_vector_is_plain_channels():
    model = built(
        grid(["conv(u, vector(3), name=w)"], "vector(3)", boundary="zeros", u="vector(2)")
    )
    u = torch.randn(2, 2, 2, 5, 6).double()
    assert_same(model(u), model.w(u.flatten(1, 2)).unflatten(1, (3, 2)))


def test_as_many_scalars_as_axes_draw_a_note():
    def notes(symmetry, x):
        found = blueprint.check(grid(["2 * x"], x, symmetry, x=x)).notes
        return [note for note in found if "`vector`" in note.text]

    assert len(notes("C4", "scalar(2)")) == 1
    assert not notes("translation", "scalar(2)") and not notes("C4", "scalar(3)")


BILINEAR = "x_j * (2 - abs(offset[0])) * (2 - abs(offset[1]))"


@pytest.mark.parametrize(
    ("claim", "message", "is_kept"),
    [
        ("D4", "x_j * exp(-norm(offset))", True),
        ("D4", BILINEAR, True),
        ("D4", "x_j / (1 + abs(offset[0])) * param(4) / (1 + abs(offset[1]))", True),
        ("D4", "x_j * mlp(norm(offset), 4, 4)", True),
        ("D4", "x_j * (maximum(abs(offset[0]), abs(offset[1])) == 1)", True),
        ("C4", "x_j * offset[0] * offset[1] * (offset[0] ** 2 - offset[1] ** 2)", True),
        ("flip", "x_j * offset[0]", True),
        ("D4", "x_j * offset[0] * offset[1] * (offset[0] ** 2 - offset[1] ** 2)", False),
        ("D4", "x_j * (2 - abs(offset[0]))", False),
        ("D4", "tanh(x_j * (2 - abs(offset[0]))) * (2 - abs(offset[1]))", False),
        ("D4", "x_j * dot(relu(offset), relu(offset))", False),
        ("C2", "x_j * exp(-1 / (offset[0] + 2) ** 2)", False),
        ("C4", "x_j * embed(offset + 2, 4, size=5)", False),
    ],
)
def test_a_filter_is_accepted_just_if_the_group_keeps_it(claim, message, is_kept):
    written = grid([messages(message, neighbors="window(5)")], symmetry=claim)
    if is_kept:
        assert blueprint.check(written).ok
    else:
        assert {x.symmetry for x in errors(written)} == {claim}
    assert holds(written) == is_kept


def test_a_filter_means_the_same_under_any_claim():
    x, taps = images(5, 6), torch.tensor([1.0, 2, 1]).double()
    expected = torch.conv2d(x, torch.outer(taps, taps).expand(4, 1, 3, 3), padding=1, groups=4)
    for claim in ("none", "D4"):
        assert_same(
            built(grid([messages(BILINEAR)], symmetry=claim, boundary="zeros"))(x), expected
        )


def test_a_flattened_board_keeps_its_point_group():
    layers = ["relu(conv(x, 2))", {"pool": ["flatten(9)", "max"]}, "linear(h, scalar(4))"]
    written = grid(layers, "scalar(4) per sample", "D4", boundary="zeros")
    assert holds(written)
    with pytest.raises(ValueError, match=r"board of \[3, 3\]"):
        built(written)(images(1, 9))
    assert "translation" in [x.symmetry for x in errors(written | {"symmetry": "p4m"})]
    layers[-1] = "group_pool(linear(h, 4))"
    (found,) = errors(grid(layers, "scalar(4) per sample", "D4"))
    assert "flatten breaks D4" in found.message and "linear(h, scalar(n))" in found.help


def test_a_board_of_a_declared_size():
    layers = [{"pool": "flatten(x, 42)"}, "linear(dropout(h), scalar(4), name=w)"]
    written = grid(layers, "scalar(4) per sample", "flip") | {"domain": "grid(2, size=(6, 7))"}
    model = built(written)
    assert holds(written) and model.w.weight.shape == (4, 4, 24)
    with pytest.raises(ValueError, match=r"the grid is \[6, 7\]"):
        model(images(7, 6))
    assert "different sizes" in errors(written | {"symmetry": "C4"})[0].reason


@pytest.mark.parametrize(
    ("claim", "exact"),
    [("C8", ["C4"]), ("D6", ["D2"]), ("D3", ["D1"]), ("C5", []), ("C16", ["C4"])],
)
def test_a_finer_group_is_approximate_and_its_grid_turns_exact(claim, exact):
    layers = ["tanh(conv(bundle(x, u), 2, size=5))", "conv(h, vector(1), size=5)"]
    written = grid(
        layers, "vector", f"{claim} within 0.05", boundary="zeros", x="scalar", u="vector"
    )
    statuses = {x.symmetry: x.status for x in blueprint.check(written).guarantees}
    assert statuses == {claim: "approximate"} | dict.fromkeys(exact, "exact")
    assert holds(written, examples=2)


def test_a_finer_turn_of_a_blob_turns_the_answer():
    model = built(
        grid(["conv(tanh(conv(x, 2, size=5)), vector(1))"], "vector", "C8 within 0.1", x="scalar")
    )
    steps = torch.arange(-16, 17).double()

    def answer(angle):
        """At the centre, of a blob that lies in this direction."""
        rows, columns = (steps - 2 * f(angle) for f in (math.cos, math.sin))
        blob = torch.exp(-(rows[:, None] ** 2 + columns**2) / 18)
        return torch.view_as_complex(model(blob[None])[0, :, 16, 16].contiguous())

    expected = answer(0.3) * (1 + 1j) / math.sqrt(2)
    assert abs(answer(0.3 + math.pi / 4) - expected) < 0.01 * abs(expected)


def test_verify_sees_that_c4_is_not_c8():
    layers = ["conv(tanh(conv(x, 4, size=5)), vector(1), size=5)"]
    model = built(grid(layers, "vector", "C4", x="scalar"))
    claimed = grid(layers, "vector", "C8 within 0.05", x="scalar")
    assert not blueprint.verify(claimed, model=model, examples=3).ok


@pytest.mark.parametrize(
    ("symmetry", "layers", "cause"),
    [
        ("C8", ["u"], "C8 within 0.1"),
        ("C17 within 0.1", ["u"], "16 turns"),
        (["C5 within 0.1", "C4"], ["u"], "this one has 20"),
        ("C4 within 0.1", ["u"], "exact or false"),
        ("C8 within 0.1", ["tanh(u)"], "tanh breaks C8"),
        ("C6 within 0.1", [messages("u_j * offset[0] ** 2")], "offset breaks C6"),
        ("D4", ["conv(norm(u), pseudoscalar(1)) * u"], "no conv of this size"),
        ("D4", ["conv(u, 1)"], "linear(h, vector)"),
        ("D4", ["harmonics(u, 2)"], "a grid has none"),
    ],
)
def test_refusals(symmetry, layers, cause):
    found = errors(grid(layers, "vector", symmetry, u="vector"))
    assert any(cause in f"{x.message} {x.help}" for x in found)


def test_a_board_may_not_follow_an_adaptive_phase():
    layers = [pooled("max(x)", 2, "adaptive"), {"pool": "flatten(h, 4)"}, "linear(h, scalar(4))"]
    (found,) = errors(grid(layers, "scalar(4) per sample", "D4"))
    assert "adaptive phase" in found.reason


@pytest.mark.parametrize(
    "read", ["concat(a, b)", "1 - a", "a * sigmoid(a)", "relu(dropout(concat(a, b, c), 0.1))"]
)
def test_what_may_stand_between_boards_and_their_linear(read):
    fine = {"pool": {"a": "flatten(x, 16)", "c": "mean(x)"}}
    coarse = [pooled("max(x)"), {"pool": {"b": "flatten(h, 4)"}}]
    layers = [fine, *coarse, f"linear({read}, scalar(4))"]
    assert holds(grid(layers, "scalar(4) per sample", "D4") | {"domain": "grid(2, size=4)"})


def test_dropout_on_a_board_drops_single_cells_and_two_readers_share_it():
    heads = "concat(linear(h, scalar(1), name=w), linear(h, scalar(1), name=w))"
    layers = [{"pool": "flatten(x, 9)"}, "dropout(h, 0.5)", heads]
    model = built(grid(layers, "scalar(2) per sample", "D4", x="scalar(1)")).train()
    first, second = model(torch.ones(500, 1, 3, 3).double()).T
    assert torch.equal(first, second)
    assert len(first.round(decimals=8).unique()) > 30


@pytest.mark.parametrize(
    ("layers", "cause"),
    [
        ([pooled("max(x)"), {"pool": "mean"}], "doesn't divide the size [6, 7]"),
        ([{"pool": "flatten(x, 40)"}, "linear(h, scalar(4))"], "42 cells, not 40"),
    ],
)
def test_layers_must_fit_a_declared_size(layers, cause):
    written = grid(layers, "scalar(4) per sample", "D2") | {"domain": "grid(2, size=(6, 7))"}
    assert any(cause in found.message for found in errors(written))
