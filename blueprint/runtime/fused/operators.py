"""Kernels as operators of torch."""

import hashlib
from typing import Any

import torch
from torch import Tensor


def kernel_operator(kernel: Any) -> Any:
    """The kernel as an operator that `torch.compile` can place in a graph."""
    # Each file has its own, as an operator remembers edges in the file that defined it.
    content = repr((__name__, kernel.takes, kernel.gives, kernel.loops.source)).encode()
    name = f"fused_{hashlib.sha256(content).hexdigest()[:16]}"
    if hasattr(torch.ops.blueprint, name):
        return getattr(torch.ops.blueprint, name).default

    def forward(graph: Any, nodes: Any, wanted: int, inputs: list[Tensor]) -> list[Tensor]:
        edges = kernel.loops.unpacked(graph, nodes[0], nodes[1])
        if not (kernel.accepts(edges, inputs) and kernel.is_ready(None, inputs, wanted)):
            raise ValueError("this kernel can't run on these arguments")
        return kernel.forward(edges, wanted, inputs)

    def backward(graph: Any, nodes: Any, wanted: int, saved: Any, seeds: Any) -> list[Tensor]:
        edges = kernel.loops.unpacked(graph, nodes[0], nodes[1])
        return [x for x in kernel.backward(edges, wanted, saved, seeds) if x is not None]

    def forward_shapes(graph: Any, nodes: Any, wanted: int, inputs: Any) -> list[Tensor]:
        sizes, shapes = (
            {"node": nodes[1], "edge": graph[0].shape[0]},
            (*kernel.gives, *kernel.saves),
        )
        return [inputs[0].new_empty(sizes[place], *shape) for place, *shape in shapes]

    def backward_shapes(graph: Any, nodes: Any, wanted: int, saved: Any, seeds: Any) -> Any:
        return [x.new_empty(x.shape) for n, x in enumerate(saved) if wanted >> n & 1]

    def save(ctx: Any, inputs: Any, output: list[Tensor]) -> None:
        graph, ctx.nodes, ctx.wanted, tensors = inputs
        ctx.tables = len(graph)
        ctx.save_for_backward(*graph, *tensors, *(output[n] for n in kernel.keeps))

    def differentiate(ctx: Any, seeds: list[Tensor]) -> Any:
        tensors = list(ctx.saved_tensors)
        graph, saved = tensors[: ctx.tables], tensors[ctx.tables :]
        operator = getattr(torch.ops.blueprint, f"{name}_backward")
        found = iter(operator(graph, ctx.nodes, ctx.wanted, saved, seeds[: len(kernel.gives)]))
        needed = [ctx.wanted >> n & 1 for n in range(len(kernel.takes))]
        return [None] * ctx.tables, None, None, [next(found) if bit else None for bit in needed]

    common = "Tensor[] graph, SymInt[] nodes, int wanted, Tensor[] inputs"
    for suffix, more, compute, shapes in (
        ("", "", forward, forward_shapes),
        ("_backward", ", Tensor[] seeds", backward, backward_shapes),
    ):
        torch.library.define(f"blueprint::{name}{suffix}", f"({common}{more}) -> Tensor[]")
        torch.library.impl(f"blueprint::{name}{suffix}", ("cpu", "cuda"), compute)
        torch.library.register_fake(f"blueprint::{name}{suffix}", shapes)
    torch.library.register_autograd(f"blueprint::{name}", differentiate, setup_context=save)
    return getattr(torch.ops.blueprint, name).default
