"""One loop as a Triton function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from blueprint.backends.lines import indented
from blueprint.backends.triton.blocks import BlockWriter, Constants, register
from blueprint.backends.triton.tiles import Launch, Loop, padded
from blueprint.kernels.sweeps import places_in, touched_by
from blueprint.kernels.terms import Storage, Store


@dataclass(frozen=True)
class TritonFunction:
    lines: list[str]
    arguments: list[str]  # of its launch, after those that describe the graph


def ends_read(launch: Launch) -> str:
    """Those that a loop over the listed edges must look up."""
    if launch.order == "nodes":
        return ""
    return "".join(sorted({x.detail[1] for x in places_in(launch.loop.step)}))


class FunctionWriter:
    """It writes one function. `wanted` gives the condition under which a storage exists."""

    def __init__(self, name: str, wanted: Callable[[Storage], str]) -> None:
        self.name, self.wanted, self.constants = name, wanted, Constants()

    def block(self, live: str, prefix: str) -> BlockWriter:
        return BlockWriter(self.constants, live, self.wanted, prefix)

    def looped(self, loop: Loop, count: str, head: Sequence[str]) -> list[str]:
        """The steps, with the sums over all of a program's rows around them."""
        lines = [f"{register(x)} = tl.full([ROWS, {padded(x.width)}], 0, REAL)" for x in loop.sums]
        step = [*head, *self.block("live", "t").write(loop.step), "k += 1"]
        # Not every release of Triton takes a `range` whose bound it reads at run time.
        lines += [f"k, steps = 0, {count}", "while k < steps:", *indented(step)]
        if loop.sums:
            lines.append("program = tl.program_id(0).to(tl.int64)")
        last = self.block("", "u")
        for x in loop.sums:
            pointers, mask = last.place(x)
            total = f"tl.sum({register(x)}, 0, keep_dims=True)"
            last.guarded(x.storage, f"tl.store({pointers}, {total}, {mask or None})")
        return lines + last.lines

    def function(self, graph: str, stores: Sequence[Store], body: Sequence[str]) -> TritonFunction:
        arguments = [x.name for x in touched_by(stores) if x.rows != "state"]
        names = [graph, *arguments]
        if self.constants.exchanged:
            names.append("exchange")
            arguments.append(f"grid.exchange({self.constants.exchanged})")
        names += ["REAL: tl.constexpr", "ROWS: tl.constexpr"]
        if any("WANTED" in line for line in body):
            names.append("WANTED: tl.constexpr")
            arguments.append("WANTED=WANTED")
        head = ["@kernel", f"def {self.name}({', '.join(names)}):"]
        return TritonFunction([*head, *indented([*self.constants.lines(), *body])], arguments)

    def each_row(self, launch: Launch) -> TritonFunction:
        row, ends = "i" if launch.order == "nodes" else "e", ends_read(launch)
        head = [f"{row} = items(ROWS) + k * tl.num_programs(0) * ROWS", f"live = {row} < rows"]
        head += [f"{end} = tl.load(ends_{end} + e, live, 0)" for end in ends]
        graph = "".join(f"ends_{end}, " for end in ends) + "rows, length"
        return self.function(graph, launch.stores, self.looped(launch.loop, "length", head))

    def each_run(self, launch: Launch) -> TritonFunction:
        near, loop = launch.order, launch.loop
        far, places = "j" if near == "i" else "i", places_in(loop.step)
        head = ["live = k < count"]
        if any(x.detail[1] == far for x in places):
            head.append(f"{far} = tl.load(far + first + k, live, 0)")
        if any(x.storage.rows == "edge" for x in places):
            head.append("e = tl.load(number + first + k, live, 0)")
        found = f"{near}, first, count, slot, is_whole, is_part"
        body = [f"{found} = runs(start, near, nodes, edges, length, ROWS)"]
        body += self.block("", "s").begin(loop.start)
        body += self.looped(loop, "tl.max(count)", head)
        body += self.block("is_whole", "f").end(loop.finish, "count > 0")
        body += self.block("is_part", "p").write(launch.parts)
        return self.function("start, near, far, number, nodes, edges, length", launch.stores, body)

    def each_hub(self, near: str, loop: Loop) -> TritonFunction:
        body = [f"{near}, slot, count, is_hub = hubs(start, near, edges, length, ROWS)"]
        body += self.block("is_hub", "s").begin(loop.start)
        body += self.looped(loop, "tl.max(count)", ["live = k < count", "slot += 1"])
        body += self.block("is_hub", "f").write(loop.finish)
        return self.function("start, near, edges, length", loop.stores, body)
