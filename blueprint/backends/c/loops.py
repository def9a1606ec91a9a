"""The loop form of a region: sweeps of stores, forward and backward. It knows no target."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from blueprint.backends.c import terms as t
from blueprint.backends.c.gradients import gradients
from blueprint.backends.c.lowering import components, lower
from blueprint.backends.c.prepare import MIX_ROWS
from blueprint.backends.c.reductions import Accumulator, Aggregation
from blueprint.backends.c.regions import Region
from blueprint.backends.c.terms import Storage, Store, Term
from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Value

Order = Literal["nodes", "listed", "i", "j"]

FAULT = t.read(Storage("fault", "fault", 1))
_NARROW = 16


@dataclass(frozen=True)
class Sweep:
    """`step` runs for each node, for each edge as listed, or for each edge at each node's end i or
    j. Then the other blocks are as in `Accumulator`, and a node with no edge runs only `empty`.

    No two nodes or edges write to one place, so any of them may run at once.
    """

    order: Order
    step: Sequence[Store]
    start: Sequence[Store] = ()
    fold: Sequence[Store] = ()
    finish: Sequence[Store] = ()
    empty: Sequence[Store] = ()

    @property
    def stores(self) -> list[Store]:
        return [*self.start, *self.step, *self.fold, *self.finish, *self.empty]


@dataclass
class Procedure:
    """`cleared` is set to 0 and `sweeps` run. `in_blocks` run for one block of edges after another.
    Last, each store of `totals` adds up what the chunks have summed."""

    parameters: list[Storage]
    sweeps: list[Sweep] = field(default_factory=list)
    in_blocks: list[Sweep] = field(default_factory=list)
    cleared: list[Storage] = field(default_factory=list)
    totals: list[Store] = field(default_factory=list)


@dataclass(frozen=True)
class Kernel:
    forward: Procedure  # of the inputs, outputs and notes
    backward: Procedure  # of the inputs, what is kept, the outputs' gradients and the inputs'
    inputs: list[Storage]
    notes: list[Storage]
    keeps: list[int]  # among the outputs and notes

    def __hash__(self) -> int:
        return hash(tuple(self.forward.sweeps[0].step))


def _is_fixed(x: Value, depth: int = 6) -> bool:
    """Whether it is plain that no gradient can reach this input."""
    if isinstance(x.op, pw.Pointwise) and x.op is not pw.DETACH:
        return depth > 0 and all(_is_fixed(arg, depth - 1) for arg in x.args)
    return x.op in (p.DEGREE, p.LITERAL, p.RANGE, p.DROPOUT_MASK, pw.DETACH)


def _storage(name: str, x: Value, region: Region) -> Storage:
    width = x.width * components(x)
    for y in region.values:
        if y.op in (p.LINEAR, MIX_ROWS) and y.args[1] is x:
            width = y.width * y.args[0].width // y.attrs.get("groups", 1)
    return Storage(name, x.place if x.place in ("node", "edge") else "constant", width)


def _reads(storage: Storage, count: int, end: str) -> list[Term]:
    width, end = storage.width // count, end * (storage.rows == "node")
    return [t.read(storage, end, n * width, width) for n in range(count)]


def _gradient_of(storage: Storage) -> Storage:
    return Storage(f"d_{storage.name}", storage.rows, storage.width)


def _gradient_at(x: Term) -> Term:
    storage, end, offset = x.detail
    return t.read(_gradient_of(storage), end, offset, x.width)


def _lowered(region: Region, inputs: dict[Value, Storage]) -> dict[Value, list[Term]]:
    lowered = {x: _reads(storage, components(x), "i") for x, storage in inputs.items()}
    for x in region.values:
        lowered |= {arg: [t.number(arg["number"])] for arg in x.args if arg.op is p.LITERAL}
        if x.op is p.GATHER:
            lowered[x] = _reads(inputs[x.args[0]], components(x), x["end"])
        elif x.op is not p.AGGREGATE:
            args = [lowered[arg] for arg in x.args if arg is not region.edges]
            lowered[x] = lower(x, args, x in region.weighed)
    return lowered


def _checks(region: Region, lowered: dict[Value, list[Term]]) -> Iterator[Store]:
    for x in (x for x in region.values if x.op is pw.INV_SQRT):
        for arg in lowered[x.args[0]]:
            yield Store(FAULT, t.reduce(t.apply(pw.LT, arg, t.ZERO), arg.width))


def _sweep(order: Order, loop: Accumulator) -> Sweep:
    empty = [Store(x.target, t.ZERO) for x in loop.finish if not x.adds]
    return Sweep(order, loop.step, loop.start, loop.fold, loop.finish, empty)


def _summed_by_end(found: dict[Term, Term], written: set[Storage]) -> dict[Order, Accumulator]:
    """Each node's gradient is summed over its own edges, so no two threads write to it."""
    loops: dict[Order, Accumulator] = {}
    for end in ("j", "i"):
        own = {x: g for x, g in found.items() if x.detail[1] == end}
        for x, g in own.items():
            loop = loops.setdefault(end, Accumulator())
            loop.finish.append(Store(_gradient_at(x), loop.sum(g), x.storage in written))
        written = written | {x.storage for x in own}
    return loops


