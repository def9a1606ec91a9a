"""A kernel's loops in Triton, which is imported only when a tensor needs it."""

import functools
import hashlib
import linecache
import os
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.checks import capturing, require, without_autocast
from blueprint.runtime.core.internals import assert_later, assume_constant_result
from blueprint.runtime.fused.loops import NEGATIVE_ROOT, Loops
from blueprint.runtime.graph.edges import Edges
from blueprint.runtime.triton.launcher import Launcher, edge_ends, edges_by
from blueprint.runtime.triton.trial import complaint_of_trial


def triton_module(source: str) -> ModuleType:
    """Triton reads a kernel's source through `inspect`, so its lines must be in `linecache`."""
    module = ModuleType(f"triton_kernel_{hashlib.sha256(source.encode()).hexdigest()[:32]}")
    name = f"<{module.__name__}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    exec(compile(source, name, "exec", dont_inherit=True), vars(module))
    return module


def aligned(x: Tensor | None) -> Tensor | None:
    """Each row follows the last, and the first begins where wide loads need it to."""
    if x is None or (x.is_contiguous() and x.data_ptr() % 16 == 0):
        return x
    return x.clone(memory_format=torch.contiguous_format)


class TritonLoops(Loops):
    def __init__(self, source: str, ends: str = "") -> None:
        super().__init__(source, ends)
        self.verdicts: dict[tuple[torch.dtype, torch.device, int], bool] = {}
        self.has_warned = False

    @functools.cached_property
    def module(self) -> Any:
        return triton_module(self.source)

    def is_ready(self, twin: Any, inputs: Sequence[Tensor], wanted: int) -> bool:
        if twin is None:  # an operator, which is in a graph only if its kernel has passed
            return True
        pairs = zip(inputs, self.kernel.takes, strict=True)
        shapes = [tuple(x.shape) if own[0] == "constant" else own[1:] for x, own in pairs]
        return self.is_trusted(twin, shapes, inputs[0].dtype, inputs[0].device, wanted)

    @assume_constant_result
    def is_trusted(
        self, twin: Any, shapes: Any, dtype: torch.dtype, device: torch.device, wanted: int
    ) -> bool:
        key = dtype, device, wanted
        if key in self.verdicts:
            return self.verdicts[key]
        is_interpreted = device.type == "cpu" and os.environ.get("TRITON_INTERPRET") == "1"
        if not (device.type == "cuda" or is_interpreted):
            return False
        if capturing():
            return False  # a trial would wait for the device
        # Another thread has none of the caller's modes, such as autocast or a checkpoint's hooks.
        with ThreadPoolExecutor(1) as fresh:
            failure = fresh.submit(self.failure, twin, shapes, *key).result()
        if failure and not self.has_warned:
            self.has_warned = True
            warnings.warn(f"using plain torch, which is slower: {failure}", stacklevel=1)
        self.verdicts[key] = not failure
        return not failure

    def failure(
        self, twin: Any, shapes: Any, dtype: torch.dtype, device: torch.device, wanted: int
    ) -> str:
        """Why the kernel can't be used, if so."""
        try:
            like = torch.empty(0, dtype=dtype, device=device)
            return complaint_of_trial(self.kernel, twin, shapes, like, wanted)
        except Exception as error:  # Triton's have no base in common
            return f"a Triton kernel can't run here: {type(error).__name__}: {error}"[:1000]

    def run(self, name: str, site: Any, wanted: int, tensors: Sequence[Any]) -> None:
        like = tensors[0]
        launcher = Launcher(self.module, site, self.kernel.sizes(site), like)
        with self.module.launching_on(like.device), without_autocast(like):
            getattr(self.module, name)(launcher, wanted, *map(aligned, tensors))
        if launcher.flag is not None:
            is_compiled = isinstance(site, Edges) and "unpacked" in site.memo
            (assert_later if is_compiled else require)(launcher.flag == 0, NEGATIVE_ROOT)

    def packed(self, edges: Edges, wanted: int) -> list[Tensor]:
        """The compiled graph sorts the edges, so that it does so once for all layers."""
        ends = self.ends if wanted else self.ends.replace("j", "")
        return [*edge_ends(edges), *(x for end in ends for x in edges_by(edges, end))]

    def unpacked(self, graph: Sequence[Tensor], senders: int, receivers: int) -> Edges:
        j, i, *tables = (x.contiguous() for x in graph)
        edges = Edges(j, i, receivers, senders)
        edges.memo |= {"unpacked": True, "clamped": [j, i]}
        for end, start in zip(self.ends, range(0, len(tables), 4), strict=False):
            edges.memo["sorted", end] = tables[start : start + 4]
        return edges
