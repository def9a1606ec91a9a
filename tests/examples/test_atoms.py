import ase.build
import ase.io
import numpy as np
import polarizability
import potentials
import pytest
from ase.calculators.emt import EMT


def write_frames(path):
    frames = [ase.build.bulk("Al") for _ in range(4)]
    for seed, atoms in enumerate(frames):
        atoms *= (2, 1, 1)
        atoms.rattle(0.1, seed=seed)
        atoms.calc = EMT()
        atoms.get_forces()
    ase.io.write(path, frames)


def test_trains_a_potential_and_plots_it(tmp_path, capsys, monkeypatch):
    small = potentials.System("a.extxyz", "a.extxyz", {"angular": 1, "order": 2, "degree": 0}, 2, 2)
    monkeypatch.setitem(potentials.SYSTEMS, "silicon", small)
    write_frames(tmp_path / "a.extxyz")
    potentials.main(["silicon", "--data", str(tmp_path), "--out", str(tmp_path), "--width", "2"])
    assert "Test forces: MAE" in capsys.readouterr().out
    assert (tmp_path / "silicon.png").stat().st_size


def test_names_frames_that_have_no_forces(tmp_path):
    ase.io.write(tmp_path / "a.extxyz", ase.build.bulk("Al"))
    with pytest.raises(SystemExit, match=r"a\.extxyz must hold"):
        potentials.read_frames(tmp_path / "a.extxyz")


def test_learns_a_polarizability(tmp_path, capsys):
    draw = np.random.default_rng(0).normal
    arrays = {
        "z": np.ones((10, 3), "int8"),
        "pos": draw(size=(10, 3, 3)),
        "alpha": draw(size=(10, 3, 3)),
    }
    np.savez(tmp_path / polarizability.FILE, **arrays)
    polarizability.main(["--data", str(tmp_path), "--out", str(tmp_path), "--epochs", "2"])
    assert "of the spread" in capsys.readouterr().out
