"""A cache that is damaged, shared or can't be written costs time and nothing else."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import blueprint
from blueprint.backends.c import probe
from blueprint.runtime.native import cache as native_cache
from blueprint.runtime.native.cache import c_command, cpu_features, kernel_folder, load_c
from tests.kernels.compilers import use_compiler
from tests.support import ROOT, built, spec

SOURCE = "int answer(void) { return 42; }"


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BLUEPRINT_CACHE", str(tmp_path / "cache"))


def test_a_kernel_is_compiled_once(monkeypatch):
    load_c(SOURCE)
    monkeypatch.delattr(native_cache, "compile_c")
    assert load_c(SOURCE).answer() == 42


@pytest.mark.parametrize("kept", [0, 2000])
def test_a_damaged_file_is_replaced(kept, tmp_path, monkeypatch):
    load_c(SOURCE)
    # A copy, as this process has the first file mapped.
    shutil.copytree(tmp_path / "cache", tmp_path / "copy")
    monkeypatch.setenv("BLUEPRINT_CACHE", str(tmp_path / "copy"))
    (file,) = kernel_folder().iterdir()
    file.write_bytes(file.read_bytes()[:kept])
    assert load_c(SOURCE).answer() == 42
    assert file.stat().st_size > kept


def test_a_cache_that_cannot_be_made(tmp_path):
    (tmp_path / "cache").write_text("a file")
    assert load_c(SOURCE).answer() == 42


def test_a_cache_that_others_can_write_to_is_left_alone():
    folder = kernel_folder()
    folder.chmod(0o777)
    assert load_c(SOURCE).answer() == 42
    assert list(folder.iterdir()) == []


def test_several_compilers_at_once():
    with ThreadPoolExecutor(4) as pool:
        assert [x.answer() for x in pool.map(load_c, [SOURCE] * 4)] == [42] * 4
    assert len(list(kernel_folder().iterdir())) == 1


def test_without_a_compiler_a_native_model_runs_in_torch(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    layer = spec([{"message": "sin(x_i * x_j + 0.123)", "aggregate": "sum"}])
    x, edge_index = torch.randn(3, 4).double(), torch.tensor([[0, 1], [2, 2]])
    with pytest.warns(UserWarning, match="no C compiler"):
        found = blueprint.build(layer, backend="native")(x, edge_index)
    torch.testing.assert_close(found, built(layer, "reference")(x, edge_index))


@pytest.mark.parametrize(
    "command",
    ["env gcc -DANSWER=7", "nice -n 1 gcc -D ANSWER=7", "gcc -O0 '-DANSWER=3 + 4'"],
)
def test_cc_may_hold_a_launcher_and_options(command, monkeypatch):
    monkeypatch.setenv("CC", command)
    assert load_c("int answer(void) { return ANSWER; }").answer() == 7


def test_other_options_compile_anew(monkeypatch):
    for answer in (1, 2):
        monkeypatch.setenv("CC", f"gcc -DANSWER={answer}")
        assert load_c("int answer(void) { return ANSWER; }").answer() == answer


@pytest.mark.parametrize("command", ["no-such-compiler -O1", "env no-such-compiler"])
def test_without_a_compiler_only_the_same_source_and_cpu_will_do(command, monkeypatch):
    load_c(SOURCE)
    monkeypatch.setenv("CC", command)
    assert load_c(SOURCE).answer() == 42
    with pytest.raises(OSError, match="no C compiler called no-such-compiler"):
        load_c(SOURCE + " ")
    monkeypatch.setattr(native_cache, "cpu_features", lambda: "another CPU")
    with pytest.raises(OSError, match="no C compiler"):
        load_c(SOURCE)


@pytest.mark.parametrize("installed", [["cc", "clang", "gcc"], ["cc", "clang"], ["cc"]])
def test_the_default_compiler_is_the_first_that_is_installed(installed, tmp_path, monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="no C compiler called gcc or clang or cc"):
        c_command()
    for name in installed:
        (tmp_path / name).touch(0o700)
    assert c_command() == ([str(tmp_path / installed[-1])], [])


@pytest.mark.parametrize(
    ("command", "is_available"),
    [
        ("clang", True),
        ("gcc -ffast-math", False),
        ("gcc -fassociative-math -fno-signed-zeros", False),  # it compiles, and rounds wrongly
    ],
)
def test_the_probe_needs_the_right_numbers(command, is_available, monkeypatch):
    use_compiler(command, monkeypatch)
    assert probe.available.__wrapped__() == is_available


def test_with_no_list_of_features_a_cpu_is_known_by_its_machine(monkeypatch):
    def no_file(name):
        raise FileNotFoundError(name)

    monkeypatch.setattr(native_cache, "open", no_file, raising=False)
    here = cpu_features.__wrapped__()
    monkeypatch.setattr(native_cache.platform, "node", lambda: "another machine")
    assert cpu_features.__wrapped__() != here


TRAIN = """
import sys, torch, blueprint
model = blueprint.build("specs/gat.yaml", backend=sys.argv[1])
model(torch.ones(3, 16), torch.tensor([[0, 1], [1, 2]])).sum().backward()
print("/kernels-" in open("/proc/self/maps").read())
"""


def test_auto_uses_a_warm_cache_on_a_machine_with_no_compiler(tmp_path):
    def loads_kernels(backend, **variables):
        command, env = [sys.executable, "-c", TRAIN, backend], os.environ | variables
        return subprocess.check_output(command, cwd=ROOT, env=env, text=True).strip() == "True"

    assert not loads_kernels("auto", PATH=str(tmp_path), CC="")
    assert loads_kernels("native")
    assert loads_kernels("auto", PATH=str(tmp_path), CC="")
