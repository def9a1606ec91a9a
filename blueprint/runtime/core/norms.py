"""Batch norms."""

import functools
import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, distributed, nn

from blueprint.runtime.core.checks import tracing
from blueprint.runtime.core.groups import Groups, widened
from blueprint.runtime.core.twins import is_batched, records_gradients, transformed

LEAST_NORMED = 2**14  # on fewer numbers, torch's one call is the faster


class SumOverProcesses(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, group: Any) -> Tensor:
        ctx.group, total = group, x.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total, group=group)
        return total

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return SumOverProcesses.apply(grad, ctx.group), None


def is_synchronised(norm: Any) -> bool:
    is_converted = isinstance(norm, nn.SyncBatchNorm)
    return is_converted and distributed.is_available() and distributed.is_initialized()


def batch_sum(norm: Any, sums: Tensor) -> Tensor:
    """Adds the sums of the other processes, which may have more rows, if the norm is shared."""
    if not is_synchronised(norm):
        return sums
    rows = torch.tensor(sums.shape[0], device=sums.device)
    distributed.all_reduce(rows, distributed.ReduceOp.MAX, norm.process_group)
    padded = F.pad(sums, (0, 0, 0, int(rows) - sums.shape[0]))
    return SumOverProcesses.apply(padded, norm.process_group)


def batch_mean(norm: Any, x: Tensor) -> Tensor:
    if not is_synchronised(norm):
        return x.mean(0)
    sums = batch_sum(norm, F.pad(x, (0, 1), value=1).sum(0, keepdim=True))[0]
    return sums[:-1] / sums[-1].clamp(min=1)


def step_sums(norm: Any, x: Tensor, steps: Groups) -> tuple[Tensor, Tensor]:
    """For each step, the sum of its rows, and their number."""
    sums = batch_sum(norm, steps.sum(F.pad(x, (0, 1), value=1)))
    return sums[:, :-1], sums[:, -1:]


def track(norm: Any, mean: Tensor, variance: Tensor) -> None:
    norm.num_batches_tracked.add_(1)
    step = 1 / int(norm.num_batches_tracked) if norm.momentum is None else norm.momentum
    norm.running_mean.lerp_(mean.detach().to(norm.running_mean.dtype), step)
    norm.running_var.lerp_(variance.detach().to(norm.running_var.dtype), step)


def call_norm(norm: Any, kind: Any, x: Tensor, *context: Any) -> Tensor:
    """Calls a norm that was built as `kind`."""
    if isinstance(norm, nn.SyncBatchNorm) and "forward" not in norm.__dict__:
        # `convert_sync_batchnorm` keeps a norm's state, and loses its formula.
        for name in ("forward", "reset_running_stats"):
            setattr(norm, name, functools.partial(getattr(kind, name), norm))
    if any(isinstance(layer, (kind, nn.SyncBatchNorm)) for layer in norm.modules()):
        return norm(x, *context)
    return norm(x)


def call_norm_on_components(norm: Any, kind: Any, x: Tensor, *steps: Groups) -> Tensor:
    """Each component counts as a row of its own, at the same step."""
    groups = [Groups(own.index.repeat_interleave(x.shape[1]), own.size) for own in steps]
    return call_norm(norm, kind, x.flatten(0, 1), *groups).view_as(x)


