"""A cache that is damaged, shared or can't be written costs time and nothing else."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import blueprint
from blueprint.runtime import native_cache
from blueprint.runtime.native_cache import kernel_folder, load_c
from tests.support import built, spec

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
