"""Attention with a bias or a mask, against the reference back end's edges."""

import pytest
import torch

import blueprint
from tests.domains.sequences import MASK, padded_with_nan, sequence, steps
from tests.support import BACKENDS, assert_backends_agree, built, spec

DOT = "dot(linear(x_i, 6), linear(x_j, 6), heads=2)"
ALIBI = f"{DOT} / 2 - 0.5 ** range(2) * (index_i - index_j)"


def attention(neighbors, score):
    return {"neighbors": neighbors, "attention": score, "message": "x_j", "aggregate": "sum"}


@pytest.mark.parametrize(
    ("neighbors", "score", "is_shared"),
    [
        ("past", ALIBI, True),
        ("all", f"(abs(index_i - index_j) + {DOT}) / 3", True),
        ("past", f"{DOT} + embed(index_i - index_j, 2, size=7)", True),
        ("past", f"{DOT} - log(1 + index_i - index_j) * param(2) + 1", True),
        ("others", DOT, True),
        ("others(past)", ALIBI, True),
        ("reverse(past)", ALIBI, True),
        ("where(all, index_i + index_j > 4)", DOT, True),
        ("where(all, index_j < 2) + self", ALIBI, True),
        ("all", f"{DOT} + tanh(x_i[0] * x_j[1])", False),
        ("others(past)", f"{DOT} + degree_j", None),
        ("past", f"{DOT} + mlp(x_i * x_j, 3, 2) / degree_i", False),
        ("where(all, x_i[0] > x_j[0])", DOT, None),
        ("where(past, index_i - index_j < 2)", ALIBI, None),
    ],
)
def test_it_is_dense_where_that_pays_and_gives_the_same(neighbors, score, is_shared):
    written = sequence(attention(neighbors, score))
    source = blueprint.emit(written)
    assert ("attend_along(" in source) == (is_shared is not None)
    assert ("shared=True" in source) == bool(is_shared)
    for arguments in ({"x": steps(2, 7, 4)}, {"x": padded_with_nan(), "mask": MASK}):
        assert_backends_agree(written, arguments, backends=["torch"])
    assert built(written)(steps(0, 3, 4)).shape == (0, 3, 4)
    assert built(written)(steps(2, 0, 4)).shape == (2, 0, 4)


def test_padding_does_not_count_as_places():
    model = built(sequence(attention("past", f"{DOT} + embed(index_i - index_j, 2, size=3)")))
    x = steps(1, 9, 4)
    torch.testing.assert_close(model(x, torch.arange(9)[None] < 3)[:, :3], model(x[:, :3]))


def test_a_batch_of_graphs_is_not_padded():
    assert "attend_along" not in blueprint.emit(spec([attention("others", f"{DOT} + x_j[0]")]))


@pytest.mark.parametrize("score", [ALIBI, f"{DOT} - (index_i - index_j)", f"{DOT} + 0.5 * index_j"])
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_bias_of_places_keeps_its_digits_in_half_precision(score, backend):
    model, x = built(sequence(attention("past", score)), backend, scale=0.2), steps(1, 400, 4)
    expected = model(x)
    with torch.autocast("cpu"):
        assert (model.float()(x.float()) - expected).abs().max() < 0.1
    assert (model.bfloat16()(x.bfloat16()) - expected).abs().max() < 0.1


def test_padding_that_hears_nobody_spoils_no_gradient():
    written = sequence(attention("past", f"{DOT} + log(index_i - index_j < 2)"))
    assert_backends_agree(written, {"x": padded_with_nan(), "mask": MASK}, backends=["torch"])


@pytest.mark.parametrize("score", [DOT, ALIBI])
def test_a_nan_reaches_no_earlier_step(score):
    model, x = built(sequence(attention("past", score))), steps(2, 6, 4)
    expected = model(x)
    x[0, 4], expected[0, 4:] = torch.nan, torch.nan
    torch.testing.assert_close(model(x), expected, equal_nan=True)


def test_it_steps_and_exports():
    model, x = built(sequence(attention("past", ALIBI), symmetry="causal")), steps(2, 5, 4)
    first, state = model.step(x[:, :3])
    torch.testing.assert_close(
        torch.cat([first, model.step(x[:, 3:], state=state)[0]], 1), model(x)
    )
    length = torch.export.Dim.DYNAMIC
    exported = torch.export.export(model, (x,), dynamic_shapes=[{1: length}]).module()
    x = steps(2, 8, 4)
    torch.testing.assert_close(exported(x), model(x))
    exported = torch.export.export(model, (steps(4, 7, 4), torch.ones_like(MASK))).module()
    x = padded_with_nan()
    torch.testing.assert_close(exported(x, MASK), model(x, MASK))
