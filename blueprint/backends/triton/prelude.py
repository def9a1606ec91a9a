# What every generated Triton module starts with. It is read as text, and never imported.
# A value is a tile of [ROWS, channels], with the channels padded to a power of two.

from types import SimpleNamespace

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

# One binary serves graphs of all sizes, so it is the one that was held to its twin.
kernel = triton.jit(do_not_specialize=["nodes", "edges", "rows", "length"])


def by_torch(function):
    def interpreted(*tiles):
        tiles = tl.broadcast(*tiles) if len(tiles) == 2 else tiles
        result = tiles[0] + tiles[0]
        result.handle.data[...] = function(*(torch.tensor(x.handle.data) for x in tiles)).numpy()
        return result

    return interpreted


# The rows come in equal blocks, one for each matrix. There are several only under `by=`.


def times(rows, matrices):
    return (rows.unflatten(0, (len(matrices), -1)) @ matrices).flatten(0, 1)


def add_outer(matrices, left, right):
    left, right = (x.unflatten(0, (len(matrices), -1)) for x in (left, right))
    matrices.view(-1, left.shape[2], right.shape[2]).baddbmm_(left.mT, right)


@triton.jit
def divide(a, b):
    # In float32, `/` and `tl.sqrt` are approximate.
    if a.dtype == tl.float32:
        a, b = tl.broadcast(a, b)
        return tl.div_rn(a, b)
    else:
        return a / b


@triton.jit
def root(a):
    if a.dtype == tl.float32:
        return tl.sqrt_rn(a)
    else:
        return tl.sqrt(a)


@triton.jit
def items(ROWS: tl.constexpr):
    return tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]


# The sorted edges are cut into windows of `length`. A node's own run covers its edges up to `cut`,
# the second window border from its first edge. Each later window of a hub is a run of its own, and
# leaves its states in the slot of that window. The own run takes the slot before the cut.


@triton.jit
def span(node, is_real, start, length):
    begin = tl.load(start + node, is_real, 0)
    end = tl.load(start + node + 1, is_real, 0)
    return begin, ((begin + length - 1) // length + 1) * length, end


@triton.jit
def runs(start, near, nodes, edges, length, ROWS: tl.constexpr):
    item = items(ROWS)
    window = (item - nodes) * length
    is_own = item < nodes
    is_window = (item >= nodes) & (window < edges)
    node = tl.where(is_own, item, tl.load(near + window, is_window, 0))
    begin, cut, end = span(node, is_own | is_window, start, length)
    is_part = (is_own & (end > cut)) | (is_window & (window >= cut))
    is_whole = is_own & (end <= cut)
    first = tl.where(is_own, begin, window)
    last = tl.minimum(end, tl.where(is_own, cut, window + length))
    count = tl.where(is_whole | is_part, last - first, 0).to(tl.int32)
    slot = tl.where(is_own, cut - length, window) // length
    return node, first, count, slot, is_whole, is_part


@triton.jit
def hubs(start, near, edges, length, ROWS: tl.constexpr):
    window = items(ROWS) * length
    node = tl.load(near + window, window < edges, 0)
    _, cut, end = span(node, window < edges, start, length)
    is_hub = (window < edges) & (window == cut)
    count = tl.where(is_hub, (end - cut + length - 1) // length, 0).to(tl.int32)
    return node, cut // length - 1, count, is_hub


launching_on = torch.cuda.device
IS_INTERPRETED = not isinstance(items, triton.JITFunction)
if IS_INTERPRETED:  # the interpreter has no libdevice
    import numpy

    def launching_on(device):
        return numpy.errstate(all="ignore")

    names = "acos atan2 cos erf exp expm1 log log1p pow sin tanh".split()  # noqa: SIM905
    libdevice = SimpleNamespace(
        **{name: by_torch(getattr(torch, name)) for name in names}, rint=by_torch(torch.round)
    )
