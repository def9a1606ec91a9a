"""The loop over steps."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.checks import as_size, tracing
from blueprint.runtime.core.groups import per_row
from blueprint.runtime.core.internals import exporting, traced_scan
from blueprint.runtime.core.nodes import Nodes


def any_length(padded: Tensor) -> bool:
    """Whether this is an export that must serve every length, so that no loop can be unrolled."""
    return exporting() and isinstance(padded.shape[1], torch.SymInt)


def run_steps(
    step: Callable[..., Sequence[Tensor]], states: Sequence[Tensor], inputs: Sequence[Tensor]
) -> list[Tensor]:
    """Each result of `step(*states, *inputs)`, of which the first are the new states.

    Inputs and results are [batch, step, ...].
    """
    if any_length(inputs[0]):

        def advance(before: list[Tensor], row: list[Tensor]) -> tuple[Any, Any]:
            results = step(*before, *row)
            return [x.clone() for x in results[: len(before)]], [x.clone() for x in results]

        start, rows = [x.contiguous().clone() for x in states], [x.transpose(0, 1) for x in inputs]
        return [x.transpose(0, 1) for x in traced_scan(advance, start, rows)]
    history = []
    # Indexing the inputs at every step would make the backward pass quadratic in the length.
    for row in zip(*(x.unbind(1) for x in inputs), strict=True):
        history.append(step(*states, *row))
        states = history[-1][: len(states)]
    return [torch.stack(results, 1) for results in zip(*history, strict=True)]


def scan_steps(
    step: Callable[..., Sequence[Tensor]],
    nodes: Nodes,
    start: Sequence[Tensor],
    inputs: Sequence[Tensor] = (),
    constants: Sequence[Tensor] = (),
) -> list[Tensor]:
    return scan_from(
        step, nodes, [x.expand(nodes.size, *x.shape) for x in start], inputs, constants
    )


def scan_from(
    step: Callable[..., Sequence[Tensor]],
    nodes: Nodes,
    states: Sequence[Tensor],
    inputs: Sequence[Tensor],
    constants: Sequence[Tensor],
) -> list[Tensor]:
    """`run_steps` for a cell `step(*states, *inputs, *constants)`, with its inputs as rows."""
    if not tracing() and nodes.rows == 0:
        return [nodes.pad(x) for x in step(*(x[:0] for x in states), *inputs, *constants)]
    padded, filled = [nodes.pad(x) for x in inputs], nodes.filled()
    if filled is None:
        # The steps' numbers give the loop its length, even if the cell has no input.
        numbers = nodes.pad(nodes.rank())
        return run_steps(lambda *row: step(*row[:-1], *constants), states, [*padded, numbers])

    # Past its end a sequence replays a real first step. On zeros a cell might give an infinity,
    # and that would reach the weights' gradients as NaN.
    def masked_step(*row: Tensor) -> Sequence[Tensor]:
        kept = (torch.where(per_row(row[-1], x), x, 0) for x in row[: len(states)])
        return step(*kept, *row[len(states) : -1], *constants)

    real = nodes.counts().argmax(0, keepdim=True)
    padded = [
        torch.where(filled[(...,) + (None,) * (x.dim() - 2)], x, x[:, :1][real]) for x in padded
    ]
    length = None if tracing() else nodes.remember("longest", lambda: as_size(nodes.counts().max()))
    return run_steps(masked_step, states, [x[:, :length] for x in (*padded, filled)])
