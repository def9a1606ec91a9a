"""`W (a_j - b_i)` as `(W a)_j - (W b)_i`, but only where that loses no digits.

The two products are rounded before they are subtracted. Between timestamps, or any neighbours that
are close beside their size, that rounding is all that the difference would be.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from blueprint.runtime.core.checks import can_remember, without_autocast
from blueprint.runtime.core.groups import widened
from blueprint.runtime.graph.edges import Edges
from blueprint.runtime.graph.sparse import edge_blocks

# The products may be this many times the size of what they leave.
MOST_CANCELLATION = 16
# Looking at the edges takes as long as so many multiplications on them. A copy costs about 32.
COST_OF_LOOKING = 2**22


def ends_cancel(
    a: Tensor, b: Tensor, matrix: Tensor, edges: Edges, beside: Tensor | None = None
) -> bool:
    """Whether `a_j - b_i` is far smaller than `b_i` on some edge, as the matrix weighs channels.

    `beside` is a matrix for `b_i` in the same sum, whose own rounding no formula avoids. Where it
    doesn't pay to look, the answer is the safe one.
    """
    if not (can_remember() and a.is_cpu):
        return True  # a traced model can't look, and a device would have to be waited for
    if edges.rows * math.prod(a.shape[1:]) * (matrix.shape[0] + 32) < COST_OF_LOOKING:
        return True
    gains = widened(matrix.detach()).square().sum(0)
    excess = gains / MOST_CANCELLATION**2
    if beside is not None:
        excess = excess - widened(beside.detach()).square().sum(0)
        if (excess <= 0).all():
            return False
    a, b = widened(a.detach()), widened(b.detach())
    if a.dim() > 2:
        gains, excess = gains.repeat(a.shape[1]), excess.repeat(a.shape[1])
        a, b = a.flatten(1), b.flatten(1)
    with without_autocast(a):
        needed = b.square() @ excess

        def gaps(i: Tensor, j: Tensor, at_i: Tensor, at_j: Tensor) -> Tensor:
            differences = at_j.index_select(0, j).sub_(at_i.index_select(0, i))
            return differences.square_() @ gains[: at_i.shape[1]]

        # A few channels clear nearly every edge, at a small part of the cost.
        few, i, j = (b[:, :4].contiguous(), a[:, :4].contiguous()), edges.index, edges.sender
        suspect = (gaps(i, j, *few) < needed.index_select(0, i)).nonzero()[:, 0]
        blocks = edge_blocks(a, i[suspect], j[suspect])
        whole = torch.cat([gaps(at_i, at_j, b, a) for at_i, at_j in blocks])
    is_close = whole < needed[i[suspect]]
    # Equal ends give 0 either way. Their rounding in a gradient shows only if no ends are apart.
    return bool((is_close & (whole > 0)).any() or is_close.sum() == edges.rows)


def unless(ends_do_cancel: bool, matrix: Tensor) -> Tensor:
    return torch.zeros_like(matrix) if ends_do_cancel else matrix


def product_on_edges(
    ends_do_cancel: bool, a: Tensor, b: Tensor, matrix: Tensor, edges: Edges
) -> Tensor:
    """`W (a_j - b_i)` if the ends cancel. Otherwise zeros, as the products on the nodes serve."""
    if ends_do_cancel:
        return F.linear(edges.at_j(a) - edges.at_i(b), matrix)
    return a.new_zeros(*a.shape[1:-1], matrix.shape[0]).expand(edges.rows, *a.shape[1:-1], -1)
