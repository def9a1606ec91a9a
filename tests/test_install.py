"""An installed copy, away from the checkout, finds its grammar, templates and runtime."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT

SCRIPT = """
import blueprint, sys
from blueprint.cli import app
assert blueprint.__file__.startswith(sys.argv[1]), blueprint.__file__
for command in ("new gcn", "check gcn.yaml", "compile gcn.yaml -o m.py --backend native",
                "verify gcn.yaml --examples 2"):
    assert not app(command.split(), standalone_mode=False), command
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_copy(origin, tmp_path):
    source, site, work = tmp_path / "source", tmp_path / "site", tmp_path / "work"
    for folder in ("blueprint", "grammar", "specs"):
        skipped = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / folder, source / folder, symlinks=True, ignore=skipped)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    if origin == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", cwd=source)
        package = next((source / "dist").glob("*.whl"))
    else:
        author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        for command in (["init"], ["add", "."], ["commit", "-m", "all"]):
            run("git", *author, *command, cwd=source)
        package = f"git+{source.as_uri()}"
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--no-compile", "--target", site]
    run(sys.executable, "-m", "pip", "install", *options, package)
    shutil.rmtree(source)
    work.mkdir()
    run(sys.executable, "-c", SCRIPT, site, cwd=work, env={**os.environ, "PYTHONPATH": str(site)})
    assert "class GCN" in (work / "m.py").read_text("utf-8")
    assert (site / "blueprint" / "py.typed").exists()
