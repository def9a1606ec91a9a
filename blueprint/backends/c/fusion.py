"""Regions replaced by calls to their kernels, and an account of what was done."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from blueprint.backends.c.c_sweeps import c_source
from blueprint.backends.c.loops import Kernel, kernel_of
from blueprint.backends.c.lowering import components, is_matrix_product, obstacle
from blueprint.backends.c.prepare import prepared
from blueprint.backends.c.regions import Region, find_regions, is_fused_aggregate
from blueprint.ir import build
from blueprint.ir import primitives as p
from blueprint.ir.graph import Definition, Origin, Primitive, Value, originating, walk
from blueprint.ir.program import Program
from blueprint.ir.rewrite import outline, rebuilt, remapped

FUSED = Primitive("fused", lambda value: f"{{kernel}}({{twin}}, {p.operands(value)})")

# A loop's values lie on a thread's stack, and the inputs that need a gradient are bits of a word.
_MOST_NUMBERS = 32768
_MOST_VALUES = 500
_MOST_INPUTS = 62


@dataclass(frozen=True)
class Fusion:
    """What became of the edge work at one place, for `explain`."""

    origin: Origin | None
    fused: bool
    text: str


def _refusal(region: Region) -> str:
    if not region.inputs:
        return "it reads nothing but numbers"
    if sum(x.width * components(x) for x in region.values) > _MOST_NUMBERS:
        return f"it holds more than {_MOST_NUMBERS:,} numbers for each edge"
    if len(region.values) > _MOST_VALUES or len(region.inputs) > _MOST_INPUTS:
        return "it is too long for one loop"
    return ""


def _shape(x: Value) -> tuple[str | int, ...]:
    return (x.place, *[x.rep.size] * x.rep.has_components, x.width)


def _definition(region: Region, kernel: Kernel) -> Definition:
    sweeps = (*kernel.backward.sweeps, *kernel.backward.in_blocks)
    settings = {
        "takes": [
            _shape(x) if x.site else ("constant", storage.width)
            for x, storage in zip(region.inputs, kernel.inputs, strict=True)
        ],
        "gives": [_shape(x) for x in region.results],
        "notes": [("node", x.width) for x in kernel.notes],
        "keeps": kernel.keeps,
        "ends": "".join(x.order for x in sweeps if x.order in ("i", "j")),
    }
    lines = [f"    {name}={item!r},".replace("'", '"') for name, item in settings.items() if item]
    source = f'    source="""{c_source(kernel)}""",'
    return Definition("kernel", "\n".join(["EdgeKernel(", *lines, source, ")"]))


def _listed(words: Iterable[str]) -> str:
    *others, last = dict.fromkeys(words)
    return f"{', '.join(others)} and {last}" if others else last


def _account(region: Region) -> str:
    names = {p.GROUP_SOFTMAX: "the softmax", p.SUM_BLOCKS: "sums over channels", p.INNER: "dot"}
    quiet = (p.AGGREGATE, p.GATHER, p.BROADCAST, p.REPEAT, p.TILE, p.ON_EACH_COMPONENT)
    work = [names.get(x.op, x.op.name) for x in region.values if x.op not in quiet]
    work += ["dropout" for x in region.inputs if x.op is p.DROPOUT_MASK]
    work += [f"the {x['how']} over neighbours" for x in region.results if x.op is p.AGGREGATE]
    text = f"one loop over the edges does {_listed(work or ['the copying'])}"
    if products := sum(map(is_matrix_product, region.values)):
        text += (
            f"; {products} matrix product{'s run' if products > 1 else ' runs'} on tiles of edges"
        )
    stored = sum(x.width * components(x) for x in region.results if x.place == "edge")
    if not stored:
        return f"{text}; no message is stored"
    return f"{text}; it stores {stored} number{'s' * (stored > 1)} for each edge, for later use"


def _is_edge_work(x: Value) -> bool:
    reads_edges = x.place == "edge" and any(arg.place == "edge" for arg in x.args)
    return reads_edges and not x.op.copies and x.op not in (p.EXTEND, p.OUTPUT)


def _left_out(program: Program) -> Iterator[Fusion]:
    for x in program.values:
        if x.op is p.AGGREGATE and not is_fused_aggregate(x):
            reason = obstacle(x) if x["how"] not in ("first", "last") else "it follows listed order"
            yield Fusion(x.origin, False, f"{x['how']} stays in torch: {reason}")
        elif _is_edge_work(x) and obstacle(x):
            text = f"{x.op.name} stays in torch, and is stored for each edge: {obstacle(x)}"
            yield Fusion(x.origin, False, text)


def fuse(program: Program) -> tuple[Program, list[Fusion]]:
    """The same program, with its edge work done by generated kernels."""
    program = prepared(program)
    fusions = list(_left_out(program))
    new: dict[Value, Value] = {}

    def rebuild(roots: Iterable[Value]) -> None:
        for x in walk(roots, stop=new.__contains__, sites=True):
            new[x] = rebuilt(x, new)

    for region in find_regions(program):
        origin = region.results[0].origin
        if reason := _refusal(region):
            fusions.append(Fusion(origin, False, f"the message stays in torch: {reason}"))
            continue
        given = (region.edges, *region.inputs)
        rebuild(given)
        twin = outline("twin", region.results, given, program.labels)
        with originating(origin):
            kernel = kernel_of(region)
            attrs = {"kernel": _definition(region, kernel), "twin": twin, "keeps": (*kernel.keeps,)}
            call = Value(FUSED, tuple(new[x] for x in given), attrs=attrs)
        for number, x in enumerate(region.results):
            assert x.site is not None
            new[x] = replace(build.pick(call, number, x), site=new[x.site], origin=x.origin)
        fusions.append(Fusion(origin, True, _account(region)))
    rebuild(program.outputs.values())
    return remapped(program, new), fusions
