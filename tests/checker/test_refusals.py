import subprocess
import sys

import pytest
from torch import nn

import blueprint
from blueprint.checker.names import MODULE_ATTRIBUTES
from tests.support import SPECS, errors, from_text, spec

SUM = {"aggregate": "sum"}


@pytest.mark.parametrize(
    ("layer", "kind", "words"),
    [
        ({"update": "max(x, 0)"}, "type", "maximum(a, b)"),
        ({"update": "sum(x)"}, "type", "h_j"),
        ({"update": "x + x_j"}, "type", "two ends"),
        ({"update": "x[:, :2]"}, "syntax", "x[0:4]"),
        ({"update": "mlp(x, [8, 4])"}, "syntax", "mlp(x, 16, 8)"),
        ({"update": "x if x > 0 else 0"}, "syntax", "where("),
        ({"update": "sign(x)"}, "name", "(x > 0) - (x < 0)"),
        ({"update": "sum(x, dim=1)"}, "name", "dot(x, 1)"),
        ({"attention": "sum(x_i * x_j)", "message": "x_j", **SUM}, "type", "dot(a, b)"),
        ({"neighbors": "knn(3)", "message": "x_j", **SUM}, "type", "its argument `f`"),
        ({"update": "linear(x)"}, "type", "missing its argument `n`"),
        ({"update": "linear(x, 4, bais=false)"}, "name", "did you mean `bias`"),
        ({"update": "linear(x, 4.5)"}, "type", "whole number"),
        ({"update": "linear(x, 0)"}, "type", "1 or more"),
        ({"update": "linear(x, x)"}, "type", "must be a constant"),
        ({"update": "linear(x, hiden)"}, "name", "did you mean `hidden`"),
        ({"update": "linear(x, 4, groups=3)"}, "type", "don't divide"),
        ({"update": "linear(x, 4, init=kaiming)"}, "name", "glorot"),
        ({"update": "linear(x, 4, name=forward)"}, "name", "can't hold"),
        ({"update": "linear(linear(x, 8, name=w), 4, name=w)"}, "type", "shared"),
        ({"update": "x[2:9]"}, "type", "[0:4]"),
        ({"update": "x ^ 2"}, "syntax", "**"),
        ({"update": "2x"}, "syntax", "operator is missing"),
        ({"update": "x \N{MINUS SIGN} 1"}, "syntax", "hyphen"),
        ({"update": "torch.relu(x)"}, "syntax", "plain names"),
        ({"update": "x * (1 / 0)"}, "type", "no value"),
        ({"update": "dropout(x, 2)"}, "type", "probability"),
        ({"update": "ReLU(x)"}, "name", "did you mean `relu`"),
        ({"update": "conv(x, 4)"}, "name", "grid"),
        ({"update": "embed(x, 4)"}, "type", "category"),
        ({"update": "h"}, "name", "once an `update`"),
        ({"update": {"h_i": "x", "h": "x"}}, "name", "one end"),
        ({"message": "x_j"}, "schema", "aggregate: sum"),
        ({"message": "x_j", "aggregate": "mean, max"}, "syntax", "[mean, max]"),
        ({"message": "x_j", "aggregate": "add"}, "name", "did you mean `sum`"),
        ({"message": "x_j", "aggregator": "sum"}, "schema", "did you mean `aggregate`"),
        ({"neighbours": "edges", "update": "x"}, "schema", "did you mean `neighbors`"),
        ({"neighbors": "edges + all", "message": "x_j", **SUM}, "type", "+ self"),
        ({"neighbors": "window(3)", "message": "x_j", **SUM}, "name", "grid"),
        ({"attention": "x_j[0:3]", "message": "x_j", **SUM}, "type", "3 heads"),
        ({"aggregate": "sum", "update": "x"}, "schema", "needs `message`"),
        ({"pool": "mean", "update": "x"}, "schema", "another layer"),
        ({"pool": "mean"}, "name", "no `h` yet"),
        ({"pool": {"h": "x"}}, "type", "not pooled"),
        ({"update": None}, "schema", "empty"),
        ("relu(x)", "schema", "- update:"),
    ],
)
def test_a_mistake_is_named_with_its_fix(layer, kind, words):
    error = errors(spec([layer], params={"hidden": 4}))[0]
    assert error.kind == kind
    assert words in str(error)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"symmetry": "Permutation"}, "did you mean `permutation`"),
        ({"symmetry": "D4"}, "not a symmetry of a graph"),
        ({"symmetry": ["E(3)", "O(2)"]}, "dimensions"),
        ({"symmetry": "permutation within 0.1"}, "exact or false"),
        ({"domain": "graphs"}, "did you mean `graph`"),
        ({"inputs": {"x": "scalar(4)", "class": "scalar"}}, "keyword"),
        ({"inputs": {"x": "scalar(4)", "batch": "scalar"}}, "structure"),
        ({"inputs": {"x": "scalar(4) per graph"}}, "did you mean `sample`"),
        ({"inputs": {"x": "category"}}, "category(n)"),
        ({"outputs": {"h": "scalar(5)"}}, "declare it as scalar(4)"),
        ({"outputs": {"y": "scalar(4)"}}, "no layer leaves"),
        ({"name": "range"}, "taken in Python"),
        ({"params": {"a": "b", "b": 1}}, "above its definition"),
    ],
)
def test_a_mistake_outside_the_layers_is_named(changes, words):
    assert words in str(errors({**spec([{"update": "x"}]), **changes})[0])


