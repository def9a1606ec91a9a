"""Running any model in float64, and noticing constants that are only as good as float32."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

NARROW = (torch.float32, torch.float16, torch.bfloat16)


def _is_rounded(x: Tensor) -> bool:
    return not nn.parameter.is_lazy(x) and x.dtype in NARROW and not (x.half() == x).all()


class InFloat64(TorchFunctionMode):
    """Reaches what `.double()` can't: a closure's weights, and casts written into `forward`."""

    met_rounded = False  # a constant that had passed through float32

    def widened(self, x: Any) -> Any:
        if isinstance(x, Tensor) and not nn.parameter.is_lazy(x) and x.dtype in NARROW:
            is_weight = isinstance(x, nn.Parameter) and x.requires_grad
            self.met_rounded = self.met_rounded or (not is_weight and _is_rounded(x))
            return x.double()
        if type(x) in (list, tuple):
            return type(x)(map(self.widened, x))
        return torch.float64 if isinstance(x, torch.dtype) and x in NARROW else x

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.float:
            func = Tensor.double
        if getattr(func, "__name__", "") == "__setitem__":
            return func(*args)
        return func(*self.widened(args), **{k: self.widened(x) for k, x in (kwargs or {}).items()})


@contextmanager
def in_float64() -> Iterator[InFloat64]:
    usual = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with InFloat64() as mode:
            yield mode
    finally:
        torch.set_default_dtype(usual)


def loose_tensors(module: nn.Module) -> Iterator[Tensor]:
    """The tensors that a module keeps as plain attributes."""
    return (x for part in module.modules() for x in vars(part).values() if isinstance(x, Tensor))


def has_rounded_constants(module: nn.Module) -> bool:
    constants = [x for name, x in module.named_buffers() if "running_" not in name]
    constants += [x for x in module.parameters() if not x.requires_grad]
    return any(map(_is_rounded, (*constants, *loose_tensors(module))))
