"""A cell as C. A few samples run side by side, step after step, with their states in tiles."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from blueprint.backends.c.blocks import braced
from blueprint.backends.c.functions import ProcedureWriter, c_source, declared
from blueprint.backends.c.schedule import Stage
from blueprint.kernels import terms as t
from blueprint.kernels.cell_kernel import CellKernel
from blueprint.kernels.kernel import gradient_of
from blueprint.kernels.sweeps import (
    Order,
    Procedure,
    Sweep,
    backward_parameters,
    gradient_stores,
)
from blueprint.kernels.terms import Storage, Store, Term

_SAMPLES = 8  # in a tile
_SAMPLES_UNDER_LARGE_MATRICES = 24  # which don't stay in the cache from one step to the next
_LARGE_MATRICES = 2**18
_HELD_ROWS = 48  # of several steps, which then add to a matrix's gradient in one product
_HELD_NUMBERS = 2**17


def _tile(storage: Storage, suffix: str) -> Storage:
    return Storage(f"{storage.name}_{suffix}", "tile", storage.width)


def _in_tile(read: Term, suffix: str) -> Term:
    return t.read(_tile(read.storage, suffix), "", read.detail[2], read.width)


def _sweep(order: Order, stores: Sequence[Store]) -> Sweep:
    """What another step left is fetched into a tile first, so no store can change it too soon."""
    reads = t.reads_in(x.value for x in stores)
    fetched = {x: _in_tile(x, "before") for x in reads if x.detail[1] or x.storage.rows == "state"}
    entry = [
        Store(
            t.read(_tile(own, "before")), t.read(own, end) if end else t.read(_tile(own, "after"))
        )
        for own, end in dict.fromkeys(x.detail[:2] for x in fetched)
    ]
    step = [
        replace(
            x,
            target=_in_tile(x.target, "after") if x.target.storage.rows == "state" else x.target,
            value=t.substituted(x.value, fetched),
        )
        for x in stores
    ]
    return Sweep(order, step, entry=entry)


class _CellWriter(ProcedureWriter):
    @property
    def samples(self) -> int:
        is_large = sum(storage.width for storage, _ in self.packed.values()) > _LARGE_MATRICES
        return _SAMPLES_UNDER_LARGE_MATRICES if is_large else _SAMPLES

    def plan(self, sums: int) -> str:
        return f"plan_cell(g, slot, {sums}, {self.samples})"

    def wanted(self, storages: Iterable[Storage]) -> str:
        own = list(storages)
        if self.demand is None and all(x.name.startswith("saved") for x in own):
            return "if (WANTED) "
        return super().wanted(own)

    def each_sample(self, lines: Sequence[str]) -> list[str]:
        row = "long p = first[t] + s, e = number[p];"
        return braced("for (long t = 0; t < size; t++)", [row, *lines])

    def entry(self, sweep: Sweep) -> list[str]:
        carried = [x for x in sweep.entry if x.value.storage.rows == "tile"]
        loaded = [x for x in sweep.entry if x not in carried]
        lines = self.block(carried)
        if loaded:
            lines += braced("if (s)", ["long j = number[p - 1];", *self.block(loaded)])
            lines += braced("else", self.block([Store(x.target, t.ZERO) for x in loaded]))
        return lines

    def one_step(self, sweep: Sweep, stages: Sequence[Stage]) -> list[str]:
        lines = self.each_sample(self.entry(sweep))
        for stage in stages:
            if stage.stores:
                lines += self.each_sample(self.block(stage.stores))
            for store in (x for x in stage.products if x.value.op != "outer"):
                lines += self.product(store, "size").split("\n")
        return lines

    def body(self, number: int, touched: Sequence[Storage]) -> list[str]:
        sweep, stages, samples = self.sweeps[number], self.stages[number], self.samples
        outers = [x for stage in stages for x in stage.products if x.value.op == "outer"]
        held = list(dict.fromkeys(arg.storage for x in outers for arg in x.value.args))
        tiles = [x for x in touched if x.rows == "tile" and x not in held]
        row, held_row = (sum(max(x.width, 32) for x in own) for own in (tiles, held))
        rows = max(samples, min(_HELD_ROWS, _HELD_NUMBERS // (held_row + 1)))
        self.require_room(sweep, samples * row + rows * held_row)

        step = ["long size = 0;", "while (size < count && length[size] > s) size++;"]
        inner = [f"real (*{x.name})[PANELS({x.width})] = all_{x.name} + held;" for x in held]
        step += [*inner, *self.one_step(sweep, stages)]
        if outers:
            flush = [f"{x.name} = all_{x.name};" for x in held]
            flush += (line for x in outers for line in self.product(x, "held").split("\n"))
            step.append("held += size;")
            step += braced(f"if (held + {samples} > {rows} || s == 0)", [*flush, "held = 0;"])
        some = [
            f"long count = least({samples}, last - sample), first[{samples}], length[{samples}];",
            "longest_first(start + sample, count, first, length);",
            *(f"memset({x.name}, 0, sizeof {x.name});" for x in tiles if x.name.endswith("after")),
        ]
        steps = "s = 0; s < length[0]; s++" if sweep.order == "steps" else "s = length[0]; s--;"
        some += braced(f"for (long {steps})", step)
        return [
            *declared("LOCAL", (f"{x.name}[{samples}][PANELS({x.width})]" for x in tiles)),
            *declared("LOCAL", (f"all_{x.name}[{rows}][PANELS({x.width})]" for x in held)),
            "const int *start = w->g.by_i, *number = start + w->g.nodes + 2 + w->g.edges + AHEAD;",
            "long sample = w->g.nodes * chunk / w->chunks, held = 0;",
            "long last = w->g.nodes * (chunk + 1) / w->chunks;",
            *braced(f"for (; sample < last; sample += {samples})", some),
        ]


def cell_source(kernel: CellKernel) -> str:
    parameters = [*kernel.inputs, *kernel.outputs, *kernel.saved]
    forward = Procedure(parameters, [_sweep("steps", kernel.step)])
    backward = Procedure(backward_parameters(kernel))
    stores, _, cleared = gradient_stores(backward, kernel.varying, dict(kernel.gradients))
    if stores:
        backward.sweeps.append(_sweep("steps back", [*kernel.step_back, *stores]))
    backward.cleared = [gradient_of(x) for x in kernel.varying if x in cleared]
    return c_source(forward, backward, len(kernel.inputs), _CellWriter)
