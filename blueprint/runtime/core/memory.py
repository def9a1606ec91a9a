"""A cache of what recent calls derived from their edges and faces."""

from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.checks import can_remember

RECENT: dict[str, list[Any]] = {}  # outside the model, so that it is never copied or saved


def remembered(kind: str, make: Any, x: Tensor, key: Any, most: int = 4) -> Any:
    """`make(x)`, or its result in one of the last few calls with the same values and key."""
    if not can_remember():
        return make(x.contiguous())
    key, recent = (key, x.device, torch.is_inference_mode_enabled()), RECENT.get(kind, [])
    for result in (made for known, copy, made in recent if known == key and torch.equal(copy, x)):
        return result
    copy = x.clone(memory_format=torch.contiguous_format)  # the caller may edit x in place
    RECENT[kind] = [(key, copy, result := make(copy)), *recent[: most - 1]]
    return result
