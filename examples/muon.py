"""The optimiser Muon (Jordan et al. 2024), scaled to take AdamW's learning rates (Liu et al. 2025).

`torch.optim.Muon` multiplies in bfloat16. On a CPU without that format, its step takes longer
than the model's, so this one keeps the weights' own dtype.
"""

from collections import defaultdict

import torch
from torch import Tensor

MOMENTUM = 0.95
# An odd polynomial that, applied five times, brings all but the least singular values near 1.
LINEAR, CUBIC, QUINTIC = 3.4445, -4.7750, 2.0315


def orthogonalised(matrices: Tensor) -> Tensor:
    """Each matrix of a stack, with its singular vectors kept and its singular values near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    x = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp(min=1e-7)
    for _ in range(5):
        square = x @ x.mT
        x = LINEAR * x + (CUBIC * square + QUINTIC * square @ square) @ x
    return x


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: list[Tensor], lr: float = 1e-3, weight_decay: float = 0) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    def _direction(self, weight: Tensor) -> Tensor:
        """The gradient with Nesterov's momentum."""
        state = self.state[weight]
        if not state:
            state["average"] = torch.zeros_like(weight)
        state["average"].lerp_(weight.grad, 1 - MOMENTUM)
        return weight.grad.lerp(state["average"], MOMENTUM)

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None:
                    by_shape[weight.shape].append(weight)
            for shape, weights in by_shape.items():
                updates = orthogonalised(torch.stack([self._direction(x) for x in weights]))
                for weight, update in zip(weights, updates, strict=True):
                    weight.mul_(1 - group["lr"] * group["weight_decay"])
                    weight.sub_(update, alpha=group["lr"] * 0.2 * max(shape) ** 0.5)
