"""A U-Net learns to step a two-dimensional flow: under D4, and as a plain CNN of equal cost."""

import argparse
import math
from pathlib import Path

import torch
import torch.nn.functional as F
from common import positive, save, usual_options
from images import claiming
from matplotlib.figure import Figure
from rich.progress import track
from torch import Tensor, nn

import blueprint

# A regular field has 8 channels, so the two run the same convolutions.
MODELS = {"D4": (["translation(4)", "D4"], 4), "plain": ("translation(4)", 32)}
VISCOSITY, STEP, SUBSTEPS = 0.006, 0.2, 8
FRAMES = 16  # steps in a trajectory, after its first frame
TEST_TRAJECTORIES = 16
NOISE = 0.02  # on training inputs, so that a model learns to damp the errors that it will make


def trajectories(count: int, side: int) -> Tensor:
    """[trajectory, frame, 2, side, side]: decaying turbulence on a torus, from random eddies.

    The solver is pseudo-spectral, in the vorticity, with Runge-Kutta steps of the fourth order.
    """
    frequencies = torch.fft.fftfreq(side, 1 / side), torch.fft.rfftfreq(side, 1 / side)
    k = torch.stack(torch.meshgrid(frequencies, indexing="ij"))
    squares, unaliased = k.square().sum(0), k.abs().amax(0) < side / 3

    def on_cells(spectrum: Tensor) -> Tensor:
        return torch.fft.irfft2(spectrum, (side, side))

    def velocity(vorticity: Tensor) -> Tensor:
        return on_cells(1j * torch.stack([k[1], -k[0]]) * vorticity / squares.clamp(min=1))

    def change(vorticity: Tensor) -> Tensor:
        carried = (velocity(vorticity) * on_cells(1j * k * vorticity)).sum(1, keepdim=True)
        return -torch.fft.rfft2(carried) * unaliased - VISCOSITY * squares * vorticity

    w = torch.fft.rfft2(torch.randn(count, 1, side, side)) * squares * torch.exp(-squares / 9)
    w = w * unaliased / (2 * velocity(w * unaliased).std((1, 2, 3), keepdim=True))
    frames, dt = [velocity(w)], STEP / SUBSTEPS
    for _ in range(FRAMES):
        for _ in range(SUBSTEPS):
            a = change(w)
            b = change(w + dt / 2 * a)
            c = change(w + dt / 2 * b)
            w = w + dt / 6 * (a + 2 * b + 2 * c + change(w + dt * c))
        frames.append(velocity(w))
    return torch.stack(frames, 1)


def trained(name: str, before: Tensor, after: Tensor, options: argparse.Namespace) -> nn.Module:
    symmetry, width = MODELS[name]
    torch.manual_seed(options.seed)
    model = blueprint.build(claiming("flow_unet", symmetry), {"width": width})
    optimiser = torch.optim.Adam(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, options.rate, options.steps)
    for _ in track(range(options.steps), f"{name}, {len(before)} samples", transient=True):
        batch = torch.randint(len(before), (4,))
        optimiser.zero_grad()
        given = before[batch] + NOISE * torch.randn_like(before[batch])
        F.mse_loss(model(given), after[batch]).sqrt().backward()
        optimiser.step()
        schedule.step()
    return model.eval()


@torch.no_grad()
def rollout(model: nn.Module, first: Tensor) -> Tensor:
    frames = [first]
    for _ in range(FRAMES):
        frames.append(model(frames[-1]))
    return torch.stack(frames, 1)


def errors_by_frame(found: Tensor, true: Tensor) -> Tensor:
    axes = (0, 2, 3, 4)
    return ((found - true).square().sum(axes) / true.square().sum(axes)).sqrt()


def vorticity_of(u: Tensor) -> Tensor:
    return u[1].roll(-1, 0) - u[1].roll(1, 0) - u[0].roll(-1, 1) + u[0].roll(1, 1)


def plot(errors: dict[str, dict[int, Tensor]], last: dict[str, Tensor], path: Path) -> None:
    figure = Figure(figsize=(10, 7), layout="constrained")
    top, bottom = figure.subfigures(2, 1)
    by_step, by_samples = top.subplots(1, 2)
    for name, own in errors.items():
        by_step.plot(own[max(own)].numpy(), marker=".", label=name)
        by_samples.semilogx(list(own), [float(x[-1]) for x in own.values()], marker="o", label=name)
    by_step.set(xlabel="steps", ylabel="relative error", title=f"with {max(own)} samples")
    by_samples.set_xticks(list(own), map(str, own))
    by_samples.minorticks_off()
    by_samples.set(xlabel="training samples", title=f"after {FRAMES} steps")
    by_step.legend()
    largest = float(vorticity_of(last["solver"]).abs().max())
    bottom.suptitle(f"vorticity after {FRAMES} steps")
    for axes, (name, u) in zip(bottom.subplots(1, len(last)), last.items(), strict=True):
        axes.imshow(vorticity_of(u).numpy(), cmap="RdBu_r", vmin=-largest, vmax=largest)
        axes.set(title=name, xticks=[], yticks=[])
    save(figure, path)


def main(arguments: list[str] | None = None) -> None:
    parser = usual_options(__doc__, None, None)
    parser.add_argument("--steps", type=positive, default=1000, help="of training, for each model")
    parser.add_argument("--rate", type=float, default=0.003, help="the highest learning rate")
    parser.add_argument("--samples", type=positive, nargs="+", default=[4, 16, 64, 256])
    parser.add_argument("--side", type=int, choices=range(8, 129, 4), default=32, metavar="SIDE")
    options = parser.parse_args(arguments)

    torch.manual_seed(options.seed)
    test = trajectories(TEST_TRAJECTORIES, options.side)
    # Each sample is one step of a trajectory of its own, and the first ones already vary in age.
    training = trajectories(max(options.samples), options.side)
    rows = torch.arange(len(training))
    frames = rows * 7 % FRAMES
    before, after = training[rows, frames], training[rows, frames + 1]
    errors: dict[str, dict[int, Tensor]] = {name: {} for name in MODELS}
    last = {"solver": test[0, -1]}
    print(f"If nothing moved: {errors_by_frame(test[:, :1], test)[-1]:.3f} after {FRAMES} steps")
    for count in sorted(options.samples):
        for name, own in errors.items():
            found = rollout(trained(name, before[:count], after[:count], options), test[:, 0])
            own[count], last[name] = errors_by_frame(found, test), found[0, -1]
            first, final = own[count][1], own[count][-1].nan_to_num(math.inf)
            print(f"{name}, {count} samples: {first:.4f} after 1 step, {final:.3f} after {FRAMES}")
    plot(errors, last, options.out / "flow.png")


if __name__ == "__main__":
    main()
