"""A map between regular fields, in the group's Fourier basis, where it is block diagonal.

The basis is only a way to compute, and no stored weight depends on it.
"""

import functools

import torch
from torch import Tensor, nn

from blueprint.groups.actions import Action, spanning_tree
from blueprint.runtime.core.derived import derived
from blueprint.runtime.core.invariants import signed_sources
from blueprint.runtime.core.modules import draw_as_linear
from blueprint.runtime.core.tables import moved_table


def irreducible_subspaces(quotients: Tensor) -> list[Tensor]:
    """For each dimension d, orthonormal bases [subspace, element, d] that the layer keeps apart.

    They are the eigenspaces of a random symmetric matrix that commutes with every such layer.
    `quotients[u, h]` is the number of u^-1 h.
    """
    order = len(quotients)
    numbers = torch.randn(order, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    for _ in range(2):
        matrix = numbers.new_zeros(order, order).scatter(
            1, quotients.T, numbers.expand(order, order)
        )
        values, vectors = torch.linalg.eigh(matrix + matrix.T)
        spaces = (values.diff(prepend=values[:1]) > 1e-11 * values.abs().amax()).cumsum(0)
        # Near eigenvalues cost digits, so the second round has these spaces at equal distances.
        numbers = ((vectors * spaces) @ vectors.T).gather(1, quotients.T).mean(0)
    bases = vectors.split(spaces.bincount().tolist(), 1)
    dimensions = sorted({x.shape[1] for x in bases})
    return [torch.stack([x for x in bases if x.shape[1] == d]) for d in dimensions]


class FourierBasis:
    """`transform` is [frequency, element], and each of `blocks` is [element, subspace, d, d].

    Elements go by their components. `numbers` has these in the order of `on_every_element`.
    """

    def __init__(self, group: Action, identity: int) -> None:
        sources = signed_sources(group, group) - 1
        numbers = (sources == identity).long().argmax(1)  # each element's component
        quotients = sources[numbers.argsort()]
        products = quotients.argsort(1)
        self.numbers, self.inverses = numbers, quotients[:, identity]
        generators = [move.index(identity + 1) for move in group]
        bases = irreducible_subspaces(quotients)
        self.transform = torch.cat([x.mT.flatten(0, 1) for x in bases])
        self.blocks = []
        for basis in bases:
            steps = [basis.mT @ basis[:, products[:, generator]] for generator in generators]
            elements = [torch.eye(basis.shape[2], dtype=basis.dtype).expand_as(steps[0])]
            for generator, earlier in spanning_tree(group):
                elements.append(steps[generator] @ elements[earlier])
            self.blocks.append(torch.stack(elements)[numbers.argsort()])


@functools.lru_cache(maxsize=4)
def fourier_basis(group: Action, identity: int) -> FourierBasis:
    with torch.device("cpu"), torch.inference_mode(False):
        return FourierBasis(group, identity)


class RegularLinear(nn.Module):
    """y[g] is the sum over u of weight[u] x[g u]. It never forms the matrix of that whole map."""

    def __init__(
        self, inputs: int, outputs: int, group: Action, identity: int = 0, bias: bool = True
    ) -> None:
        super().__init__()
        self.fourier = fourier_basis(group, identity)
        self.weight = nn.Parameter(torch.empty(outputs, inputs, len(group[0])))
        self.bias = nn.Parameter(torch.empty(outputs)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        draw_as_linear(self.weight[0].numel(), self.weight, self.bias)

    def matrices(self, blocks: Tensor) -> Tensor:
        blocks = moved_table(blocks, self.weight)
        return torch.einsum("usab,oiu->saobi", blocks, self.weight).flatten(3).flatten(1, 2)

    def forward(self, x: Tensor) -> Tensor:
        transform = moved_table(self.fourier.transform, self.weight)
        sizes = [blocks.shape[1] * blocks.shape[2] for blocks in self.fourier.blocks]
        results = []
        for blocks, part in zip(self.fourier.blocks, (transform @ x).split(sizes, 1), strict=True):
            _, spaces, d, _ = blocks.shape
            matrices = derived(self, f"dimension {d}", functools.partial(self.matrices, blocks))
            rows = part.unflatten(1, (spaces, d)).flatten(2).transpose(0, 1)
            results.append((rows @ matrices.mT).transpose(0, 1).unflatten(2, (d, -1)).flatten(1, 2))
        y = transform.T @ torch.cat(results, 1)
        return y if self.bias is None else y + self.bias.to(y.dtype)

    def extra_repr(self) -> str:
        return f"{list(self.weight.shape)}, shared by {self.weight.shape[2]} group elements"
