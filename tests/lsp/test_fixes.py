"""Each quick fix is applied as an editor would, and the result is checked."""

import pytest

from tests.lsp.editor import spec_text

PERIODIC = "grid(2, boundary=periodic)"


def updating(formula, **keys):
    return spec_text(f"- update: {formula}", **keys)


def sending(message, aggregate="sum", **keys):
    return spec_text(f"- message: {message}\n  aggregate: {aggregate}", **keys)


def in_space(layers, outputs="h: vector(1)", symmetry="E(3)"):
    return spec_text(
        layers, "pos: position\nv: vector(1)\ns: scalar(1)", outputs, symmetry=symmetry
    )


def pulling(message, aggregate="sum", **keys):
    return in_space(f"- message: {message}\n  aggregate: {aggregate}", **keys)


def halving(over="blocks(2)", pool="max", outputs="h: scalar(4)", **keys):
    layers = f"- update: x\n- pool: {pool}\n  over: {over}"
    return spec_text(
        layers, outputs=outputs, **{"domain": PERIODIC, "symmetry": "translation", **keys}
    )


def on_mesh(layers):
    return spec_text(layers, "t: tangent(1)", "h: tangent(1)", domain="mesh", symmetry="gauge")


def on_steps(layers, symmetry="causal", **keys):
    return spec_text(layers, domain="sequence", symmetry=symmetry, **keys)


