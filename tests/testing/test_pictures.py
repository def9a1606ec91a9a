"""A counterexample's picture, in Python and from the command line."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import pytest
import torch
from matplotlib.figure import Figure
from matplotlib.quiver import Quiver
from typer.testing import CliRunner

import blueprint
from blueprint.cli import app
from blueprint.explain.diagram import MARK
from blueprint.testing import pictures
from tests.support import ROOT, SPECS

CASES = ROOT / "tests" / "cases"
BAD = CASES / "space" / "bad_relu_on_vectors.yaml"


def failure(domain, symmetry, model, x="scalar(2)", h="scalar(2)", name="h", **options):
    claim = {"domain": domain, "symmetry": symmetry, "inputs": {"x": x}, "outputs": {name: h}}
    return blueprint.verify(claim, model, examples=2, **options).counterexample


def refused(name):
    return blueprint.verify(CASES / f"{name}.yaml", unchecked=True, examples=4).counterexample


def texts(svg):
    return [x.text or "" for x in ElementTree.fromstring(svg).findall(".//{*}text")]


def panels(found):
    """The axes of its picture, by title."""
    figures = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Figure, "savefig", lambda self, *_, **__: figures.append(self))
        found.to_svg()
    return {ax.get_title(): ax for ax in figures[0].axes}


def pixels(ax):
    return torch.from_numpy(ax.images[0].get_array().filled(torch.nan).copy())


def ramp(x):
    return x.cumsum(-1)


def raising(x):
    if len(x) > 1:
        raise RuntimeError("one at a time")
    return x


KINDS = {
    "graph": (lambda: refused("graph/bad_lstm_aggregator"), "where they disagree"),
    "mesh": (lambda: refused("mesh/bad_extrinsic"), "centre"),
    "sphere": (lambda: failure("sphere(bandwidth=3)", "SO(3)", ramp), "expected h["),
    "line": (lambda: failure("grid(1)", "flip", ramp), "cell"),
    "volume": (lambda: failure("grid(3)", "flip", ramp, size=3), "slices along axis 0"),
    "pairs": (
        lambda: failure("set", "permutation", lambda x: (x @ x.mT).tril(), h="scalar per pair"),
        "sender",
    ),
    "mates": (lambda: failure("grid(2)", "none", lambda x: x - x.mean(0), size=3), "batch mate"),
    "padding": (lambda: failure("set", "none", lambda x, mask: x - x.mean(1, True)), "grey"),
    "nan": (lambda: failure("set", "permutation", lambda x: x * torch.nan), "it is not finite"),
    "raised": (lambda: failure("grid(1)", "none", raising), "returned no output"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_drawn(kind):
    make, words = KINDS[kind]
    shown = texts(make()._repr_svg_())
    assert any(x.startswith("changed input") for x in shown)
    assert any(words in x for x in shown), shown


def test_an_image_shows_the_one_cell_of_the_one_channel_that_is_wrong():
    def model(x):
        x = x.clone()
        x[:, 1, 0, 0] += 1
        return x

    drawn = panels(failure("grid(2)", "flip", model, size=4))
    assert "actual h[1]" in drawn
    wanted = torch.zeros(4, 4, dtype=torch.float64)
    wanted[0, [0, 3]] = 1  # the cell, and its mirror image
    torch.testing.assert_close(pixels(drawn["where they disagree"]), wanted)
    before, after = (pixels(ax) for title, ax in drawn.items() if "input" in title)
    assert torch.equal(before.flip(1), after)


def test_the_steps_that_causal_leaves_free_are_blank():
    found = failure("sequence", "causal", lambda x: x.flip(1), size=5)
    gaps, kept = pixels(panels(found)["where they disagree"]), found.element.kept
    assert gaps.shape == (2, 5) and gaps[:, kept:].isnan().all()
    torch.testing.assert_close(gaps[:, :kept], (found.actual - found.expected).abs().T)


def test_arrows_point_as_the_vectors_do():
    found = failure("set", "SO(2)", lambda x: x.abs(), "vector", "vector", size=3)
    (arrows,) = (x for x in panels(found)["actual h"].collections if isinstance(x, Quiver))
    ratios = torch.stack([torch.tensor(arrows.U), torch.tensor(arrows.V)], 1) / found.actual
    torch.testing.assert_close(ratios, ratios[:1, :1].abs().expand(3, 2))


def test_a_users_words_stay_text_whatever_their_settings():
    scene, words = failure("grid(1)", "flip", ramp).scene, r"$\nope$ <b> & 名"
    with matplotlib.rc_context({"text.usetex": True, "svg.fonttype": "path"}):
        svg = pictures.as_svg(scene, words, ["a\x00b"])
    assert {words, "a b"} <= set(texts(svg))
    assert svg == pictures.as_svg(scene, words, ["a\x00b"])


def run(*arguments, status):
    arguments = ["verify", "--examples", 2, "--backend", "torch", *arguments]
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_the_command_writes_only_a_failure(tmp_path):
    path = tmp_path / "failure.svg"
    assert "nothing failed" in run(SPECS / "deepsets.yaml", "-o", path, status=0).output
    assert not path.exists()
    result = run(BAD, "--unchecked", "-o", path, "--format", "json", status=1)
    assert "scene" not in json.loads(result.stdout)["counterexample"]
    assert f"wrote {path}" in result.stderr
    assert "where they disagree" in texts(drawn := path.read_text("utf-8"))
    assert "was not written; the file that is there" in run(BAD, "-o", path, status=1).output
    assert path.read_text("utf-8") == drawn


def test_wrong_usage_is_refused_before_anything_runs(tmp_path, monkeypatch):
    monkeypatch.setattr("blueprint.testing.verify", None)
    mine = tmp_path / "mine.svg"
    mine.write_text("<svg/>")
    assert "--force" in run(BAD, "-o", mine, status=2).output
    assert mine.read_text() == "<svg/>"
    assert "end in .svg" in run(BAD, "-o", tmp_path / "a.png", status=2).output
    assert "a single spec" in run(BAD, BAD, "-o", tmp_path / "a.svg", status=2).output
    assert "no folder" in run(BAD, "-o", tmp_path / "no" / "a.svg", status=2).output


def test_without_matplotlib_it_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    path = tmp_path / "old.svg"
    path.write_text(MARK)
    assert "gdl-blueprint[pictures]" in run(BAD, "--unchecked", "-o", path, status=2).output
    assert path.read_text() == MARK
    with pytest.warns(UserWarning, match="needs matplotlib"):
        assert failure("grid(1)", "flip", ramp)._repr_svg_() is None


def test_only_drawing_imports_matplotlib():
    script = "import sys, blueprint.cli, blueprint.testing; assert 'matplotlib' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)
