import forces
import numpy as np
import pytest


def test_trains_both_models_and_plots_them(tmp_path, capsys):
    random, arrays = np.random.default_rng(0), {"z": np.array([8, 1, 1])}
    for part in ("train", "test"):
        arrays[f"{part}_pos"], arrays[f"{part}_forces"] = random.normal(size=(2, 8, 3, 3))
        arrays[f"{part}_energy"] = random.normal(-4209, size=8)
    np.savez(tmp_path / forces.FILE, **arrays)
    forces.main(["--data", str(tmp_path), "--out", str(tmp_path), "--epochs", "2"])
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines() if " | " in line]
    assert [row[0] for row in rows[1:]] == ["| PaiNN", "| raw coordinates"]
    assert all(np.isfinite(float(row[2])) for row in rows[1:])
    assert (tmp_path / "forces.png").stat().st_size


def test_names_a_missing_file(tmp_path):
    with pytest.raises(SystemExit, match=forces.FILE):
        forces.main(["--data", str(tmp_path), "--out", str(tmp_path)])
