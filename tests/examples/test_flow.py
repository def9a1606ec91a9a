import flow
import torch


def test_the_solver_keeps_the_flow_free_of_divergence_and_loses_energy():
    u = flow.trajectories(2, 16)
    k = torch.fft.fftfreq(16, 1 / 16)
    spectrum = torch.fft.fft2(u, norm="forward")
    divergence = k[:, None] * spectrum[:, :, 0] + k * spectrum[:, :, 1]
    assert divergence.abs().max() < 1e-5
    assert (u.square().sum((2, 3, 4)).diff() < 0).all()


def test_flow_reports_each_model(tmp_path, capsys):
    flow.main(["--out", str(tmp_path), "--steps", "2", "--samples", "2", "--side", "8"])
    assert capsys.readouterr().out.count("2 samples: ") == 2
    assert (tmp_path / "flow.png").stat().st_size