class NormAtOddWidth(torch.autograd.Function):
    """On a CPU, torch's backward pass is several times slower unless 16 divides the width."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, norm: Any) -> Tensor:
        norm.num_batches_tracked.add_(1)
        y, mean, inverse = torch.native_batch_norm(
            x, weight, bias, norm.running_mean, norm.running_var, True, norm.momentum, norm.eps
        )
        ctx.eps = norm.eps
        ctx.save_for_backward(x, weight, mean, inverse)
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, mean, inverse = ctx.saved_tensors
        if torch.is_grad_enabled() or is_batched(grad):
            return *torch.ops.aten.native_batch_norm_backward(
                grad, x, weight, None, None, mean, inverse, True, ctx.eps, [True] * 3
            ), None
        # Rows are laid side by side, to fill the CPU's vectors.
        rows, copies = x.shape[0], math.gcd(x.shape[0], 64)
        grad, wide = grad.reshape(rows // copies, -1), x.reshape(rows // copies, -1)
        mean = mean.repeat(copies)
        d_x = torch.sub(wide, mean).mul_(grad)
        d_weight, d_bias = torch.stack([d_x.sum(0), grad.sum(0)]).view(2, copies, -1).sum(1)
        d_weight, gain = d_weight * inverse, weight * inverse
        factors = torch.stack([gain * inverse * d_weight / -rows, gain * d_bias / -rows, gain])
        slope, level, gain = factors.repeat(1, copies)
        torch.addcmul(level, torch.sub(wide, mean, out=d_x), slope, out=d_x)
        return d_x.addcmul_(grad, gain).view_as(x), d_weight, d_bias, None


def trains_on_many_rows(norm: Any, x: Tensor) -> bool:
    if not (norm.training and records_gradients()) or type(x) is not Tensor or transformed():
        return False
    parts = norm.weight, norm.bias, norm.running_mean, norm.running_var, norm.num_batches_tracked
    is_usual = norm.track_running_stats and all(x is not None for x in (*parts, norm.momentum))
    is_plain = is_usual and x.is_cpu and x.dtype == norm.weight.dtype and x.itemsize > 2
    is_large = x.dim() == 2 and x.shape[0] > 1 and x.numel() >= LEAST_NORMED
    return is_plain and is_large and x.is_contiguous()


class BatchNorm(nn.BatchNorm1d):
    """A batch norm that can be traced where the data decide the number of rows, as masks do."""

    running_mean: Tensor
    running_var: Tensor

    def forward(self, x: Tensor) -> Tensor:
        if tracing() and not self.training:
            gain = self.weight * (self.running_var + self.eps).rsqrt()
            return ((x - self.running_mean) * gain + self.bias).to(x.dtype)
        if tracing():
            torch._check(x.shape[0] > 1)
        elif trains_on_many_rows(self, x) and x.shape[1] % 16 > 0:
            return NormAtOddWidth.apply(x, self.weight, self.bias, self)
        return nn.BatchNorm1d.forward(self, x)


class CausalBatchNorm(BatchNorm):
    """In training, a row's statistics are those of the batch's steps up to its own."""

    def forward(self, x: Tensor, steps: Groups | None = None) -> Tensor:
        if steps is None or not self.training or steps.size == 0:
            return BatchNorm.forward(self, x)
        wide = widened(x)
        sums, counts = step_sums(self, wide, steps)
        seen, step_mean = counts.cumsum(0).clamp(min=1), sums / counts.clamp(min=1)
        mean = sums.cumsum(0) / seen
        # Chan's merging of variances, which subtracts no large squares.
        within, _ = step_sums(self, (wide - steps.spread(step_mean[: steps.size])).square(), steps)
        jump = step_mean - torch.cat([mean[:1], mean[:-1]])
        between = jump.square() * (counts * (seen - counts) / seen)
        squares = (within + between).cumsum(0)
        track(self, mean[-1], squares[-1] / (seen[-1] - 1).clamp(min=1))
        gain = self.weight * (squares / seen + self.eps).rsqrt()
        mean, gain = steps.spread(mean[: steps.size]), steps.spread(gain[: steps.size])
        return ((wide - mean) * gain + self.bias).to(x.dtype)


class LengthNorm(nn.BatchNorm1d):
    """Batch norm for vectors. It returns the factor 1 / each channel's root mean square length."""

    running_var: Tensor

    def __init__(self, n: int) -> None:
        # It has no mean to track, and no bias.
        super().__init__(n, track_running_stats=False)
        self.register_parameter("bias", None)
        self.running_var = torch.ones(n)

    def reset_running_stats(self) -> None:
        self.batches = 0
        if self.running_var is not None:
            self.running_var.fill_(1)

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        nn.init.ones_(self.weight)

    def forward(self, squares: Tensor, steps: Groups | None = None) -> Tensor:
        variance = self.running_var
        if self.training and tracing():
            torch._check(squares.shape[0] > 0)
        if self.training and (is_synchronised(self) or squares.shape[0] > 0):
            if steps is None:
                variance = overall = batch_mean(self, widened(squares))
            else:
                sums, counts = step_sums(self, widened(squares), steps)
                so_far = sums.cumsum(0) / counts.cumsum(0).clamp(min=1)
                variance, overall = steps.spread(so_far[: steps.size]), so_far[-1]
            step = self.momentum
            if step is None:
                self.batches = getattr(self, "batches", 0) + 1
                step = 1 / self.batches
            self.running_var.lerp_(overall.detach().to(self.running_var.dtype), step)
        factor = self.weight * (variance + self.eps).rsqrt()
        return factor.to(squares.dtype).expand_as(squares)

    def extra_repr(self) -> str:
        return str(self.num_features)
