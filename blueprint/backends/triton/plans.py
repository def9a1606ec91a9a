"""A plan as a Python function, which launches its Triton functions through a `Launcher`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce
from operator import or_

from blueprint.backends.lines import indented
from blueprint.backends.triton.functions import FunctionWriter, TritonFunction, ends_read
from blueprint.backends.triton.schedule import Plan
from blueprint.backends.triton.tiles import Launch, launches
from blueprint.frontend.diagnostics import Refusal
from blueprint.ir.graph import walk
from blueprint.kernels.sweeps import Sweep, demand, touched_by
from blueprint.kernels.terms import Storage, Store, Term

_MOST_TERMS = 40000  # more take Triton too long


def _columns(x: Term) -> str:
    """A read, for all rows at once, as a tensor of torch."""
    storage, _, offset = x.detail
    whole = f"{storage.name}.view(-1, {storage.width})"
    return whole if x.width == storage.width else f"{whole}[:, {offset}:{offset + x.width}]"


def _stores_of(step: Launch | Store) -> list[Store]:
    return [step] if isinstance(step, Store) else step.stores


def _guarded(condition: str, lines: Sequence[str]) -> Sequence[str]:
    return [f"if {condition}:", *indented(lines)] if condition else lines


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
        self.demand = demand([*stores, *plan.totals], gradients)
        self.given = set(plan.parameters) - set(gradients)
        self.is_backward = bool(gradients)
        self.functions: list[str] = []

    def bits(self, storages: Iterable[Storage]) -> int:
        return reduce(or_, (self.demand.get(x, 0) for x in storages), 0)

    def wanted(self, storage: Storage, enclosing: int = 0) -> str:
        """The condition under which this storage exists, unless it holds already."""
        if not self.is_backward or storage in self.given or storage.rows == "run":
            return ""
        bits = self.bits([storage])
        return f"WANTED & {bits}" if enclosing & ~bits or not enclosing else ""

    def made(self, storage: Storage, text: str, enclosing: int = 0) -> str:
        if condition := self.wanted(storage, enclosing):
            return f"{storage.name} = {text} if {condition} else None"
        return f"{storage.name} = {text}"

    def product(self, store: Store) -> Sequence[str]:
        x, target = store.value, store.target
        (left, right), inputs = map(_columns, x.args), x.args[0].width
        if x.op == "outer":
            line = f"add_outer({_columns(target)}, {left}, {right})"
            return _guarded(self.wanted(target.storage), [line])
        shape = f"(-1, {x.width}, {inputs}).mT" if x.detail else f"(-1, {inputs}, {x.width})"
        return [self.made(target.storage, f"times({left}, {right}.view{shape})")]

    def called(self, name: str, function: TritonFunction) -> str:
        self.functions += [*function.lines, "", ""]
        return f"grid({', '.join([name, *function.arguments])})"

    def launched(self, name: str, launch: Launch, enclosing: int) -> Iterator[str]:
        loop, order, wanted = launch.loop, launch.order, partial(self.wanted, enclosing=enclosing)
        shape = f"{loop.tile.rows}, {loop.tile.threads}"
        if launch.partial:
            yield f'grid = run.each_run("{order}", {shape})'
            yield f'partial = run.slots("{order}", {launch.partial.width})'
            function = FunctionWriter(name, wanted).each_run(launch)
        else:
            rows, ends = "node" if order == "nodes" else "edge", ends_read(launch)
            yield f'grid = run.each_row("{rows}", "{ends}", {shape}, sums={bool(loop.sums)})'
            function = FunctionWriter(name, wanted).each_row(launch)
        sums = dict.fromkeys(x.storage for x in loop.sums)
        yield from (self.made(x, f"grid.sums({x.width})", enclosing) for x in sums)
        yield self.called(name, function)
        for total in (x for x in self.plan.totals if x.value.storage in sums):
            line = f"{_columns(total.target)}.add_({total.value.storage.name}.sum(0))"
            yield from _guarded(wanted(total.target.storage), [line])
        if hubs := launch.hubs:
            name = f"{name}_hubs"
            yield f'grid = run.each_hub("{order}", {hubs.tile.rows}, {hubs.tile.threads})'
            yield self.called(name, FunctionWriter(name, wanted).each_hub(order, hubs))

    def sweep(self, name: str, launch: Launch, new: Sequence[Storage]) -> Iterator[str]:
        yield from (self.made(x, f'run.empty("{x.rows}", {x.width})') for x in new)
        targets = [x.target.storage for x in launch.loop.stores]
        if any(x.rows == "fault" for x in targets):
            yield "fault = run.fault()"
        bits = self.bits(targets)
        condition = f"WANTED & {bits}" if self.is_backward else ""
        yield from _guarded(condition, list(self.launched(name, launch, bits)))

    def body(self) -> Iterator[str]:
        """What is stored for each edge or node lives from its first step to its last."""
        for x in self.plan.cleared:
            yield from _guarded(self.wanted(x), [f"{x.name}.zero_()"])
        uses: dict[Storage, list[int]] = {}
        for number, step in enumerate(self.steps):
            for x in touched_by(_stores_of(step)):
                if x.rows in ("edge", "node") and x not in self.plan.parameters:
                    uses.setdefault(x, []).append(number)
        for number, step in enumerate(self.steps):
            if isinstance(step, Store):
                yield from self.product(step)
            else:
                new = [x for x in uses if uses[x][0] == number]
                yield from self.sweep(f"{self.name}{number}", step, new)
            if spent := [x.name for x in uses if uses[x][-1] == number < len(self.steps) - 1]:
                yield f"del {', '.join(spent)}"

    def lines(self) -> list[str]:
        body = list(self.body()) or ["pass"]
        names = ", ".join(x.name for x in self.plan.parameters)
        return [*self.functions, f"def {self.name}(run, WANTED, {names}):", *indented(body)]
