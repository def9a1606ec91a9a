"""Dot-product attention within each sample."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from blueprint.runtime.core.checks import as_size, can_remember, tracing
from blueprint.runtime.core.nodes import EqualSamples, Nodes
from blueprint.runtime.core.twins import TwiceDifferentiable, transformed


def split_heads(padded: Tensor, heads: int) -> Tensor:
    return padded.unflatten(-1, (heads, padded.shape[-1] // heads)).transpose(1, 2)


def with_finite_keys(
    k: Tensor, v: Tensor, mask: Tensor | None
) -> tuple[Tensor, Tensor, Tensor | None]:
    """A weight of 0 doesn't hide a NaN. So this clears them, and says which results they reach.

    With no mask, those are the later ones.
    """
    if math.isfinite(torch.sum(k.detach()) + torch.sum(v.detach())):
        return k, v, None
    is_bad = ~(v.isfinite() & k.isfinite().all(-1, keepdim=True))
    if mask is None:
        reached = is_bad.cumsum(-2)
    else:
        seen = mask != -torch.inf if mask.is_floating_point() else mask
        reached = seen.float() @ is_bad.float()
    return k.nan_to_num(0, 0, 0), v.nan_to_num(0, 0, 0), reached > 0


def scaled_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    scale: float,
    dropout: float,
    causal: bool,
    is_ragged: bool = False,
    is_padding: bool = False,
    kernel: Any = None,
) -> Tensor:
    """Of [batch, head, node, channel], as [batch, node, channel]. It has every derivative.

    A mask of floats is added to the scores. One that `is_padding` hides only zeros. A `kernel`
    takes the place of torch's.
    """
    biases = [mask] if mask is not None and mask.is_floating_point() else []

    def plain(q: Tensor, k: Tensor, v: Tensor, *biases: Tensor) -> Tensor:
        scores = (q * scale) @ k.transpose(-1, -2)
        seen = scores.new_ones(scores.shape[-2:], dtype=torch.bool).tril() if causal else mask
        if biases:
            scores = (scores + biases[0]).to(scores.dtype)
        elif seen is not None:
            scores = scores.masked_fill(~seen, -torch.inf)
        weights = torch.softmax(scores, -1)
        return (F.dropout(weights, dropout) if dropout > 0 else weights) @ v

    spoiled = None
    hides_real_keys = causal or (mask is not None and not is_padding)
    if hides_real_keys and can_remember() and k.is_cpu:
        k, v, spoiled = with_finite_keys(k, v, mask)
    # Torch's own attention can't be traced with a length that depends on the data.
    is_untraceable = tracing() and is_ragged
    if is_untraceable or (not tracing() and (dropout > 0 or transformed() or q.numel() == 0)):
        result = plain(q, k, v, *biases)
    elif kernel is not None and not tracing() and kernel.serves(q, k, v, mask):
        result = kernel.attention(plain, (causal, scale), mask, q, k, v)
    else:
        result = F.scaled_dot_product_attention(q, k, v, mask, dropout, causal, scale=scale)
        if result.requires_grad and not tracing():
            result = TwiceDifferentiable.apply(result, plain, q, k, v, *biases)
    if spoiled is not None:
        result = result.masked_fill(spoiled, torch.nan)
    return result.transpose(1, 2).flatten(-2)


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    nodes: Nodes,
    source: Nodes | None = None,
    *,
    heads: int,
    scale: float,
    causal: bool = False,
    dropout: float = 0.0,
    kernel: Any = None,
) -> Tensor:
    """The keys and values lie on `source`, if that is another set than the queries' `nodes`."""
    source = source or nodes
    q, k, v = (split_heads(x, heads) for x in (nodes.pad(q), source.pad(k), source.pad(v)))
    # Padding follows the real nodes, so a causal query never meets it.
    mask = None if causal else source.filled()
    if mask is not None:
        is_first = torch.arange(mask.shape[1], device=mask.device) == 0
        mask = (mask | is_first)[:, None, None]  # an empty sample needs one key
    is_ragged = type(nodes) is Nodes or type(source) is Nodes
    result = scaled_attention(
        q, k, v, mask, scale, dropout, causal, is_ragged, is_padding=True, kernel=kernel
    )
    return nodes.unpad(result)


