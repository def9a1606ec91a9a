"""Dot-product attention within each sample."""

import torch
import torch.nn.functional as F
from torch import Tensor

from blueprint.runtime.core.checks import tracing
from blueprint.runtime.core.nodes import Nodes
from blueprint.runtime.core.twins import TwiceDifferentiable, transformed


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    nodes: Nodes,
    heads: int,
    scale: float,
    causal: bool = False,
    dropout: float = 0.0,
) -> Tensor:
    q, k, v = (
        nodes.pad(x).unflatten(-1, (heads, x.shape[-1] // heads)).transpose(1, 2) for x in (q, k, v)
    )
    # Padding follows the real nodes, so a causal query never meets it.
    mask = None if causal else nodes.filled()
    if mask is not None:
        is_first = torch.arange(mask.shape[1], device=mask.device) == 0
        mask = (mask | is_first)[:, None, None]  # an empty sample needs one key

    def plain(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        scores = (q * scale) @ k.transpose(-1, -2)
        seen = scores.new_ones(scores.shape[-2:], dtype=torch.bool).tril() if causal else mask
        if seen is not None:
            scores = scores.masked_fill(~seen, -torch.inf)
        return F.dropout(scores.softmax(-1), dropout, training=dropout > 0) @ v

    if not tracing() and (dropout > 0 or transformed() or q.numel() == 0):
        result = plain(q, k, v)
    else:
        result = F.scaled_dot_product_attention(q, k, v, mask, dropout, causal, scale=scale)
        if result.requires_grad and not tracing():
            result = TwiceDifferentiable.apply(result, plain, q, k, v)
    return nodes.unpad(result.transpose(1, 2).flatten(-2))
