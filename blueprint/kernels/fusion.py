"""Regions replaced by calls to their kernels, and an account of what was done."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from blueprint.frontend.diagnostics import Refusal
from blueprint.ir import ops
from blueprint.ir.account import Fusion
from blueprint.ir.graph import Function, Type, Value, in_place_of, walk
from blueprint.ir.names import Names
from blueprint.ir.patterns import aggregator, edge_aggregator, is_inner_product
from blueprint.ir.program import Program
from blueprint.ir.rewrite import outline, rebuilt, remapped
from blueprint.ir.traits import Reads
from blueprint.kernels.cell_kernel import CellKernel
from blueprint.kernels.kernel import Kernel, kernel_of
from blueprint.kernels.limits import Limits
from blueprint.kernels.lowering import is_matrix_product, obstacle
from blueprint.kernels.operations import MixRows
from blueprint.kernels.prepare import prepared
from blueprint.kernels.regions import Region, find_regions, is_fused_aggregate


@dataclass(frozen=True)
class Target:
    """Where kernels run. `compile` schedules a kernel and renders it, for the back end to call.

    It raises `Refusal` for one that is too large.
    """

    limits: Limits
    compile: Callable[[Kernel], Hashable]
    fuses_products: bool  # or else they run between its loops


@dataclass(frozen=True)
class Fused(ops.SeveralResults):
    """(relation, inputs). The `twin` computes the same in torch, wherever the kernel can't run."""

    kernel: Kernel | CellKernel
    codes: tuple[Hashable, ...]  # from each target that took it
    twin: Function
    title: str = field(compare=False)
    reads = Reads.NEIGHBORS

    @property
    def functions(self) -> Sequence[Function]:
        return (self.twin,)

    def keeps(self, number: int) -> bool:
        return number in self.kernel.keeps

    def type_of_result(self, args: Sequence[Value], number: int) -> Type:
        is_reduced = self.kernel.outputs[number].rows == "node"
        site = args[0].relation.target if is_reduced else args[0].pairs
        return self.twin.results[number].tensor.on(site)


def check_size(region: Region, limits: Limits) -> None:
    if not region.inputs:
        raise Refusal("it reads nothing but numbers")
    if len(region.values) > limits.values or len(region.inputs) > limits.inputs:
        raise Refusal("it is too long for one loop")


def _listed(words: Iterable[str]) -> str:
    *others, last = dict.fromkeys(words)
    return f"{', '.join(others)} and {last}" if others else last


def _step_name(x: Value) -> str:
    if isinstance(x.op, ops.GroupSoftmax):
        return "the softmax"
    if isinstance(x.op, ops.SumBlocks):
        return "sums over channels"
    if isinstance(x.op, ops.Contract):
        return x.origin.what if x.origin and not is_inner_product(x) else "dot"
    return "linear" if isinstance(x.op, MixRows) else x.op.name


def _account(region: Region, target: Target) -> str:
    on_edges = region.relation.is_edge_set
    steps = (x for x in region.values if isinstance(x.op, ops.Slice) or not x.op.copies)
    work = [_step_name(x) for x in steps if not aggregator(x)]
    work += ["dropout" for x in region.inputs if isinstance(x.op, ops.DropoutMask)]
    over = "neighbours" if on_edges else "each pool"
    work += [f"the {how} over {over}" for x in region.results if (how := aggregator(x))]
    rows = "edges" if on_edges else "nodes"
    text = f"one loop over the {rows} does {_listed(work or ['the copying'])}"
    if products := sum(is_matrix_product(x, target.limits) for x in region.values):
        counted = "1 matrix product runs" if products == 1 else f"{products} matrix products run"
        if not target.fuses_products:
            return f"{text}; {counted} in BLAS, on rows that are stored during the call"
        text += f"; {counted} on tiles of {rows}"
    stored = sum(x.width * x.rep.size for x in region.results if x.place == "edge")
    if stored:
        counted = "1 number" if stored == 1 else f"{stored} numbers"
        return f"{text}; it stores {counted} for each edge, for later use"
    return f"{text}; no message is stored" if on_edges else text


def _is_edge_work(x: Value) -> bool:
    reads_edges = x.place == "edge" and any(arg.place == "edge" for arg in x.args)
    return reads_edges and not x.op.copies and x.op.reads is not Reads.LINKED_ROW


