"""A kernel as sweeps over the edges or the nodes, in which no two threads write to one place."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Literal

from blueprint.ir.graph import walk
from blueprint.kernels import terms as t
from blueprint.kernels.cell_kernel import CellKernel
from blueprint.kernels.kernel import Kernel, gradient_at, gradient_of
from blueprint.kernels.reductions import Reduction
from blueprint.kernels.terms import PRODUCTS, Storage, Store, Term

Order = Literal["nodes", "listed", "i", "j", "steps", "steps back"]

_NARROW = 16
_FEW_SHARES = 4  # more are the components of a tensor product, which are too many to save


@dataclass(frozen=True)
class Sweep:
    """`step` runs for each node, for each edge as listed, or for each edge at each node's end i or
    j. Then the other blocks are as in `Reduction`, and a node with no edge runs only `empty`.

    A cell's runs for each of a sample's steps, after `entry` has fetched what other steps left.

    No two nodes, edges or samples write to one place, so any of them may run at once.
    """

    order: Order
    step: Sequence[Store]
    start: Sequence[Store] = ()
    merge: Sequence[Store] = ()
    finish: Sequence[Store] = ()
    empty: Sequence[Store] = ()
    entry: Sequence[Store] = ()

    @property
    def stores(self) -> list[Store]:
        return [*self.start, *self.step, *self.merge, *self.finish, *self.empty, *self.entry]


@dataclass
class Procedure:
    """`cleared` is set to 0 and `sweeps` run. `in_blocks` run for one block of edges after another.
    Last, each store of `totals` adds up what the chunks have summed."""

    parameters: list[Storage]
    sweeps: list[Sweep] = field(default_factory=list)
    in_blocks: list[Sweep] = field(default_factory=list)
    cleared: list[Storage] = field(default_factory=list)
    totals: list[Store] = field(default_factory=list)


def _sweep(order: Order, loop: Reduction | Kernel) -> Sweep:
    empty = [Store(x.target, t.ZERO) for x in loop.finish if not x.adds]
    return Sweep(order, loop.step, loop.start, loop.merge, loop.finish, empty)


def _summed_by_end(
    found: dict[Term, Term], written: set[Storage], ends: Sequence[Order] = ("j", "i")
) -> dict[Order, Reduction]:
    """Each node's gradient is summed over its own edges, so no two threads write to it."""
    loops: dict[Order, Reduction] = {}
    for end in ends:
        own = {x: g for x, g in found.items() if x.detail[1] == end}
        for x, g in own.items():
            loop = loops.setdefault(end, Reduction())
            loop.finish.append(Store(gradient_at(x), loop.sum(g), x.storage in written))
        written = written | {x.storage for x in own}
    return loops


def _gathered_width(roots: Iterable[Term]) -> int:
    return sum(x.width for x in t.reads_in(roots) if x.detail[1] == "j")


def _with_narrow_terms_kept(found: dict[Term, Term]) -> tuple[dict[Term, Term], list[Store]]:
    """Saves narrow gradients for each edge in the sender pass, such as those of attention's scores,
    so that the receiver pass skips a wide read."""
    at_i = {x: g for x, g in found.items() if x.detail[1] == "i"}
    wide = walk(at_i.values(), lambda x: x.width <= _NARROW)
    edge = dict.fromkeys([*at_i.values(), *(arg for x in wide for arg in x.args)])
    narrow = [x for x in edge if x.width <= _NARROW and _gathered_width([x]) > _NARROW]
    kept = {x: t.read(Storage(f"kept{n}", "edge", x.width)) for n, x in enumerate(narrow)}
    shorter = {x: t.substituted(g, kept) for x, g in at_i.items()}
    spared = _gathered_width(at_i.values()) - _gathered_width(shorter.values())
    if len(at_i) == len(found) or sum(x.width for x in narrow) > min(_NARROW, spared / 8):
        return found, []
    return found | shorter, [Store(place, x) for x, place in kept.items()]


def _side_by_side(shares: Sequence[Term], name: str, rows: str) -> dict[Term, Term]:
    """A place for each, in one row."""
    storage = Storage(name, rows, sum(g.width for g in shares))
    starts = accumulate((g.width for g in shares), initial=0)
    return {
        g: t.read(storage, "", start, g.width) for g, start in zip(shares, starts, strict=False)
    }


def _from_the_wider_end(
    found: dict[Term, Term], stores: list[Store], cleared: set[Storage]
) -> list[Sweep]:
    """One sweep does all the work and sums the wider gradients. It saves each edge's share of the
    narrower ones, for a second sweep to add up."""

    def shares_at(end: str) -> list[Term]:
        return list(dict.fromkeys(g for x, g in found.items() if x.detail[1] == end))

    ends: list[Order] = ["j", "i"]
    ends.sort(key=lambda end: -sum(g.width for g in shares_at(end)))
    places = _side_by_side(shares_at(ends[1]), "spill", "edge")
    saved = {x: places[g] if x.detail[1] == ends[1] else g for x, g in found.items()}
    loops = _summed_by_end(saved, cleared, ends)
    loops[ends[0]].step += stores + [Store(place, g) for g, place in places.items()]
    return [_sweep(end, loop) for end, loop in loops.items()]


