"""The tensors that a finite group keeps. An equivariant map is one of them.

The basis is found by averaging over the group, one orbit of entries at a time. Each orbit's part
is what Gram-Schmidt makes of the averaged unit tensors, in their order. That is unique, so stored
weights mean the same on any machine.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from blueprint.groups.actions import Action, only_reorders, spanning_tree
from blueprint.runtime.core.tables import moved_table


def on_every_element(group: Action, action: Action, start: Tensor) -> Tensor:
    """What each element makes of `start`, which has a row for each component. The first is 1."""
    moves: list[Any] = []
    for move in action:
        if isinstance(move[0], int):
            numbers = torch.tensor(move)
            moves.append((numbers.abs() - 1, numbers.sign()[:, None]))
        else:
            moves.append(torch.tensor(move, dtype=torch.float64))
    elements = [start]
    for generator, earlier in spanning_tree(group):
        move, x = moves[generator], elements[earlier]
        elements.append(move @ x if isinstance(move, Tensor) else x[move[0]] * move[1])
    return torch.stack(elements)


def signed_sources(group: Action, action: Action) -> Tensor:
    """Each element's signed permutation."""
    return on_every_element(group, action, torch.arange(1, len(action[0]) + 1)[:, None])[..., 0]


def orthonormal_range(projector: Tensor) -> tuple[Tensor, list[int]]:
    """Gram-Schmidt on the columns of a projector, and the numbers of those that added to it."""
    size = len(projector)
    basis, pivots = projector.new_zeros(round(float(projector.trace())), size), list[int]()
    for column in range(size):
        found = basis[: len(pivots)]
        # While any direction is missing, some column has at least 1 / size of its square in it.
        if projector[column, column] - found[:, column].square().sum() > 1 / (math.pi * size):
            rest = projector @ (projector[column] - found[:, column] @ found)
            rest = rest - (found @ rest) @ found
            basis[len(pivots)] = rest / rest.norm()
            pivots.append(column)
    return basis.T, pivots


def orbit_terms(
    places: Tensor, signs: Tensor, matrices: Tensor, offsets: Tensor
) -> Iterator[list[Tensor]]:
    """The basis's entries that are not 0: their places, their tensors' first places, and numbers.

    `places` and `signs` are [element, orbit], for the factors that are only reordered. `matrices`
    act on the product of the other factors, whose entries lie at `offsets` from each place.
    """
    stabilisers = ((places == places[0]) * signs).to(torch.int8)
    left = torch.arange(places.shape[1])
    while len(left):
        stabiliser = stabilisers[:, left[0]]
        is_alike = (stabilisers[:, left] == stabiliser[:, None]).all(0)
        orbits, left = left[is_alike], left[~is_alike]
        order = int(stabiliser.count_nonzero())
        basis, pivots = orthonormal_range(torch.tensordot(stabiliser.double() / order, matrices, 1))
        cosets = places[:, orbits[0]].argsort(stable=True)[::order]
        scale = math.sqrt(len(offsets) / max(1, len(pivots)))  # to a mean square of 1
        numbers = signs[cosets][:, orbits, None, None] * (matrices[cosets].mT @ basis)[:, None]
        entries = (places[cosets][:, orbits, None] + offsets)[..., None]
        firsts = (places[0, orbits, None] + offsets[pivots])[:, None]
        is_kept = numbers.abs() > 1e-14
        yield [x.expand_as(numbers)[is_kept] for x in (entries, firsts, scale * numbers)]


def basis_terms(group: Action, actions: Sequence[Action], identity: int) -> list[Tensor]:
    """As `orbit_terms`, with the first factor's components counted from `identity`."""
    order, stride = len(group[0]), math.prod(len(action[0]) for action in actions)
    places = torch.zeros(order, 1, dtype=torch.long)
    signs = torch.ones(order, 1, dtype=torch.int8)
    matrices, offsets = torch.ones(order, 1, 1, dtype=torch.float64), torch.tensor([0])
    for number, action in enumerate(actions):
        size, start = len(action[0]), 0 if number else identity
        stride //= size
        if only_reorders(action):
            sources = signed_sources(group, action).roll(-start, 1)
            steps = (sources.abs() - 1 - start) % size * stride
            places = (places[:, :, None] + steps[:, None]).flatten(1)
            signs = (signs[:, :, None] * sources.sign().to(torch.int8)[:, None]).flatten(1)
            is_first = places[0] == places.amin(0)
            places, signs = places[:, is_first], signs[:, is_first]
        else:
            own = on_every_element(group, action, torch.eye(size, dtype=torch.float64))
            matrices = torch.einsum("gab,gcd->gacbd", matrices, own).flatten(3).flatten(1, 2)
            offsets = (offsets[:, None] + torch.arange(size) * stride).flatten()
    return [torch.cat(x) for x in zip(*orbit_terms(places, signs, matrices, offsets), strict=True)]


class Invariants:
    """A basis of the invariants in a product of representations. `group` is the regular one.

    If the first factor is regular too, the weights are the entries at its component `identity`.
    The tables are no buffers: tools average those, and leave them empty on the way from `meta`.
    """

    def __init__(self, group: Action, actions: Sequence[Action], identity: int) -> None:
        self.sizes = [len(action[0]) for action in actions]
        total = math.prod(self.sizes)
        entries, firsts, numbers = basis_terms(group, actions, identity)
        entries = (entries + identity * total // self.sizes[0]) % total
        distinct, weights = firsts.unique(return_inverse=True)
        self.count, counts = len(distinct), entries.bincount(minlength=total)
        width = int(counts.amax())
        # Entry e is the sum over t of factors[e, t] times the weight taps[e, t], or else weight t.
        self.taps: Tensor | None = None
        if width == 1 or 8 * width < self.count:
            entries, order = entries.sort(stable=True)
            terms = torch.arange(len(order)) - (counts.cumsum(0) - counts)[entries]
            self.taps = weights.new_zeros(total, width).index_put((entries, terms), weights[order])
            factors = numbers.new_zeros(total, width).index_put((entries, terms), numbers[order])
        else:
            factors = numbers.new_zeros(total, self.count).index_put((entries, weights), numbers)
        self.factors = None if width == 1 and (factors == 1).all() else factors

    def expand(self, weights: Tensor) -> Tensor:
        """From [..., count] to [*sizes, ...]."""
        rows = weights.reshape(-1, self.count).T.contiguous()
        if self.taps is not None:
            rows = rows.index_select(0, moved_table(self.taps, rows).flatten())
        if self.factors is not None:
            factors = moved_table(self.factors, rows)
            if self.taps is None:
                rows = factors @ rows
            else:
                rows = (rows.unflatten(0, factors.shape) * factors[..., None]).sum(1)
        return rows.view(*self.sizes, *weights.shape[:-1])


@functools.lru_cache(maxsize=16)
def invariants_of(group: Action, actions: tuple[Action, ...], identity: int = 0) -> Invariants:
    with torch.device("cpu"), torch.inference_mode(False):
        return Invariants(group, actions, identity)
