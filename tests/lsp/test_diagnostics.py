"""What is marked as one types, and where."""

import random
import subprocess
import sys

import pytest

import blueprint
from tests.lsp.editor import CURSOR, Editor, spec_text
from tests.support import ROOT, SPECS, errors

SMILE = "\N{GRINNING FACE}"
BENT = spec_text(
    "- message: relu(pos_j - pos_i)\n  aggregate: sum",
    "pos: position",
    "h: vector(1)",
    symmetry="E(3)",
)


def marks(editor, text):
    return [editor.marked(x["range"]) for x in editor.write(text)]


def test_a_fault_comes_and_goes_as_check_has_it(editor):
    (found,) = editor.write(BENT)
    (expected,) = errors(blueprint.Spec.from_yaml(BENT))
    assert found["message"] == f"{expected.to_dict()['message']}\nhelp: {expected.help}"
    assert (found["code"], found["severity"]) == ("symmetry", 1)
    assert found["range"]["start"] == {"line": expected.line - 1, "character": expected.column - 1}
    assert editor.write(BENT.replace("relu", "unit")) == []


def test_a_warning_is_no_error(editor):
    (found,) = editor.write(spec_text("- update: {idle: relu(x), h: x}"))
    assert (editor.marked(found["range"]), found["severity"]) == ("idle", 2)


def test_a_missing_key_marks_one_line(editor):
    assert marks(editor, BENT.partition("outputs")[0]) == ["domain: graph"]


@pytest.mark.parametrize(
    "text",
    [
        f"{{description: {SMILE}é{SMILE}, domain: set, symmetry: none, inputs: {{x: scalar}}, "
        "layers: [{update: x + oops}], outputs: {h: scalar}}",
        "\ufeff{domain: oops, symmetry: none, inputs: {}, outputs: {}}",
        "\ufeff" + spec_text("- update: x + oops"),
        spec_text("- update: x + oops").replace("\n", "\r\n"),
        spec_text("- update: x + oops").replace("\n", "\r"),
        spec_text("- update: x + oops").replace("\n", "\r\r\n"),
        'description: "one\u2028two\x85three"\n' + spec_text("- update: x + oops"),
        spec_text("- update: \"linear(x, 4, name='a.0') + oops\""),
        spec_text("- update: 'linear(x, 4, name=''a.0'') + oops'"),
        spec_text("- update: relu(x)\n    + oops"),
        spec_text("- update: >-  # folded\n    relu(x) +\n\n    oops\n"),
    ],
    ids=range(11),
)
def test_columns_count_as_the_protocol_does(editor, text):
    assert marks(editor, text) == ["oops"]
    hover = editor.at_cursor("hover", text.replace("oops", f"pi{CURSOR}"))
    assert "domain: oops" in text or editor.marked(hover["range"]) == "pi"


def test_another_tools_yaml_is_left_alone(editor):
    assert editor.write("name: build\non: push\njobs: {}\n") == []
    assert editor.write("name: Mine\n")


def test_a_library_is_checked_as_one(editor):
    assert editor.write("define:\n  twice(x): 2 * x\n") == []
    assert marks(editor, "define:\n  again(x): again(x)\n") == ["again"]


def test_a_spec_follows_the_unsaved_text_of_a_file_that_it_uses(editor):
    (editor.folder / "own.yaml").write_text("define:\n  bend(v): v\n")
    text = "use: own.yaml\n" + BENT.replace("relu", "bend")
    assert editor.write(text) == []

    editor.type(library := "define:\n  bend(v): 2 * tanh(v)\n", "own.yaml")
    (found,) = editor.next_diagnostics()
    assert editor.marked(found["range"]) == "bend(pos_j - pos_i)"
    (inner,) = (x["location"] for x in found["relatedInformation"])
    assert (inner["uri"], editor.marked(inner["range"], library)) == (
        editor.uri("own.yaml"),
        "tanh",
    )

    editor.type(library.replace("tanh", "relu"), "own.yaml")
    assert editor.next_diagnostics()[0]["message"].startswith("relu breaks")

    editor.close("own.yaml")
    assert editor.next_diagnostics() == []


def test_closing_a_file_clears_its_marks(editor):
    assert editor.write(BENT)
    editor.close("spec.yaml")
    assert editor.next_diagnostics() == []


def damaged(text, draw):
    start = draw.randrange(len(text))
    end = start + draw.choice([0, 1, 5, 40, len(text)])
    typed = draw.choice(["", "", "(", "[", "{", '"', ": ", "\n", "- ", "\t", "*a", "\0", "\ud800"])
    return text[:start] + typed + CURSOR + text[end:]


@pytest.mark.parametrize("name", ["gat", "unet", "gru_cell"])
def test_no_text_brings_it_down(editor, name):
    """`ask` fails on an answer that is an error, and `write` on a complaint."""
    draw, whole = random.Random(0), (SPECS / f"{name}.yaml").read_text("utf-8")
    for text in [CURSOR, "[" * 100 + CURSOR, *(damaged(whole, draw) for _ in range(8))]:
        for request in ("hover", "completion", "definition"):
            editor.at_cursor(request, text)
        if editor.write(text.replace(CURSOR, "")):
            editor.fixes(text.replace(CURSOR, ""))
    assert editor.write(whole) == []


def test_in_utf_8_and_with_torch_out_of_reach(tmp_path):
    program = "import sys; sys.modules['torch'] = None; from blueprint.cli import main; main()"
    editor = Editor(tmp_path, "utf-8", ("-c", program, "lsp", "--stdio"))
    assert editor.capabilities["positionEncoding"] == "utf-8"
    assert marks(
        editor, f"{{name: é{SMILE}, domain: oops, symmetry: none, inputs: {{}}, outputs: {{}}}}"
    ) == ["oops"]
    for name in ("mace", "gauge_mesh_cnn", "group_cnn", "spherical_cnn", "gpt2"):
        assert editor.write((SPECS / f"{name}.yaml").read_text("utf-8")) == []
    assert editor.fixes(BENT)
    assert editor.quit() == 0


def test_without_pygls_it_says_what_to_install():
    program = "import sys; sys.modules['lsprotocol'] = None; from blueprint.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", program, "lsp"], capture_output=True, text=True, cwd=ROOT
    )
    assert done.returncode == 2 and "extra `lsp`" in done.stderr and "Traceback" not in done.stderr
