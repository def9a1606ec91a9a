import json
import runpy
import shutil
from xml.etree import ElementTree

import pytest
import torch
from typer.testing import CliRunner

import blueprint
from blueprint.cli import app
from tests.support import ROOT, SPECS, spec

BAD = ROOT / "tests/cases/space/bad_relu_on_vectors.yaml"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(SPECS / "gcn.yaml", tmp_path)
    return tmp_path


def run(*arguments, status=0, **options):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    return result


def test_usage_shows_one_ellipsis():
    (usage,) = (x for x in run("check", "--help").stdout.splitlines() if "Usage" in x)
    assert "SPEC" in usage and usage.count("...") <= 1


@pytest.mark.parametrize(("value", "words"), [("[]", "an empty list"), ("[8,]", "an empty entry")])
def test_an_empty_list_is_blamed_on_the_setting(value, words):
    output = run("check", "gcn.yaml", "--set", f"hidden={value}", status=1).output
    assert "the param `hidden` was set to" in output and words in output


def test_check_as_json():
    good, bad = map(
        json.loads, run("check", "gcn.yaml", BAD, "--format", "json", status=1).stdout.splitlines()
    )
    guarantee = {"symmetry": "permutation", "status": "exact", "conditions": []}
    assert good == {"file": "gcn.yaml", "ok": True, "diagnostics": [], "guarantees": [guarantee]}
    assert (bad["ok"], bad["guarantees"]) == (False, [])
    wanted = {"severity": "error", "kind": "symmetry", "symmetry": "E(3)", "line": 10, "column": 10}
    assert wanted.items() <= bad["diagnostics"][0].items()


def test_colour_only_on_a_terminal_that_wants_it():
    assert "\x1b[" in run("check", BAD, status=1, color=True, env={"NO_COLOR": ""}).output
    assert "\x1b[" not in run("check", BAD, status=1, color=True, env={"NO_COLOR": "1"}).output
    piped = run("check", BAD, status=1).output
    assert "\x1b[" not in piped
    assert "10 |       v: relu(v)" in piped
    assert "   |          ^^^^ acts" in piped


@pytest.mark.parametrize(
    "arguments",
    [
        ["check"],
        ["check", "missing.yaml"],
        ["check", "gcn.yaml", "--set", "hidden"],
        ["compile", "gcn.yaml", "--backend", "fortran"],
        ["compile", "gcn.yaml", "--check"],
        ["compile", "gcn.yaml", "-o", "no/such/folder.py"],
        ["compile", "gcn.yaml", "-o", "gcn.yaml", "--force"],
        ["compile", "gcn.yaml", "-o", "."],
        ["explain", "gcn.yaml", "-o", "model.png"],
        ["new", "gnc"],
    ],
)
def test_wrong_usage(arguments):
    assert run(*arguments, status=2).output


def test_compile_writes_a_model_and_knows_when_it_is_stale(folder):
    command = ["compile", "gcn.yaml", "-o", "model.py", "--set", "classes=3"]
    run(*command, "--check", status=1)
    run(*command)
    model = runpy.run_path("model.py")["GCN"]()
    assert model(torch.ones(2, 16), torch.tensor([[0], [1]])).shape == (2, 3)
    path = folder / "model.py"
    assert run(*command[:2], *command[4:]).stdout == path.read_text()
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    run(*command, "--check")
    assert "out of date" in run(*command[:4], "--check", status=1).output
    run(*command[:4])
    run(*command[:4], "--check")


def test_compile_loses_nothing(folder):
    path = folder / "model.py"
    path.write_text("mine")
    assert "--force" in run("compile", "gcn.yaml", "-o", path, status=2).output
    run("compile", BAD, "-o", path, "--force", status=1)
    assert path.read_text() == "mine"
    run("compile", "gcn.yaml", "-o", path, "--force")
    assert "class GCN" in path.read_text()
    assert sorted(x.name for x in folder.iterdir()) == ["gcn.yaml", "model.py"]


def test_new_lists_writes_and_overwrites_nothing(folder):
    assert len(run("new").output.splitlines()) == len(list(SPECS.glob("*.yaml")))
    run("new", "gat")
    schema = (folder / "gat.yaml").read_text().splitlines()[0].partition("$schema=")[2]
    assert json.loads((folder / schema).read_text()) == json.loads(run("schema").stdout)
    run("check", "gat.yaml")
    (folder / "gat.yaml").write_text("mine")
    assert "exists" in run("new", "gat", status=2).output
    assert (folder / "gat.yaml").read_text() == "mine"


def test_explain():
    text = run("explain", "gcn.yaml").stdout
    for words in (
        "h: scalar(16) per node",
        "w1: nn.Linear(16, 16",
        "sum ignores",
        "hoist",
        "Fused",
    ):
        assert words in text
    layers = run("explain", BAD, "--unchecked").stdout.split("Layer")
    assert "symmetry  permutation, E(3)\n" in layers[1]
    assert "symmetry  permutation\n" in layers[2]


def test_the_diagram_is_well_formed_and_holds_text_as_text(folder):
    run("explain", "gcn.yaml", "-o", "model.svg")
    assert (folder / "model.svg").read_text() == blueprint.check("gcn.yaml")._repr_svg_()
    svg = blueprint.check(spec([{"update": "x * (x<0)"}], name="<script>"))._repr_svg_()
    assert "update: x * (x<0)" in ElementTree.fromstring(svg).itertext()
    assert "<script" not in svg


def test_version_and_completion():
    assert run("--version").stdout.startswith("blueprint 0.")
    environment = {
        "_BLUEPRINT_COMPLETE": "complete_bash",
        "COMP_WORDS": "blueprint new gat",
        "COMP_CWORD": "2",
    }
    assert "gatv2" in run(env=environment, prog_name="blueprint").stdout.split()


def test_an_output_that_cannot_be_looked_at_is_wrong_usage(folder):
    (folder / "loop.svg").symlink_to("loop.svg")
    for command in ("compile", "explain"):
        for name in ("loop.svg", "a" * 300 + ".svg"):
            assert "error:" in run(command, "gcn.yaml", "-o", name, status=2).output
