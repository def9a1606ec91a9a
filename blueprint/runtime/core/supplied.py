"""Modules that the caller supplies."""

from typing import Any

from torch import Tensor


def supplied_module(module: Any, name: str) -> Any:
    if isinstance(module, type) or not callable(module):
        raise ValueError(f"{name} must be a torch.nn.Module or a function, but is {module!r}")
    return module


def call_supplied(module: Any, name: str, x: Tensor, width: int) -> Tensor:
    result = module(x.clone())  # it may write into its input, as ReLU(inplace=True) does
    if not isinstance(result, Tensor) or result.shape != (x.shape[0], width):
        found = list(result.shape) if isinstance(result, Tensor) else type(result).__name__
        raise ValueError(
            f"{name} must return a tensor of [{x.shape[0]}, {width}], but gave {found}"
        )
    return result
