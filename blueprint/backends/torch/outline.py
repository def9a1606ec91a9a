"""The expression of each value of a function, and the blocks that its statements stand in."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from blueprint.backends.torch.code import Code, Use, as_code, rt, tokens_of
from blueprint.backends.torch.shortcuts import without_needless_checks
from blueprint.backends.torch.spellings import spell
from blueprint.backends.torch.spellings.core import part_of_bundle
from blueprint.backends.torch.spellings.sets import counted_samples
from blueprint.domains.layout import BatchedNodes
from blueprint.ir import build, loops, ops
from blueprint.ir.graph import Parameter, Tensor, Value, walk
from blueprint.ir.names import Names
from blueprint.ir.program import Fallback
from blueprint.ir.rewrite import outline
from blueprint.passes.stepping import Memory

# A loop goes by its `Repeat`.
Block = Value | Fallback | None

# These get their variables from the loop or the function that they belong to.
_BOUND = ops.Argument | Parameter | loops.Round | loops.Carried | loops.Final | loops.Saved


def is_bound(x: Value) -> bool:
    return isinstance(x.op, _BOUND)


def _adds_loops(x: Value) -> bool:
    """To the caller's edges. Their number is read with the checks, so it stands beside those."""
    return isinstance(x.op, ops.WithLoops) and isinstance(x.args[0].op, ops.GivenEdges)


def _lateness(x: Value | Fallback) -> int:
    """0 for a step that waits for no device, 1 if it checks labels before it does, or else 2."""
    if not isinstance(x, Value):
        return 0
    if isinstance(x.op, ops.Input):
        needs_size = x.op.axes is ops.Axes.PACKED or isinstance(x.args[1].op, ops.Samples)
        return (1 if x.categories else 2) if needs_size else 0
    return 2 if type(x.op) in (ops.WithLoops, ops.Samples, Memory) else 0


class Expressions:
    """`values` has what the results need, each after what its expression uses."""

    def __init__(self, roots: Sequence[Value], labels: Mapping[Value, str]) -> None:
        self.labels, self.scopes = labels, loops.Scopes()
        self.names = Names(labels, walk(roots))
        self.code: dict[Value, Code] = {}
        self.uses: dict[Value, list[Value]] = {}
        self._bundles: dict[tuple[Value, ...], Value] = {}
        self.values = walk(roots, reads=self._uses)
        for x in self.values:
            # These sets can do without the number of samples until a device is waited for.
            if isinstance(x.op, ops.CountedSamples) and x not in roots:
                readers = (y for y in self.values if x in self.uses[y])
                if all(isinstance(y.op, BatchedNodes) for y in readers):
                    self.code[x] = counted_samples(x.op, x, *map(as_code, x.args), unread=True)

    def _uses(self, x: Value) -> list[Value]:
        if is_bound(x) or isinstance(x.op, loops.Repeat):
            self.uses[x] = list(x.args)
        else:
            self.code[x] = self._spelled(x)
            self.uses[x] = [use.value for use in tokens_of(self.code[x]) if isinstance(use, Use)]
        return self.uses[x]

    def _spelled(self, x: Value) -> Code:
        if isinstance(x.op, loops.Scan):
            return self._scan(x)
        if isinstance(x.op, ops.Input) and x.op.within:
            # All the parts are cut from one value, so that the argument is checked once.
            start, total = x.op.within
            op = replace(x.op, type=Tensor(width=total), within=None)
            return part_of_bundle(x, self._bundles.setdefault(x.args, x.changed(op=op)), start)
        return spell(without_needless_checks(x))

    def _scan(self, scan: Value) -> Code:
        """The body becomes a function of the states, one step's inputs, and constants."""
        assert isinstance(scan.op, loops.Scan)
        step, states, results = scan.args[0], scan.op.carried(scan.args), scan.op.results(scan.args)

        def is_given(x: Value) -> bool:
            return x in states or (self.scopes[x] is not step and not x.op.inline)

        read = [*(arg for x in walk(results, is_given) for arg in x.args), *results]
        given = list(dict.fromkeys(x for x in read if is_given(x) and x not in states))
        inputs, constants = [x for x in given if x.site], [x for x in given if not x.site]
        labels = {**self.labels, **{x: self.names(x) for x in given}}
        function = outline("step", results, [*states, *inputs, *constants], labels)
        start = [spell(build.zeros(x)) for x in states]
        lists = {"start": start, "inputs": inputs, "constants": constants}
        given_lists = {name: x for name, x in lists.items() if x}
        if len(step.args) > 1:
            return as_code(step.args[1]).scan(function, **given_lists)  # the memory of `step`
        return rt.scan_steps(function, step.args[0], **given_lists)

    def operands(self, x: Value) -> Iterator[Value]:
        """What x uses, also through the values that are always written out in place."""
        for use in self.uses[x]:
            yield from self.operands(use) if use.op.inline else [use]


