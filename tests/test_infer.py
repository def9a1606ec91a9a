"""`infer`: what it lists, what it says of the rest, and that what it lists is measured to hold."""

import json

import pytest
from typer.testing import CliRunner

import blueprint
from blueprint.cli import app
from tests.support import SPECS, from_text, spec

SPACE = ["E(3)", "SE(3)", "O(3)", "T(3)", "SO(3)"]
SQUARE = ["D4", "C4", "D2", "flip", "C2", "D1"]
PERIODIC = "grid(2, boundary=periodic)"


def pulling(message, output="vector(1)", symmetry="none", **inputs):
    layers = [{"message": message, "aggregate": "sum"}]
    return spec(layers, {"pos": "position", **inputs}, {"h": output}, symmetry=symmetry)


def on(domain, update, symmetry="none"):
    return spec([{"update": update}], domain=domain, symmetry=symmetry)


def blurring(*layers, symmetry="none"):
    blur = {"message": "linear(x_j, 4)", "aggregate": "mean"}
    return spec([blur, *layers], domain=PERIODIC, symmetry=symmetry)


def flowing(update):
    return spec([{"update": update}], {"v": "vector(1)"}, {"h": "vector(1)"}, PERIODIC, "none")


def walking(update):
    groups = {"mirror": {"legs": [[3, 4, 1, 2]]}}
    return spec([{"update": update}], {"q": "legs(1)"}, {"h": "legs(1)"}, groups=groups)


def names(found):
    return [x.symmetry for x in found]


def miss(found, symmetry):
    return next(x for x in found.near_misses if x.symmetry == symmetry)


def measured(written, claims):
    """The model is built under its own claims, and `verify` redraws its weights."""
    model = blueprint.build(written, backend="torch", unchecked=True)
    result = blueprint.verify({**written, "symmetry": claims}, model, examples=3)
    return {x.symmetry: x.status for x in result.outcomes if x.symmetry in claims}


TWIST = "cross(pos_j - pos_i, v_j)"
HALVED = {"pool": "max", "over": "blocks(2)"}
# Each spec, with all that it has and with some that it lacks.
CASES = {
    "pull": (pulling("(pos_j - pos_i) * norm(pos_j - pos_i)"), ["permutation", *SPACE], []),
    "origin": (pulling("pos_j * norm(pos_j)"), ["permutation", "O(3)", "SO(3)"], ["T(3)"]),
    "twist": (pulling(TWIST, v="vector"), ["permutation", "SE(3)", "SO(3)", "T(3)"], ["O(3)"]),
    "any map": (pulling("linear(pos_j - pos_i, vector(1))"), ["permutation", "T(3)"], ["SO(3)"]),
    "false claim": (
        pulling("relu(pos_j - pos_i)", symmetry="E(3)"),
        ["permutation", "T(3)"],
        ["E(3)"],
    ),
    "blur": (blurring(), ["translation", *SQUARE], []),
    "stride": (blurring(HALVED), ["translation(2)", *SQUARE], []),
    "conv": (on(PERIODIC, "conv(x, 4)"), ["translation"], ["C4", "flip"]),
    "turns": (on(PERIODIC, "group_pool(conv(x, 4))", "C4"), ["translation", "C4", "C2"], ["flip"]),
    "flow": (flowing("v * sigmoid(norm(v))"), ["translation", *SQUARE], []),
    "wind": (flowing("v + 1"), ["translation"], ["C2"]),
    # It takes odd sizes too, and then the cells that no block covers lie on one side.
    "any size": ({**blurring(HALVED), "domain": "grid(2)"}, ["translation(2)"], ["flip"]),
    "own group": (walking("tanh(linear(q, 1))"), ["permutation", "mirror"], []),
    "limping": (walking("linear(q, legs(1))"), ["permutation"], ["mirror"]),
    "lstm": (on("sequence", "lstm(x, 4)"), ["causal"], ["time_warp"]),
    "each step": (on("sequence", "mlp(x, 4, 4)"), ["time_warp", "causal"], []),
    "square": (on("sphere(bandwidth=3)", "conv(x * x, 4)"), ["SO(3)"], []),
    "relu": (on("sphere(bandwidth=3)", "conv(relu(x), 4)"), [], ["SO(3)"]),
}


@pytest.mark.parametrize("case", CASES)
def test_it_lists_what_holds_strongest_first(case):
    written, holding, lacking = CASES[case]
    found = blueprint.infer(written)
    assert names(found) == holding
    assert set(lacking) <= set(names(found.near_misses))


