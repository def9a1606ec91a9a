"""Train MACE on the energies and forces of a crystal, silicon, or of a molecule, acetylacetone."""

import math
import sys
from pathlib import Path
from typing import NamedTuple

import ase.io
import numpy as np
import torch
from common import SPECS, fit_by_validation, plot_fit, positive, save, usual_options
from torch import Tensor

import blueprint

VALIDATION_SHARE = 0.05


class System(NamedTuple):
    train: str
    test: str
    params: dict[str, float]
    epochs: int
    batch_size: int
    rate: float = 0.01
    weight_decay: float = 0


SYSTEMS = {
    "silicon": System(
        "mlearn_Si_train.extxyz.gz",
        "mlearn_Si_test.extxyz.gz",
        {"width": 32, "hidden": 32},
        epochs=60,
        batch_size=1,
    ),
    "acetylacetone": System(
        "acac_train_300K.extxyz.gz",
        "acac_test_MD_300K.extxyz.gz",
        # A small radial network is smoother, and so errs less at distances that are rare.
        {"width": 64, "angular": 2, "hidden": 16, "cutoff": 6.0, "neighbours": 6},
        epochs=340,
        batch_size=5,
        rate=0.007,
        weight_decay=0.02,
    ),
}


def read_frames(path: Path) -> list[ase.Atoms]:
    try:
        frames = ase.io.read(path, ":")
        for atoms in frames:
            atoms.get_potential_energy(), atoms.get_forces()
    except (OSError, ValueError, RuntimeError, ase.io.formats.UnknownFileTypeError) as error:
        sys.exit(f"{path} must hold frames with their energies and forces: {error}")
    return frames


class Frames:
    """As tensors. Energies are counted from `offset` for each atom, which float32 would blur."""

    def __init__(self, frames: list[ase.Atoms], offset: float) -> None:
        self.given = [
            (x.numbers, x.positions, x.cell.array[None], x.pbc[None], x.get_forces())
            for x in frames
        ]
        self.sizes = torch.tensor([len(x) for x in frames])
        self.energy = torch.tensor([x.get_potential_energy() - offset * len(x) for x in frames])

    def predicted(self, model, chosen: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The error of the energy for each atom, the predicted forces and the true ones."""
        columns = zip(*(self.given[n] for n in chosen), strict=True)
        z, pos, cell, pbc, forces = (torch.from_numpy(np.concatenate(x)) for x in columns)
        batch = torch.repeat_interleave(self.sizes[chosen])
        found = model(z, pos.float(), batch, len(chosen), cell.float(), pbc)
        return (
            (found.energy - self.energy[chosen]) / self.sizes[chosen],
            found.force,
            forces.float(),
        )

    @torch.no_grad()
    def all_predicted(self, model) -> list[Tensor]:
        parts = [self.predicted(model, x) for x in torch.arange(len(self.sizes)).split(50)]
        return [torch.cat(x) for x in zip(*parts, strict=True)]


def main(arguments: list[str] | None = None) -> None:
    parser = usual_options(__doc__, "the folder that holds the system's files", epochs=None)
    parser.add_argument("system", choices=SYSTEMS)
    parser.add_argument("--rate", type=float, help="the highest learning rate")
    parser.add_argument("--width", type=positive, help="channels of each degree")
    options = parser.parse_args(arguments)
    system = SYSTEMS[options.system]
    options.epochs, options.batch_size = options.epochs or system.epochs, system.batch_size
    options.rate = options.rate or system.rate
    frames, tested = (read_frames(options.data / name) for name in (system.train, system.test))

    torch.manual_seed(options.seed)
    frames = [frames[n] for n in torch.randperm(len(frames))]
    held_out = math.ceil(VALIDATION_SHARE * len(frames))
    offset = float(np.mean([x.get_potential_energy() / len(x) for x in frames[held_out:]]))
    train, validation, test = (
        Frames(x, offset) for x in (frames[held_out:], frames[:held_out], tested)
    )

    spec = blueprint.Spec.from_file(SPECS / "mace.yaml")
    del spec.outputs["stress"], spec.layers[-1].update["stress"]
    elements = 1 + max(int(x.numbers.max()) for x in (*frames, *tested))
    chosen_width = {"width": options.width} if options.width else {}
    model = blueprint.build(spec, {"elements": elements, **system.params, **chosen_width})

    def loss_of(chosen: Tensor) -> Tensor:
        energy_error, forces, true = train.predicted(model, chosen)
        return (forces - true).norm(dim=1).mean() + energy_error.abs().mean()

    def validation_error() -> float:
        _, forces, true = validation.all_predicted(model)
        return float((forces - true).square().mean().sqrt())

    errors = fit_by_validation(
        model, loss_of, len(train.sizes), validation_error, options, system.weight_decay
    )
    energy_error, forces, true = test.all_predicted(model)
    print(f"Validation forces: RMSE {1000 * min(errors):.1f} meV/Å.")
    print(f"Test energies: MAE {1000 * energy_error.abs().mean():.2f} meV an atom.")
    mean, square = (forces - true).abs().mean(), (forces - true).square().mean()
    print(f"Test forces: MAE {1000 * mean:.1f} meV/Å, RMSE {1000 * square.sqrt():.1f} meV/Å.")
    figure = plot_fit(errors, true, forces, "eV/Å", f"Forces on {options.system}")
    save(figure, options.out / f"{options.system}.png")


if __name__ == "__main__":
    main()
