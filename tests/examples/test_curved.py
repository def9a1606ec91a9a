import numpy as np
import pytest
import shrec
import spherical_digits
import torch
import trimesh

from tests.domains.surfaces import blob


def test_spherical_digits(tmp_path, capsys):
    random = np.random.default_rng(0)
    for name in ("mnist_5k", "mnist_t10k"):
        x = random.integers(256, size=(4, 28, 28), dtype=np.uint8)
        np.savez(tmp_path / name, x=x, y=np.arange(4))
    folders = ["--data", str(tmp_path), "--out", str(tmp_path)]
    spherical_digits.main([*folders, "--epochs", "1", "--bandwidth", "3"])
    assert capsys.readouterr().out.count("rotated") == 2
    assert (tmp_path / "spherical_digits.png").is_file()


def test_a_digit_keeps_its_ink_when_it_turns():
    image = torch.zeros(1, 1, 28, 28)
    image[..., 6:22, 10:18] = 1
    rings = ((torch.arange(48) + 0.5) * torch.pi / 48).sin()[:, None]
    before, after = spherical_digits.upright(image), spherical_digits.rotated(image, 0)
    assert float((after * rings).sum()) == pytest.approx(float((before * rings).sum()), rel=0.03)
    assert (after - before).abs().max() > 0.9


def test_shrec(tmp_path, capsys):
    for seed, folder in enumerate(["a/train", "a/test", "b/train", "b/test"]):
        pos, face = blob(seed=seed).values()
        (tmp_path / folder).mkdir(parents=True)
        trimesh.Trimesh(pos, face.T).export(tmp_path / folder / "mesh.obj")
    shrec.main(["--data", str(tmp_path), "--out", str(tmp_path), "--epochs", "1"])
    assert "2 of 2 predictions are the same" in capsys.readouterr().out
    assert (tmp_path / "shrec.png").is_file()


@pytest.mark.parametrize("example", [shrec, spherical_digits])
def test_a_folder_without_the_data_is_named(example, tmp_path):
    with pytest.raises(SystemExit, match=tmp_path.name):
        example.main(["--data", str(tmp_path), "--out", str(tmp_path)])
