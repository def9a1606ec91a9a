import numpy as np
import pytest
import torch
import vowels


def test_trains_both_models_and_plots_them(tmp_path, capsys):
    made_up = {
        "x": np.random.default_rng(0).normal(size=(6, 4, 3)),
        "length": np.array([4, 3, 2, 4, 1, 3]),
        "y": np.arange(6) % 2,
    }
    arrays = {f"{part}_{key}": x for part in ("train", "test") for key, x in made_up.items()}
    np.savez(tmp_path / "japanese_vowels.npz", **arrays)
    vowels.main(["--data", str(tmp_path), "--out", str(tmp_path), "--epochs", "1", "--seeds", "1"])
    assert capsys.readouterr().out.count("%") == 2 * len(vowels.STRETCHES)
    assert (tmp_path / "vowels.png").stat().st_size


def test_stretching_interpolates_and_keeps_every_step():
    ramp = torch.arange(5.0).view(1, 5, 1)
    data = vowels.Recordings(ramp, torch.ones(1, 5, dtype=torch.bool), torch.zeros(1))
    x = vowels.stretched(data, 8, seed=0).x.flatten()
    assert len(x) > 5 and (x.diff() > 0).all() and torch.isin(ramp, x).all()


def test_names_a_missing_file(tmp_path):
    with pytest.raises(SystemExit, match="japanese_vowels"):
        vowels.main(["--data", str(tmp_path), "--out", str(tmp_path)])
