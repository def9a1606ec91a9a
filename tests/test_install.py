"""An installed copy, away from the checkout, finds its grammar, templates and runtime."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support import ROOT

# Python starts with -S, so that the environment's own editable install plays no part.
SCRIPT = """
import site, sys
site.addsitedir(sys.argv[1])
import blueprint
from blueprint.cli import app
from blueprint.population.networks import shipped
assert blueprint.__file__.startswith(sys.argv[2]), blueprint.__file__
assert shipped("population_gcn").domain == "graph"
for command in ("--help", "new gcn", "check gcn.yaml", "compile gcn.yaml -o m.py --backend native",
                "verify gcn.yaml --examples 2", "new set_transformer",
                "check set_transformer.yaml"):
    assert not app(command.split(), standalone_mode=False), command
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_package_is_listed_for_installing():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]
    folders = {x.parent.relative_to(ROOT) for x in (ROOT / "blueprint").rglob("*.py")}
    packages = {".".join(folder.parts) for folder in folders}
    assert set(settings["packages"]) == packages | set(settings["package-dir"])


@pytest.mark.parametrize("origin", ["wheel", "clone", "editable"])
def test_installed_copy(origin, tmp_path):
    source, clone, site, work = (tmp_path / name for name in ("source", "clone", "site", "work"))
    for folder in ("blueprint", "grammar", "libraries", "specs"):
        skipped = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / folder, source / folder, symlinks=True, ignore=skipped)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], ["commit", "-m", "all"]):
        run("git", *author, *command, cwd=source)
    run("git", "clone", "-c", "core.symlinks=false", source, clone)  # as on Windows
    package = ["--editable", clone] if origin == "editable" else [clone]
    if origin == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", cwd=clone)  # by way of the sdist
        package = list((clone / "dist").glob("*.whl"))
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--no-compile", "--target", site]
    run(sys.executable, "-m", "pip", "install", *options, *package)
    home = clone if origin == "editable" else site
    if origin != "editable":
        shutil.rmtree(clone)
    work.mkdir()
    libraries = [str(site), *(x for x in sys.path if Path(x).name.endswith("-packages"))]
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(libraries)}
    run(sys.executable, "-S", "-c", SCRIPT, site, home, cwd=work, env=env)
    assert "class GCN" in (work / "m.py").read_text("utf-8")
    assert (home / "blueprint" / "py.typed").exists()