def gradient_stores(
    backward: Procedure, inputs: Sequence[Storage], parts: Mapping[Term, Sequence[Term]]
) -> tuple[list[Store], dict[Term, Term], set[Storage]]:
    """What each edge stores or adds to its chunk's sums, what it sends to its ends, and the inputs
    whose gradients must start at 0. It adds the totals of those sums to the procedure."""
    stores: list[Store] = []
    for x in (x for x in parts if x.storage.rows == "constant"):
        for g in parts[x] if parts[x][0].op == "outer" else [t.total(parts[x])]:
            sums = t.read(Storage(f"sums{len(stores)}", "chunk", x.width))
            stores.append(Store(sums, g, adds=True))
            backward.totals.append(Store(gradient_at(x), sums, adds=True))
    found = {x: t.total(parts[x]) for x in parts if x.storage.rows != "constant"}
    stores += [Store(gradient_at(x), g) for x, g in found.items() if x.storage.rows == "edge"]
    on_nodes = {x: g for x, g in found.items() if x.storage.is_on_nodes}

    def is_covered(storage: Storage) -> bool:
        reads = [x for x in found if x.storage == storage]
        widths = (sum(x.width for x in reads if x.detail[1] == end) for end in ("", "i", "j"))
        return bool(reads) and all(width in (0, storage.width) for width in widths)

    return stores, on_nodes, {x for x in inputs if not is_covered(x)}


def _add_gradients(
    backward: Procedure, inputs: Sequence[Storage], parts: Mapping[Term, Sequence[Term]]
) -> None:
    stores, on_nodes, cleared = gradient_stores(backward, inputs, parts)
    everything = walk(g for terms in parts.values() for g in terms)
    shares = list(dict.fromkeys(on_nodes.values()))
    has_products = any(x.op in PRODUCTS for x in everything)
    if has_products and len(shares) > _FEW_SHARES:
        backward.sweeps += _from_the_wider_end(on_nodes, stores, cleared)
    elif has_products:
        # Matrix products are too costly to repeat for each end, so each edge's share is saved.
        places = _side_by_side(shares, "spill", "block")
        cleared |= {x.storage for x in on_nodes}
        loops = _summed_by_end({x: places[g] for x, g in on_nodes.items()}, cleared)
        first = Sweep("listed", stores + [Store(place, g) for g, place in places.items()])
        backward.in_blocks = [first, *(_sweep(end, loop) for end, loop in loops.items())]
    elif on_nodes:
        on_nodes, kept = _with_narrow_terms_kept(on_nodes)
        loops = _summed_by_end(on_nodes, cleared)
        next(iter(loops.values())).step += stores + kept
        backward.sweeps += [_sweep(end, loop) for end, loop in loops.items()]
    elif stores:
        backward.sweeps.append(Sweep("listed", stores))
    backward.cleared = [gradient_of(x) for x in inputs if x in cleared]


def forward_procedure(kernel: Kernel) -> Procedure:
    sweep = _sweep("i" if kernel.finish else "listed", kernel)
    return Procedure([*kernel.inputs, *kernel.outputs, *kernel.saved], [sweep])


def backward_parameters(kernel: Kernel | CellKernel) -> list[Storage]:
    """The inputs, what is kept, the outputs' gradients and the inputs'."""
    results = (*kernel.outputs, *kernel.saved)
    kept, gradients = [results[n] for n in kernel.keeps], (*kernel.outputs, *kernel.inputs)
    return [*kernel.inputs, *kept, *map(gradient_of, gradients)]


def backward_procedure(kernel: Kernel) -> Procedure:
    backward = Procedure(backward_parameters(kernel))
    if kernel.prepare:
        backward.sweeps.append(Sweep("nodes", kernel.prepare))
    _add_gradients(backward, kernel.varying, dict(kernel.gradients))
    return backward


def places_in(stores: Iterable[Store]) -> list[Term]:
    """All that these read or write."""
    return t.reads_in(x for store in stores for x in (store.target, store.value))


def touched_by(stores: Iterable[Store]) -> list[Storage]:
    return list(dict.fromkeys(x.storage for x in places_in(stores)))


def demand(stores: Iterable[Store], gradients: Sequence[Storage]) -> dict[Storage, int]:
    """For each storage, a bit for each of the gradients that depends on it."""
    flows = [(x.target.storage, {y.storage for y in t.reads_in([x.value])}) for x in stores]
    bits = {storage: 1 << n for n, storage in enumerate(gradients)}
    before = None
    while bits != before:
        before = dict(bits)
        for target, sources in reversed(flows):
            for source in sources:
                bits[source] = bits.get(source, 0) | bits.get(target, 0)
    return bits
