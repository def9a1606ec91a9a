"""A kernel's sweeps as C functions."""

from __future__ import annotations

import textwrap
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from operator import or_

from blueprint.backends.c.blocks import BUILT_IN, block_lines, braced, numbers_kept, pointer
from blueprint.backends.c.schedule import Stage, staged
from blueprint.frontend.diagnostics import Refusal
from blueprint.ir.graph import walk
from blueprint.kernels import terms as t
from blueprint.kernels.pieces import in_pieces
from blueprint.kernels.reductions import earlier
from blueprint.kernels.sweeps import Procedure, Sweep, demand, touched_by
from blueprint.kernels.terms import Storage, Store, Term

_RUN_LENGTH = 64  # a long sum is one of short sums, and so stays accurate
_TILE_NUMBERS = 49152  # a tile's rows should stay in the second-level cache
_SHORT_TILE = 36  # but each tile reads and writes whole matrices, so a shorter one is slower still
_WIDE_ROWS = 200
STACK_NUMBERS = 262144
_MOST_TERMS = 40000  # more take the C compiler too long
_CHUNK_WORK = 2**20  # numbers that are worth waking a thread for
_ROW_COUNTS = {"node": "g->nodes", "sender": "g->senders", "edge": "g->edges"}
_TITLES = {
    "nodes": "Each node",
    "listed": "Each edge, as listed",
    "i": "Each node's incoming edges",
    "j": "Each node's outgoing edges",
    "steps": "Each sample's steps, from the first",
    "steps back": "Each sample's steps, from the last",
}


def declared(kind: str, names: Iterable[str]) -> list[str]:
    text = ", ".join(name.replace(" ", "\0") for name in names)
    lines = textwrap.wrap(f"{kind} {text};", 92, subsequent_indent="    ") if text else []
    return [line.replace("\0", " ") for line in lines]


def _in_panels(rows: int, width: int) -> str:
    """The size of a matrix, with the room that `multiply` needs."""
    return f"{rows} * PANELS({width})"


