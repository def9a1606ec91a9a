"""Constants that are made on the host, and kept on each device that uses them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.checks import can_remember, capturing
from blueprint.runtime.core.internals import count_dispatch_modes

TABLES: dict[Any, Tensor] = {}
CAPTURED_TABLES: dict[Any, Tensor] = {}  # a CUDA graph reads them for as long as it lives


def table_like(make: Callable[..., Any], arguments: tuple[Any, ...], like: Tensor) -> Tensor:
    """`make(*arguments)`, a tensor or nested numbers, on the device and in the dtype in use."""

    def moved() -> Tensor:
        table = make(*arguments)
        if not isinstance(table, Tensor):
            place = like.device if torch.compiler.is_compiling() else "cpu"  # a graph keeps it
            table = torch.tensor(table, dtype=like.dtype, device=place)
        table = table.to(like.dtype) if table.is_floating_point() else table
        return table.to(like.device, non_blocking=not like.is_cpu)

    is_captured = not torch.compiler.is_compiling() and capturing()
    if not (can_remember() or is_captured) or count_dispatch_modes():
        return moved()
    key = (make, arguments, like.dtype, like.device)
    table = TABLES.get(key)
    if table is None:
        if len(TABLES) >= 64:
            TABLES.clear()
        with torch.inference_mode(False):
            table = TABLES[key] = moved()
    return CAPTURED_TABLES.setdefault(key, table) if is_captured else table


def moved_table(table: Tensor, like: Tensor) -> Tensor:
    """For a table of the host's that never changes."""
    return table_like(Tensor.detach, (table,), like)


def numbers_like(numbers: tuple[Any, ...], like: Tensor) -> Tensor:
    """`like.new_tensor(numbers)`, which would wait for a device."""
    return table_like(tuple, (numbers,), like).clone()
