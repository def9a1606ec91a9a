"""A cache of what recent calls derived from their edges and faces."""

from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.checks import can_remember
from blueprint.runtime.core.waiting import when_read

RECENT: dict[str, list[Any]] = {}  # outside the model, so that it is never copied or saved


def remembered(kind: str, make: Any, x: Tensor, key: Any, most: int = 4) -> Any:
    """`make(x)`, or its result in one of the last few calls with the same values and key."""
    if not can_remember():
        return make(x.contiguous())
    key, recent = (key, x.shape, x.device, torch.is_inference_mode_enabled()), RECENT.get(kind, [])
    for known, copy, result in recent if x.is_cpu else ():
        if known == key and torch.equal(copy, x):
            return result
    copy = x.clone(memory_format=torch.contiguous_format)  # the caller may edit x in place
    RECENT[kind] = [(key, copy, result := make(copy)), *recent[: most - 1 if x.is_cpu else 0]]
    # On a device the result is new, and gains the last one's `memo` once the two prove equal.
    if not x.is_cpu and recent and (last := recent[0])[0] == key:
        when_read(
            last[1].eq(x).all(), lambda same: result.memo.update(last[2].memo if same else {})
        )
    return result
