"""Calling generated C kernels, and their plain-torch twins wherever C can't serve."""

import ctypes
import hashlib
import struct
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from blueprint.runtime.edges import Edges, remembered_edges
from blueprint.runtime.groups import widened
from blueprint.runtime.native_cache import load_c
from blueprint.runtime.native_prelude import C_PRELUDE


def dropout_mask(rows: int, n: int, p: float, like: Tensor, training: bool) -> Tensor:
    """What dropout multiplies by. In eval it takes no memory."""
    return F.dropout(like.new_ones(rows, n), p) if training else like.new_ones(n).expand(rows, n)


def in_cpu_memory(tensors: Sequence[Tensor]) -> bool:
    """Whether these are ordinary tensors, and nothing needs to see the operations on them."""
    return (
        not torch._C._are_functorch_transforms_active()
        and torch.autograd.forward_ad._current_level < 0
        and not torch._C._len_torch_dispatch_stack()
        and not torch.jit.is_tracing()
        and all(
            type(x) in (Tensor, torch.nn.Parameter) and x.is_cpu and torch._C._has_storage(x)
            for x in tensors
        )
    )


def dense_rows(x: Tensor) -> Tensor:
    """The same numbers, with each row in one piece. Rows may lie any distance apart."""
    if x.is_contiguous() or x[0].is_contiguous():
        return x
    return x[0].contiguous().expand_as(x) if x.stride(0) == 0 else x.contiguous()


def sorted_edges(edges: Edges, ends: str, library: ctypes.CDLL) -> list[Tensor | None]:
    """The receivers, the senders, and the edges sorted by each of them that is in `ends`."""
    i, j = edges.remember(
        "ends", lambda: (edges.index.long().contiguous(), edges.sender.long().contiguous())
    )

    def sort(near: Tensor, far: Tensor) -> Tensor:
        table = torch.zeros(edges.size + 2 * edges.rows + 64, dtype=torch.int32, device="cpu")
        numbers = (edges.size, edges.rows, near.data_ptr(), far.data_ptr(), table.data_ptr())
        is_whole = near.shape == far.shape == (edges.rows,)
        if not is_whole or library.sort_edges(*map(ctypes.c_long, numbers)):
            raise ValueError("an edge joins a node that doesn't exist")
        return table

    by_i = edges.remember("by_i", lambda: sort(i, j))
    return [i, j, by_i, edges.remember("by_j", lambda: sort(j, i)) if "j" in ends else None]


def settled_when_traced(function: Any) -> Any:
    """`torch.compiler.assume_constant_result`, without the second that its import takes."""
    function._dynamo_marked_constant = True
    return function


