"""Load the pretrained SevenNet-0 into a spec, hold it to the original, and simulate with it.

It needs its makers' package: pip install sevenn
"""

import argparse
import math
import statistics
import time
from pathlib import Path

import ase.build
import numpy as np
import torch
from ase import units
from ase.filters import FrechetCellFilter
from ase.md import VelocityVerlet
from ase.optimize import BFGS
from common import positive
from torch import Tensor, nn

import blueprint
from blueprint.atoms import Calculator

BLOCKS = ["blocks.0", "blocks.1", "blocks.2", "blocks.3", "last"]
LINEAR_MAPS = {
    "up": "self_interaction_1",
    "down": "self_interaction_2",
    "own": "self_connection_intro",
}
PARTS = ("scalar", "vector", "irrep2")


def as_matrix(flat: Tensor, inputs: int) -> Tensor:
    """e3nn stores a matrix with its inputs first, and divides by their square root as it runs."""
    return flat.view(inputs, -1).T / math.sqrt(inputs)


def by_element(table: Tensor, rows: dict[int, int]) -> Tensor:
    """With a row for each atomic number. An element that the model doesn't know gives NaN."""
    result = torch.full((119, table.shape[1]), torch.nan)
    result[list(rows)] = table[list(rows.values())]
    return result


def converted(original) -> nn.Module:
    from e3nn.math import normalize2mom

    params = {"gain": normalize2mom(torch.nn.functional.silu).cst}
    model = blueprint.build(Path(__file__).with_suffix(".yaml"), params)
    theirs, shapes = (
        original.model.state_dict(),
        {k: x.shape for k, x in model.state_dict().items()},
    )
    hidden = as_matrix(theirs["reduce_input_to_hidden.linear.weight"], 128)
    embedding = as_matrix(theirs["onehot_to_feature_x.linear.weight"], len(original.type_map))
    ours = {
        "waves.weight": theirs["edge_embedding.basis_function.coeffs"],
        "embedding.weight": by_element(embedding.T, original.type_map),
        "readout.weight": as_matrix(theirs["reduce_hidden_to_energy.linear.weight"], 64) @ hidden,
    }
    for name in ("scale", "shift"):
        column = theirs[f"rescale_atomic_energy.{name}"][:, None]
        ours[f"{name}.weight"] = by_element(column, original.type_map)
    for number, block in enumerate(BLOCKS):
        for layer in range(3):
            weight = theirs[f"{number}_convolution.weight_nn.layer{layer}.weight"]
            ours[f"{block}.radial.{layer}.weight"] = as_matrix(weight, len(weight))
        for name, source in LINEAR_MAPS.items():
            keys = [key for part in PARTS if (key := f"{block}.{name}.{part}.weight") in shapes]
            flat = theirs[f"{number}_{source}.linear.weight"]
            if name == "down":
                flat = flat / theirs[f"{number}_convolution.denominator"]
            for key, own in zip(keys, flat.split([shapes[x].numel() for x in keys]), strict=True):
                ours[key] = as_matrix(own, shapes[key][1])
    model.load_state_dict(ours)
    return model


def crystals() -> dict[str, ase.Atoms]:
    found = {
        "Si": ase.build.bulk("Si", cubic=True).repeat(3),
        "NaCl": ase.build.bulk("NaCl", "rocksalt", a=5.64).repeat(3),
        "GaAs": ase.build.bulk("GaAs", "zincblende", a=5.65).repeat(2),
        "Ti": ase.build.bulk("Ti").repeat(3),
    }
    for atoms in found.values():
        atoms.rattle(0.05, seed=0)
    return found


def compare(calculators: list) -> None:
    print("| crystal | atoms | energy, eV an atom | forces, eV/Å | stress, eV/Å³ | speed |")
    print("|---|---|---|---|---|---|")
    for name, atoms in crystals().items():
        seconds: list[list[float]] = [[], []]
        for _ in range(5):
            for calculator, own in zip(calculators, seconds, strict=True):
                start = time.perf_counter()
                calculator.calculate(atoms)
                own.append(time.perf_counter() - start)
        ours, theirs = (calculator.results for calculator in calculators)
        gaps = [np.abs(ours[key] - theirs[key]).max() for key in ("energy", "forces", "stress")]
        gaps[0] /= len(atoms)
        speed = statistics.median(seconds[1]) / statistics.median(seconds[0])
        print(f"| {name} | {len(atoms)} | {' | '.join(f'{x:.0e}' for x in gaps)} | {speed:.1f}x |")


def simulate(calculator: Calculator, steps: int) -> None:
    atoms = ase.build.bulk("Si", a=5.2, cubic=True)
    atoms.calc = calculator
    BFGS(FrechetCellFilter(atoms), logfile=None).run(fmax=1e-3)
    print(f"Silicon relaxes from a side of 5.2 Å to {atoms.cell.lengths().mean():.3f} Å.")

    atoms = atoms.repeat(2)
    atoms.calc = calculator
    spread = np.sqrt(600 * units.kB * atoms.get_masses())[:, None]
    atoms.set_momenta(spread * np.random.default_rng(0).normal(size=(len(atoms), 3)))
    dynamics, energies = VelocityVerlet(atoms, 1 * units.fs), []
    dynamics.attach(lambda: energies.append([atoms.get_total_energy(), atoms.get_kinetic_energy()]))
    dynamics.run(steps)
    total, kinetic = 1000 * np.ptp(energies, axis=0) / len(atoms)
    print(f"In {steps} fs the kinetic energy varies by {kinetic:.1f} meV an atom,", end=" ")
    print(f"and the total by {total:.3f}.")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=positive, default=300, help="of dynamics, each 1 fs")
    options = parser.parse_args(arguments)
    try:
        from sevenn.calculator import SevenNetCalculator
    except ModuleNotFoundError as error:
        parser.error(f"{error}: pip install sevenn")
    original = SevenNetCalculator("7net-0", device="cpu")
    calculator = Calculator(converted(original))
    compare([calculator, original])
    simulate(calculator, options.steps)


if __name__ == "__main__":
    main()
