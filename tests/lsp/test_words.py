"""Hover, completion and go to definition, in finished specs and in half-typed ones."""

import pytest

from blueprint.frontend.spec import Layer
from blueprint.library import FUNCTIONS
from tests.lsp.editor import CURSOR, spec_text
from tests.support import ROOT

MODEL = """\
domain: graph
symmetry: [permutation, E(3)]
use: graph
params: {width: 4, wide: 2 * width}
define:
  swish(y, slope=1): y * sigmoid(slope * y)
inputs:
  x: scalar(5)
  pos: position
  e: scalar(2) per edge
layers:
  - update: gcn(x, wide)
  - let:
      r: pos_j - pos_i
    message: linear(r, width) * swish(linear(h_j, 1), slope=2)
    aggregate: sum
    update:
      v: m
      h: norm(v)
  - pool:
      g: mean(h)
outputs:
  g: scalar(width) per sample
"""
# Faults of each stage, which leave the second layer as it is.
HALF_TYPED = {
    "finished": MODEL,
    "no outputs": MODEL.partition("outputs")[0],
    "a key with no colon": MODEL.replace("  - pool:", "  - upd\n    let: {}\n  - pool:"),
    "an open bracket": MODEL.replace("E(3)]", "E(3)]\nnodes: {slot: 4"),
    "an open quote": MODEL.replace("mean(h)", '"mean(h'),
    "an empty key": MODEL.replace("  - pool:", "  - message:\n  - pool:"),
    "no aggregator": MODEL.replace("  - pool:", "  - message: h_j\n  - pool:"),
    "half a type": MODEL.replace("scalar(2) per edge", "sca"),
    "half a definition": MODEL.replace("define:\n", "define:\n  f(a): a +\n"),
    "half a formula": MODEL.replace("mean(h)", "mean(h, "),
}


def pointing(text, context):
    assert text.count(context.replace(CURSOR, "")) == 1
    return text.replace(context.replace(CURSOR, ""), context)


def hover(editor, text, context):
    found = editor.at_cursor("hover", pointing(text, context))
    return found and found["contents"]["value"]


@pytest.mark.parametrize(
    ("context", "shown"),
    [
        ("linear(‸r,", "r: vector(1) per edge"),
        ("po‸s_j", "pos_j: position(1) per edge"),
        ("pos_j ‸- pos_i", "pos_j - pos_i: vector(1) per edge"),
        ("lin‸ear(r,", "linear(r, width): vector(4) per edge"),
        ("lin‸ear(r,", "mixes the channels of vector(1), with no bias"),
        ("lin‸ear(r,", FUNCTIONS["linear"].doc),
        ("‸gcn(", "gcn(x, n, neighbors=edges)"),
        ("‸v: m", "v: vector(4) per node"),
        ("v: ‸m", "m: vector(4) per node"),
        ("‸g: mean", "g: scalar(4) per sample"),
        ("‸x: scalar(5)", "x: scalar(5) per node"),
        ("x, wi‸de", "wide = 8"),
        ("‸y * sig", "y: scalar(1) per edge"),
        ("aggre‸gate", Layer.model_fields["aggregate"].description),
        ("s‸um", FUNCTIONS["sum"].doc),
        ("‸E(3)", "E(3): exact"),
    ],
)
def test_hover(editor, context, shown):
    assert shown in hover(editor, MODEL, context)


def test_a_comment_means_nothing(editor):
    text = MODEL.replace("v: m", "v: m  # not relu(x)")
    assert hover(editor, text, "re‸lu") is None
    assert offered(editor, pointing(text, "re‸lu")) == {}


@pytest.mark.parametrize("fault", HALF_TYPED)
def test_the_rest_of_a_half_typed_spec_is_understood(editor, fault):
    text = HALF_TYPED[fault]
    assert "v: vector(4) per node" in hover(editor, text, "norm(‸v)")
    assert offered(editor, pointing(text, "norm(‸v)"))["v"]["detail"] == "vector(4) per node"
    target = editor.at_cursor("definition", pointing(text, "linear(‸r,"))
    assert editor.offset(text, target["range"]["start"]) == text.index("r: pos_j")


def offered(editor, text):
    return {x["label"]: x for x in editor.at_cursor("completion", text)["items"]}


def instead(old, new):
    assert MODEL.count(old) == 1
    return MODEL.replace(old, new)


