"""The order of work within a sweep: stages around matrix products, and passes over channels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from blueprint.ir import pointwise as pw
from blueprint.ir.graph import walk
from blueprint.ir.pointwise import Pointwise
from blueprint.kernels import terms as t
from blueprint.kernels.pieces import stored_apart
from blueprint.kernels.terms import PRODUCTS, Storage, Store, Term

_ARITHMETIC = (pw.ADD, pw.SUB, pw.MUL, pw.NEG)


@dataclass
class Stage:
    """`stores` run for each edge of a tile, and then `products` for the whole tile."""

    stores: list[Store] = field(default_factory=list)
    products: list[Store] = field(default_factory=list)

    @property
    def has_states(self) -> bool:
        return any(x.target.storage.rows == "state" for x in self.stores)


def staged(stores: Sequence[Store]) -> list[Stage]:
    """What crosses from one stage to a later one goes through a tile's storage."""
    order = walk(x.value for x in stores)
    earliest: dict[Term, int] = {}
    for x in order:
        earliest[x] = max((earliest[arg] for arg in x.args), default=0)
        if x.op == "product":
            earliest[x] += 1
    stages = [Stage() for _ in range(max(earliest.values()) + 1)]
    # The states change together, as each may read the others.
    on_states = [x for x in stores if x.target.storage.rows == "state"]
    together = max((earliest[x.value] for x in on_states), default=0)
    when = [together if x.target.storage.rows == "state" else earliest[x.value] for x in stores]
    latest: dict[Term, int] = {}
    for store, stage in zip(stores, when, strict=True):
        latest[store.value] = min(stage, latest.get(store.value, stage))
    for x in reversed(order):
        if x.op in PRODUCTS:
            latest[x] = earliest[x]
        stage = latest[x] - 1 if x.op == "product" else latest[x]
        for arg in x.args:
            latest[arg] = min(stage, latest.get(arg, stage))

    cheap: set[Term] = set()  # these are worked out again in each stage
    for x in order:
        is_arithmetic = x.op in _ARITHMETIC and x.width == 1
        if not x.args or ((is_arithmetic or x.op == "slice") and cheap.issuperset(x.args)):
            cheap.add(x)

    local: dict[Term, Term] = {}
    tiles: dict[Term, Term] = {}

    def new_tile(x: Term) -> Term:
        tiles[x] = t.read(Storage(f"tile{len(tiles)}", "tile", x.width))
        return tiles[x]

    def in_tile(x: Term) -> Term:
        if x not in tiles:
            stages[latest[x]].stores.append(Store(new_tile(x), local[x]))
        return tiles[x]

    def seen_from(stage: int, x: Term) -> Term:
        return local[x] if latest[x] == stage or x in cheap else in_tile(x)

    for x in order:
        if x.op == "slice" and x.args[0].op == "product":
            local[x] = t.read(local[x.args[0]].storage, "", x.detail, x.width)
            cheap.add(x)
        elif x.op == "product":
            product = t.term(x.op, [in_tile(x.args[0]), x.args[1]], x.width, x.detail)
            local[x] = new_tile(x)
            stages[latest[x] - 1].products.append(Store(local[x], product))
        elif x.op == "outer":
            local[x] = t.term(x.op, [in_tile(arg) for arg in x.args], x.width)
        else:
            local[x] = t.term(x.op, [seen_from(latest[x], y) for y in x.args], x.width, x.detail)
    for store, stage in zip(stores, when, strict=True):
        own = stages[stage].products if store.value.op == "outer" else stages[stage].stores
        own.append(Store(store.target, seen_from(stage, store.value), store.adds))
    return [Stage(list(stored_apart(x.stores)), x.products) for x in stages]


def is_lanewise(x: Term) -> bool:
    """Whether each channel can be computed by itself, in a pass over the channels."""
    return isinstance(x.op, Pointwise) or (x.op == "expand" and x.detail[1] == 1)


def reads_whole(x: Term, arg: Term) -> bool:
    """Whether x needs its argument in memory, and not just the channel at hand."""
    return not is_lanewise(x) or arg.width not in (1, x.width)


@dataclass
class Pass:
    """Lanewise terms of one width, and the stores that follow them. Or one term of another kind."""

    width: int
    terms: list[Term] = field(default_factory=list)
    stores: list[Store] = field(default_factory=list)


def independent(stores: Sequence[Store]) -> set[Store]:
    """The stores to a place that nothing reads, but perhaps the last step of their own value."""
    readers: dict[Storage, list[tuple[Term, Term | None]]] = {}
    uses = [(arg, x) for x in walk(x.value for x in stores) for arg in x.args]
    for read, reader in (*uses, *((x.value, None) for x in stores)):
        if read.op == "read":
            readers.setdefault(read.storage, []).append((read, reader))

    def is_independent(store: Store) -> bool:
        start, width = store.target.detail[2], store.target.width
        return all(
            (read, reader) == (store.target, store.value)
            or not -read.width < read.detail[2] - start < width
            for read, reader in readers.get(store.target.storage, ())
        )

    return set(filter(is_independent, stores))


def passes(stores: Sequence[Store]) -> list[Pass]:
    """As few as may be, with each term as late as it can be, so that little goes through memory."""
    order = [x for x in walk(x.value for x in stores) if x.args]
    phase: dict[Term, int] = {}

    def gap(x: Term, arg: Term) -> int:
        return 1 if is_lanewise(arg) and reads_whole(x, arg) else 0

    for x in order:
        phase[x] = max(phase.get(arg, 0) + gap(x, arg) for arg in x.args)
    last = max(phase.values(), default=0)
    latest = dict.fromkeys(order, last)
    # Wide work that shares its terms with a total across channels is done in the same pass.
    prompt = {x for x in independent(stores) if x.value.width > 1 and is_lanewise(x.value)}
    if any(x.op == "reduce" and x.width == 1 for x in order):
        latest |= {x.value: phase[x.value] for x in prompt}
    for x in reversed(order):
        phase[x] = latest[x] if is_lanewise(x) else phase[x]
        for arg in (arg for arg in x.args if arg.args):
            latest[arg] = min(latest[arg], phase[x] - gap(x, arg))
    found: dict[tuple[int, int, int], Pass] = {}
    for position, x in enumerate(order):
        key = (phase[x], 1, x.width) if is_lanewise(x) else (phase[x], 0, position)
        found.setdefault(key, Pass(x.width)).terms.append(x)
    for store in stores:
        # Any pass may read a single number, so those change last.
        width = store.target.width
        when = phase[store.value] if store in prompt and store.value.width == width else last
        found.setdefault((when, 2 if width == 1 else 1, width), Pass(width)).stores.append(store)
    return [found[key] for key in sorted(found)]
