"""Forces on ethanol (revised MD17): PaiNN beside a model of like size that reads coordinates."""

import math
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from common import SPECS, positive, read_arrays, save, usual_options
from matplotlib.figure import Figure
from rich.progress import track

import blueprint

FILE = "rmd17_ethanol.npz"
# The spec, its params and its highest learning rate.
MODELS = {
    "PaiNN": ("painn.yaml", {"width": 48, "depth": 3, "bases": 20}, 4e-3),
    "raw coordinates": ("coordinate_network.yaml", {"width": 64, "depth": 3}, 1e-3),
}
VALIDATION_SHARE = 0.05
ENERGY_WEIGHT = 0.05


@dataclass
class Frames:
    """Conformations of one molecule, in Å and eV."""

    z: torch.Tensor
    pos: torch.Tensor
    energy: torch.Tensor
    forces: torch.Tensor

    def __len__(self) -> int:
        return len(self.pos)

    def __getitem__(self, chosen) -> "Frames":
        return Frames(self.z, self.pos[chosen], self.energy[chosen], self.forces[chosen])

    def errors(self, model) -> tuple[torch.Tensor, torch.Tensor]:
        batch = torch.arange(len(self)).repeat_interleave(len(self.z))
        energy, forces = model(self.z.repeat(len(self)), self.pos.flatten(0, 1), batch=batch)
        return energy - self.energy, forces - self.forces.flatten(0, 1)


def load(folder: Path) -> tuple[Frames, Frames]:
    names = [f"{part}_{key}" for part in ("train", "test") for key in ("pos", "energy", "forces")]
    z, *arrays = read_arrays(folder / FILE, "z", *names)
    # Near -4,209 eV, float32 would round the energies to 0.5 meV.
    offset = arrays[1].mean()
    train, test = (
        Frames(z, pos.float(), (energy - offset).float(), forces.float())
        for pos, energy, forces in (arrays[:3], arrays[3:])
    )
    return train, test


@torch.no_grad()
def mean_errors(model, frames: Frames) -> tuple[float, float]:
    """The mean absolute error of energies in meV, and of force components in meV/Å."""
    parts = [frames[chosen].errors(model.eval()) for chosen in torch.arange(len(frames)).split(100)]
    energy, forces = (1000 * torch.cat(x).abs().mean().item() for x in zip(*parts, strict=True))
    return energy, forces


def fit(model, train: Frames, validation: Frames, rate: float, options, name: str) -> list[float]:
    """Trains the model, and gives its validation force error after each epoch."""
    optimiser = torch.optim.Adam(model.parameters(), fused=True)
    steps = options.epochs * math.ceil(len(train) / options.batch_size)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, steps, pct_start=0.1)
    curve = []
    for _ in track(range(options.epochs), name, transient=True):
        model.train()
        for chosen in torch.randperm(len(train)).split(options.batch_size):
            energy, forces = train[chosen].errors(model)
            loss = forces.norm(dim=1).mean() + ENERGY_WEIGHT * energy.abs().mean()
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
            optimiser.step()
            schedule.step()
        curve.append(mean_errors(model, validation)[1])
    return curve


def plot(curves: dict[str, list[float]], path: Path) -> None:
    figure = Figure(figsize=(6.5, 4), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        axes.semilogy(range(1, len(curve) + 1), curve, label=name)
    axes.set(xlabel="epoch", ylabel="validation force MAE, meV/Å", title="Ethanol, revised MD17")
    axes.grid(which="both", alpha=0.3)
    axes.legend()
    save(figure, path)


def main(arguments: list[str] | None = None) -> None:
    parser = usual_options(__doc__, f"the folder that holds {FILE}", epochs=60)
    parser.add_argument("--batch-size", type=positive, default=10, help="frames in a step")
    options = parser.parse_args(arguments)
    frames, test = load(options.data)

    torch.manual_seed(options.seed)
    order, held_out = torch.randperm(len(frames)), math.ceil(VALIDATION_SHARE * len(frames))
    train, validation = frames[order[held_out:]], frames[order[:held_out]]
    curves, rows = {}, []
    for name, (file, params, rate) in MODELS.items():
        start = time.perf_counter()
        model = blueprint.build(SPECS / file, params | {"elements": int(frames.z.max()) + 1})
        curves[name] = fit(model, train, validation, rate, options, name)
        energy, forces = mean_errors(model, test)
        size, seconds = sum(x.numel() for x in model.parameters()), time.perf_counter() - start
        rows.append(f"| {name} | {size:,} | {forces:.1f} | {energy:.1f} | {seconds:.0f} |")
    print("| model | parameters | test force MAE, meV/Å | test energy MAE, meV | seconds |")
    print("|---|---|---|---|---|", *rows, sep="\n")
    plot(curves, options.out / "forces.png")


if __name__ == "__main__":
    main()
