"""Checks of a model's arguments."""

from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.internals import assert_later, in_torch_func


def tracing() -> bool:
    return torch.compiler.is_compiling() or torch.jit.is_tracing()  # then no value can be read


def can_remember() -> bool:
    return not (tracing() or in_torch_func())  # else tensors made now can't serve a later call


def as_size(x: Tensor) -> Any:
    """A tensor's one number. `jit.trace` would fix a Python number, so there it stays a tensor."""
    return x if torch.jit.is_tracing() else x.item()


def require(holds: Tensor, message: str) -> None:
    if tracing():
        assert_later(holds.all(), message)
    elif not torch.func.debug_unwrap(holds).all():  # under vmap, this reads the whole batch
        raise ValueError(message)


def require_tensor(x: Any, name: str, shape: tuple[int | str, ...] | None = None) -> Tensor:
    """The argument, if it is a dense tensor of this shape. A string stands for any size."""
    if not torch.is_tensor(x):
        found = "it is missing" if x is None else f"got {type(x).__name__}"
        raise ValueError(f"{name} must be a tensor, but {found}")
    if x.layout != torch.strided:
        raise ValueError(f"{name} must be a dense tensor, but is {x.layout}")
    sizes = zip(shape or (), x.shape, strict=False)
    if shape and (x.dim() != len(shape) or any(n != m for n, m in sizes if not isinstance(n, str))):
        wanted = ", ".join(f"{n}" for n in shape)
        raise ValueError(f"{name} must have shape [{wanted}], but has {list(x.shape)}")
    return x


def floats(x: Any, name: str, shape: tuple[int | str, ...], like: Tensor) -> Tensor:
    if not require_tensor(x, name, shape).is_floating_point():
        raise ValueError(f"{name} must hold floating-point numbers, but is {x.dtype}")
    if x.device != like.device:
        raise ValueError(f"{name} is on {x.device}, but the model is on {like.device}")
    if x.dtype != like.dtype and not torch.is_autocast_enabled(x.device.type):
        raise ValueError(f"{name} is {x.dtype}, but the model computes in {like.dtype}")
    return x


def integers(x: Any, name: str, shape: tuple[int | str, ...]) -> Tensor:
    dtype = require_tensor(x, name, shape).dtype
    if dtype.is_floating_point or dtype.is_complex or dtype == torch.bool:
        raise ValueError(f"{name} must hold integers, but is {dtype}")
    return x.long()


def below(x: Tensor, name: str, limit: float) -> Tensor:
    if tracing():
        require((x >= 0) & (x < limit), f"{name} is out of range")
    for end in () if tracing() or not x.numel() else torch.aminmax(torch.func.debug_unwrap(x)):
        if not 0 <= int(end) < limit:
            raise ValueError(f"{name} must be at least 0 and below {limit}, but holds {int(end)}")
    return x


def whole_number(n: Any, name: str) -> Any:
    if torch.jit.is_tracing() and isinstance(n, Tensor):
        return n
    number = n.squeeze().tolist() if hasattr(type(n), "squeeze") else n  # a tensor or an array
    if not isinstance(number, (int, torch.SymInt)) or number < 0:
        raise ValueError(f"{name} must be a whole number, but is {n!r}")
    return number


def checked_batch(batch: Any, num_samples: Any, nodes: int, name: str = "batch") -> Tensor | None:
    """Each node's sample, or None if all the nodes are in one."""
    limit = torch.inf if num_samples is None else whole_number(num_samples, "num_samples")
    if batch is None and num_samples is not None and limit != 1:
        raise ValueError(f"there are {limit} samples, so {name} must be given")
    return None if batch is None else below(integers(batch, name, (nodes,)), name, limit)


def columns_below(x: Tensor, name: str, limits: tuple[int, ...]) -> Tensor:
    for number, limit in enumerate(limits):
        below(x[:, number], f"column {number} of {name}", limit)
    return x
