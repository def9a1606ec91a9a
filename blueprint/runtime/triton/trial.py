"""A kernel held to its twin on a small graph, before it meets a user's data."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.twins import twin_gradients
from blueprint.runtime.graph.edges import Edges

TRIAL_RANGES = ((-0.9, 0.9), (0.1, 0.9), (1.1, 3.0), (0.01, 0.1))


def trial_site(kernel: Any, copies: int, device: torch.device | str) -> Any:
    """Each copy has 19 edges on 12 nodes: hubs at both ends, nodes with no edge, and no loop."""
    if kernel.has_only_rows:
        return 19 * copies
    edges = torch.arange(19 * copies, device=device)
    first, number = edges // 19 * 12, edges % 19
    j = torch.where(number % 3 == 1, 1, number % 5)
    i = torch.where(number % 3 == 0, 7, number % 7 + 5)
    return Edges(first + j, first + i, 12 * copies)


class Trial:
    """Random arguments, and what the twin makes of them on the CPU in float64."""

    def __init__(
        self, kernel: Any, twin: Any, shapes: Any, ranges: Any, wanted: int, copies: int, seed: int
    ) -> None:
        self.kernel, self.wanted, self.copies = kernel, wanted, copies
        site, generator = trial_site(kernel, copies, "cpu"), torch.Generator().manual_seed(seed)
        sizes = kernel.sizes(site)

        def drawn(place: str, shape: Sequence[int], least: float, most: float) -> Tensor:
            whole = shape if place == "constant" else (sizes[place], *shape)
            x = least + (most - least) * torch.rand(whole, generator=generator, dtype=torch.float32)
            is_matrix = place == "constant" and len(shape) > 1
            return (x / math.sqrt(shape[-1]) if is_matrix else x).double()

        described = zip(kernel.takes, shapes, ranges, strict=True)
        self.inputs = [drawn(own[0], shape, *limits) for own, shape, limits in described]
        self.seeds = [drawn(place, shape, -1, 1) for place, *shape in kernel.gives]
        inputs = [x.clone().requires_grad_(wanted >> n & 1 == 1) for n, x in enumerate(self.inputs)]
        self.expected = list(twin(site, *inputs))
        for x, g in zip(inputs, twin_gradients(twin, site, inputs, self.seeds), strict=True):
            if x.requires_grad:
                self.expected.append(torch.zeros_like(x) if g is None else g)

    def error(self, like: Tensor) -> float:
        """The kernel's largest in any result, against that result's size."""
        kernel, wanted = self.kernel, self.wanted
        site = trial_site(kernel, self.copies, like.device)
        inputs, seeds = ([x.to(like) for x in own] for own in (self.inputs, self.seeds))
        results = kernel.forward(site, wanted, inputs)
        saved = [*inputs, *(results[n] for n in kernel.keeps)]
        gradients = kernel.backward(site, wanted, saved, seeds) if wanted else []
        found = [*results[: len(kernel.gives)], *(x for x in gradients if x is not None)]
        pairs = zip(found, (y.detach() for y in self.expected), strict=True)
        errors = [(x.cpu() - y).norm() / (1 + y.norm()) for x, y in pairs]
        return float(torch.stack(errors).nan_to_num(math.inf).max())


def trials_of(kernel: Any, twin: Any, shapes: Any, wanted: int, copies: int) -> Iterator[Trial]:
    """Their numbers have both signs, unless the formula has no finite value there."""
    choose = random.Random(0).choice
    alike = ([limits] * len(shapes) for limits in TRIAL_RANGES)
    mixed = ([choose(TRIAL_RANGES) for _ in shapes] for _ in range(12))
    for ranges in itertools.chain(alike, mixed):
        for seed in range(3):
            try:
                trial = Trial(kernel, twin, shapes, ranges, wanted, copies, seed)
            except (ValueError, RuntimeError):  # as for the root of a negative number
                break
            if not all(x.abs().lt(1e30).all() for x in trial.expected):
                break
            yield trial
        if seed:
            return


def rounds_products(like: Tensor) -> bool:
    """Whether the user has chosen TF32, which rounds the factors of a product to 11 bits."""
    probe = like.new_full((64, 64), 1 + 2**-14)
    return float((probe @ probe)[0, 0]) == 64


def complaint_of_trial(kernel: Any, twin: Any, shapes: Any, like: Tensor, wanted: int) -> str:
    """One trial in three is enough, since rounding may put a number across a corner of `relu`."""
    tolerance = 1e-8 if like.dtype == torch.float64 else 1e-3
    if "= times(" in kernel.loops.source and rounds_products(like):
        tolerance = 5e-2
    complaint = "no random input gave a Triton kernel's twin a finite result to compare with"
    # On a GPU the graph fills several programs. The interpreter would be slow.
    for trial in trials_of(kernel, twin, shapes, wanted, 1 if like.is_cpu else 16):
        if trial.error(like) <= tolerance:
            return ""
        complaint = "a Triton kernel did not match its twin on a small graph"
    return complaint
