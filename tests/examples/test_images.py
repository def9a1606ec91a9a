from importlib import import_module

import numpy as np
import pytest


@pytest.fixture
def run(tmp_path):
    def run(name, *options):
        folders = ["--data", str(tmp_path), "--out", str(tmp_path)]
        import_module(name).main([*folders, "--epochs", "1", *options])

    return run


def noise(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


def test_digits_scores_the_same_turned_under_a_point_group(run, tmp_path, capsys):
    for name in ("mnist_5k", "mnist_t10k"):
        np.savez(tmp_path / name, x=noise(10, 8, 8), y=np.arange(10))
    run("digits")
    lines = [x for x in capsys.readouterr().out.splitlines() if x.startswith("C")]
    assert len(lines) == 2
    assert all(x.split(" 0°: ")[1].split(",")[0] == x.split("90°: ")[1] for x in lines)
    assert (tmp_path / "digits.png").stat().st_size


def test_retina_reports_each_model(run, tmp_path, capsys):
    split = {"images": noise(50, 4, 4, 3), "labels": np.arange(50)[:, None] % 5}
    arrays = {f"{name}_{key}": x for name in ("train", "val", "test") for key, x in split.items()}
    np.savez(tmp_path / "retinamnist", **arrays)
    run("retina", "--models", "CNN", "ViT", "SVM")
    assert capsys.readouterr().out.count("grades AUC") == 3
    assert (tmp_path / "retina.png").stat().st_size


@pytest.mark.parametrize(("name", "file"), [("digits", "mnist_5k"), ("retina", "retinamnist")])
def test_a_missing_file_is_named(run, name, file):
    with pytest.raises(SystemExit, match=file):
        run(name)
