"""Cells replaced by calls to their kernels. Each runs through all steps in one loop."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from blueprint.frontend.diagnostics import Refusal
from blueprint.groups.representations import SCALAR
from blueprint.ir import build, loops, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.account import Fusion
from blueprint.ir.cells import previous
from blueprint.ir.graph import Function, Op, Tensor, Type, Value, users, walk
from blueprint.ir.names import Names
from blueprint.ir.ops.constants import module_of
from blueprint.ir.program import Program
from blueprint.ir.rewrite import outline, transform
from blueprint.ir.traits import Reads
from blueprint.kernels.cell_kernel import Cell, CellKernel, cell_kernel_of
from blueprint.kernels.fusion import Fused, Target, check_size
from blueprint.kernels.layers import as_formula, cell_weights, next_states
from blueprint.kernels.limits import Limits
from blueprint.kernels.lowering import obstacle
from blueprint.kernels.regions import Region

_LARGEST_INNER_MATRIX = 2**15  # a larger one that reads no state is left to BLAS, before the loop
_ONE_LOOP = "one loop over the steps runs the whole cell"


@dataclass(frozen=True)
class CellTarget(Target):
    """A target that also runs cells."""

    compile_cell: Callable[[CellKernel], Hashable]


@dataclass(frozen=True)
class RecurByKernel(Op):
    """(value, its nodes, submodule). While the layer is plain, `function` stands in for it: a
    function of the nodes, the value and its weights."""

    width: int
    function: Function
    reads = Reads.EARLIER
    calls = True

    @property
    def functions(self) -> Sequence[Function]:
        return (self.function,)

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[1], self.width)


def _joins_the_loop(x: Value, limits: Limits) -> bool:
    if not x.op.rowwise or x.op.stochastic or x.is_wide or obstacle(x, limits):
        return False
    return not isinstance(x.op, ops.Linear) or x.width * x.args[0].width <= _LARGEST_INNER_MATRIX


def _cell_of(
    scan: Value,
    numbers: Sequence[int],
    given: Iterable[Value],
    readers: Mapping[Value, list[Value]],
    limits: Limits,
) -> Cell:
    """It takes in the light work on its inputs that nothing else reads, and their slices."""
    assert isinstance(scan.op, loops.Scan)
    step, scopes, outside = scan.args[0], loops.Scopes(), set(given)
    nodes, results = step.args[0], scan.op.results(scan.args)
    wanted = [*results[: scan.op.states], *(results[n] for n in numbers)]
    steps = walk(wanted, stop=lambda x: x.site is not nodes or x in outside)
    inside = {scan}
    for x in reversed(steps):
        if scopes[x] is step:
            if not isinstance(x.op, loops.State) and (reason := obstacle(x, limits)):
                raise Refusal(f"{x.op.name} can't run in a loop: {reason}")
            inside.add(x)
        elif _joins_the_loop(x, limits) and (
            isinstance(x.op, ops.Slice) or inside >= {*readers[x]}
        ):
            inside.add(x)
    states = scan.op.carried(scan.args)
    values = walk([*states, *wanted], stop=lambda x: x not in inside and x not in states)
    if not set(values).issuperset(wanted):
        raise Refusal("one of its states only copies an input")
    outputs = tuple(dict.fromkeys(results[n] for n in numbers))
    return Cell(Region(nodes, outputs, tuple(values)), tuple(states), tuple(wanted[: len(states)]))


def _by_kernel(
    scanned: Sequence[Value], cell: Cell, names: Names, target: CellTarget, inputs: Sequence[Value]
) -> dict[Value, Value]:
    """Each of a scan's results, from its kernel. `inputs` are the cell's, as they now are."""
    region = cell.region
    check_size(region, target.limits)
    kernel = cell_kernel_of(cell, target.limits)
    sources = {x: x.op.source(x.args) for x in scanned if isinstance(x.op, loops.Scanned)}
    results = [next(x for x in scanned if sources[x] is result) for result in region.results]
    given, title = (region.relation, *region.inputs), names(region.results[0])
    labels = {x: names(x) for x in (*given, *region.values) if x in given or x in names.labels}
    twin = outline(f"{title}_in_torch", results, given, labels)
    call = Fused(kernel, (target.compile_cell(kernel),), twin, title)(*inputs)
    return {x: ops.Pick(region.results.index(source))(call) for x, source in sources.items()}


def _opened(program: Program, reads_weights: bool) -> Program:
    """Inside cells, with formulas for layers, and with dropout's masks drawn before the loop."""
    scopes = loops.Scopes()

    def opened(old: Value, value: Value) -> Value:
        if (scope := scopes[old]) is None or not isinstance(scope.op, loops.Step):
            return value
        if isinstance(value.op, ops.Dropout):
            return build.masked(value)
        return as_formula(value) if reads_weights else value

    return transform(program, opened)


