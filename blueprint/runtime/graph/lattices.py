"""The cells of crystals, and for each a basis of short, nearly orthogonal lattice vectors."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.checks import floats, require, tracing, without_autocast
from blueprint.runtime.core.groups import Groups
from blueprint.runtime.core.internals import as_list
from blueprint.runtime.core.memory import remembered
from blueprint.runtime.core.runs import doubled

# Images of a sample's atoms that one search may make. A cell with fewer than 100 is never refused.
MOST_IMAGES = 1_000_000


def dot_of(a: Sequence[float], b: Sequence[float]) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def part_across(row: list[float], others: list[list[float]]) -> list[float]:
    """What is left of a vector at right angles to the others."""
    for number, other in enumerate(others):
        normal = part_across(other, others[:number])
        share = dot_of(row, normal) / dot_of(normal, normal)
        row = [x - share * y for x, y in zip(row, normal, strict=True)]
    return row


def reduce_basis(rows: list[list[float]]) -> None:
    """By the method of Lenstra, Lenstra and Lovász. Further entries of a row follow along."""
    k = 1
    while k < len(rows):
        for j in reversed(range(k)):
            normal = part_across(rows[j], rows[:j])
            times = round(dot_of(rows[k], normal) / dot_of(normal, normal))
            rows[k] = [x - times * y for x, y in zip(rows[k], rows[j], strict=True)]
        before, own = (part_across(row, rows[: k - 1]) for row in rows[k - 1 : k + 1])
        if dot_of(own, own) < 0.75 * dot_of(before, before):
            rows[k - 1], rows[k], k = rows[k], rows[k - 1], max(k - 1, 1)
        else:
            k += 1


@functools.lru_cache(maxsize=4096)
def reduced_lattice(cell: tuple[float, ...], pbc: tuple[bool, ...]) -> list[list[float]]:
    """Three rows, each with a lattice vector, its multiples of the given ones, and its dual vector.

    For each axis that isn't periodic, a row is 0.
    """
    if not all(abs(x) < 1e15 for x in cell):
        raise ValueError("cell must be finite")
    axes = [axis for axis in range(3) if pbc[axis]]
    rows = [[*cell[3 * axis : 3 * axis + 3], *(axis == n for n in range(3))] for axis in axes]
    for number, row in enumerate(rows):
        across = part_across(row, rows[:number])
        if dot_of(across, across) <= 1e-24 * dot_of(row, row) + 1e-60:
            raise ValueError("cell is singular: its periodic rows must be independent, and not 0")
    reduce_basis(rows)
    normals = [part_across(row, rows[:n] + rows[n + 1 :]) for n, row in enumerate(rows)]
    duals = [[x / dot_of(normal, normal) for x in normal[:3]] for normal in normals]
    return [*map(list.__add__, rows, duals), *[[0.0] * 9] * (3 - len(rows))]


def for_each_sample(x: Tensor, samples: int, *shape: int) -> Tensor:
    """One sample needs no first axis, and a PyTorch Geometric `Batch` joins that with the next."""
    is_joined = x.dim() == len(shape) and (tracing() or x.shape[0] == 3 * samples)
    return x.unflatten(0, (-1, 3)) if is_joined else x


class Lattices:
    """`cell` is [samples, 3, 3], with a lattice vector in each row, and `pbc` is [samples, 3]."""

    def __init__(self, cell: Any, pbc: Any, samples: int, like: Tensor) -> None:
        if cell is None:
            cell = like.new_zeros(samples, 3, 3)
        if isinstance(cell, Tensor):
            cell = for_each_sample(cell, samples, 3, 3)
            if torch.compiler.is_compiling():  # which may not know the number of samples yet
                torch._check(cell.shape[0] == samples)
        self.cell = floats(cell, "cell", (samples, 3, 3), like)
        if pbc is None:
            self.pbc = (self.cell != 0).any(-1)
            return
        try:
            flags = torch.as_tensor(pbc).to(like.device, non_blocking=not like.is_cpu)
        except (TypeError, ValueError, RuntimeError):
            raise ValueError(f"pbc must be a tensor of flags, not {pbc!r}") from None
        flags = flags.expand(samples, 3) if flags.dim() == 0 else for_each_sample(flags, samples, 3)
        if flags.shape != (samples, 3):
            raise ValueError(f"pbc must have shape [{samples}, 3], but has {list(flags.shape)}")
        self.pbc = flags != 0

    def exact(self) -> Tensor:
        return doubled(self.cell)

    def gram(self, is_counted: Tensor) -> Tensor:
        """The rows' dot products. One that isn't counted has length 1, at right angles to all."""
        rows = self.exact() * is_counted[..., None]
        return rows @ rows.mT + torch.diag_embed(~is_counted).to(rows.dtype)

    def inverse_volume(self) -> Tensor:
        is_periodic = self.pbc.any(-1, keepdim=True)
        with without_autocast(self.cell):
            square = torch.linalg.det(self.gram((self.cell != 0).any(-1) & is_periodic))[:, None]
        require(square > 0, "cell is singular, so it has no stress")
        return square.rsqrt().where(is_periodic, 0).to(self.cell.dtype)


class LatticeTable:
    """`rows` has each sample's `reduced_lattice`, from a row of its cell, `pbc` and atoms.

    With `as_shifts`, a lattice vector stands in place of its multiples.
    """

    def __init__(self, samples: Tensor, as_shifts: bool) -> None:
        given = as_list(samples)
        self.lattices = [reduced_lattice(tuple(x[:9]), tuple(map(bool, x[9:12]))) for x in given]
        self.atoms = [int(x[12]) for x in given]
        rows = torch.tensor(self.lattices, dtype=samples.dtype, device="cpu").view(-1, 3, 9)
        if as_shifts:
            rows[..., 3:6] = rows[..., :3]
        self.rows = rows.to(samples.device, non_blocking=not samples.is_cpu)
        self.safe_radius = 0.0

    def require_few_images(self, r: float, senders: list[int] | None = None) -> None:
        """By default, every atom sends."""
        if r <= self.safe_radius:
            return
        for lattice, atoms in zip(self.lattices, senders or self.atoms, strict=True):
            images = math.prod(1 + 2 * r * math.hypot(*row[6:]) for row in lattice)
            if images > 100 and images * atoms > MOST_IMAGES:
                raise ValueError(
                    f"cell is too thin for a search to {r:g}: that reaches about {images:.0e}"
                    " images of each atom. Are the cell and the positions in one unit?"
                )
        if senders is None:
            self.safe_radius = r


def lattice_table(cell: Tensor, pbc: Tensor, samples: Groups, as_shifts: bool) -> LatticeTable:
    """In dynamics, and for molecules, one call's table serves the next."""
    is_one = len(cell) == 1
    atoms = cell.new_full((1, 1), samples.rows) if is_one else samples.counts().to(cell)[:, None]
    given = torch.cat([cell.flatten(1), pbc, atoms], 1)
    make = functools.partial(LatticeTable, as_shifts=as_shifts)
    return remembered("lattices", make, given, as_shifts) if cell.is_cpu else make(given)