CENTRE = "- pool: {centre: mean(pos)}\n  "
# A spec, then a piece of its text and what one of its fixes makes of that.
CASES = [
    (updating("rleu(x)"), "rleu", "relu"),
    (updating("cat(x[0:2], x[0:2])"), "cat", "concat"),
    (updating("linear(x, widht)", params="{width: 4}"), "widht", "width"),
    (updating("linear(x, 4, bais=false)"), "bais", "bias"),
    (sending("featur_j", inputs="feature: scalar(4)"), "featur_j", "feature_j"),
    (sending("x_j", "meen"), "meen", "mean"),
    (spec_text("- updat: x"), "updat", "update"),
    (spec_text("- message: x_j\n  aggr: sum"), "aggr", "aggregate"),
    (updating("x", inputs="x: scalr(4)"), "scalr", "scalar"),
    (updating("x", domain="grpah"), "grpah", "graph"),
    (updating("x", symmetry="[permutaton]"), "permutaton", "permutation"),
    (updating("x", symmetry="e(2)"), "e(2)", "E(2)"),
    (updating("x", use="grap"), "use: grap", "use: graph"),
    (spec_text("- pool: mean(x)", outputs="h: scalar(4) per graph"), "per graph", "per sample"),
    (spec_text("- update: {score: x}", outputs="scor: scalar(4)"), "scor:", "score:"),
    (halving("blocks(2, phase=fixd)", symmetry="none"), "fixd", "fixed"),
    (updating("x ^ 2"), "^", "**"),
    (updating("x \N{MINUS SIGN} 2"), "\N{MINUS SIGN}", "-"),
    (updating("2x"), "2x", "2 * x"),
    (updating("relu(x  # open"), "relu(x", "relu(x)"),
    (updating('"relu(x"'), "relu(x", "relu(x)"),
    (updating("relu(x))"), "x))", "x)"),
    (updating("x").replace("symmetry: ", "symmetry:\xa0"), "\xa0", " "),
    (updating("x").replace("  x:", "\tx:"), "\t", "  "),
    (updating("x") + "```\n", "```\n", ""),
    (
        updating("x", symmetry="[permutation, O(1,3)]"),
        " [permutation, O(1,3)]",
        "\n  - permutation\n  - O(1,3)",
    ),
    (
        updating("{g: linear(x, 4), h: g}"),
        " {g: linear(x, 4), h: g}",
        "\n      g: linear(x, 4)\n      h: g",
    ),
    (updating("relu(lambda)", inputs="lambda: scalar(4)"), "lambda", "lambda_"),
    (updating("clamp(x + 1, 0, 6)"), "clamp(x + 1, 0, 6)", "minimum(maximum(x + 1, 0), 6)"),
    (updating("1 / square(x + 1)"), "square(x + 1)", "((x + 1) ** 2)"),
    (updating("max(x, 0)"), "max(", "maximum("),
    (updating("x * param(4, init=ones)"), "ones", "1"),
    (updating("linear(x, n)", params="{n: [4, 8]}"), "x, n", "x, n[0]"),
    (updating("gcn(x, 4)"), "inputs:", "use: graph\ninputs:"),
    (updating("gcn(x, 4)", use="attention"), "attention", "[attention, graph]"),
    (updating("x").replace("symmetry: permutation\n", ""), "inputs:", "symmetry: none\ninputs:"),
    (updating("x * index"), "permutation", "none"),
    (updating("x", symmetry="permutation within 0.1"), " within 0.1", ""),
    (updating("one_hot(x) * relu(x)", inputs="x: category(4)"), "relu(x)", "relu(one_hot(x))"),
    (updating("embed(x, 4, size=2)", inputs="x: category(4)"), ", size=2", ""),
    (sending("x"), "message: x", "message: x_j"),
    (sending("x"), "message: x", "message: x_i"),
    (sending("e_j", inputs="x: scalar\ne: scalar(4) per edge"), "e_j", "e"),
    (sending("x_j * e", inputs="x: scalar(4)\ne: scalar(1)"), "scalar(1)", "scalar(1) per edge"),
    (sending("x_j", "first"), "first", "mean"),
    (spec_text("- message: x_j  # sent"), "# sent", "# sent\n    aggregate: sum"),
    (spec_text("- {message: x_j}"), "x_j", "x_j, aggregate: sum"),
    (spec_text("- attention: dot(x_i, x_j)\n  message: x_j\n  aggregate: mean"), "mean", "sum"),
    (
        spec_text("- attention: dot(x_i, x_j)\n  message: alpha * x_j\n  aggregate: sum"),
        "alpha * ",
        "",
    ),
    (spec_text("- update: x\n  pool: sum", outputs="h: scalar(4) per sample"), "  pool", "- pool"),
    (spec_text("- pool: {h: x}", outputs="h: scalar(4) per sample"), "h: x", "h: mean(x)"),
    (updating("x", outputs="h: scalar(8)"), "scalar(8)", "scalar(4)"),
    (updating("x", outputs="h: scalar(8)"), "outputs", "  - update: linear(h, 8)\noutputs"),
    (updating("x", outputs="h: scalar(4) per sample"), " per sample", ""),
    (updating("x", outputs="h: scalar(4) per sample"), "outputs", "  - pool: mean\noutputs"),
    (spec_text("- pool: mean(x)"), "h: scalar(4)", "h: scalar(4) per sample"),
    (pulling("2 / s_j * relu(v_j)"), "relu(v_j)", "(v_j * sigmoid(norm(v_j)))"),
    (pulling("v_j + s_j"), "v_j + s_j", "v_j * s_j"),
    (pulling("v_j * v_i"), "* v_i", "* norm(v_i)"),
    (pulling("pos_j * s_j"), "pos_j", "(pos_j - pos_i)"),
    (pulling("v_j", "max"), "max", "sum"),
    (pulling("linear(v_j, 1, bias=true)"), "true", "false"),
    (
        pulling("pos_j", "mean", outputs="h: position(1)"),
        "- message",
        "- neighbors: edges + self\n    message",
    ),
    (pulling("cross(v_j, v_i)"), "h: vector(1)", "h: pseudovector(1)"),
    (pulling("cross(v_j, v_i)", symmetry="[permutation, E(3)]"), "E(3)", "SE(3)"),
    (
        in_space("- update: v * norm(pos)"),
        "- update: v * norm(pos)",
        f"{CENTRE}- update: v * norm(pos - centre)",
    ),
    (halving(), "translation", "translation(2)"),
    (halving(), "blocks(2)", "blocks(2, phase=adaptive)"),
    (
        pulling("pos_j + pos_i", outputs="h: position(1)"),
        "pos_j + pos_i",
        "pos_j + (pos_i - pos_j) / 2",
    ),
    (updating("x", use="own"), "own", "own.yaml"),
    (updating("x", domain=PERIODIC, symmetry="C8"), "C8", "C8 within 0.1"),
    (updating("x", domain=PERIODIC, symmetry="C8"), "C8", "C4"),
    (updating("x", domain="grid(2, boundary=(zeros, periodic))", symmetry="D4"), "D4", "D2"),
    (spec_text("- update: x\n  update: relu(h)"), "  update: relu", "- update: relu"),
    (
        in_space("- update: mean(pos_j)", "h: position(1)"),
        "mean(pos_j)",
        "pos + mean(pos_j - pos_i)",
    ),
    (halving(symmetry="p4"), "p4", "[translation(2), C4]"),
    (halving(outputs="h: scalar(4)", pool="flatten(3)", symmetry="none"), "(3)", "(4)"),
    (halving("blocks(2, phase=adaptive)"), "outputs", "  - unpool: h\noutputs"),
    (halving("blocks(2, phase=adaptive)", domain="grid(2)", symmetry="none"), "grid(2)", PERIODIC),
    (
        updating("conv(x, 4, kernel_size=3)", domain=PERIODIC, symmetry="none"),
        "kernel_size",
        "size",
    ),
    (updating("conv(x, 4, size=4)", domain=PERIODIC, symmetry="none"), "size=4", "size=5"),
    (
        updating("conv(x, 4)", domain=PERIODIC, symmetry="C4"),
        "outputs",
        "  - update: group_pool(h)\noutputs",
    ),
    (
        updating("relu(x)", domain="sphere(bandwidth=4)", symmetry="SO(3)"),
        "SO(3)",
        "SO(3) within 0.1",
    ),
    (on_mesh("- message: t_j\n  aggregate: sum"), "t_j", "transport(t_j)"),
    (on_mesh("- message: transport(t_i)\n  aggregate: sum"), "transport(t_i)", "t_i"),
    (on_steps("- message: x_j\n  aggregate: sum"), "- message", "- neighbors: past\n    message"),
    (
        on_steps("- neighbors: previous\n  state: {h: scalar(2)}\n  update: x"),
        "scalar(2)",
        "scalar(4)",
    ),
]


