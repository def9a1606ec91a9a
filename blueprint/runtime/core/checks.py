"""Checks of a model's arguments."""

import contextlib
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.internals import assert_later, in_jit_trace, in_torch_func
from blueprint.runtime.core.waiting import PENDING, is_deferred, read_now, when_read


def capturing() -> bool:
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def tracing() -> bool:
    """Whether the model is being traced or captured, so that no tensor's values can be read."""
    return torch.compiler.is_compiling() or in_jit_trace() or capturing()


def can_remember() -> bool:
    return not (tracing() or in_torch_func())  # else tensors made now can't serve a later call


def one_wait(x: Any) -> Any:
    """On x's device, the checks within are read together: with the first size, or at the end."""
    if getattr(x, "is_cpu", False) or not can_remember():
        return contextlib.nullcontext()
    scope = contextlib.ExitStack()
    scope.callback(PENDING.reset, PENDING.set([]))
    scope.callback(read_now)
    return scope


def without_autocast(x: Tensor) -> Any:
    """Entering torch's own context takes as long as a small search."""
    if x.is_cpu and not torch.is_autocast_enabled("cpu"):
        return contextlib.nullcontext()
    return torch.autocast(x.device.type, enabled=False)


def as_size(x: Tensor) -> Any:
    """A tensor's one number. `jit.trace` would fix a Python number, so there it stays a tensor."""
    if is_deferred(x):
        return read_now(x)[0]
    return x if torch.jit.is_tracing() else x.item()


def require(holds: Tensor, message: str) -> None:
    """On a device it may raise only later, so what follows must be harmless in any case."""
    if tracing():
        assert_later(holds.all(), message)
    else:  # under vmap, this reads the whole batch
        when_read(torch.func.debug_unwrap(holds).all(), lambda does: None if does else message)


def require_tensor(x: Any, name: str, shape: tuple[int | str, ...] = ()) -> Tensor:
    """The argument, if it is a dense tensor of this shape. A string stands for any size."""
    if not isinstance(x, Tensor):
        found = "it is missing" if x is None else f"got {type(x).__name__}"
        raise ValueError(f"{name} must be a tensor, but {found}")
    if x.layout != torch.strided:
        raise ValueError(f"{name} must be a dense tensor, but is {x.layout}")
    for number, n in enumerate(shape):
        if x.ndim != len(shape) or (type(n) is not str and n != x.shape[number]):
            wanted = ", ".join(f"{size}" for size in shape)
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
    return x if dtype == torch.long else x.long()


def range_complaint(name: str, limit: float, n: int) -> str | None:
    return None if 0 <= n < limit else f"{name} must be at least 0 and below {limit}, but holds {n}"


def below(x: Tensor, name: str, limit: float) -> Tensor:
    if tracing():
        require((x >= 0) & (x < limit), f"{name} is out of range")
    elif x.numel():  # with a limit of 0 no index is harmless, so the check can't be put off
        for end in torch.aminmax(torch.func.debug_unwrap(x if limit else x.cpu())):
            when_read(end, lambda n: range_complaint(name, limit, n))
    return x.clamp(0, int(min(limit, 2**62)) - 1) if is_deferred(x) else x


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
    columns = [below(x[:, n], f"column {n} of {name}", limit) for n, limit in enumerate(limits)]
    return torch.stack(columns, 1) if is_deferred(x) else x
