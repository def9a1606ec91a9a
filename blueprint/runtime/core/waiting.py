"""Reading numbers from a device. Each transfer waits for all work there, so they go together."""

import contextvars
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

PENDING = contextvars.ContextVar[Any]("pending", default=None)  # each thread has its own


def is_deferred(x: Tensor) -> bool:
    return not (x.is_cpu or torch.compiler.is_compiling() or PENDING.get() is None)


def when_read(number: Tensor, use: Callable[[int], str | None]) -> None:
    """Calls `use`, which may give a complaint: at once, or within `one_wait` at the next wait."""
    if is_deferred(number):
        PENDING.get().append((number, use))
    elif complaint := use(int(number)):
        raise ValueError(complaint)


def read_now(*numbers: Tensor) -> list[int]:
    """These whole numbers, read in one transfer with all that are pending."""
    pending = [] if torch.compiler.is_compiling() else PENDING.get() or []
    if not (pending or numbers):
        return []
    uses, parts = [use for _, use in pending], [x for x, _ in pending] + list(numbers)
    pending.clear()
    found = torch.cat([x.flatten() for x in parts]).cpu().long()
    for number, use in zip(found[: len(uses)], uses, strict=True):
        when_read(number, use)
    return [int(x) for x in found[len(uses) :]]


def places_of(flags: Tensor, count: int | None = None) -> Tensor:
    """Where they are true. On a device it shares its wait, and has none if `count` is known."""
    if flags.is_cpu or (count is None and not is_deferred(flags)):
        return flags.nonzero()[:, 0]
    wanted = torch.arange(read_now(flags.sum())[0] if count is None else count, device=flags.device)
    return torch.searchsorted(flags.cumsum(0), wanted, right=True)


def rows_and_columns(flags: Tensor, count: int | None = None) -> tuple[Tensor, ...]:
    """`places_of`, in a matrix."""
    if flags.is_cpu or (count is None and not is_deferred(flags)):
        return flags.nonzero().unbind(1)
    places, width = places_of(flags.flatten(), count), max(flags.shape[1], 1)
    return places // width, places % width