class FusedKernel:
    """One loop over edges, and its derivative.

    A shape is "node", "edge" or "constant", then the sizes of a row. The C `forward` fills `gives`
    and `notes`. Of these, `backward` reads the ones that `keeps` lists, and it visits the edges in
    the order of `ends`.
    """

    def __init__(
        self,
        takes: Sequence[tuple[Any, ...]],
        gives: Sequence[tuple[Any, ...]],
        source: str,
        notes: Sequence[tuple[Any, ...]] = (),
        keeps: Sequence[int] = (),
        ends: str = "",
    ) -> None:
        self.takes, self.gives, self.notes, self.keeps = takes, gives, notes, keeps
        self.source, self.ends = source, ends
        self.libraries: dict[tuple[torch.dtype, int], ctypes.CDLL | None] = {}
        self.operator = kernel_operator(self)

    def __call__(self, twin: Callable[..., Any], edges: Edges, *inputs: Tensor) -> Sequence[Tensor]:
        if torch.compiler.is_compiling():
            # An exported program must run without this file.
            if torch.compiler.is_exporting() or torch._C._are_functorch_transforms_active():
                return twin(edges, *inputs)
        elif not in_cpu_memory([*inputs, edges.index]):
            return twin(edges, *inputs)
        exact = [widened(x) for x in inputs]
        dtype = exact[0].dtype
        wanted = sum(1 << n for n, x in enumerate(inputs) if x.requires_grad)
        wanted = wanted if torch.is_grad_enabled() else 0
        if not self.accepts(edges, exact) or not self.is_ready(dtype, wanted):
            return twin(edges, *inputs)
        if torch.compiler.is_compiling():
            pairs = torch.stack([edges.sender, edges.index])
            outputs = self.operator(pairs, edges.size, wanted, exact)[: len(self.gives)]
        elif wanted:
            outputs = FusedCall.apply(self, twin, edges, wanted, *exact)
        else:
            outputs = self.forward(edges, 0, exact)[: len(self.gives)]
        if all(x.dtype == inputs[0].dtype != dtype for x in inputs):
            return [x.to(inputs[0].dtype) for x in outputs]
        return outputs

    def accepts(self, edges: Edges, inputs: Sequence[Tensor]) -> bool:
        dtype = inputs[0].dtype
        if dtype not in (torch.float32, torch.float64):
            return False
        if not all(x.is_cpu and x.dtype == dtype for x in inputs):
            return False
        if torch.compiler.is_compiling():
            return True
        return edges.size + edges.rows < 2**31 - 64 and all(
            x.numel() == shape[0] if place == "constant" else x.shape == (rows, *shape)
            for x, (place, *shape) in zip(inputs, self.takes, strict=True)
            for rows in [edges.size if place == "node" else edges.rows]
        )

    def library(self, dtype: torch.dtype, wanted: int) -> Any:
        """The kernel, compiled for the arguments that need a gradient. None if it can't be."""
        if (dtype, wanted) not in self.libraries:
            real = "float" if dtype == torch.float32 else "double"
            head = f"typedef {real} real;\n#define WANTED {wanted}L\n"
            try:
                self.libraries[dtype, wanted] = load_c(head + C_PRELUDE + self.source)
            except OSError as error:
                warnings.warn(f"using plain torch, which is slower: {error}", stacklevel=2)
                self.libraries[dtype, wanted] = None
        return self.libraries[dtype, wanted]

    @settled_when_traced
    def is_ready(self, dtype: torch.dtype, wanted: int) -> bool:
        return self.library(dtype, wanted) is not None

    def run(self, name: str, edges: Edges, wanted: int, tensors: Sequence[Tensor | None]) -> None:
        library = self.library(tensors[0].dtype, wanted)  # type: ignore[union-attr]
        tables = sorted_edges(edges, self.ends if name == "backward" else "", library)
        graph = [torch.get_num_threads(), edges.size, edges.rows]
        graph += [0 if x is None else x.data_ptr() for x in tables]
        slots = [n for x in tensors for n in ((0, 0) if x is None else (x.data_ptr(), x.stride(0)))]
        status = library[name](struct.pack("7q", *graph), struct.pack(f"{len(slots)}q", *slots))
        if status == 1:
            raise ValueError("inv_sqrt got a negative argument: is an edge weight negative?")
        if status:
            raise MemoryError("there is no memory left for a kernel's scratch space")

    def laid_out(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        return [
            x.contiguous() if shape[0] == "constant" else dense_rows(x)
            for x, shape in zip(inputs, self.takes, strict=True)
        ]

    def results(self, nodes: int, edges: int, like: Tensor) -> list[Tensor]:
        return [
            like.new_empty(nodes if place == "node" else edges, *shape)
            for place, *shape in (*self.gives, *self.notes)
        ]

    def forward(self, edges: Edges, wanted: int, inputs: Sequence[Tensor]) -> list[Tensor]:
        results = self.results(edges.size, edges.rows, inputs[0])
        self.run("forward", edges, wanted, [*self.laid_out(inputs), *results])
        return results

    def backward(
        self, edges: Edges, wanted: int, saved: Sequence[Tensor], seeds: Sequence[Tensor]
    ) -> list[Tensor | None]:
        """`saved` is the inputs, and then the results that were kept."""
        inputs, kept = saved[: len(self.takes)], saved[len(self.takes) :]
        gradients = [
            x.new_empty(x.shape) if wanted >> n & 1 else None for n, x in enumerate(inputs)
        ]
        given = [*self.laid_out(inputs), *map(dense_rows, [*kept, *seeds])]
        self.run("backward", edges, wanted, [*given, *gradients])
        return gradients


class FusedCall(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, kernel: FusedKernel, twin: Any, edges: Edges, wanted: int, *inputs: Tensor
    ) -> Any:
        results = kernel.forward(edges, wanted, inputs)
        ctx.call = kernel, twin, edges, wanted
        ctx.save_for_backward(*inputs, *(results[n] for n in kernel.keeps))
        return tuple(results[: len(kernel.gives)])

    @staticmethod
    def backward(ctx: Any, *seeds: Tensor) -> Any:
        kernel, twin, edges, wanted = ctx.call
        saved, again = ctx.saved_tensors, torch.is_grad_enabled()
        if not again and in_cpu_memory(seeds):
            return None, None, None, None, *kernel.backward(edges, wanted, saved, seeds)
        # This gradient will itself be differentiated or batched, which only the twin can give.
        with torch.enable_grad(), torch.autocast("cpu", enabled=False):
            inputs = [x.view_as(x) for x in saved[: len(kernel.takes)]]
            outputs = twin(edges, *inputs)
        live = [n for n, y in enumerate(outputs) if y.requires_grad]
        if not live:
            return (None,) * (4 + len(inputs))
        found = iter(
            torch.autograd.grad(
                [outputs[n] for n in live],
                [x for x in inputs if x.requires_grad],
                [seeds[n] for n in live],
                create_graph=again,
                allow_unused=True,
            )
        )
        return None, None, None, None, *(next(found) if x.requires_grad else None for x in inputs)


def kernel_operator(kernel: FusedKernel) -> Any:
    """The kernel as an operator that `torch.compile` can place in a graph."""
    content = repr((kernel.takes, kernel.gives, kernel.source)).encode()
    name = f"fused_{hashlib.sha256(content).hexdigest()[:16]}"
    if hasattr(torch.ops.blueprint, name):
        return getattr(torch.ops.blueprint, name).default

    def forward(pairs: Tensor, nodes: int, wanted: int, inputs: list[Tensor]) -> list[Tensor]:
        edges = remembered_edges(pairs, "edge_index", nodes)
        if not kernel.accepts(edges, inputs):
            raise ValueError("a kernel's arguments don't have the shapes that it was made for")
        return kernel.forward(edges, wanted, inputs)

    def backward(pairs: Tensor, nodes: int, wanted: int, saved: Any, seeds: Any) -> list[Tensor]:
        edges = remembered_edges(pairs, "edge_index", nodes)
        return [x for x in kernel.backward(edges, wanted, saved, seeds) if x is not None]

    def forward_shapes(pairs: Tensor, nodes: int, wanted: int, inputs: Any) -> list[Tensor]:
        return kernel.results(nodes, pairs.shape[1], inputs[0])

    def backward_shapes(pairs: Tensor, nodes: int, wanted: int, saved: Any, seeds: Any) -> Any:
        return [x.new_empty(x.shape) for n, x in enumerate(saved) if wanted >> n & 1]

    def save(ctx: Any, inputs: Any, output: list[Tensor]) -> None:
        pairs, ctx.nodes, ctx.wanted, tensors = inputs
        ctx.save_for_backward(pairs, *tensors, *(output[n] for n in kernel.keeps))

    def differentiate(ctx: Any, seeds: list[Tensor]) -> Any:
        pairs, *saved = ctx.saved_tensors
        operator = getattr(torch.ops.blueprint, f"{name}_backward")
        found = iter(operator(pairs, ctx.nodes, ctx.wanted, saved, seeds[: len(kernel.gives)]))
        needed = [ctx.wanted >> n & 1 for n in range(len(kernel.takes))]
        return None, None, None, [next(found) if bit else None for bit in needed]

    common = "Tensor pairs, SymInt nodes, int wanted, Tensor[] inputs"
    for suffix, more, compute, shapes in (
        ("", "", forward, forward_shapes),
        ("_backward", ", Tensor[] seeds", backward, backward_shapes),
    ):
        torch.library.define(f"blueprint::{name}{suffix}", f"({common}{more}) -> Tensor[]")
        torch.library.impl(f"blueprint::{name}{suffix}", "cpu", compute)
        torch.library.register_fake(f"blueprint::{name}{suffix}", shapes)
    torch.library.register_autograd(f"blueprint::{name}", differentiate, setup_context=save)
    return getattr(torch.ops.blueprint, name).default
