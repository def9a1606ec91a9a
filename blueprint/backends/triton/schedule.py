"""A kernel as a list of launches, with its matrix products between them, where BLAS does them.

sum(relu(a_i + b_j) @ W)   becomes   each edge: tile0 = relu(a_i + b_j)
                                     tile1 = tile0 @ W
                                     each node: sum(tile1)
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from blueprint.ir.graph import walk
from blueprint.kernels import terms as t
from blueprint.kernels.kernel import Kernel, gradient_at
from blueprint.kernels.reductions import is_state
from blueprint.kernels.sweeps import (
    Sweep,
    backward_parameters,
    backward_procedure,
    forward_procedure,
)
from blueprint.kernels.terms import PRODUCTS, Storage, Store, Term

Step = Sweep | Store  # a store is a matrix product, for all the edges at once


@dataclass(frozen=True)
class Plan:
    """`cleared` is set to 0 and `steps` run. Each of `totals` adds up what programs have summed."""

    parameters: Sequence[Storage]
    steps: Sequence[Step]
    cleared: Sequence[Storage] = ()
    totals: Sequence[Store] = ()


def with_sums_saved(kernel: Kernel) -> Kernel:
    """The backward pass reads the sums over channels that a maximum or a softmax compared.

    Triton adds channels in an order that follows its layouts, so another loop may round otherwise,
    and would then miss the edge that had the maximum.
    """
    states = {*kernel.extremes, *kernel.tops}
    comparisons = (x.value for x in kernel.step if x.target.storage in states)
    compared = {x for x in walk(comparisons) if x.op == "reduce"}
    shares = [g for _, own in kernel.gradients for g in own]
    read = [*shares, *(arg for x in walk(shares, compared.__contains__) for arg in x.args)]
    places = {
        x: t.read(Storage(f"compared{n}", "edge", x.width))
        for n, x in enumerate(x for x in dict.fromkeys(read) if x in compared)
    }
    if not places:
        return kernel
    return replace(
        kernel,
        saved=(*kernel.saved, *(x.storage for x in places.values())),
        step=(*kernel.step, *(Store(place, x) for x, place in places.items())),
        gradients=tuple(
            (x, tuple(t.substituted(g, places) for g in own)) for x, own in kernel.gradients
        ),
    )


def _with_products_cut_out(
    roots: Iterable[Term], saved: Mapping[Term, Term] = {}
) -> tuple[list[Step], dict[Term, Term]]:
    """The steps that store each product and its factors, and each term as it reads those.

    A term in `saved` is stored there, and read from there, as a product is.
    """
    order = walk(roots)
    depth: dict[Term, int] = {}
    for x in order:
        depth[x] = max((depth[arg] for arg in x.args), default=0)
        if x.op in PRODUCTS or x in saved:
            depth[x] += 1
    stored: dict[Term, Term] = {}
    steps: list[Step] = []

    def current() -> dict[Term, Term]:
        new = dict(stored)
        for x in order:
            if x not in stored:
                new[x] = t.term(x.op, [new[arg] for arg in x.args], x.width, x.detail)
        return new

    def store(x: Term, value: Term) -> Store:
        stored[x] = saved.get(x) or t.read(Storage(f"tile{len(stored)}", "edge", x.width))
        return Store(stored[x], value)

    for level in range(1, max(depth.values(), default=0) + 1):
        products = [x for x in order if x.op in PRODUCTS and depth[x] == level]
        factors = (arg for x in products for arg in x.args[: 2 if x.op == "outer" else 1])
        new = current()
        missing = [x for x in dict.fromkeys(factors) if not _is_on_edges(new[x])]
        missing += [x for x in saved if depth[x] == level]
        if missing:
            steps.append(Sweep("listed", [store(x, new[x]) for x in missing]))
        new = current()
        steps += [store(x, new[x]) for x in products if x.op == "product"]
    return steps, current()


def _is_on_edges(x: Term) -> bool:
    return x.op == "read" and x.storage.rows == "edge"


def forward_plan(kernel: Kernel) -> Plan:
    values = [x.value for x in kernel.step]
    # A sum that is saved must be worked out only once, unless a softmax's one loop is all there is.
    is_apart = kernel.extremes or any(x.op in PRODUCTS for x in walk(values))
    saved = {
        x.value: x.target for x in kernel.step if is_apart and x.target.storage in kernel.saved
    }
    steps, new = _with_products_cut_out(values, saved)
    others = (x for x in kernel.step if x.target not in saved.values())
    rest = replace(kernel, step=tuple(replace(x, value=new[x.value]) for x in others))
    procedure = forward_procedure(rest)
    return Plan(procedure.parameters, [*steps, *procedure.sweeps])


def backward_plan(kernel: Kernel) -> Plan:
    steps, new = _with_products_cut_out(g for _, own in kernel.gradients for g in own)
    gradients = []
    for read, own in kernel.gradients:
        if own[0].op == "outer":
            steps += [Store(gradient_at(read), new[g], adds=True) for g in own]
        else:
            gradients.append((read, tuple(new[g] for g in own)))
    procedure = backward_procedure(replace(kernel, prepare=(), gradients=tuple(gradients)))
    if kernel.prepare:
        steps.insert(0, Sweep("nodes", kernel.prepare))
    parameters = backward_parameters(kernel)
    return Plan(parameters, [*steps, *procedure.sweeps], procedure.cleared, procedure.totals)


def results_of(sweep: Sweep) -> list[Store]:
    """The stores that anything after the sweep can see."""
    return [*(x for x in sweep.step if not is_state(x.target)), *sweep.finish]


def only_for(sweep: Sweep, results: Sequence[Store]) -> Sweep:
    """The sweep, without the states and stores that these results don't need."""
    sources: dict[Storage, list[Term]] = {}
    for x in (*sweep.step, *sweep.merge):
        sources.setdefault(x.target.storage, []).append(x.value)

    def reads(x: Term) -> Sequence[Term]:
        return sources.get(x.storage, ()) if is_state(x) else x.args

    def needed(block: Sequence[Store]) -> Iterator[Store]:
        return (x for x in block if x in results or x.target.storage in states)

    terms = walk((x.value for x in results), reads=reads)
    states = {x.storage for x in terms if is_state(x)}
    blocks = (sweep.step, sweep.start, sweep.merge, sweep.finish)
    order = sweep.order if states or sweep.order == "nodes" else "listed"
    return Sweep(order, *(list(needed(block)) for block in blocks))
