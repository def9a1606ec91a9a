"""Triton as a target for kernels."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from importlib.util import find_spec

from blueprint.backends.triton.plans import PlanWriter
from blueprint.backends.triton.schedule import backward_plan, forward_plan, with_sums_saved
from blueprint.kernels.fusion import Target
from blueprint.kernels.kernel import Kernel
from blueprint.kernels.limits import LIMITS
from blueprint.kernels.sweeps import Sweep


@dataclass(frozen=True)
class TritonKernel:
    kernel: Kernel  # it may save more than the one that was compiled
    source: str  # defines `forward` and `backward`, after the prelude
    ends: str  # the ends by which either pass needs the edges sorted


@cache
def triton_prelude() -> str:
    return (files(__package__) / "prelude.py").read_text("utf-8")


@lru_cache(maxsize=64)
def compile_triton(kernel: Kernel) -> TritonKernel:
    kernel = with_sums_saved(kernel)
    forward, backward = forward_plan(kernel), backward_plan(kernel)
    gradients = backward.parameters[-len(kernel.inputs) :]
    writers = PlanWriter("forward", forward), PlanWriter("backward", backward, gradients)
    orders = {x.order for x in (*forward.steps, *backward.steps) if isinstance(x, Sweep)}
    source = "\n\n\n".join("\n".join(writer.lines()) for writer in writers)
    return TritonKernel(kernel, source + "\n", "".join(end for end in "ij" if end in orders))


TRITON_TARGET = Target(LIMITS, compile_triton, fuses_products=False)


def is_installed() -> bool:
    return find_spec("triton") is not None