def fuse_cells(program: Program, target: CellTarget) -> tuple[Program, list[Fusion]]:
    if not any(isinstance(x.op, loops.Scan) for x in program.values):
        return program, []
    program = _opened(program, not program.calls_every_layer)
    readers, names = users(program.values), Names(program.labels, program.values)
    fusions, new, picks = [], dict[Value, Value](), dict[Value, Value]()

    def fused(old: Value, value: Value) -> Value:
        new[old] = picks.get(old, value)
        if isinstance(old.op, loops.Scan):
            scanned = readers[old]
            numbers = [x.op.number for x in scanned if isinstance(x.op, loops.Scanned)]
            try:
                cell = _cell_of(old, numbers, (), readers, target.limits)
                inputs = [new[x] for x in (cell.region.relation, *cell.region.inputs)]
                picks.update(_by_kernel(scanned, cell, names, target, inputs))
            except Refusal as refusal:
                fusions.append(
                    Fusion(old.origin, False, f"the cell stays in torch: {refusal.message}")
                )
            else:
                fusions.append(Fusion(old.origin, True, _ONE_LOOP))
        return new[old]

    return transform(program, fused), fusions


def _as_scan(recur: Value) -> tuple[Value, list[Value]]:
    """The output of an `lstm` or a `gru` as that of a cell, and the weights that it reads."""
    assert isinstance(recur.op, ops.Recur)
    (x, nodes, layer), n = recur.args, recur.width
    is_lstm, step = module_of(layer).arguments[0] == "LSTM", loops.Step()(nodes)
    states = [loops.State(name, n, SCALAR)(step) for name in ("hc" if is_lstm else "h")]
    weights = cell_weights(layer, x.width, n, len(states) + 2, "_l0")
    updates = next_states(x, states, weights)
    if recur.op.is_warped:
        weights.append(ops.Weight("weight_warp", x.width)(layer))
        change = ops.Linear(n)(build.sub(x, previous(x)), weights[-1])
        share = pw.NEG(pw.ELU(pw.NEG(pw.ABS(change))))  # 1 - exp(-abs(change)), to every digit
        pairs = zip(states, updates, strict=True)
        updates = [build.formula("a + s * (b - a)", a=a, b=b, s=share) for a, b in pairs]
    return loops.Scanned(0)(loops.Scan(len(states))(step, *states, *updates)), weights


def fuse_recurrent_layers(program: Program, target: CellTarget) -> tuple[Program, list[Fusion]]:
    fusions = []

    def fused(_: Value, value: Value) -> Value:
        if type(value.op) is not ops.Recur or "Recurrent" not in module_of(value.args[2]).kind:
            return value
        x, nodes, _ = value.args
        output, weights = _as_scan(value)
        given = [nodes, x, *weights]
        values = walk([output], stop=given.__contains__)
        labels = {own: getattr(own.op, "attribute", "").removesuffix("_l0") for own in weights}
        labels |= {nodes: "nodes", x: "x", loops.Scanned(0).source(output.args): "h"}
        try:
            cell = _cell_of(output.args[0], [0], given, users(values), target.limits)
            inputs = [nodes, *cell.region.inputs]
            result = _by_kernel([output], cell, Names(labels, values), target, inputs)[output]
        except Refusal:
            return value
        fusions.append(Fusion(value.origin, True, _ONE_LOOP))
        return RecurByKernel(value.width, outline("cell", [result], given, labels))(*value.args)

    return transform(program, fused), fusions