@pytest.mark.parametrize(
    ("text", "old", "new"), CASES, ids=[repr(x[2].strip())[1:-1] for x in CASES]
)
def test_a_help_line_is_carried_out(editor, text, old, new):
    (editor.folder / "own.yaml").write_text("define:\n  twice(x): 2 * x\n")
    fault = editor.write(text)[0]["message"]
    mended = text.replace(old, new)
    assert mended in editor.fixes(text).values(), fault
    assert fault not in [x["message"] for x in editor.write(mended)]


@pytest.mark.parametrize(
    "text",
    [
        updating("x", inputs="x: category"),  # "write category(n)" leaves n open
        updating("mlp(x, 4, 4, act=2 + 2)"),  # "write act=gelu, say"
        updating("frobnicate(x)"),
        spec_text("- {update: pow(x)}"),
    ],
)
def test_an_example_is_not_taken_for_a_fix(editor, text):
    assert editor.fixes(text) == {}


def test_a_fault_in_a_used_file_changes_nothing_at_its_call(editor):
    (editor.folder / "own.yaml").write_text("define:\n  bend(v): relu(v)\n")
    text = "use: own.yaml\n" + in_space("- update: bend(v)")
    assert editor.fixes(text) == {}


def test_new_lines_end_as_the_others_do(editor):
    text = ("# \N{GRINNING FACE}\n" + spec_text("- message: x_j")).replace("\n", "\r\n")
    mended = text.replace("x_j", "x_j\r\n    aggregate: sum")
    assert editor.fixes(text) == {"Write `aggregate: sum`": mended}