def _gathered_width(roots: Iterable[Term]) -> int:
    return sum(x.width for x in t.reads_in(roots) if x.detail[1] == "j")


def _with_narrow_terms_kept(found: dict[Term, Term]) -> tuple[dict[Term, Term], list[Store]]:
    """The senders' sweep puts by a few numbers for each edge, such as the gradients of attention's
    scores, where that spares the receivers' sweep a wide row."""
    at_i = {x: g for x, g in found.items() if x.detail[1] == "i"}
    wide = t.ordered(at_i.values(), lambda x: x.width <= _NARROW)
    edge = dict.fromkeys([*at_i.values(), *(arg for x in wide for arg in x.args)])
    narrow = [x for x in edge if x.width <= _NARROW and _gathered_width([x]) > _NARROW]
    kept = {x: t.read(Storage(f"kept{n}", "edge", x.width)) for n, x in enumerate(narrow)}
    shorter = {x: t.substituted(g, kept) for x, g in at_i.items()}
    spared = _gathered_width(at_i.values()) - _gathered_width(shorter.values())
    if len(at_i) == len(found) or sum(x.width for x in narrow) > min(_NARROW, spared / 8):
        return found, []
    return found | shorter, [Store(place, x) for x, place in kept.items()]


def _add_gradients(
    backward: Procedure, inputs: list[Storage], parts: dict[Term, list[Term]]
) -> None:
    stores: list[Store] = []
    for x in (x for x in parts if x.storage.rows == "constant"):
        for g in parts[x] if parts[x][0].op == "outer" else [t.total(parts[x])]:
            sums = t.read(Storage(f"sums{len(stores)}", "chunk", x.width))
            stores.append(Store(sums, g, adds=True))
            backward.totals.append(Store(_gradient_at(x), sums, adds=True))
    found = {x: t.total(parts[x]) for x in parts if x.storage.rows != "constant"}
    stores += [Store(_gradient_at(x), g) for x, g in found.items() if x.storage.rows == "edge"]
    on_nodes = {x: g for x, g in found.items() if x.storage.rows == "node"}

    def is_covered(storage: Storage) -> bool:
        reads = [x for x in found if x.storage == storage]
        widths = (sum(x.width for x in reads if x.detail[1] == end) for end in ("", "i", "j"))
        return bool(reads) and all(width in (0, storage.width) for width in widths)

    cleared = {x for x in inputs if not is_covered(x)}
    everything = t.ordered(g for terms in parts.values() for g in terms)
    if any(x.op in ("product", "outer") for x in everything):
        # Matrix products are too dear to repeat for each end, so each edge's share is put by.
        shares = list(dict.fromkeys(on_nodes.values()))
        spill = Storage("spill", "block", sum(g.width for g in shares))
        places = {
            g: t.read(spill, "", sum(x.width for x in shares[:n]), g.width)
            for n, g in enumerate(shares)
        }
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
    backward.cleared = [_gradient_of(x) for x in inputs if x in cleared]


def kernel_of(region: Region) -> Kernel:
    by_value = {x: _storage(f"in{n}", x, region) for n, x in enumerate(region.inputs)}
    outputs = [_storage(f"out{n}", x, region) for n, x in enumerate(region.results)]
    lowered, loop = _lowered(region, by_value), Aggregation()
    loop.step += _checks(region, lowered)
    for result, storage in zip(region.results, outputs, strict=True):
        message = result.args[0] if result.op is p.AGGREGATE else result
        for n, out in enumerate(_reads(storage, components(result), "i")):
            x, g = t.widen(lowered[message][n], result.width), _gradient_at(out)
            if result.op is not p.AGGREGATE:
                loop.step.append(Store(out, x))
                loop.seeds.append((x, g))
            elif message in region.weighed:
                scores = lowered[region.weighed[message].args[0]]
                loop.attend(result["how"], scores[n % len(scores)], x, out, g)
            else:
                loop.add(result["how"], x, out, g)
    inputs, notes = list(by_value.values()), [x.storage for x in loop.notes.values()]
    sweep = _sweep("i" if loop.finish else "listed", loop)
    forward = Procedure([*inputs, *outputs, *notes], [sweep])

    varying = [storage for x, storage in by_value.items() if not _is_fixed(x)]
    parts = gradients(loop.seeds, lambda x: x.storage in varying)
    backward = Procedure([], [Sweep("nodes", loop.prepare)] if loop.prepare else [])
    _add_gradients(backward, varying, parts)
    stores = [x for sweep in (*backward.sweeps, *backward.in_blocks) for x in sweep.stores]
    needed = {x.storage for x in t.reads_in(x.value for x in stores)}
    kept = {n: x for n, x in enumerate([*outputs, *notes]) if x in needed}
    backward.parameters = [*inputs, *kept.values(), *map(_gradient_of, [*outputs, *inputs])]
    return Kernel(forward, backward, inputs, notes, list(kept))
