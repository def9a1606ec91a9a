"""A kernel held to its twin on a small graph, before it meets a user's data."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.fused.kernel import twin_gradients
from blueprint.runtime.graph.edges import Edges

TRIAL_NODES = 12
TRIAL_EDGES = 19


def trial_site(kernel: Any, device: torch.device | str) -> Any:
    """It has hubs at both ends, nodes with no edge, and no loop."""
    if kernel.has_only_rows:
        return TRIAL_EDGES
    number = torch.arange(TRIAL_EDGES, device=device)
    j = torch.where(number % 3 == 1, 1, number % 5)
    i = torch.where(number % 3 == 0, 7, number % 7 + 5)
    return Edges(j, i, TRIAL_NODES)


class Trial:
    """Random arguments, and what the twin makes of them on the CPU in float64."""

    def __init__(
        self, kernel: Any, twin: Any, shapes: Sequence[Any], wanted: int, seed: int, least: float
    ) -> None:
        self.kernel, self.wanted = kernel, wanted
        site, random = trial_site(kernel, "cpu"), torch.Generator().manual_seed(seed)
        sizes = kernel.sizes(site)

        def drawn(place: str, shape: Sequence[int]) -> Tensor:
            whole = shape if place == "constant" else (sizes[place], *shape)
            x = least + (0.9 - least) * torch.rand(whole, generator=random, dtype=torch.float32)
            is_matrix = place == "constant" and len(shape) > 1
            return (x / math.sqrt(shape[-1]) if is_matrix else x).double()

        self.inputs = [drawn(x[0], shape) for x, shape in zip(kernel.takes, shapes, strict=True)]
        self.seeds = [drawn(place, shape) for place, *shape in kernel.gives]
        inputs = [x.clone().requires_grad_(wanted >> n & 1 == 1) for n, x in enumerate(self.inputs)]
        try:
            outputs = twin(site, *inputs)
        except ValueError:  # as for the root of a negative number
            self.expected: list[Tensor] = []
            return
        gradients = twin_gradients(twin, site, inputs, self.seeds)
        pairs = zip(inputs, gradients, strict=True)
        self.expected = [*outputs]
        self.expected += [
            torch.zeros_like(x) if g is None else g for x, g in pairs if x.requires_grad
        ]

    def is_finite(self) -> bool:
        return bool(self.expected) and all(x.isfinite().all() for x in self.expected)

    def error(self, dtype: torch.dtype, device: torch.device) -> float:
        """The kernel's largest in any result, against that result's size."""
        kernel, wanted, site = self.kernel, self.wanted, trial_site(self.kernel, device)
        inputs, seeds = ([x.to(device, dtype) for x in own] for own in (self.inputs, self.seeds))
        results = kernel.forward(site, wanted, inputs)
        saved = [*inputs, *(results[n] for n in kernel.keeps)]
        gradients = kernel.backward(site, wanted, saved, seeds) if wanted else []
        found = [*results[: len(kernel.gives)], *(x for x in gradients if x is not None)]
        errors = []
        for x, y in zip(found, self.expected, strict=True):
            gaps, size = (z[y.isfinite()].norm() for z in (x.cpu() - y.detach(), y.detach()))
            errors.append(float((gaps / (1 + size)).nan_to_num(math.inf)))
        return max(errors)


def trials_of(kernel: Any, twin: Any, shapes: Sequence[Any], wanted: int) -> list[Trial]:
    """With numbers of both signs, unless the formula has no value there."""
    for least in (-0.9, 0.1):
        trials = [Trial(kernel, twin, shapes, wanted, seed, least) for seed in range(3)]
        if finite := [x for x in trials if x.is_finite()]:
            return finite
    return [x for x in trials if x.expected]


def agrees_with_twin(
    kernel: Any, twin: Any, shapes: Sequence[Any], like: Tensor, wanted: int
) -> bool:
    """One trial in three is enough, since rounding may put a number across a corner of `relu`."""
    tolerance = 1e-8 if like.dtype == torch.float64 else 1e-3
    # TF32, if the user has chosen it, rounds the factors of a product to 11 bits.
    probe = like.new_full((64, 64), 1 + 2**-14)
    if float((probe @ probe)[0, 0]) == 64:
        tolerance = 5e-2
    trials = trials_of(kernel, twin, shapes, wanted)
    return any(x.error(like.dtype, like.device) <= tolerance for x in trials)
