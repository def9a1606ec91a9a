"""Random cells of crystals, with a sample's atoms placed in and around them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace

import torch
from torch import Tensor

from blueprint.frontend.diagnostics import Source, Span
from blueprint.ir.declarations import OWN, Field
from blueprint.testing.choices import Choices
from blueprint.testing.worlds.bounds import Bounds
from blueprint.testing.worlds.motions import draw_rotation
from blueprint.testing.worlds.sample import Sample
from blueprint.testing.worlds.shapes import SPACING

_NOWHERE = Span(Source("", ""), 0, 0)
CELL = Field("cell", "cell", None, "sample", _NOWHERE)
PBC = Field("pbc", "flags", None, "sample", _NOWHERE)


def atoms_of(sample: Sample) -> dict[Field, Tensor]:
    """The positions that lie on nodes. One per edge or per sample is no atom's."""
    sets = (OWN, *sample.sets)
    return {f: x for f, x in sample.tensors.items() if f.kind == "position" and f.per in sets}


def _periodic_axes(choices: Choices, atoms: Iterable[Tensor], bounds: Bounds) -> Tensor:
    counts = (3, 0, 1, 2, 3, 2, 3, 3)
    if any(len(x) == 1 for x in atoms):
        # Only a lone atom without images leaves `knn` with no neighbour.
        counts = (0, 3, 1, 2, 3, 0, 0, 0)
    count = 3 if bounds.always_periodic else choices.pick_or(counts, if_large=3)
    return (torch.arange(3) < count).roll(choices.integer(0, 2))


def _box(choices: Choices, atoms: int, cutoff: float) -> Tensor:
    """Its volume gives an atom a chosen number of neighbours, whatever its shape."""
    neighbours = choices.pick_or((4, 30, 12, 12), if_large=4)
    is_skewed, is_thin, is_left_handed = choices.flag(), choices.flag(), choices.flag()
    choices.reseed()
    box = (1 + 0.5 * choices.uniform(3)).diag()
    if is_skewed:
        box = (box + choices.normal(3, 3).tril(-1)) @ draw_rotation(choices, 3)
    if is_thin:
        box[int(choices.below(3))] *= 0.2
    if is_left_handed:
        box[0] = 0 - box[0]
    volume = max(1, atoms) * 4 / 3 * math.pi * cutoff**3 / neighbours
    return box * (volume / torch.linalg.det(box).abs()) ** (1 / 3)


def _placed(choices: Choices, x: Tensor, box: Tensor, pbc: Tensor) -> Tensor:
    """Evenly over the box, or over its images too."""
    reach = choices.pick((0, 2)) if choices.style.scale <= 1 else round(choices.style.scale)
    images = choices.below(2 * reach + 1, *x.shape) - reach
    return (choices.uniform(*x.shape) + images * pbc) @ box


def _exact_box(choices: Choices, atoms: list[Tensor], cutoff: float) -> Tensor:
    """A cube with few bits in its side, so that images tie too. No two of them coincide."""
    points = torch.cat([torch.zeros(1, 3), *(x.reshape(-1, 3) for x in atoms)]) / choices.stretch
    volume = len(points) * 4 / 3 * math.pi * cutoff**3 / 40
    extent = float(points.max() - points.min())
    steps = max(round(extent / SPACING) + 1, math.ceil(volume ** (1 / 3) / SPACING))
    return torch.eye(3, dtype=torch.float64) * steps * SPACING * choices.stretch


def in_a_cell(choices: Choices, sample: Sample, bounds: Bounds) -> Sample:
    """A crystal, a slab, a wire or a molecule. Where ties are wanted, the atoms stay as drawn."""
    atoms = atoms_of(sample)
    pbc = _periodic_axes(choices, atoms.values(), bounds)
    if choices.style.ties:
        box = _exact_box(choices, list(atoms.values()), bounds.cutoff)
    else:
        box = _box(choices, sum({f.per: len(x) for f, x in atoms.items()}.values()), bounds.cutoff)
        atoms = {f: _placed(choices, x, box, pbc) for f, x in atoms.items()}
    # An axis that isn't periodic has a row of zeros, or one that spans a vacuum.
    cell = box if choices.flag() else box * pbc[:, None] + 0.0
    return replace(sample, tensors={**sample.tensors, **atoms, CELL: cell, PBC: pbc})
