"""A cell as terms: one step forward, and one step back through time. It knows no target."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Value, users
from blueprint.ir.patterns import is_fixed
from blueprint.ir.reverse import backpropagate
from blueprint.kernels import terms as t
from blueprint.kernels.kernel import gradient_of, kept_results
from blueprint.kernels.limits import Limits
from blueprint.kernels.lowerer import Lowerer, depending_on, reads_of
from blueprint.kernels.lowering import is_matrix_product
from blueprint.kernels.regions import Region
from blueprint.kernels.terms import Storage, Store, Term

_WORTH_SAVING = 32  # a product of more channels is saved, and one of fewer is computed again


@dataclass(frozen=True)
class Cell:
    """A region whose rows are steps. Each of `states` is what `updates` were a step before."""

    region: Region
    states: tuple[Value, ...]
    updates: tuple[Value, ...]


@dataclass(frozen=True)
class CellKernel:
    """A read of a `state` storage gives what the step before stored there, and 0 at the first.

    `step` runs from the first step to the last, and fills `outputs` and `saved`. `step_back` runs
    the other way, and its states are gradients. There a read at the end j is of the row of the
    step before. `gradients` are as in a `Kernel`.
    """

    inputs: tuple[Storage, ...]
    outputs: tuple[Storage, ...]
    saved: tuple[Storage, ...]
    step: tuple[Store, ...]
    step_back: tuple[Store, ...]
    gradients: tuple[tuple[Term, tuple[Term, ...]], ...]
    varying: tuple[Storage, ...]

    @cached_property
    def keeps(self) -> tuple[int, ...]:
        return kept_results((*self.outputs, *self.saved), self.step_back, self.gradients)


def _costly(values: Sequence[Value], limits: Limits) -> list[Value]:
    """The long products, or the sums that they go into, as a sum's derivative needs no term."""
    readers, found = users(values), []
    for x in values:
        if is_matrix_product(x, limits) and x.args[0].width > _WORTH_SAVING:
            while len(readers[x]) == 1 and readers[x][0].op is pw.ADD:
                if readers[x][0].tensor != x.tensor:
                    break
                x = readers[x][0]
            found.append(x)
    return found


def _stores(storage: Storage, components: Sequence[Term]) -> list[Store]:
    return list(map(Store, reads_of(storage, len(components)), components))


def cell_kernel_of(cell: Cell, limits: Limits) -> CellKernel:
    region = cell.region
    values = [x for x in region.values if x not in cell.states]
    states = [
        Storage(f"state{n}", "state", x.width * x.rep.size) for n, x in enumerate(cell.states)
    ]
    forward, back = Lowerer(region, limits), Lowerer(region, limits)
    stored = dict(zip(region.results, forward.outputs, strict=True))
    for x in (*cell.updates, *_costly(values, limits)):
        stored.setdefault(x, Storage(f"saved{len(stored)}", "edge", x.width * x.rep.size))

    for x, state in zip(cell.states, states, strict=True):
        forward.terms[x] = reads_of(state, x.rep.size)
    step = list(forward.faults(values))
    for x, storage in (*stored.items(), *zip(cell.updates, states, strict=True)):
        step += _stores(storage, forward.lowered(x))

    back.terms |= {x: reads_of(own, x.rep.size) for x, own in stored.items() if x in values}
    for x, update in zip(cell.states, cell.updates, strict=True):
        reads = reads_of(stored[update], x.rep.size)
        back.terms[x] = [t.read(y.storage, "j", y.detail[2], y.width) for y in reads]
    varying = [x for x in region.inputs if not is_fixed(x)]
    leaves = [*varying, *cell.states]
    sources = zip((*region.results, *cell.updates), (*forward.outputs, *states), strict=True)
    seeds = [(x, back.seed(n, x, gradient_of(own))) for n, (x, own) in enumerate(sources)]
    found = backpropagate(depending_on(leaves, values), seeds, leaves)
    step_back = []
    for x, state in zip(cell.states, states, strict=True):
        if x in found:
            step_back += _stores(gradient_of(state), back.lowered(found.pop(x)))
    return CellKernel(
        tuple(forward.inputs.values()),
        tuple(forward.outputs),
        tuple(stored.values())[len(forward.outputs) :],
        tuple(step),
        tuple(step_back),
        tuple((read, tuple(terms)) for read, terms in back.shares(found).items()),
        tuple(forward.inputs[x] for x in varying),
    )