@pytest.mark.parametrize(
    ("text", "among", "not_among"),
    [
        ("‸", "domain symmetry layers", "message"),
        ("domain: set\nsym‸", "symmetry inputs", "domain message"),
        ("domain: ‸", "graph grid mesh", "relu"),
        ("domain: grid(2, ‸", "boundary=", "d= graph"),
        ("domain: sequence\nsymmetry: [causal, ‸", "time_warp", "E(3)"),
        (instead("use: graph", "use: ‸"), "graph attention", "relu"),
        (instead("x: scalar(5)", "x: ‸"), "scalar vector edges", "tangent relu"),
        (instead("per edge", "per ‸"), "edge sample node", "scalar"),
        (instead("scalar(5)", "scalar(‸"), "width", "scalar"),
        (instead("  - pool:", "  - ‸\n  - pool:"), "message update repeat", "domain relu"),
        (instead("    aggregate: sum", "    agg‸"), "aggregate attention", "message let"),
        (instead("  - let:", "  - neigh‸\n    let:"), "neighbors", "let"),
        (instead("aggregate: sum", "aggregate: [sum, ‸"), "mean max", "relu x"),
        (instead("  - let:", "  - neighbors: ‸\n    let:"), "edges radius knn", "window relu"),
        (instead("  - let:", "  - neighbors: knn(‸\n    let:"), "pos k= to=", "v"),
        (instead("gcn(x, wide)", "‸"), "x pos e width gcn swish relu degree", "h r v m conv"),
        (instead("message: linear", "message: ‸linear"), "r h_j pos_i e", "e_j r_j m v"),
        (instead("v: m", "v: ‸"), "m r h", "v g alpha"),
        (instead("mean(h)", "mean(‸"), "h v", "r m g"),
        (instead("norm(v)", "linear(v, 4, bias=false, ‸"), "groups= init= name=", "bias= x= n="),
        (instead("norm(v)", "linear(norm(v, ‸), 4)"), "v", "groups="),
        (instead("norm(v)", "linear(v, ‸"), "width vector n=", "x="),
        (instead("norm(v)", "linear(v, 4, bias=‸"), "true false", "v groups="),
        (instead("norm(v)", "gat(h, 8,\n        ‸)"), "heads= neighbors=", "bias="),
        (instead("y * sigmoid(slope * y)", "‸"), "y slope width gcn", "x pos"),
        (instead("g: scalar(width) per sample", "‸"), "g v h", "r relu"),
        ("define:\n  f(a):\n    res‸", "result layers", "message"),
        ("define:\n  f(a):\n    layers:\n      - update: a\n    result: ‸", "a h conv", "x"),
    ],
    ids=range(28),
)
def test_completion(editor, text, among, not_among):
    found = offered(editor, text).keys()
    assert set(among.split()) <= found
    assert found.isdisjoint(not_among.split())


def test_a_new_key_brings_its_colon(editor):
    assert offered(editor, "dom‸")["domain"]["insertText"] == "domain: "
    assert "insertText" not in offered(editor, "dom‸: graph\nsymmetry: none")["domain"]


def test_fields_follow_the_scale(editor):
    layers = "- update: {a: x, b: x}\n- pool: {a: max(a)}\n  over: blocks(2)\n"
    keys = {"domain": "grid(2)", "symmetry": "none"}
    coarse = offered(editor, spec_text(layers + "- update: ‸", **keys))
    assert "a" in coarse and "b" not in coarse
    assert {"a", "b"} <= offered(
        editor, spec_text(layers + "- unpool: a\n- update: ‸", **keys)
    ).keys()


@pytest.mark.parametrize(
    ("typed", "argument"),
    [("linear(‸", "x"), ("linear(f(v, v), ‸", "n"), ("linear(v, 4, groups=‸", "groups=1")],
)
def test_the_argument_that_is_being_typed(editor, typed, argument):
    found = editor.at_cursor("signatureHelp", instead("norm(v)", typed))
    (signature,) = found["signatures"]
    start, end = signature["parameters"][found["activeParameter"]]["label"]
    assert signature["label"][start:end] == argument


@pytest.mark.parametrize(
    ("context", "target"),
    [
        ("pos_‸j", "‸pos: position"),
        ("‸h_j", "‸gcn(x, wide)"),
        ("mean(‸h)", "‸h: norm(v)"),
        ("v: ‸m", "‸linear(r, width)"),
        ("x, ‸wide", "‸wide: 2"),
        ("scalar(‸width)", "‸width: 4"),
        ("‸swish(linear", "‸swish(y"),
        ("‸slope=2", "‸slope=1"),
        ("slope * ‸y", "swish(‸y"),
        ("‸g: scalar", "‸g: mean"),
    ],
)
def test_definition(editor, context, target):
    found = editor.at_cursor("definition", pointing(MODEL, context))
    assert found["uri"] == editor.uri()
    assert editor.offset(MODEL, found["range"]["start"]) == pointing(MODEL, target).index(CURSOR)


def test_a_built_in_function_has_no_definition(editor):
    assert editor.at_cursor("definition", pointing(MODEL, "‸norm(v)")) is None


def test_definition_in_a_shipped_library(editor):
    path = ROOT / "libraries" / "graph.yaml"
    found, text = editor.at_cursor("definition", pointing(MODEL, "‸gcn(")), path.read_text("utf-8")
    assert found["uri"] == path.resolve().as_uri()
    assert editor.offset(text, found["range"]["start"]) == text.index("gcn(x, n")
    assert editor.at_cursor("definition", pointing(MODEL, "use: ‸graph"))["uri"] == found["uri"]


def test_definition_through_one_file_in_another_that_was_never_saved(editor):
    (editor.folder / "outer.yaml").write_text("use: inner one.yaml\ndefine:\n  once(x): x\n")
    inner = "# new\r\ndefine:\r\n  half(x: \r\n  twice(x): 2 * x\r\n"
    editor.type(inner, "inner one.yaml")
    found = editor.at_cursor("definition", spec_text("- update: tw‸ice(x)", use="outer.yaml"))
    assert found["uri"] == editor.uri("inner one.yaml")
    assert editor.marked(found["range"], inner) == "twice"