def attend_in_band(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    nodes: Nodes,
    *,
    heads: int,
    scale: float,
    band: tuple[int, int],
    dropout: float = 0.0,
    kernel: Any = None,
) -> Tensor:
    """A node hears itself, and so many behind and ahead. A block of queries shares its keys."""
    q, k, v = (nodes.pad(x) for x in (q, k, v))
    length, (behind, ahead) = q.shape[1], band
    block = min(max((behind + ahead) // 2, 32), 256)
    places = torch.arange(length, device=q.device)
    i, j, counts = places[None, :, None], places[None, None], nodes.counts()
    is_whole = isinstance(length, torch.SymInt) or length <= 2 * (behind + ahead + block)
    if not is_whole:
        extra = -length % block
        q = F.pad(q, (0, 0, 0, extra)).unflatten(1, (-1, block)).flatten(0, 1)
        k, v = (
            F.pad(x, (0, 0, behind, ahead + extra))
            .unfold(1, behind + block + ahead, block)
            .mT.flatten(0, 1)
            for x in (k, v)
        )
        starts = places[::block, None, None]
        i, j = starts + places[:block, None], starts + places[: k.shape[1]] - behind
    is_real = (j >= 0) & (j < counts[:, None, None, None])
    mask = ((j >= i - behind) & (j <= i + ahead) & is_real) | (i == j)  # padding needs one key
    q, k, v = (split_heads(x, heads) for x in (q, k, v))
    mask = mask.flatten(0, 1)[:, None]
    result = scaled_attention(q, k, v, mask, scale, dropout, False, kernel=kernel)
    return nodes.unpad(result if is_whole else result.unflatten(0, (-1, i.shape[0])).flatten(1, 2))


def longest_sample(nodes: Nodes) -> Nodes:
    if isinstance(nodes, EqualSamples):
        return EqualSamples(1, nodes.length, nodes.device)
    counts = F.pad(nodes.counts(), (0, 1))
    is_sent = "longest" in nodes.memo and not tracing() and nodes.rows  # with a device's checks
    length = nodes.memo["longest"] if is_sent else as_size(counts.max())
    return Nodes(nodes.index.new_zeros(length), 1)


def as_mask(
    bias: Tensor, nodes: Nodes, edges: Any, length: int, shared: bool
) -> tuple[Tensor, Tensor | None]:
    """The bias as [sample, head, i, j], with -inf off the edges. Also, who may hear nobody."""
    shape = (1 if shared else nodes.size, length, length)
    is_in_order = isinstance(nodes, EqualSamples) and not (shared or tracing())
    if is_in_order and edges.rows == math.prod(shape):
        return bias.unflatten(0, shape).movedim(-1, 1), None
    rows, columns = edges.index, edges.sender
    if not shared:
        rows = (nodes.index * length + nodes.rank()).index_select(0, rows)
        columns = nodes.rank().index_select(0, columns)
    first = rows.new_full((shape[0] * length,), length).scatter_reduce(0, rows, columns, "amin")
    is_alone = first.view(*shape[:2], 1) >= nodes.counts()[:, None, None]
    places = (rows * length + columns).expand(bias.shape[1], -1)
    mask = bias.new_full((bias.shape[1], math.prod(shape)), -torch.inf).scatter(1, places, bias.T)
    mask = mask.unflatten(1, shape).transpose(0, 1)
    if shared and (filled := nodes.filled()) is not None:
        mask = torch.where(filled[:, None, None], mask, -torch.inf)
        is_alone = is_alone | ~filled[:, :, None]
    if can_remember() and rows.is_cpu and not is_alone.any():
        return mask, None
    return torch.where(is_alone[:, None], 0, mask), is_alone  # a softmax needs some key


def attend_along(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    nodes: Nodes,
    edges: Any,
    bias: Tensor | None = None,
    *,
    heads: int,
    scale: float,
    shared: bool = False,
    dropout: float = 0.0,
    kernel: Any = None,
) -> Tensor:
    """Only along these edges, with a bias on each. `shared` ones are those of `longest_sample`."""
    q, k, v = (split_heads(nodes.pad(x), heads) for x in (q, k, v))
    bias = q.new_zeros(edges.rows, 1) if bias is None else bias
    mask, is_alone = as_mask(bias, nodes, edges, q.shape[2], shared)
    if mask.dtype != q.dtype:
        # A softmax reads only differences, and those near the largest score keep their digits.
        mask = (mask - mask.detach().amax(-1, keepdim=True)).to(q.dtype)
    is_ragged = type(nodes) is Nodes
    result = scaled_attention(q, k, v, mask, scale, dropout, False, is_ragged, kernel=kernel)
    return nodes.unpad(result if is_alone is None else result.masked_fill(is_alone, 0))