def _tile_length(row: int) -> int:
    """How many edges are in a tile, when each holds so many numbers. `multiply` takes 6 at once."""
    cached = min(96, _TILE_NUMBERS // (row + 1))
    wanted = min(_SHORT_TILE, STACK_NUMBERS * 3 // 4 // (row + 1))
    return 6 * max(1, max(cached, wanted) // 6)


def only_multiplied(*procedures: Procedure) -> set[Storage]:
    """The inputs that are read only as a whole matrix, and so may lie in memory transposed."""
    sweeps = [x for one in procedures for x in (*one.sweeps, *one.in_blocks)]
    values = [store.value for sweep in sweeps for store in sweep.stores]
    matrices: set[Storage] = set()
    others = {x.storage for x in values if x.op == "read"}
    for x in walk(values):
        for number, arg in enumerate(x.args):
            if arg.op == "read":
                is_matrix = x.op == "product" and number == 1 and arg.width == arg.storage.width
                (matrices if is_matrix else others).add(arg.storage)
    return matrices - others


class ProcedureWriter:
    def __init__(
        self,
        name: str,
        procedure: Procedure,
        gradients: Sequence[Storage],
        matrices: Collection[Storage],
    ) -> None:
        self.name, self.procedure, self.matrices = name, procedure, matrices
        self.stages: dict[int, list[Stage]] = {}
        self.sweeps = [*procedure.sweeps, *procedure.in_blocks]
        for number, sweep in enumerate(self.sweeps):
            blocks = sweep.step, sweep.merge, sweep.finish
            step, merge, finish = (t.with_formulas(block, BUILT_IN) for block in blocks)
            self.stages[number] = stages = staged(in_pieces(step))
            step = [x for stage in stages for x in (*stage.stores, *stage.products)]
            self.sweeps[number] = replace(sweep, step=step, merge=merge, finish=finish)
        stores = [x for sweep in self.sweeps for x in sweep.stores] + procedure.totals
        terms = walk(x.value for x in stores)
        if len(terms) > _MOST_TERMS:
            raise Refusal("it is too long for one loop")
        self.grain = min(512, 1 + _CHUNK_WORK // (sum(x.width for x in terms) + 1))
        copies = [Store(earlier(x.target), x.target) for sweep in self.sweeps for x in sweep.start]
        self.demand = demand([*stores, *copies], gradients) if gradients else None
        self.enclosing = 0
        self.outers = {x.target.storage: x.value for x in stores if x.value.op == "outer"}
        self.packed: dict[tuple[Term, bool], tuple[Storage, Term]] = {}
        for x in (x.value for x in stores if x.value.op == "product"):
            storage = Storage(f"matrix{len(self.packed)}", "constant", x.args[1].width)
            self.packed.setdefault((x.args[1], x.detail), (storage, x))
        shared = [x for x in touched_by(stores) if x.rows not in ("state", "tile", "fault")]
        self.scratch = [x for x in shared if x not in procedure.parameters]
        self.slots = procedure.parameters + self.scratch + [x for x, _ in self.packed.values()]

    def wanted(self, storages: Iterable[Storage]) -> str:
        """The condition under which any of these is needed, unless it holds already."""
        if self.demand is None:
            return ""
        bits = reduce(or_, (self.demand.get(x, 0) for x in storages), 0)
        return "" if bits == self.enclosing != 0 else f"if (WANTED & {bits}) "

    def block(self, stores: Sequence[Store], is_hot: bool = False) -> list[str]:
        return block_lines(stores, lambda store: self.wanted([store.target.storage]), is_hot)

    def product(self, store: Store, edges: str) -> str:
        x, target = store.value, store.target.storage
        a, b = (arg.storage for arg in x.args)
        left = f"{a.name}[0]", f"PANELS({a.width})"
        if x.op == "outer":
            down = f"PANELS({b.width})"
            sizes = f"{a.width}, {b.width}, {edges}, 1, {pointer(store.target)}, {down}"
            factors = f"{left[0]}, 1, {left[1]}, {b.name}[0], {down}, 1"
        else:
            matrix = self.slot(self.packed[x.args[1], x.detail][0])
            sizes = f"{edges}, {x.width}, {a.width}, 0, {target.name}[0], PANELS({x.width})"
            factors = f"{left[0]}, {left[1]}, 1, w->{matrix}.data, PANEL, {a.width}"
        return f"{self.wanted([target])}multiply({sizes},\n    {factors});"

    def slot(self, storage: Storage) -> str:
        return f"slot[{self.slots.index(storage)}]"

    def fetches(self, stores: Sequence[Store], rows: dict[str, str]) -> Iterator[str]:
        """`rows` has the row to come, for each kind of place that is visited out of order."""
        reads = t.reads_in(x for store in stores for x in (store.target, store.value))
        for storage, end in dict.fromkeys(x.detail[:2] for x in reads):
            if row := rows.get(end or storage.rows):
                whole = pointer(t.read(storage), row)
                yield f"{self.wanted([storage])}fetch({whole}, {storage.width});"

    def at_edge(self, sweep: Sweep, stores: Sequence[Store], position: str) -> list[str]:
        if sweep.order == "listed":
            ends = {x.detail[1] for x in t.reads_in(store.value for store in stores)}
            head = (
                f"long e = {position}{''.join(f', {x} = w->g.{x}[e]' for x in 'ij' if x in ends)};"
            )
            soon = "[least(e + AHEAD, last - 1)]"
            rows = {"i": f"w->g.i{soon}", "j": f"w->g.j{soon}"}
        else:
            far = "j" if sweep.order == "i" else "i"
            head = f"long {far} = far[{position}], e = number[{position}];"
            reads = t.reads_in(store.value for store in stores)
            # Wide rows that came too early would push each other out of the cache.
            is_wide = sum(x.width for x in reads if x.detail[1] == far) > _WIDE_ROWS
            soon = f"[{position} + AHEAD / 2]" if is_wide else f"[{position} + AHEAD]"
            rows = {far: f"far{soon}", "edge": f"number{soon}"}
            if any(x.rows == "block" for x in touched_by(stores)):
                rows = {}
        return [head, *self.fetches(stores, rows), *self.block(stores, is_hot=True)]

    def tile(self, sweep: Sweep, stages: Sequence[Stage]) -> Iterator[str]:
        for stage in stages:
            head, body = "long t = 0", self.at_edge(sweep, stage.stores, "tile + t")
            if (near := sweep.order) != "listed":
                head += f", {near} = node"
                body.insert(0, f"while (start[{near} + 1] <= tile + t) {near}++;")
            if stage.stores:
                yield from braced(f"for ({head}; t < size; t++)", body)
            for store in stage.products:
                yield from self.product(store, "size").split("\n")

    def by_node(self, sweep: Sweep, stages: list[Stage], tile: int, in_block: bool) -> list[str]:
        """The stage with the states follows the nodes. The others run before or after it, for a
        tile of edges that may belong to several nodes."""
        near, main = sweep.order, next((n for n, x in enumerate(stages) if x.has_states), 0)
        step = self.at_edge(sweep, stages[main].stores, "p")
        after = list(self.tile(sweep, [Stage([], stages[main].products), *stages[main + 1 :]]))
        lines = [
            f"long nodes = w->g.{'nodes' if near == 'i' else 'senders'};",
            f"const int *start = w->g.by_{near}, *far = start + nodes + 2;",
            "const int *number = far + w->g.edges + AHEAD;",
            "long first = first_node(w, start, nodes, chunk);",
            "long last = first_node(w, start, nodes, chunk + 1);",
        ]
        if main or after:
            lines.append("long tile = start[first], size = 0, node = first;")
            refill = [f"node = {near}, tile = p, size = least({tile}, start[last] - p);"]
            refill += self.tile(sweep, stages[:main])
            step = [*braced("if (p == tile + size)", refill), "long t = p - tile;", *step]
            step += braced("if (t == size - 1)", after)
        node = [f"long p = start[{near}], end = start[{near} + 1];"]
        if in_block:
            node.append("p = first_edge(number, p, end, w->from);")
            node.append("end = first_edge(number, p, end, w->to);")
        node += braced("if (p == end)", [*self.block(sweep.empty), "continue;"])
        run = braced("", self.block(sweep.start))
        run += braced(f"for (long stop = least(p + {_RUN_LENGTH}, end); p < stop; p++)", step)
        run += braced("if (__builtin_expect(runs, 0))", self.block(sweep.merge))
        run.append("if (p == end) break;")
        run += self.block([Store(earlier(x.target), x.target) for x in sweep.start])
        node += braced("for (long runs = 0;; runs++)", run)
        node += self.block(sweep.finish)
        return lines + braced(f"for (long {near} = first; {near} < last; {near}++)", node)

    def require_room(self, sweep: Sweep, numbers: int) -> None:
        """Tiles, states and whatever one pass leaves for another lie on a thread's stack."""
        if numbers + numbers_kept(sweep.step) > STACK_NUMBERS:
            raise Refusal(f"it holds more than {STACK_NUMBERS:,} numbers at a time")

    def body(self, number: int, touched: Sequence[Storage]) -> list[str]:
        sweep, stages = self.sweeps[number], self.stages[number]
        tiles = [x for x in touched if x.rows == "tile"]
        row = sum(max(x.width, 16) for x in tiles)
        tile = _tile_length(row)
        self.require_room(
            sweep, (tile + 1) * row + sum(x.width for x in touched if x.rows == "state")
        )
        lines = declared(
            "LOCAL", (f"{x.name}[PAD({x.width})]" for x in touched if x.rows == "state")
        )
        lines += declared("LOCAL", (f"{x.name}[{tile + 1}][PANELS({x.width})]" for x in tiles))
        if sweep.order == "nodes":
            lines.append("long last = w->g.nodes * (chunk + 1) / w->chunks;")
            head = "for (long i = w->g.nodes * chunk / w->chunks; i < last; i++)"
            lines += braced(head, self.block(sweep.step))
        elif sweep.order == "listed":
            lines.append("long first = w->from + (w->to - w->from) * chunk / w->chunks;")
            lines.append("long last = w->from + (w->to - w->from) * (chunk + 1) / w->chunks;")
            body = [f"long size = least({tile}, last - tile);", *self.tile(sweep, stages)]
            lines += braced(f"for (long tile = first; tile < last; tile += {tile})", body)
        else:
            lines += self.by_node(sweep, stages, tile, number >= len(self.procedure.sweeps))
        return lines

    def function(self, number: int) -> list[str]:
        sweep = self.sweeps[number]
        copies = (Store(earlier(x.target), t.ZERO) for x in sweep.start)
        touched = touched_by([*sweep.stores, *copies])
        targets = [x.target.storage for x in sweep.stores]
        self.enclosing = reduce(or_, ((self.demand or {}).get(x, 0) for x in targets))
        slots = (f"{x.name} = w->{self.slot(x)}" for x in touched if x in self.slots)
        lines = [*declared("rows", slots), *self.body(number, touched)]
        self.enclosing = 0
        head = f"static void {self.name}{number}(job *w, long chunk)"
        return [f"/* {_TITLES[sweep.order]}. */", *braced(head, lines)]

    def reservations(self) -> Iterator[str]:
        counts = {**_ROW_COUNTS, "block": "w.block", "chunk": "w.chunks"}
        for x in self.scratch:
            outer = self.outers.get(x)
            width = _in_panels(*(y.width for y in outer.args)) if outer else f"PAD({x.width})"
            width = str(x.width) if x.rows == "edge" else width
            sizes = f"{counts[x.rows]}, {width}, {int(x.rows == 'chunk')}"
            yield f"{self.wanted([x])}ok &= reserve(&{self.slot(x)}, {sizes});"
        for storage, y in self.packed.values():
            yield f"ok &= reserve(&{self.slot(storage)}, {y.args[0].width}, PANELS({y.width}), 0);"

    def work(self) -> Iterator[str]:
        for storage, x in self.packed.values():
            depth, matrix = x.args[0].width, x.args[1]
            source = f"{self.slot(matrix.storage)}.data + {matrix.detail[2]}"
            packed, given = f"{self.slot(storage)}.data", self.slot(matrix.storage)
            if matrix.storage in self.matrices:
                yield f"pack_whole({packed}, {given}, {depth}, {x.width}, {int(x.detail)});"
            else:
                yield f"pack({packed}, {source}, {depth}, {x.width}, {int(x.detail)});"
        for storage in self.procedure.cleared:
            rows = f"{_ROW_COUNTS[storage.rows]} * " if storage.rows in _ROW_COUNTS else ""
            size = f"{rows}{storage.width} * sizeof(real)"
            yield f"{self.wanted([storage])}memset({self.slot(storage)}.data, 0, {size});"
        runs = [
            f"{self.wanted(x.target.storage for x in sweep.stores)}run(&w, {self.name}{number});"
            for number, sweep in enumerate(self.sweeps)
        ]
        once = len(self.procedure.sweeps)
        yield from runs[:once]
        bound = ["w.to = least(w.from + w.block, g->edges);"] if runs[once:] else []
        yield from braced("for (; w.from < g->edges; w.from = w.to)", bound + runs[once:])
        for store in self.procedure.totals:
            sums, (target, _, offset) = store.value.storage, store.target.detail
            outer = self.outers.get(sums)
            m, n = (y.width for y in outer.args) if outer else (1, sums.width)
            places = f"{self.slot(target)}.data + {offset}, {self.slot(sums)}"
            yield f"{self.wanted([target])}add_chunks(&w, {places}, {m}, {n}, PANELS({n}));"

    def plan(self, sums: int) -> str:
        return f"plan(g, slot, {int(bool(self.procedure.in_blocks))}, {sums}, {self.grain})"

    def lines(self) -> list[str]:
        given, slots = len(self.procedure.parameters), len(self.slots)
        sums = sum(x.width for x in self.scratch if x.rows == "chunk")
        entry = [
            f"rows slot[{slots}] = {{0}};",
            f"memcpy(slot, given, {given} * sizeof(rows));",
            f"job w = {self.plan(sums)};",
        ]
        if slots > given:
            entry += ["int ok = 1;", *self.reservations(), *braced("if (ok)", list(self.work()))]
            entry.append(f"for (int n = {given}; n < {slots}; n++) free(slot[n].data);")
            entry.append("return ok ? w.fault : 2;")
        else:
            entry += [*self.work(), "return w.fault;"]
        functions = [self.function(number) for number in range(len(self.sweeps))]
        functions.append(braced(f"int {self.name}(const graph *g, const rows *given)", entry))
        return [line for function in functions for line in ["", *function]]


def c_source(
    forward: Procedure,
    backward: Procedure,
    inputs: int,
    writer: type[ProcedureWriter] = ProcedureWriter,
    matrices: Collection[Storage] = (),
) -> str:
    lines = writer("forward", forward, (), matrices).lines()
    lines += writer("backward", backward, backward.parameters[-inputs:], matrices).lines()
    return "\n".join(lines) + "\n"
