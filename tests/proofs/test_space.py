"""Each verdict is checked against the model itself, under one motion of each kind."""

import re

import pytest
import torch
from scipy.stats import special_ortho_group

import blueprint
from tests.support import built, errors, spec

INPUTS = {
    "x": "scalar(2)",
    "p": "pseudoscalar(2)",
    "pos": "position",
    "v": "vector(2)",
    "w": "pseudovector(2)",
    "e": "vector per edge",
    "q": "pseudoscalar per edge",
}
EDGES = torch.tensor([[0, 1, 2, 3, 4, 0, 2, 3], [1, 2, 3, 4, 0, 2, 0, 1]])  # node 5 is alone
TURN = torch.tensor(special_ortho_group.rvs(3, random_state=0))
MOTIONS = {
    "translation": (torch.eye(3).double(), torch.tensor([1.0, -2.0, 0.5])),
    "rotation": (TURN, 0),
    "mirror": (-torch.eye(3).double(), 0),
}
WITHOUT = {"translation": "O(3)", "rotation": "T(3)", "mirror": "SE(3)"}


def model_of(layers, kind, claim="E(3)"):
    layers = [{"update": layers}] if isinstance(layers, str) else layers
    return spec(layers, INPUTS, {"h": kind}, symmetry=claim)


def moved(x, kind, part):
    matrix, shift = MOTIONS[part]
    if "scalar" not in kind:
        x = x @ matrix
    return x + shift if kind.startswith("position") else x * matrix.det() ** ("pseudo" in kind)


def broken_parts(layers, kind):
    checked = model_of(layers, kind)
    model = built(checked, "reference", unchecked=True)
    shapes = [(6, 2), (6, 2), (6, 3), (6, 2, 3), (6, 2, 3), (8, 3), (8,)]
    inputs = {name: torch.randn(n).double() for name, n in zip(INPUTS, shapes, strict=True)}
    edges = {"edge_index": EDGES} if "edge_index" in model.forward.__annotations__ else {}

    def holds(part):
        after = {name: moved(x, INPUTS[name], part) for name, x in inputs.items()}
        expected = moved(model(**inputs, **edges), kind, part)
        return torch.allclose(model(**after, **edges), expected, rtol=1e-10, atol=1e-10)

    return {part for part in MOTIONS if not holds(part)}


@pytest.mark.parametrize(
    ("layers", "kind"),
    [
        ("pos + v[0] - mean(pos_i - pos_j)", "position"),
        ("concat(where(x[0] > 0, pos, pos + v[0]), pos)", "position(2)"),
        ([{"neighbors": "edges + self", "update": "mean(pos_j)"}], "position"),
        ([{"neighbors": "all", "update": "mean(pos_j)"}], "position"),
        ([{"pool": "mean(pos)"}], "position per sample"),
        ([{"neighbors": "knn(concat(v, v), 2)", "update": "sum(x_j)"}], "scalar(2)"),
        ([{"neighbors": "radius(p, 1.5)", "update": "sum(v_j)"}], "vector(2)"),
        ([{"neighbors": "edges + self", "update": "sum(e * q)"}], "pseudovector"),
        ("linear(v, 2) / norm(w) + 0 + cross(v, w) + p * w + matvec(concat(x, x), v)", "vector(2)"),
        (
            "cross(v, v[0]) + cross(w, w[0]) + unit(w) + layer_norm(w) + batch_norm(w)",
            "pseudovector(2)",
        ),
        ("tanh(p) + sin(-p) + p ** 3 + linear(p, 2) + dot(v, w) + mean(p_j)", "pseudoscalar(2)"),
        ("layer_norm(p) + batch_norm(p) + where(x, p, 0) + x / p", "pseudoscalar(2)"),
        ("cos(p) + abs(p) + p ** 2 + p * p + std(p_j) + norm(p) + where(p, x, 1)", "scalar(2)"),
    ],
)
def test_what_is_accepted_holds(layers, kind):
    assert blueprint.check(model_of(layers, kind)).ok
    assert not broken_parts(layers, kind)


