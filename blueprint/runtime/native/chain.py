"""Kernels in C that feed each other, with one check of the inputs and one buffer between them."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.fused.kernel import FusedKernel, RowKernel
from blueprint.runtime.fused.loops import Loops
from blueprint.runtime.fused.tensors import unfilled
from blueprint.runtime.native.loops import slots_of
from blueprint.runtime.native.products import runs_as_written
from blueprint.runtime.native.small_products import label_runs

# In bytes. With more, Python's share is small, and it is better to free each tensor early.
LARGEST_CHAIN = 30 << 20


class KernelChain(FusedKernel):
    """A step is a kernel, the number of its site, and the numbers of its inputs. Those count the
    chain's own `inputs`, and then all that each step fills. ~n is the matrix n, transposed.

    Where a gradient is wanted, the twin calls the kernels one by one.
    """

    def __init__(self, inputs: int, steps: Sequence[Any], results: Sequence[int]) -> None:
        self.steps: list[tuple[Any, int, Callable[..., Any]]] = []
        self.first_kernels: dict[int, Any] = {}  # by site
        shapes: dict[int, Any] = {}
        wiring, count = [], inputs
        for named, site, given in steps:
            kernel = getattr(named, "cpu", named)  # of one for each device
            self.first_kernels.setdefault(site, kernel)
            numbers = [*given, *range(count, count := count + len(kernel.filled(0)))]
            for n, (place, *row) in zip(numbers, (*kernel.takes, *kernel.filled(0)), strict=True):
                place = place if place == "constant" else f"{place} {site}"
                shapes.setdefault(max(n, ~n), (place, *row))
            wiring.append((kernel, site, numbers))
        # A value on edges and on their reverse is one tensor, which may then be given twice.
        distinct = list(dict.fromkeys(results))
        self.given_back, results = [distinct.index(n) for n in results], distinct
        inner = [n for n in range(inputs, count) if n not in results]
        self.inner = [(shapes[n][0], math.prod(shapes[n][1:])) for n in inner]
        slots = {n: (2 * k, 2 * k + 1) for k, n in enumerate([*range(inputs), *results, *inner])}
        slots |= {~n: (slots[n][0], -1) for n in range(inputs)}
        for kernel, site, numbers in wiring:
            picked = operator.itemgetter(*(k for n in numbers for k in slots[n]))
            self.steps.append((kernel, site, picked))
        takes, gives = [shapes[n] for n in range(inputs)], [shapes[n] for n in results]
        super().__init__(takes, gives, Loops(""))

    def __call__(self, twin: Callable[..., Any], site: Any, *inputs: Tensor) -> Sequence[Tensor]:
        is_trained = torch.is_grad_enabled() and any(x.requires_grad for x in inputs)
        if is_trained or not runs_as_written([*inputs, *(x for x in site if torch.is_tensor(x))]):
            return twin(*site, *inputs)
        sites = {n: self.site_for(kernel, site[n]) for n, kernel in self.first_kernels.items()}
        if self.suits(sites, inputs) and self.accepts(sites, inputs):
            sizes = self.sizes(sites)
            starts = self.starts(sizes, inputs[0].element_size())
            if starts[-1] <= LARGEST_CHAIN and self.is_ready(twin, inputs, 0):
                return self.results(sites, inputs, sizes, starts)
        return twin(*site, *inputs)

    def site_for(self, kernel: FusedKernel, given: Any) -> Any:
        if isinstance(kernel, RowKernel):
            return getattr(given, "rows", given)
        return label_runs(given) if isinstance(given, Tensor) else given

    def suits(self, site: Any, inputs: Sequence[Tensor]) -> bool:
        firsts = self.first_kernels.items()
        return all(isinstance(x, RowKernel) or x.suits(site[n], inputs[:1]) for n, x in firsts)

    def sizes(self, site: Any) -> dict[str, int]:
        own = ((n, kernel.sizes(site[n])) for n, kernel in self.first_kernels.items())
        return {f"{place} {n}": size for n, sizes in own for place, size in sizes.items()}

    def is_ready(self, twin: Any, inputs: Sequence[Tensor], wanted: int) -> bool:
        return all(kernel.loops.compiles(inputs[0].dtype, 0) for kernel, _, _ in self.steps)

    def starts(self, sizes: dict[str, int], itemsize: int) -> list[int]:
        """Where each inner tensor starts in the buffer, at a cache line, and where that ends."""
        found = [0]
        for place, width in self.inner:
            found.append(found[-1] + (sizes[place] * width * itemsize + 63) // 64 * 64)
        return found

    def results(
        self, sites: Any, inputs: Sequence[Tensor], sizes: dict[str, int], starts: list[int]
    ) -> list[Tensor]:
        like, given = inputs[0], self.laid_out(inputs)
        results = [unfilled((sizes[x[0]], *x[1:]), like) for x in self.gives]
        buffer = unfilled((starts[-1] // like.element_size(),), like)
        slots, address = slots_of([*given, *results]), buffer.data_ptr()
        for start, (_, width) in zip(starts, self.inner, strict=False):
            slots += (address + start, width)
        slots.append(1)  # the step of a transposed matrix
        for kernel, site, picked in self.steps:
            library = kernel.loops.libraries[like.dtype, 0]
            kernel.loops.launch("forward", sites[site], library, picked(slots))
        return [results[n] for n in self.given_back]
