"""Calling generated kernels, and their plain-torch twins wherever none can serve."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.checks import capturing
from blueprint.runtime.core.groups import Groups, widened
from blueprint.runtime.core.internals import bare_apply, exporting, is_lazy_zero
from blueprint.runtime.core.twins import records_gradients, transformed, twin_gradients
from blueprint.runtime.fused.loops import Loops
from blueprint.runtime.fused.operators import kernel_operator
from blueprint.runtime.fused.tensors import (
    dense_rows,
    in_memory,
    materialised,
    unfilled,
)


class FusedKernel:
    """One loop over the edges or nodes of a `site`, and its derivative.

    A shape is "node", "edge", "constant" or, between two sets, "sender", and then the sizes of a
    row. The `forward` of its loops fills `gives` and `saves`. Of these, `backward` reads the ones
    that `keeps` lists. Those of `gives` that are `fixed` have no gradient.
    """

    has_only_rows = False
    accepted: Any = None  # the last shapes and sizes that fitted, which most calls have again

    def __init__(
        self,
        takes: Sequence[tuple[Any, ...]],
        gives: Sequence[tuple[Any, ...]],
        loops: Loops,
        saves: Sequence[tuple[Any, ...]] = (),
        keeps: Sequence[int] = (),
        fixed: Sequence[int] = (),
    ) -> None:
        self.takes, self.gives, self.saves, self.keeps = takes, gives, saves, keeps
        self.loops, loops.kernel, self.fixed = loops, self, fixed

    def __call__(self, twin: Callable[..., Any], site: Any, *inputs: Tensor) -> Sequence[Tensor]:
        if self.suits(site, inputs) and self.accepts(site, inputs):
            wanted = 0
            for n, x in enumerate(inputs if records_gradients() else ()):
                wanted += 1 << n if x.requires_grad else 0
            if self.is_ready(twin, inputs, wanted):
                return self.apply(twin, site, wanted, inputs)[: len(self.gives)]
        halves = [x.dtype for x in inputs if x.dtype in (torch.float16, torch.bfloat16)]
        if not halves:
            return twin(site, *inputs)
        outputs = self(twin, site, *map(widened, inputs))
        # Under autocast a float32 input asks for float32. In a half-precision model it is a count.
        if len(halves) < len(inputs) and torch.is_autocast_enabled(inputs[0].device.type):
            return outputs
        return [x.to(halves[0]) for x in outputs]

    def suits(self, site: Any, inputs: Sequence[Tensor]) -> bool:
        return not torch.compiler.is_compiling() and in_memory(inputs)

    def sizes(self, site: Any) -> dict[str, int]:
        raise NotImplementedError

    def shapes(self, site: Any, described: Sequence[tuple[Any, ...]]) -> list[tuple[int, ...]]:
        """Of tensors with rows."""
        sizes = self.sizes(site)
        return [(sizes.get(x[0], 1), *x[1:]) for x in described]

    def tables(self, site: Any) -> Sequence[Tensor | None] | None:
        """What C gets in place of sorted edges, unless it needs those."""
        return None if isinstance(site, Groups) else [None] * 4

    def accepts(self, site: Any, inputs: Sequence[Tensor]) -> bool:
        dtype, device = inputs[0].dtype, inputs[0].device
        if dtype not in (torch.float32, torch.float64):
            return False
        if torch.compiler.is_compiling():  # the operator looks at shapes when it runs
            return all(x.dtype == dtype and x.device == device for x in inputs)
        for x in inputs:
            if x.dtype is not dtype or x.device != device:
                return False
        shapes, sizes = [x.shape for x in inputs], self.sizes(site)
        if self.accepted == (shapes, sizes):
            return True
        for x, taken, shape in zip(inputs, self.takes, self.shapes(site, self.takes), strict=True):
            if taken[0] == "constant":
                if x.numel() != taken[1]:
                    return False
            elif x.shape != shape:
                return False
        if sum(sizes.values()) >= 2**31 - 64:
            return False
        self.accepted = shapes, sizes
        return True

    def is_ready(self, twin: Any, inputs: Sequence[Tensor], wanted: int) -> bool:
        return self.loops.is_ready(twin, inputs, wanted)

    def apply(
        self, twin: Any, site: Any, wanted: int, inputs: Sequence[Tensor]
    ) -> Sequence[Tensor]:
        if wanted:
            return bare_apply(FusedCall)((self, twin, site, wanted), *inputs)
        return self.forward(site, wanted, inputs)

    def run(self, name: str, site: Any, wanted: int, tensors: Sequence[Any]) -> None:
        self.loops.run(name, site, wanted, tensors)

    def laid_out(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """The inputs, and then any other tensors with rows."""
        found = list(tensors)
        for n, x in enumerate(tensors):
            if x.is_contiguous() and not (x.is_neg() or is_lazy_zero(x)):
                continue
            if n >= len(self.takes) or self.takes[n][0] != "constant":
                found[n] = self.rows_in_one_piece(x)
            else:
                x = materialised(x)
                is_transposed = n in self.loops.matrices and x.stride() == (1, x.shape[0])
                found[n] = x if is_transposed else x.contiguous()
        return found

    def rows_in_one_piece(self, x: Tensor) -> Tensor:
        return dense_rows(x)

    def filled(self, wanted: int) -> Sequence[tuple[Any, ...]]:
        return (*self.gives, *self.saves)

    def forward(self, site: Any, wanted: int, inputs: Sequence[Tensor]) -> list[Tensor]:
        results = [unfilled(shape, inputs[0]) for shape in self.shapes(site, self.filled(wanted))]
        absent = [None] * (len(self.gives) + len(self.saves) - len(results))
        self.run("forward", site, wanted, [*self.laid_out(inputs), *results, *absent])
        return results

    def backward(
        self, site: Any, wanted: int, saved: Sequence[Tensor], seeds: Sequence[Tensor]
    ) -> list[Tensor | None]:
        """`saved` is the inputs, and then the results that were kept."""
        found: list[Tensor | None] = [None] * len(self.takes)
        for n, x in enumerate(saved):
            if wanted >> n & 1:
                found[n] = unfilled(x.shape, x)
        self.run("backward", site, wanted, [*self.laid_out([*saved, *seeds]), *found])
        return found


class EdgeKernel(FusedKernel):
    def __init__(self, **description: Any) -> None:
        super().__init__(**description)
        self.operator = kernel_operator(self)

    def suits(self, site: Any, inputs: Sequence[Tensor]) -> bool:
        if torch.compiler.is_compiling():
            # An exported program must run without this file.
            return not (exporting() or transformed())
        return in_memory([*inputs, site.index]) and site.index.device == inputs[0].device

    def sizes(self, site: Any) -> dict[str, int]:
        return {"node": site.size, "sender": getattr(site, "senders", site.size), "edge": site.rows}

    def apply(
        self, twin: Any, site: Any, wanted: int, inputs: Sequence[Tensor]
    ) -> Sequence[Tensor]:
        if torch.compiler.is_compiling():
            graph = self.loops.packed(site, wanted)
            return self.operator(graph, [site.senders, site.size], wanted, list(inputs))
        return super().apply(twin, site, wanted, inputs)


class PoolKernel(EdgeKernel):
    """A pool is a relation too: each node sends to the one group that it is in."""

    def suits(self, site: Any, inputs: Sequence[Tensor]) -> bool:
        # Samples of one size, which have a `shape`, pool by a reshape.
        if hasattr(site, "shape") or torch.compiler.is_compiling():
            return False
        return super().suits(site, inputs)


class RowKernel(FusedKernel):
    """A function of each row alone. Its site is their number, and a loop takes each for an edge.

    Torch is as fast on fewer than `least_rows`.
    """

    has_only_rows = True

    def __init__(self, least_rows: int = 0, **description: Any) -> None:
        super().__init__(**description)
        self.least_rows = least_rows

    def suits(self, site: int, inputs: Sequence[Tensor]) -> bool:
        return super().suits(site, inputs) and site >= self.least_rows

    def sizes(self, site: int) -> dict[str, int]:
        return {"node": 0, "sender": 0, "edge": site}


class SampleKernel(FusedKernel):
    """Its site is a node set. C takes each sample for a node, and each of its rows for an edge."""

    def sizes(self, site: Any) -> dict[str, int]:
        return {"node": site.size, "sender": 0, "edge": site.rows}


class ByDevice:
    def __init__(self, cpu: FusedKernel, gpu: FusedKernel) -> None:
        self.cpu, self.gpu = cpu, gpu

    def __call__(self, twin: Callable[..., Any], site: Any, *inputs: Tensor) -> Sequence[Tensor]:
        return (self.cpu if inputs[0].is_cpu else self.gpu)(twin, site, *inputs)


class FusedCall(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: tuple[FusedKernel, Any, Any, int], *inputs: Tensor) -> Any:
        kernel, _, site, wanted = ctx.call = call
        results = kernel.forward(site, wanted, inputs)
        ctx.set_materialize_grads(False)
        if kernel.fixed:
            ctx.mark_non_differentiable(*(results[n] for n in kernel.fixed))
        ctx.save_for_backward(*inputs, *(results[n] for n in kernel.keeps))
        return tuple(results[: len(kernel.gives)])

    @staticmethod
    def backward(ctx: Any, *seeds: Tensor | None) -> Any:
        kernel, twin, site, wanted = ctx.call
        saved, given = ctx.saved_tensors, [x for x in seeds if x is not None]
        is_whole = len(given) + len(kernel.fixed) == len(seeds)
        if not torch.is_grad_enabled() and in_memory(given) and (is_whole or not capturing()):
            if len(given) == len(seeds):
                return None, *kernel.backward(site, wanted, saved, given)
            filled = [
                saved[0].new_zeros(shape[1:]).expand(shape) if x is None else x
                for x, shape in zip(seeds, kernel.shapes(site, kernel.gives), strict=True)
            ]
            found = kernel.backward(site, wanted, saved, filled)
            # An unused result may have an infinite slope, and 0 times that is NaN.
            if is_whole or not torch.stack([x.sum() for x in found if x is not None]).isnan().any():
                return None, *found
        return None, *twin_gradients(twin, site, saved[: len(kernel.takes)], seeds)