def with_fix(formula, advice):
    """The layers that a help line describes."""
    layers = [{"pool": {"centre": "mean(pos)"}}] * ("{centre: mean(pos)}" in advice)
    changes = re.findall(r"(?:write|, and) (.+?) in place of (.+?)(?=, and |$)", advice)
    if changes:
        by_old = {old: new for new, old in changes}
        pattern = "|".join(rf"\b{re.escape(old)}(?!\w)" for old in by_old)
        return [*layers, {"update": re.sub(pattern, lambda x: by_old[x[0]], formula)}]
    return [*layers, {"update": re.split(r": | write ", advice)[-1]}]


@pytest.mark.parametrize(
    ("formula", "kind", "part", "fixed_kind"),
    [
        ("norm(pos)", "scalar", "translation", None),
        ("2 * pos", "position", "translation", "vector"),
        ("v[0] - pos", "vector", "translation", None),
        ("pos + (pos + v[0])", "position", "translation", None),
        ("linear(pos, 2)", "vector(2)", "translation", None),
        ("dot(v, pos)", "scalar(2)", "translation", None),
        ("sum(dot(pos_i, pos_j))", "scalar", "translation", None),
        ("sum(pos_j)", "vector", "translation", None),
        ("mean(pos_j)", "position", "translation", None),
        ("concat(pos, v)", "vector(3)", "translation", None),
        ("where(x[0] > 0, pos, 0)", "vector", "translation", None),
        ("layer_norm(pos)", "vector", "translation", None),
        ("relu(v + v)", "vector(2)", "rotation", None),
        ("tanh(w)", "pseudovector(2)", "rotation", None),
        ("v ** 3", "vector(2)", "rotation", None),
        ("v * (v * norm(v))", "vector(2)", "rotation", None),
        ("x / v", "vector(2)", "rotation", "scalar(2)"),
        ("v + x", "vector(2)", "rotation", None),
        ("1 - v", "vector(2)", "rotation", None),
        ("v + param(2)", "vector(2)", "rotation", None),
        ("concat(x, v)", "vector(4)", "rotation", "scalar(4)"),
        ("where(x > 0, v, x)", "vector(2)", "rotation", "scalar(2)"),
        ("max(v_j)", "vector(2)", "rotation", "scalar(2)"),
        ("std(v_j)", "vector(2)", "rotation", "scalar(2)"),
        ("softmax(v)", "vector(2)", "rotation", None),
        ("mlp(v, 4, 2)", "vector(2)", "rotation", "scalar(2)"),
        ("rbf(v[0], 2, 1)", "vector(2)", "rotation", "scalar(2)"),
        ("components(v)", "scalar(6)", "rotation", "scalar(2)"),
        ("relu(p)", "scalar(2)", "mirror", None),
        ("p + x", "scalar(2)", "mirror", None),
        ("concat(x, p)", "scalar(4)", "mirror", None),
        ("p > 0", "scalar(2)", "mirror", None),
        ("2 ** p", "scalar(2)", "mirror", None),
        ("max(p_j)", "scalar(2)", "mirror", None),
        ("softmax(p)", "scalar(2)", "mirror", None),
        ("mlp(p, 4, 2)", "scalar(2)", "mirror", None),
        ("where(x > 0, x, p)", "scalar(2)", "mirror", None),
    ],
)
def test_a_refusal_names_its_part_and_offers_a_fix_that_passes(formula, kind, part, fixed_kind):
    (error,) = errors(model_of(formula, kind))
    assert (error.kind, error.symmetry) == ("symmetry", "E(3)")
    assert [x for x in MOTIONS if x in error.reason] == [part]
    assert part in broken_parts(formula, kind)
    assert blueprint.check(model_of(formula, kind, WITHOUT[part])).ok
    assert blueprint.check(model_of(with_fix(formula, error.help), fixed_kind or kind)).ok


