"""Matrix products within each sample."""

from torch import Tensor

from blueprint.runtime.core.checks import tracing
from blueprint.runtime.core.groups import Groups, widened


def is_worth_padding(nodes: Groups, width: int) -> bool:
    """One large sample among many small ones would cost more padded than written out."""
    return tracing() or nodes.size * nodes.longest() <= nodes.rows * width


def sum_of_outer(a: Tensor, b: Tensor, nodes: Groups, mean: bool) -> Tensor:
    left, right = widened(a), widened(b)
    if is_worth_padding(nodes, min(a.shape[1], b.shape[1])):
        total = nodes.pad(left).mT @ nodes.pad(right)
    else:
        total = nodes.sum(left[:, :, None] * right[:, None])
    total = total / nodes.counts().clamp(min=1)[:, None, None] if mean else total
    return total.flatten(1).to(a.dtype)


def times_sample_matrix(matrix: Tensor, x: Tensor, nodes: Groups) -> Tensor:
    matrix = matrix.unflatten(1, (-1, x.shape[1]))
    if is_worth_padding(nodes, min(matrix.shape[1:])):
        return nodes.unpad(nodes.pad(x) @ matrix.mT)
    return (nodes.spread(matrix) * x[:, None]).sum(2)
