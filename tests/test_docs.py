"""Every spec, program and `blueprint` command in the manual is run, in the order of its page."""

import re
import runpy
import shlex

import pytest
from typer.testing import CliRunner

import blueprint
from blueprint import limits
from blueprint.cli import app
from blueprint.compiler import compile_program
from blueprint.ir.validation import listing
from tests.support import ROOT, SPECS, errors

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def check_spec(text, folder):
    """A first line that names a file saves the spec under that name."""
    first = text.partition("\n")[0]
    named = re.search(r"#.*?(\w+\.yaml)", first)
    path = folder / (named[1] if named else "spec.yaml")
    path.write_text(text, "utf-8")
    if "# refused" in first:
        assert errors(path)
    elif re.search(r"(?m)^layers:", text):
        assert blueprint.check(path).ok


def without_measurements(text):
    """What `verify` measures depends on the processor and on torch."""
    return re.sub(r"(worst error|off by a relative) .*", r"\1", text)


def run_commands(text):
    """Each line shown under a command must be in its output."""
    for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", text):
        program, *arguments = shlex.split(command, comments=True)
        if program == "blueprint":
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
            should_fail = "--unchecked" in arguments or re.search(r"error\[|violated|FAIL", shown)
            assert result.exit_code == int(bool(should_fail)), result.output
            output = without_measurements(result.output)
            for line in without_measurements(shown).splitlines():
                assert line.strip() == "..." or line in output, result.output


@every_page
def test_its_examples_run(page, tmp_path, monkeypatch):
    (tmp_path / "specs").symlink_to(SPECS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    namespace = {"__name__": "manual"}
    for language, text in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text("utf-8")):
        if language == "yaml" and re.search(r"(?m)^(domain|define):", text):
            check_spec(text, tmp_path)
        elif language == "python":
            exec(compile(text, page.name, "exec"), namespace)
        elif language == "console":
            run_commands(text)


@every_page
def test_its_links_lead_somewhere(page):
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))
    for file, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in (re.sub(r"[^\w -]", "", x).replace(" ", "-").lower() for x in titles)


def test_the_readme_links_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [x.name for x in PAGES[1:] if f"(docs/{x.name})" not in readme] == []


def test_the_table_of_specs_links_every_spec():
    table = (ROOT / "docs" / "specs.md").read_text("utf-8")
    assert [x.name for x in SPECS.glob("*.yaml") if f"(../specs/{x.name})" not in table] == []


def test_the_escnn_network_equals_its_spec(tmp_path, monkeypatch):
    """The blocks that need escnn are marked `py`, so that the rest of the page runs without it."""
    pytest.importorskip("escnn")
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "from-escnn.md").read_text("utf-8")
    namespace = {"__name__": "manual"}
    for language, text in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page):
        if language == "yaml":
            check_spec(text, tmp_path)
        else:
            exec(compile(text, "from-escnn.md", "exec"), namespace)


def test_the_function_reference_is_current():
    page = runpy.run_path(ROOT / "docs" / "make_reference.py")["page"]
    assert (ROOT / "docs" / "functions.md").read_text("utf-8") == page()


def test_the_stated_limits_are_the_real_ones():
    stated = (ROOT / "docs" / "language.md").read_text("utf-8").partition("## Limits")[2]
    numbers = [x for name, x in vars(limits).items() if name.isupper() and name != "INTEGER"]
    assert [x for x in numbers if f" {x:,} " not in stated] == []


def test_the_refusal_in_the_readme_is_the_real_one(tmp_path, monkeypatch):
    readme = (ROOT / "README.md").read_text("utf-8")
    spec, shown = (re.search(rf"(?s)```{x}\n(.*?)```", readme)[1] for x in ("yaml", "text"))
    monkeypatch.chdir(tmp_path)
    broken = re.sub("message: .*", "message: relu(pos_j - pos_i)", spec)
    (tmp_path / "pull.yaml").write_text(broken)
    assert shown in CliRunner().invoke(app, ["check", "pull.yaml"]).output


def test_the_tour_of_the_compiler_shows_what_it_really_makes():
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    tour = page.partition("## One spec")[2].partition("\n## ")[0]
    blocks = re.findall(r"(?ms)^```(\w*)\n(.*?)^```", tour)
    spec = blueprint.Spec.from_yaml(blocks[0][1])
    made = [blueprint.emit(spec, backend=backend) for backend in ("torch", "native")]
    compile_program(blueprint.check(spec), "native", lambda _, x: made.append(listing(x)))
    shown = [text.splitlines() for language, text in blocks if language in ("text", "c", "py")]
    assert len(shown) == 6
    for lines in shown:
        assert any(all(line in text for line in lines) for text in made), lines