@pytest.mark.parametrize(
    ("formula", "kind", "fixed_kind"),
    [
        ("components(pos)", "scalar(3)", "scalar"),
        ("relu(pos)", "vector", "vector"),
        ("mlp(pos, 4, 2)", "vector(2)", "scalar(2)"),
        ("max(pos_j)", "position", "scalar"),
    ],
)
def test_one_fix_mends_translation_and_rotation_together(formula, kind, fixed_kind):
    (error,) = errors(model_of(formula, kind))
    assert "translation" in error.reason and "rotation" in error.reason
    assert blueprint.check(model_of(with_fix(formula, error.help), fixed_kind)).ok


def filled(fill, formula):
    return [{"neighbors": f"edges + self({fill})", "update": formula}]


def scored(score):
    return [{"attention": score, "message": "x_j", "aggregate": "sum"}]


def averaged(neighbors):
    return [{"neighbors": neighbors, "update": "mean(pos_j)"}]


def topped(score, field):
    return [{"pool": f"mean({field})", "over": f"top({score}, 0.5)"}, {"unpool": "h"}]


@pytest.mark.parametrize(
    ("layers", "kind", "part", "advice", "fixed", "fixed_kind"),
    [
        ("linear(v, 2, bias=true)", "vector(2)", "rotation", "bias out", "linear(v, 2)", None),
        ("bias(p)", "scalar(2)", "mirror", "bias out", "p", "pseudoscalar(2)"),
        (filled("e=1", "sum(e)"), "vector", "rotation", "fill out", filled("", "sum(e)"), None),
        (
            filled("q=1", "sum(q)"),
            "scalar",
            "mirror",
            "fill out",
            filled("", "sum(q)"),
            "pseudoscalar",
        ),
        (scored("p_j"), "scalar(2)", "mirror", "take abs", scored("abs(p_j)"), None),
        (
            averaged("radius(pos, 0.1)"),
            "position",
            "translation",
            "+ self",
            averaged("radius(pos, 1) + self"),
            None,
        ),
        (topped("p[0]", "x"), "scalar(2)", "mirror", "abs(p[0])", topped("abs(p[0])", "x"), None),
        ("pos", "vector", "translation", "declare it as position", "pos", "position"),
        ("v[0]", "position", "translation", "add it to a position", "pos + v[0]", None),
        (
            "cross(v, v[0])",
            "vector(2)",
            "mirror",
            "as pseudovector(2)",
            "cross(v, v[0])",
            "pseudovector(2)",
        ),
        ("x", "pseudoscalar(2)", "mirror", "as scalar(2)", "x", "scalar(2)"),
    ],
)
def test_fixes_that_are_no_formula(layers, kind, part, advice, fixed, fixed_kind):
    (error,) = errors(model_of(layers, kind))
    assert part in error.reason and advice in error.help
    assert part in broken_parts(layers, kind)
    assert blueprint.check(model_of(fixed, fixed_kind or kind)).ok


@pytest.mark.parametrize("formula", ["v + w", "concat(v[0], w[0])", "pos + w - pos"])
def test_vectors_and_pseudovectors_mix_only_without_mirrors(formula):
    (error,) = errors(model_of(formula, "vector(2)"))
    assert "claim SE(3)" in error.help
    assert broken_parts(formula, "vector(2)") == {"mirror"}
    assert blueprint.check(model_of(formula, "vector(2)", "SE(3)")).ok


@pytest.mark.parametrize("neighbors", ["knn(pos, 2)", "others"])
def test_a_neighbourhood_that_a_lone_node_lacks_has_no_mean_position(neighbors):
    assert "no neighbours" in errors(model_of(averaged(neighbors), "position"))[0].reason


def test_a_search_is_held_to_the_claims_through_its_field():
    layers = [{"neighbors": "knn(concat(x, p), 2)", "update": "sum(x_j)"}]
    assert errors(model_of(layers, "scalar(2)"))[0].message == "concat breaks E(3)"


def test_cross_needs_three_dimensions():
    (error,) = errors(model_of("cross(v, v)", "pseudovector(2)", "E(2)"))
    assert error.kind == "type" and "not 2 dimensions" in error.message
