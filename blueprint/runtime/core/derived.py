"""Weights that are derived from others, kept from one call to the next while nothing trains."""

import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from blueprint.runtime.core.checks import can_remember
from blueprint.runtime.core.internals import count_dispatch_modes
from blueprint.runtime.core.twins import transformed

# Outside the layers, so that none of it is ever copied or saved.
DERIVED: weakref.WeakKeyDictionary[nn.Module, dict[str, Any]] = weakref.WeakKeyDictionary()


def derived(layer: nn.Module, name: str, make: Callable[[], Tensor]) -> Tensor:
    """`make()`, a function of `layer.weight`. A kept result goes with a copy of the numbers that it
    came from, since a version counter would miss an edit through `.data`."""
    weight: Any = layer.weight
    if not can_remember() or transformed() or type(weight) not in (Tensor, nn.Parameter):
        return make()
    is_trained = layer.training or (weight.requires_grad and torch.is_grad_enabled())
    # On another device, the comparison would wait for it.
    if is_trained or not weight.is_cpu or count_dispatch_modes():
        DERIVED.pop(layer, None)
        return make()
    kept = DERIVED.setdefault(layer, {})
    mode = weight.dtype, torch.is_inference_mode_enabled(), torch.is_autocast_enabled("cpu")
    known, copy, result = kept.get(name, (None, None, None))
    if known != mode or not torch.equal(copy, weight):
        kept[name] = (mode, weight.detach().clone(), result := make().clone())  # it may be a view
    return result
