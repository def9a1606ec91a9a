"""Checks of a model's arguments."""

from typing import Any

import torch
from torch import Tensor


def tracing() -> bool:
    """Whether tensors are stand-ins, whose values can't be read or kept for a later call."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing()


def can_remember() -> bool:
    """Whether tensors made now may be kept for a later call."""
    return not (tracing() or torch._C._are_functorch_transforms_active())


def readable(x: Tensor) -> Tensor:
    """Under `vmap`, the values of the whole batch."""
    while torch._C._functorch.is_functorch_wrapped_tensor(x):
        x = torch._C._functorch.get_unwrapped(x)
    return x


def as_size(x: Tensor) -> Any:
    """A tensor's one number. `jit.trace` would fix a Python number, so there it stays a tensor."""
    return x if torch.jit.is_tracing() else x.item()


def require(holds: Tensor, message: str) -> None:
    if tracing():
        torch._assert_async(holds.all(), message)
    elif not readable(holds).all():
        raise ValueError(message)


def require_tensor(x: Any, name: str) -> Tensor:
    if not isinstance(x, Tensor):
        found = "it is missing" if x is None else f"got {type(x).__name__}"
        raise ValueError(f"{name} must be a tensor, but {found}")
    if x.layout != torch.strided:
        raise ValueError(f"{name} must be a dense tensor, but is {x.layout}")
    return x


def require_shape(x: Any, name: str, shape: tuple[int, ...]) -> Tensor:
    if require_tensor(x, name).shape != shape:
        raise ValueError(f"{name} must have shape {list(shape)}, but has {list(x.shape)}")
    return x


def floats(x: Any, name: str, shape: tuple[int, ...], like: Tensor) -> Tensor:
    """The argument, if it has this shape and the model's dtype and device."""
    x = require_shape(x, name, shape)
    if not x.is_floating_point():
        raise ValueError(f"{name} must hold floating-point numbers, but is {x.dtype}")
    if x.device != like.device:
        raise ValueError(f"{name} is on {x.device}, but the model is on {like.device}")
    if x.dtype != like.dtype and not torch.is_autocast_enabled(x.device.type):
        raise ValueError(f"{name} is {x.dtype}, but the model computes in {like.dtype}")
    return x


def integers(x: Any, name: str, shape: tuple[int, ...]) -> Tensor:
    x = require_shape(x, name, shape)
    if x.is_floating_point() or x.is_complex() or x.dtype == torch.bool:
        raise ValueError(f"{name} must hold integers, but is {x.dtype}")
    return x.long()


def index_rows(x: Any, name: str, rows: int, columns: str) -> Tensor:
    shape = require_tensor(x, name).shape
    if len(shape) != 2 or shape[0] != rows:
        raise ValueError(f"{name} must have shape [{rows}, {columns}], but has {list(shape)}")
    return integers(x, name, shape)


def below(x: Tensor, name: str, limit: int) -> Tensor:
    """The indices, if all are in range."""
    if tracing():
        require((x >= 0) & (x < limit), f"{name} is out of range")
    elif x.numel():
        low, high = (int(end) for end in torch.aminmax(readable(x)))
        if low < 0 or high >= limit:
            found = low if low < 0 else high
            raise ValueError(f"{name} must be at least 0 and below {limit}, but holds {found}")
    return x
