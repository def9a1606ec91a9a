"""A model as a calculator for ASE, the Atomic Simulation Environment."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

try:
    from ase import Atoms
    from ase.calculators import calculator as ase_calculator
    from ase.stress import full_3x3_to_voigt_6_stress
except ModuleNotFoundError as error:
    advice = "blueprint.atoms needs ASE: pip install 'gdl-blueprint[atoms]'"
    raise ModuleNotFoundError(advice, name=error.name) from None


class Calculator(ase_calculator.Calculator):
    """For a model with the inputs `z` and `pos`, and the outputs `energy`, `force` and perhaps
    `stress`. z is the atomic number, and the units are eV and Å."""

    implemented_properties = ["energy", "free_energy", "forces", "stress"]  # noqa: RUF012

    def __init__(self, model: nn.Module, **options: Any) -> None:
        super().__init__(**options)
        self.model = model
        # `torch.compile` wraps a model in one that takes any arguments.
        forward = getattr(model, "_orig_mod", model).forward
        self.arguments = inspect.signature(forward).parameters
        if not {"z", "pos"} <= self.arguments.keys():
            found = ", ".join(self.arguments)
            raise ValueError(f"a calculator's model needs the inputs z and pos, but has {found}")

    def _inputs(self, atoms: Atoms) -> dict[str, torch.Tensor]:
        like = next(self.model.parameters(), torch.empty(0, dtype=torch.float64))
        if atoms.pbc.any() and "cell" not in self.arguments:
            raise ValueError(
                "these atoms are periodic, but the model would miss their images."
                " Add `lattice` to its symmetries, or set pbc to False"
            )
        inputs = {"z": torch.tensor(atoms.numbers), "pos": torch.tensor(atoms.positions).to(like)}
        if "mask" in self.arguments:  # a set has an axis for the batch
            inputs = {name: x[None] for name, x in inputs.items()}
        if "cell" in self.arguments:
            inputs |= {
                "cell": torch.tensor(atoms.cell.array).to(like),
                "pbc": torch.tensor(atoms.pbc),
            }
        return {name: x.to(like.device) for name, x in inputs.items()}

    def _outputs(self, atoms: Atoms) -> dict[str, torch.Tensor]:
        modes = {layer: layer.training for layer in self.model.modules()}
        try:
            with torch.no_grad():
                outputs = self.model.eval()(**self._inputs(atoms))
        finally:
            for layer, mode in modes.items():
                layer.training = mode
        named = outputs._asdict() if hasattr(outputs, "_asdict") else outputs
        if not isinstance(named, dict) or not {"energy", "force"} <= named.keys():
            raise ValueError("a calculator's model needs the outputs `energy` and `force`")
        return named

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] = ("energy",),
        system_changes: Sequence[str] = ase_calculator.all_changes,
    ) -> None:
        super().calculate(atoms, properties, system_changes)
        assert self.atoms is not None
        outputs = {name: x.cpu().double().numpy() for name, x in self._outputs(self.atoms).items()}
        energy, forces = outputs["energy"].item(), outputs["force"].reshape(len(self.atoms), 3)
        self.results = {"energy": energy, "free_energy": energy, "forces": forces}
        if "stress" in outputs:
            self.results["stress"] = full_3x3_to_voigt_6_stress(outputs["stress"].reshape(3, 3))
