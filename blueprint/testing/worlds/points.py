"""What sets, graphs and meshes share: nodes that may lie in space, and perhaps in a crystal."""

from __future__ import annotations

from blueprint.ir.declarations import Claim
from blueprint.testing.choices import Choices
from blueprint.testing.styles import Style
from blueprint.testing.worlds.base import Case, World
from blueprint.testing.worlds.cells import in_a_cell
from blueprint.testing.worlds.lattice import draw_lattice_change
from blueprint.testing.worlds.motions import LORENTZ_PARTS, draw_lorentz, draw_motion
from blueprint.testing.worlds.renumbering import renumbering_case
from blueprint.testing.worlds.sample import Sample
from blueprint.testing.worlds.shapes import Shape


class Points(World):
    def draws(self, style: Style) -> bool:
        return not style.elongated

    def filled(
        self,
        choices: Choices,
        size: tuple[int, ...],
        same_size_as: Sample | None = None,
        shape: Shape | None = None,
    ) -> Sample:
        sample = super().filled(choices, size, same_size_as, shape)
        return in_a_cell(choices, sample, self.bounds) if self.is_crystal else sample

    def case(self, choices: Choices, claim: Claim) -> Case:
        if claim.name == "permutation":
            return renumbering_case(self, choices)
        sample = self.sample(choices)
        if claim.name == "lattice":
            return sample, draw_lattice_change(choices, sample)
        if claim.name in LORENTZ_PARTS:
            return sample, draw_lorentz(choices, claim.name)
        return sample, draw_motion(choices, claim.name, self.dimension)
