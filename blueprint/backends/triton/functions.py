"""A plan as Triton kernels, and a Python function that launches them through a `Launcher`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce
from operator import or_

from blueprint.backends.triton.blocks import BlockWriter, Constants, indented, register
from blueprint.backends.triton.schedule import Plan
from blueprint.backends.triton.tiles import Launch, Loop, launches, padded
from blueprint.frontend.diagnostics import Refusal
from blueprint.ir.graph import walk
from blueprint.kernels import terms as t
from blueprint.kernels.sweeps import Sweep, demand, places_in, touched_by
from blueprint.kernels.terms import Storage, Store, Term

_MOST_TERMS = 40000  # more take Triton too long


def _columns(x: Term) -> str:
    """A read, for all rows at once, as a tensor of torch."""
    storage, _, offset = x.detail
    whole = f"{storage.name}.view(-1, {storage.width})"
    return whole if x.width == storage.width else f"{whole}[:, {offset}:{offset + x.width}]"


def _product(store: Store) -> str:
    x = store.value
    (left, right), inputs = map(_columns, x.args), x.args[0].width
    shape = f"(-1, {x.width}, {inputs}).mT" if x.detail else f"(-1, {inputs}, {x.width})"
    return f"times({left}, {right}.view{shape})"


def _outer(store: Store) -> str:
    return f"add_outer({', '.join(map(_columns, (store.target, *store.value.args)))})"


def _repeated(count: str, body: Sequence[str]) -> list[str]:
    """Not every release of Triton takes a `range` whose bound it reads at run time."""
    return [f"k, steps = 0, {count}", "while k < steps:", *indented([*body, "k += 1"])]


def _stores_of(step: Launch | Store) -> list[Store]:
    if isinstance(step, Store):
        return [step]
    return [*step.loop.stores, *step.parts]


class PlanWriter:
    """Bit n of `WANTED` says whether input n needs a gradient. What none needs is `None`."""

    def __init__(self, name: str, plan: Plan, gradients: Sequence[Storage] = ()) -> None:
        self.name, self.plan = name, plan
        self.steps: list[Launch | Store] = []
        for step in plan.steps:
            self.steps += launches(step) if isinstance(step, Sweep) else [step]
        stores = [x for step in self.steps for x in _stores_of(step)]
        if len(walk(x.value for x in stores)) > _MOST_TERMS:
            raise Refusal("it is too long for one loop")
        self.demand = demand([*stores, *plan.totals], gradients) if gradients else None
        self.given = set(plan.parameters) - set(gradients)
        self.kernels: list[str] = []
        self.constants = Constants()

    def bits(self, storages: Iterable[Storage]) -> int:
        return reduce(or_, ((self.demand or {}).get(x, 0) for x in storages), 0)

    def wanted(self, enclosing: int, storage: Storage) -> str:
        """The condition under which this storage exists, unless it holds already."""
        if self.demand is None or storage in self.given or storage.rows == "run":
            return ""
        bits = self.bits([storage])
        return f"WANTED & {bits}" if enclosing & ~bits or not enclosing else ""

    def block(self, live: str, prefix: str, enclosing: int) -> BlockWriter:
        return BlockWriter(self.constants, live, partial(self.wanted, enclosing), prefix)

    def looped(self, loop: Loop, count: str, head: Sequence[str], enclosing: int) -> list[str]:
        """The steps, with the sums over all of a program's rows around them."""
        lines = [f"{register(x)} = tl.full([ROWS, {padded(x.width)}], 0, REAL)" for x in loop.sums]
        lines += _repeated(count, [*head, *self.block("live", "t", enclosing).write(loop.step)])
        last = self.block("", "u", enclosing)
        if loop.sums:
            lines.append("program = tl.program_id(0).to(tl.int64)")
        for x in loop.sums:
            pointers, mask = last.place(x)
            total = f"tl.sum({register(x)}, 0, keep_dims=True)"
            last.guarded(x.storage, f"tl.store({pointers}, {total}, {mask or None})")
        return lines + last.lines

    def each_row(self, launch: Launch, enclosing: int) -> tuple[str, list[str]]:
        row, loop = "i" if launch.order == "nodes" else "e", launch.loop
        ends = {x.detail[1] for x in t.reads_in(x.value for x in loop.step)} - {"", row}
        head = [f"{row} = items(ROWS) + k * tl.num_programs(0) * ROWS", f"live = {row} < rows"]
        head += [f"{end} = tl.load(ends_{end} + e, live, 0)" for end in sorted(ends)]
        graph = "".join(f"ends_{end}, " for end in sorted(ends)) + "rows, length"
        return graph, self.looped(loop, "length", head, enclosing)

    def each_run(self, launch: Launch, enclosing: int) -> tuple[str, list[str]]:
        near, loop = launch.order, launch.loop
        far = "j" if near == "i" else "i"
        reads = places_in(loop.step)
        head = ["live = k < count"]
        if any(x.detail[1] == far for x in reads):
            head.append(f"{far} = tl.load(far + first + k, live, 0)")
        if any(x.storage.rows == "edge" for x in reads):
            head.append("e = tl.load(number + first + k, live, 0)")
        found = f"{near}, first, count, slot, is_whole, is_part"
        lines = [f"{found} = runs(start, near, nodes, edges, length, ROWS)"]
        lines += self.block("", "s", enclosing).begin(loop.start)
        lines += self.looped(loop, "tl.max(count)", head, enclosing)
        lines += self.block("is_whole", "f", enclosing).end(loop.finish, "count > 0")
        lines += self.block("is_part", "p", enclosing).write(launch.parts)
        return "start, near, far, number, nodes, edges, length", lines

    def each_hub(self, near: str, loop: Loop, enclosing: int) -> tuple[str, list[str]]:
        lines = [f"{near}, slot, count, is_hub = hubs(start, near, edges, length, ROWS)"]
        lines += self.block("is_hub", "s", enclosing).begin(loop.start)
        lines += self.looped(loop, "tl.max(count)", ["live = k < count", "slot += 1"], enclosing)
        lines += self.block("is_hub", "f", enclosing).write(loop.finish)
        return "start, near, edges, length", lines

    def kernel(self, name: str, stores: Sequence[Store], graph: str, body: Sequence[str]) -> str:
        """Defines it, and gives its launch."""
        tensors = [x.name for x in touched_by(stores) if x.rows != "state"]
        constants = ["REAL", "ROWS"]
        if any("WANTED" in line for line in body):
            constants.append("WANTED")
            tensors.append("WANTED=WANTED")
        names = [graph, *(x for x in tensors if "=" not in x)]
        head = f"def {name}({', '.join([*names, *(f'{x}: tl.constexpr' for x in constants)])}):"
        self.kernels += ["@kernel", head, *indented([*self.constants.lines(), *body]), "", ""]
        self.constants = Constants()
        return f"grid({', '.join([name, *tensors])})"

    def launched(self, number: int, launch: Launch, enclosing: int) -> Iterator[str]:
        name, loop, order = f"{self.name}{number}", launch.loop, launch.order
        shape = f"{loop.tile.rows}, {loop.tile.threads}"
        if launch.partial:
            yield f'grid = run.each_run("{order}", {shape})'
            yield f'partial = run.slots("{order}", {launch.partial.width})'
            graph, body = self.each_run(launch, enclosing)
        else:
            graph, body = self.each_row(launch, enclosing)
            ends = "".join(end for end in "ij" if f"ends_{end}" in graph)
            rows = "node" if order == "nodes" else "edge"
            yield f'grid = run.each_row("{rows}", "{ends}", {shape}, sums={bool(loop.sums)})'
        sums = dict.fromkeys(x.storage for x in loop.sums)
        for x in sums:
            yield self.made(x, f"grid.sums({x.width})", enclosing)
        yield self.kernel(name, _stores_of(launch), graph, body)
        for total in (x for x in self.plan.totals if x.value.storage in sums):
            line = f"{_columns(total.target)}.add_({total.value.storage.name}.sum(0))"
            yield from self.guarded(self.wanted(enclosing, total.target.storage), [line])
        if hubs := launch.hubs:
            yield f'grid = run.each_hub("{order}", {hubs.tile.rows}, {hubs.tile.threads})'
            yield self.kernel(f"{name}_hubs", hubs.stores, *self.each_hub(order, hubs, enclosing))

    def made(self, storage: Storage, text: str, enclosing: int = 0) -> str:
        condition = self.wanted(enclosing, storage)
        return f"{storage.name} = {text}" + (f" if {condition} else None" if condition else "")

    def guarded(self, condition: str, lines: Sequence[str]) -> Sequence[str]:
        return [f"if {condition}:", *indented(lines)] if condition else lines

    def work(self) -> Iterator[str]:
        for x in self.plan.cleared:
            yield from self.guarded(self.wanted(0, x), [f"{x.name}.zero_()"])
        scratch = [
            [x for x in touched_by(_stores_of(step)) if x.rows in ("edge", "node")]
            for step in self.steps
        ]
        known = set(self.plan.parameters)
        for number, (step, own) in enumerate(zip(self.steps, scratch, strict=True)):
            if isinstance(step, Store):
                if step.value.op == "product":
                    yield self.made(step.target.storage, _product(step))
                else:
                    yield from self.guarded(self.wanted(0, step.target.storage), [_outer(step)])
            else:
                for x in (x for x in own if x not in known):
                    yield self.made(x, f'run.empty("{x.rows}", {x.width})')
                if any(x.target.storage.rows == "fault" for x in step.loop.step):
                    yield "fault = run.fault()"
                bits = self.bits(x.target.storage for x in step.loop.stores)
                condition = "" if self.demand is None else f"WANTED & {bits}"
                yield from self.guarded(condition, list(self.launched(number, step, bits)))
            known.update(own)
            later = {
                *self.plan.parameters,
                *(x for others in scratch[number + 1 :] for x in others),
            }
            if (spent := [x.name for x in own if x not in later]) and scratch[number + 1 :]:
                yield f"del {', '.join(spent)}"

    def lines(self) -> list[str]:
        body = list(self.work()) or ["pass"]
        names = ", ".join(x.name for x in self.plan.parameters)
        return [*self.kernels, f"def {self.name}(run, WANTED, {names}):", *indented(body)]