def test_independent_errors_come_together_and_their_echoes_do_not():
    model = from_text("""
        domain: graph
        symmetry: permutation
        inputs: {x: scalar(4)}
        layers:
          - update:
              a: x + index
              b: rellu(a)
              c: linear(x, 3) + x
          - repeat: 3
            update: concat(b, c, nowhere)
        outputs: {h: scalar(4)}
    """)
    found = [(x.line, x.column, x.kind) for x in errors(model)]
    assert found == [(6, 14, "symmetry"), (7, 10, "name"), (8, 23, "type")]


def test_what_no_output_reads_breaks_nothing_and_holds_no_weights():
    layers = [{"update": {"order": "linear(index, 4)", "h": "x"}}]
    report = blueprint.check(spec(layers))
    assert [x.status for x in report.guarantees] == ["exact"]
    assert [x.message for x in report.diagnostics] == ["`order` is unused"]
    assert not list(blueprint.build(spec(layers)).parameters())


def test_groups_over_a_concat_get_a_warning():
    report = blueprint.check(spec([{"update": "linear(concat(x, x * x), 4, groups=4)"}]))
    assert "only one part" in report.diagnostics[0].message


@pytest.mark.parametrize(
    ("formula", "status"),
    [
        ("x * (x > 0)", "exact"),
        ("x * (degree == 2)", "exact"),
        ("x * (linear(x, 4) > 0)", "conditional"),
        ("where(sum(x_j), x, 0)", "conditional"),
        ("sum(x_j) // 2", "conditional"),
    ],
)
def test_only_a_choice_that_rounding_can_tip_is_conditional(formula, status):
    assert blueprint.check(spec([{"update": formula}])).guarantees[0].status == status


def test_an_override_must_name_a_param():
    found = errors(SPECS / "gcn.yaml", params={"hiden": 3})
    assert "did you mean `hidden`" in found[0].help


def test_the_list_of_module_attributes_is_complete():
    assert {name for name in dir(nn.Module()) if name[0] != "_"} <= MODULE_ATTRIBUTES


def test_the_command_line_and_emitting_import_no_torch():
    code = (
        "import sys, pathlib, blueprint, blueprint.cli\n"
        "blueprint.emit(pathlib.Path(sys.argv[1]) / 'egnn.yaml')\n"
        "assert 'numpy' not in sys.modules  # only groups of matrices and filters need it\n"
        "print({'torch', 'hypothesis'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code, SPECS], capture_output=True, text=True)
    assert done.stdout.strip() == "set()", done.stderr


@pytest.mark.parametrize(
    ("layer", "words"),
    [
        ({"attention": "dot(x_i, x_j)", "message": "alpha * x_j", **SUM}, "`alpha` again"),
        ({"attention": "dot(x_i, x_j)", "message": "x_j", "aggregate": "mean"}, "divides again"),
        ({"message": "softmax(dot(x_i, x_j)) * x_j", **SUM}, "always 1"),
        ({"attention": "dot(x_i, x_j)", "update": "x"}, "weighs nothing"),
    ],
)
def test_a_habit_that_gives_another_model_is_warned_of(layer, words):
    (warning,) = blueprint.check(spec([layer])).diagnostics
    assert words in warning.message


def test_scalars_are_not_told_to_become_vectors_by_a_linear():
    layers, outputs = [{"update": "linear(x, irreps(2, 1))"}], {"h": "irreps(2, 1)"}
    (found,) = errors(spec(layers, outputs=outputs, symmetry="O(3)"))
    assert "Make those from vectors" in found.help


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("norm(layer_norm(v, eps=-1))", "eps must be above 0"),
        ("rbf(norm(v[0]), 4, 1e-320)", "too large"),
        ("bessel(norm(v[0]), 4, 1e-320)", "too large"),
        ("envelope(norm(v), 1e-320)", "too large"),
        ("steeper(norm(v), leaky_relu(0.2))", "write `slope=` there"),
        ("norm(v + param(vector(4)))", "the symmetry moves a vector"),
        ("norm(v) + param(category(4))", "can't learn a category"),
    ],
)
def test_an_argument_that_cannot_be_honoured_is_refused(formula, words):
    define = {"steeper(x, act)": "act(x, slope=0.5)"}
    written = spec([{"update": formula}], {"v": "vector(4)"}, symmetry="O(3)", define=define)
    assert words in str(errors(written)[0])


def test_a_sum_that_cancels_may_have_a_tiny_divisor():
    layers = [{"update": "norm(sum(v_j)) / 1e-320"}]
    assert blueprint.check(spec(layers, {"v": "vector(4)"}, symmetry="O(3)")).ok