@pytest.mark.parametrize("case", ["twist", "any map", "turns", "flow", "limping", "lstm"])
def test_the_built_model_has_what_is_listed_and_lacks_the_near_misses(case):
    written, _, lacking = CASES[case]
    holding = names(blueprint.infer(written))
    assert measured(written, holding) == dict.fromkeys(holding, "holds")
    for claim in lacking:
        assert measured(written, [claim]) == {claim: "violated"}


def test_a_near_miss_names_each_line_in_its_way():
    found = blueprint.infer(
        from_text("""
        domain: graph
        symmetry: none
        inputs: {pos: position}
        layers:
          - message: pos_j - pos_i
            aggregate: sum
          - update: relu(h)
          - update: h + 1
        outputs: {h: vector(1)}
        """)
    )
    turns = miss(found, "SO(3)")
    assert [x.line for x in turns.diagnostics] == [7, 8]
    assert turns.diagnostics[0].message == "relu breaks SO(3)"
    assert "not E(3), SE(3), O(3), SO(3)\n    line 7: relu breaks E(3)" in str(found)


@pytest.mark.parametrize(
    ("written", "claim", "term"),
    [
        (on(PERIODIC, "relu(group_pool(conv(x, 4)))"), "C4", "conv"),
        (on(PERIODIC, "conv(x, 4)"), "D4", "conv"),
        (on("sequence", "tanh(batch_norm(x))"), "causal", "batch_norm"),
        # Its module is the same under the claim. Only the finished program differs.
        (
            spec([{"update": "norm(batch_norm(v))"}], {"v": "vector(4)"}, None, "sequence", "none"),
            "causal",
            "batch_norm",
        ),
    ],
)
def test_a_layer_is_not_rebuilt_for_a_candidate(written, claim, term):
    found = blueprint.infer(written)
    assert claim not in names(found)
    first = miss(found, claim).diagnostics[0]
    assert first.span.text == term and "takes another form" in first.reason


def test_a_claim_that_says_nothing_is_listed_only_if_the_spec_makes_it():
    assert names(blueprint.infer(on("graph", "relu(x)"))) == ["permutation"]
    assert names(blueprint.infer(on("graph", "relu(x)", "SO(3)"))) == ["permutation", "SO(3)"]
    pooled = spec([{"pool": "mean(x)"}], None, {"h": "scalar(4) per sample"}, "sequence", "none")
    assert "causal" not in names(blueprint.infer(pooled))


def test_a_claim_about_other_inputs_is_no_candidate():
    found = blueprint.infer(pulling("pos_j - pos_i", symmetry="T(4)"))
    assert names(found) == ["permutation", *(x.replace("3", "4") for x in SPACE)]
    assert found.near_misses == []
    unread = spec([{"update": "x"}], {"x": "scalar(4)", "v": "vector"})
    assert "O(1,3)" not in names(blueprint.infer(unread))


@pytest.mark.parametrize("name", ["painn", "group_cnn", "spherical_relu_cnn", "gauge_mesh_cnn"])
def test_it_agrees_with_check_on_the_claims_of_the_spec(name):
    path = SPECS / f"{name}.yaml"
    found = blueprint.infer(path)
    assert all(x in found for x in blueprint.check(path).guarantees)


def test_params_reach_every_candidate():
    written = pulling("where(is_bent, relu(pos_j - pos_i), pos_j - pos_i)")
    written["params"] = {"is_bent": False}
    assert "E(3)" in names(blueprint.infer(written))
    assert names(blueprint.infer(written, {"is_bent": True})) == ["permutation", "T(3)"]


def test_the_command(tmp_path):
    result = CliRunner().invoke(app, ["infer", str(SPECS / "cnn.yaml"), "--format", "json"])
    found = json.loads(result.output)
    assert result.exit_code == 0 and found["ok"]
    assert [x["symmetry"] for x in found["guarantees"]] == ["translation(4)"]
    shift = next(x for x in found["near_misses"] if x["symmetry"] == "translation")
    assert "blocks(2)" in (SPECS / "cnn.yaml").read_text("utf-8").split("\n")[shift["line"] - 1]

    broken = tmp_path / "broken.yaml"
    broken.write_text(blueprint.Spec.from_dict(on("graph", "relu(y)")).to_yaml())
    result = CliRunner().invoke(app, ["infer", str(broken)])
    assert result.exit_code == 1 and "unknown name `y`" in result.output


def test_a_candidate_under_which_no_layer_is_well_typed():
    written = on("grid(2, boundary=(periodic, reflect))", "linear(index, pseudoscalar(4))")
    assert "D4" in names(blueprint.infer(written).near_misses)
