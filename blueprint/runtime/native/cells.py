"""Cells that run through all their steps in C."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.layer_calls import is_unhooked
from blueprint.runtime.core.nodes import Nodes
from blueprint.runtime.fused.kernel import SampleKernel
from blueprint.runtime.native.products import runs_as_written
from blueprint.runtime.sequence.cells import Recurrent

WIDEST_LSTM = 128


class ScanKernel(SampleKernel):
    """It saves nothing unless a gradient is wanted."""

    def filled(self, wanted: int) -> Sequence[tuple[Any, ...]]:
        return super().filled(wanted) if wanted else self.gives


def recur_by_kernel(cell: Callable[..., Any], nodes: Nodes, layer: Any, x: Tensor) -> Tensor:
    """Torch runs a layer that a user has changed, and any on another device. So it does a wide
    LSTM, whose matrix oneDNN shares out among the threads."""
    # A subclass from elsewhere, such as a parametrisation's, may compute something else.
    is_own = isinstance(layer, Recurrent) and type(layer).__module__ == Recurrent.__module__
    is_wide = type(layer) is Recurrent and layer.mode == "LSTM" and layer.hidden_size > WIDEST_LSTM
    if is_wide and x.dtype == torch.float32 and torch.backends.mkldnn.is_available():
        return nodes.recur(layer, x)
    if is_own and is_unhooked(layer) and runs_as_written([x, *layer.cell_weights()]):
        return cell(nodes, x, *layer.cell_weights())[0]
    return nodes.recur(layer, x)