def _left_out(program: Program, limits: Limits) -> Iterator[Fusion]:
    for x in program.values:
        if (how := edge_aggregator(x)) and not is_fused_aggregate(x, limits):
            reason = "it follows listed order" if how in ("first", "last") else obstacle(x, limits)
            yield Fusion(x.origin, False, f"{how} stays in torch: {reason}")
        elif _is_edge_work(x) and (reason := obstacle(x, limits)):
            text = f"{x.op.name} stays in torch, and is stored for each edge: {reason}"
            yield Fusion(x.origin, False, text)


def _turned_round(region: Region) -> tuple[Region, dict[Value, Value]]:
    """A sum at the senders is an ordinary one over the reversed edges. Also, what each value is
    there."""
    edges = ops.Reversed()(region.relation)
    new = {region.relation: edges}
    new |= {x: ops.OnReversed()(x, edges) for x in region.inputs if x.site is region.relation}
    for x in region.values:
        op = ops.Reduce("sum") if isinstance(x.op, ops.SumAtSender) else x.op
        if isinstance(op, ops.Gather):
            op = ops.Gather("i" if op.end == "j" else "j")
        new[x] = x.changed(op=op, args=tuple(new.get(arg, arg) for arg in x.args))
    results, values = (tuple(new[x] for x in own) for own in (region.results, region.values))
    return Region(edges, results, values), new


def _shares(region: Region) -> Iterator[tuple[Value, list[Value]]]:
    """Each residue's share, with the region's inputs that its sum is made from."""
    inside = set(region.values)
    for x in region.values:
        if isinstance(x.op, ops.WithoutResidue):
            steps = walk(x.args[:1], stop=lambda y: y not in inside)
            read = {x.args[0], *(arg for y in steps for arg in y.args)}
            yield (
                x.args[2],
                [y for y in region.inputs if y in read and y.site] or [region.inputs[0]],
            )


def fuse(program: Program, target: Target, *others: Target) -> tuple[Program, list[Fusion]]:
    """The same program, with its work on edges and its pools done by generated kernels.

    The first target decides what fuses. Where another refuses a kernel, it gets the twin.
    """
    program = prepared(program, target.limits)
    try:
        return _fused(program, target, others, joins_products=True)
    except _TooManyProducts:
        return _fused(program, target, others, joins_products=False)


class _TooManyProducts(Exception):
    """A loop over the nodes is too long, but the shorter ones between its products may not be."""


def _multiplies_on_nodes(region: Region) -> bool:
    return any(isinstance(x.op, ops.Linear) and x.place == "node" for x in region.values)


def _fused(
    program: Program, target: Target, others: Sequence[Target], joins_products: bool
) -> tuple[Program, list[Fusion]]:
    fusions = list(_left_out(program, target.limits))
    names = Names(program.labels, program.values)
    new: dict[Value, Value] = {}

    def rebuild(roots: Iterable[Value]) -> None:
        for x in walk(roots, stop=new.__contains__):
            new[x] = rebuilt(x, new)
            if isinstance(x.op, ops.WithoutResidue):  # outside a loop it knows its own dtype
                new[x] = new[x].changed(args=new[x].args[:2])

    for found in find_regions(program, target.limits, joins_products):
        first, region, turned = found.results[0], found, dict[Value, Value]()
        if any(isinstance(x.op, ops.SumAtSender) for x in found.results):
            with in_place_of(first):
                region, turned = _turned_round(found)
        given = (region.relation, *region.inputs)
        try:
            check_size(region, target.limits)
            with in_place_of(first):
                kernel = kernel_of(region, target.limits)
            codes = [target.compile(kernel)]
        except Refusal as refusal:
            if _multiplies_on_nodes(region):
                raise _TooManyProducts from refusal
            text = f"the message stays in torch: {refusal.message}"
            fusions.append(Fusion(first.origin, False, text))
            continue
        for other in others:
            with suppress(Refusal):
                codes.append(other.compile(kernel))
        rebuild(given)
        for share, sources in _shares(region):
            new[share] = share.changed(args=tuple(new[x] for x in sources))
        labels = {**program.labels, **{x: names(x) for x in (found.relation, *found.inputs)}}
        labels |= {copy: labels[x] for x, copy in turned.items() if x in labels}
        title = names(first)
        twin = outline(f"{title}_in_torch", region.results, given, labels)
        with in_place_of(first):
            call = Fused(kernel, tuple(codes), twin, title)(*(new[x] for x in given))
        for number, x in enumerate(found.results):
            with in_place_of(x):
                new[x] = ops.Pick(number)(call)
                if turned and x.place == "edge":
                    new[x] = ops.OnReversed()(new[x], new[found.relation])
        fusions.append(Fusion(first.origin, True, _account(region, target)))
    rebuild(program.outputs.values())
    return remapped(program, new), fusions