class Blocks:
    """Which loop or fallback each statement stands in, and their order there."""

    def __init__(
        self, expressions: Expressions, results: Sequence[Value], fallbacks: Sequence[Fallback]
    ) -> None:
        self.expressions, scopes = expressions, expressions.scopes
        values = [x for x in expressions.values if not x.op.inline]
        self.loops = {x.args[0]: x for x in values if isinstance(x.op, loops.Repeat)}
        self.parent: dict[Value | Fallback, Block] = {x: self._loop(scopes[x]) for x in values}
        for fallback in fallbacks:
            scope = min((scopes[x] for x in fallback.values), key=loops.depth_of)
            self.parent[fallback] = self._loop(scope)
            own = (x for x in fallback.values if x in self.parent and scopes[x] is scope)
            self.parent.update(dict.fromkeys(own, fallback))
        # A fallback's inputs count as read by one of its statements, so loops around it wait too.
        self._read_by_else = {one.results[0]: one.inputs for one in fallbacks}
        self._draw_into_fallbacks(values, {*results, *(x for one in fallbacks for x in one.inputs)})
        self.stages: dict[Value, int] = {}
        for x in expressions.values:
            own_stage = x.origin.stage if x.origin and not (x.op.inline or _adds_loops(x)) else 0
            self.stages[x] = max([own_stage, *(self.stages[y] for y in expressions.uses[x])])
        self.members: dict[Block, list[Value]] = {}
        for x in values:
            for block in self.around(x):
                self.members.setdefault(block, []).append(x)

    def _loop(self, counter: Value | None) -> Block:
        return self.loops.get(counter) if counter else None

    def _draw_into_fallbacks(self, values: Sequence[Value], kept_out: set[Value]) -> None:
        """What only the first branch of a fallback reads is computed there."""
        readers: dict[Value, set[Block]] = {}
        for x in reversed(values):
            blocks = readers.get(x, set())
            is_free = not (x in kept_out or is_bound(x) or isinstance(x.op, loops.Repeat))
            only = next(iter(blocks)) if len(blocks) == 1 else None
            if is_free and isinstance(only, Fallback) and self.parent[only] is self.parent[x]:
                self.parent[x] = only
            own = next((block for block in self.around(x) if isinstance(block, Fallback)), None)
            for operand in self.expressions.operands(x):
                readers.setdefault(operand, set()).add(own)

    def around(self, unit: Value | Fallback) -> Iterator[Block]:
        """The blocks that it stands in, from the innermost to the function itself."""
        block = self.parent[unit]
        yield block
        if block is not None:
            yield from self.around(block)

    def _unit_in(self, block: Block, x: Value) -> Value | Fallback | None:
        """The statement of the block, itself perhaps a block, that gives x."""
        unit: Block = x.args[0] if isinstance(x.op, loops.Final | loops.Saved) else x
        if is_bound(x) and unit is x and self.parent[x] is block:
            return None
        while unit is not None and self.parent[unit] is not block:
            unit = self.parent[unit]
        return unit

    def units(self, block: Block) -> list[Value | Fallback]:
        """The block's own statements, layer by layer, each after those that it reads."""
        needs: dict[Value | Fallback, list[Value | Fallback]] = {}
        starts: dict[Value | Fallback, int] = {}
        for x in self.members.get(block, ()):
            if (unit := self._unit_in(block, x)) is None:
                continue
            read = [*self.expressions.operands(x), *self._read_by_else.get(x, ())]
            others = (self._unit_in(block, y) for y in read)
            needs.setdefault(unit, []).extend(y for y in others if y not in (None, unit) and y)
            starts[unit] = min(starts.get(unit, self.stages[x]), self.stages[x])
        order = walk(needs, reads=needs.__getitem__)  # type: ignore[type-var]
        # A block stands under its earliest layer, so what it needs from a later one moves up.
        for unit in reversed(order):
            for needed in needs[unit]:
                starts[needed] = min(starts[needed], starts[unit])
        # Before the layers, what needs a size comes after the checks, which then share its wait.
        late = dict.fromkeys(order, 0)
        for unit in (unit for unit in order if block is None and not starts[unit]):
            late[unit] = max([_lateness(unit), *(late[x] for x in needs[unit])])
        return sorted(order, key=lambda unit: (starts[unit], late[unit]))
