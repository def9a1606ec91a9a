"""The usual mistakes get advice that leads to the model that was meant."""

import pytest

import blueprint
from tests.support import errors, spec

SPACE = {"domain": "set", "symmetry": "E(3)"}
TENSORS = {"x": "irreps(4, 2)", "v": "vector"}
FLIP = {"domain": "set", "symmetry": "flip", "groups": {"flip": {"action": [[2, 1]]}}}
CELL = {"neighbors": "previous", "state": {"h": "scalar(4)"}}


def update(formula, inputs=None, output="scalar(4)", **keys):
    return spec([{"update": formula}], inputs, {"h": output}, **keys)


def warnings(written):
    return blueprint.check(written).diagnostics


def test_an_output_that_a_break_mistyped_points_to_the_break():
    broken, output = errors(update("mlp(xyz, 16, 1)", {"xyz": "position"}, "scalar", **SPACE))
    assert (broken.kind, output.kind) == ("symmetry", "type")
    assert output.help == f"the error on line {broken.line} may be the cause, so mend that first"


def test_a_wrong_width_keeps_its_advice_beside_a_break():
    _, output = errors(update("relu(v)", {"v": "vector"}, "vector(2)", **SPACE))
    assert output.help.startswith("declare it as vector(1)")


@pytest.mark.parametrize(
    ("formula", "inputs", "output", "keys", "conversion"),
    [
        ("v", TENSORS, "scalar", SPACE, "norm(h)"),
        ("x", TENSORS, "scalar(4)", SPACE, "only(h, scalar(4))"),
        ("x", TENSORS, "scalar(10)", SPACE, "linear(h, scalar(10))"),
        ("linear(a, regular(2))", {"a": "action"}, "action", FLIP, "linear(h, action)"),
    ],
)
def test_the_conversion_of_an_output_works(formula, inputs, output, keys, conversion):
    written = update(formula, inputs, output, **keys)
    (error,) = errors(written)
    assert error.help.endswith(conversion)
    written["layers"].append({"update": conversion})
    assert blueprint.check(written).ok


def test_an_implied_subgroup_does_not_repeat_an_error():
    written = update("sum(x_j * abs(offset[0]))", domain="grid(2)", symmetry="C8 within 0.1")
    assert [x.symmetry for x in errors(written)] == ["C8"]
    assert {"C8", "C4"} <= {x.symmetry for x in blueprint.infer(written).near_misses}
    written["symmetry"] = ["C4", "C8 within 0.1"]
    assert {x.symmetry for x in errors(written)} == {"C4", "C8"}


@pytest.mark.parametrize("function", ["softmax", "log_softmax"])
def test_a_softmax_of_components_warns(function):
    (warning,) = warnings(update(f"{function}(a)", {"a": "action"}, "action", **FLIP))
    assert warning.message.startswith(f"the {function} of one channel is always")
    assert "not across the components of action(1)" in warning.help


@pytest.mark.parametrize(("count", "notes"), [(3, 1), (2, 0)])
def test_a_count_that_looks_like_the_dimension_gets_a_note(count, notes):
    points = f"position({count})"
    report = blueprint.check(update("pos", {"pos": points}, points, **SPACE))
    assert sum("holds 3 points" in note.text for note in report.notes) == notes


@pytest.mark.parametrize("call", ["linear(4, 4)", "mlp(4, 16, 4)"])
def test_an_input_width_in_place_of_the_input_warns(call):
    (warning,) = warnings(update(f"x + {call}"))
    assert "is the number 4" in warning.message


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("spherical_harmonics(2, v)", "did you mean `harmonics`"),
        ("tensor_product(x, v)", "did you mean `product`"),
        ("FullyConnectedTensorProduct(x, v)", "linear(product(a, b), TYPE)"),
        ("harmonics(2, v)", "harmonics(v, L)"),
        ("product(harmonics(v, 1), x)", "swap the arguments"),
        ("chunk(x, 2)", "x[0:8]"),
        ("concat(x, x, dim=-1)", "leave out `dim`"),
        ("Linear(4, 4)(x)", "linear(x, 8)"),
        ("edge_attr", "scalar(4) per edge"),
        ("aggr_out", "`m`"),
    ],
)
def test_habits_from_other_libraries(formula, words):
    assert words in errors(update(formula, TENSORS, **SPACE))[0].help


@pytest.mark.parametrize(
    ("written", "words"),
    [
        (spec([CELL | {"update": "x + h_prev"}], domain="sequence", symmetry="causal"), "`h_j`"),
        (update("x", {"x": "width"}, params={"width": 4}), "scalar(width)"),
        (update("x", {"x": "scalar(4) per sample"}, domain="set"), "a set of one node"),
        (update("x", {"buys": "edges(node, buys, node)"}), "two node sets, not 3"),
        (update("x", nodes={"item": None}), "graph, set or sequence"),
    ],
)
def test_declarations(written, words):
    assert any(words in f"{x.message} {x.help}" for x in errors(written))


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("layers:\n  - message: x_j\n      aggregate: sum", "indented further"),
        ("layers:\n  - message: x_j\n    aggregate:sum", "a space after the key's colon"),
        ("params: {n:6}", "a space after the key's colon"),
    ],
)
def test_slips_in_yaml(tmp_path, lines, words):
    path = tmp_path / "slip.yaml"
    fields = "inputs: {x: scalar}\noutputs: {h: scalar}"
    path.write_text(f"domain: graph\nsymmetry: none\n{lines}\n{fields}\n")
    assert words in errors(path)[0].help
