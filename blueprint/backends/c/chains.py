"""Kernels that feed each other become one call.

Under `grad` a model is dozens of kernels in a row. On a few hundred atoms, the Python between them
would take as long as they do.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from blueprint.backends.c.small_products import ProductsByLabel
from blueprint.backends.c.target import CKernel
from blueprint.ir import loops, ops
from blueprint.ir.account import Fusion
from blueprint.ir.graph import (
    Function,
    NodeSet,
    Parameter,
    Type,
    Value,
    in_place_of,
    users,
    walk,
)
from blueprint.ir.names import Names
from blueprint.ir.program import Program
from blueprint.ir.rewrite import outline, rebuilt, remapped, transform
from blueprint.ir.traits import Reads
from blueprint.kernels.fusion import Fused
from blueprint.kernels.kernel import Kernel

_FEWEST_CALLS = 3


class Step(NamedTuple):
    """Tensors go by number: the chain's inputs, then what each step fills. ~n is n transposed."""

    call: Value
    site: int
    inputs: list[int]


@dataclass(frozen=True)
class Chain(ops.SeveralResults):
    """Its first arguments are `sites`, such as edges and labels. The `twin` makes the calls."""

    twin: Function
    sites: int
    reads = Reads.NEIGHBORS

    @property
    def functions(self) -> Sequence[Function]:
        return (self.twin,)

    def type_of_result(self, args: Sequence[Value], number: int) -> Type:
        x = self.twin.results[number]
        assert x.site and isinstance(x.site.op, Parameter)
        return x.tensor.on(args[x.site.op.number])

    def wiring(self) -> tuple[list[Step], list[int]]:
        """The steps, and the numbers of the results."""
        parameters = self.twin.parameters
        numbers = {x: n for n, x in enumerate(parameters[self.sites :])}
        steps, count = [], len(numbers)
        for x in walk(self.twin.results, stop=set(parameters).__contains__):
            if isinstance(x.op, ops.SeveralResults):
                site, inputs = _site_and_inputs(x)
                steps.append(Step(x, parameters.index(site), [numbers[y] for y in inputs]))
                numbers[x] = count
                count += _filled(x)
            elif isinstance(x.op, ops.Pick):
                numbers[x] = numbers[x.args[0]] + x.op.number
            else:
                numbers[x] = ~numbers[x.args[0]] if _is_transpose(x) else numbers[x.args[0]]
        return steps, [numbers[x] for x in self.twin.results]


def _site_and_inputs(call: Value) -> tuple[Value, Sequence[Value]]:
    if isinstance(call.op, Fused):
        return call.args[0], call.args[1:]
    return call.args[-1], call.args[:-1]


def _filled(call: Value) -> int:
    if isinstance(call.op, Fused):
        return len(call.op.kernel.outputs) + len(call.op.kernel.saved)
    return len(call.args) // 2


def _is_transpose(x: Value) -> bool:
    return isinstance(x.op, ops.Transpose) and x.op.groups == 1


def _is_step(x: Value) -> bool:
    if isinstance(x.op, ProductsByLabel):
        return not x.op.has_bias
    if not isinstance(x.op, Fused) or not isinstance(x.op.kernel, Kernel):
        return False
    is_pool = not (x.args[0].is_edge_set or isinstance(x.args[0].type, NodeSet))
    return isinstance(x.op.codes[0], CKernel) and not is_pool


def _groups(values: Sequence[Value]) -> Iterable[list[Value]]:
    """A group's values wait for the same number of trips through torch, so none lies among them."""
    trips: dict[Value, int] = {}
    members: set[Value] = set()
    groups: dict[object, list[Value]] = {}
    scopes = loops.Scopes()
    for x in values:
        passes_on = isinstance(x.op, ops.Pick | ops.OnReversed) and x.args[0] in members
        if is_member := passes_on or _is_step(x):
            members.add(x)
        trips[x] = max((trips[y] + (y in members and not is_member) for y in x.args), default=0)
        if is_member:
            groups.setdefault((trips[x], scopes[x]), []).append(x)
    return (group for group in groups.values() if sum(map(_is_step, group)) >= _FEWEST_CALLS)


def _reading_matrices(program: Program, calls: set[Value]) -> Program:
    """A chain is given no layers, and each matrix only once."""
    known: dict[object, Value] = {}

    def once(weight: Value) -> Value:
        return known.setdefault((weight.op, weight.args), weight)

    def changed(old: Value, x: Value) -> Value:
        if old not in calls or not isinstance(x.op, ProductsByLabel) or x.op.is_turned:
            return once(x) if isinstance(x.op, ops.Weight) else x
        args = list(x.args)
        for n in range(1, len(args), 2):
            args[n] = once(ops.Weight("weight", args[n - 1].width)(args[n]))
        return x.changed(args=tuple(args))

    return transform(program, changed)


def _needless_transposes(group: Sequence[Value]) -> set[Value]:
    """The transposes that every kernel can read as their matrices lie."""
    inputs = {arg for x in group for arg in x.args}
    found = {x for x in inputs if _is_transpose(x) and isinstance(x.args[0].op, ops.Weight)}
    for x in group:
        code = x.op.codes[0] if isinstance(x.op, Fused) else None
        matrices = code.matrices if isinstance(code, CKernel) else ()
        found -= {arg for number, arg in enumerate(x.args, -1) if number not in matrices}
    return found


def _chain_of(
    group: Sequence[Value], results: Sequence[Value], labels: Mapping[Value, str], names: Names
) -> tuple[Chain, list[Value]]:
    """With its arguments."""
    inside = {*group, *_needless_transposes(group)}
    read = (arg for x in walk(results, lambda y: y not in inside) for arg in x.args)
    given = dict.fromkeys(x for x in read if x not in inside)
    sites = dict.fromkeys(x for x in given if x.is_structure or x.categories)
    sites |= dict.fromkeys(x.site for x in results if x.site)
    args = list(sites | given)
    twin = outline("kernels_one_by_one", results, args, {**labels, **{x: names(x) for x in args}})
    return Chain(twin, len(sites)), args


def account_of_chains(program: Program) -> Iterator[Fusion]:
    for group in _groups(program.values):
        count = sum(map(_is_step, group))
        text = f"while no gradient is wanted, {count} of these loops run as one call"
        yield Fusion(group[-1].origin, True, text)


def with_chains(program: Program) -> Program:
    chained = {x for group in _groups(program.values) for x in group}
    if program.calls_every_layer or not chained:
        return program
    program = _reading_matrices(program, chained)
    readers, names = users(program.values), Names(program.labels, program.values)
    outputs = list(program.outputs.values())
    calls: dict[Value, tuple[Chain, list[Value], list[Value]]] = {}
    for group in _groups(program.values):
        inside = set(group)
        results = [x for x in group if x in outputs or not inside.issuperset(readers[x])]
        calls |= dict.fromkeys(
            results, (*_chain_of(group, results, program.labels, names), results)
        )
    new: dict[Value, Value] = {}
    for x in walk(outputs, reads=lambda x: calls[x][1] if x in calls else x.args):
        if x not in calls:
            new[x] = rebuilt(x, new)
        elif x not in new:
            chain, args, results = calls[x]
            with in_place_of(results[0]):
                call = chain(*(new[y] for y in args))
            for number, y in enumerate(results):
                with in_place_of(y):
                    new[y] = ops.Pick(number)(call)
    return remapped(program, new)
