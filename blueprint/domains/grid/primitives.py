"""The grid's own primitives, and what can be read from its sites."""

from __future__ import annotations

import math

from blueprint.ir.graph import Primitive, Value


def _cells(value: Value) -> str:
    options = ", periodic=True" * value["periodic"] + ", channels={channels}" * bool(
        value["channels"]
    )
    options += ", blocks={blocks!r}" * bool(value["blocks"])
    return f"grid_cells({{0}}, {{name!r}}, {{axes}}{options})"


def _blocks(value: Value) -> str:
    phase = ", {1}" if len(value.args) > 1 else ", {trial}" if value["trial"] else ""
    return f"Blocks({{0}}, {{k}}{phase})"


def _phase(value: Value) -> str:
    names = [f"{{{number}}}" for number in range(1, len(value.args))]
    sources, fields = value["sources"], value["fields"]
    lists = [names[:sources], *(names[n : n + fields] for n in range(sources, len(names), fields))]
    return "best_phase({0}, {k}, " + ", ".join(f"[{', '.join(x)}]" for x in lists) + ")"


def _kernel(value: Value) -> str:
    if value.rep.has_components:
        return "{2}.on_edges({1}, {0})"
    return "{1}.apply_kernel({0}, {2}.weight)"


def built_dilation(module: Value) -> object:
    return dict(module["module"].settings).get("dilation", 1)


def _call_conv(value: Value) -> str:
    if value.rep.has_components:
        return "{2}({1}, {0}, {dilation})" if value["dilation"] > 1 else "{2}({1}, {0})"
    if value["is_direct"]:
        return "{1}.through({2}, {0})"
    dilations = f"{{dilation}}, {built_dilation(value.args[2])}"
    return f"call_convolution({{2}}, {{1}}, {{0}}, {{size}}, {dilations})"


def _call_kernel(value: Value) -> str:
    if value.rep.has_components:
        return "{2}({1}, {0})"
    return f"call_on_windows({{2}}, {{1}}, {{0}}, {built_dilation(value.args[2])})"


def _conv(value: Value) -> str:
    is_plain = not value.rep.has_components
    names = ("stride", "dilation", "groups") if is_plain else ("stride", "dilation")
    options = ", {3}" * (len(value.args) > 3)
    options += "".join(f", {name}={{{name}}}" for name in names if value[name] != 1)
    return ("{1}.convolve({0}, {2}.weight" if is_plain else "{2}.convolve({1}, {0}") + options + ")"


# Sites. BLOCKS is (fine cells), or with an adaptive phase (fine cells, PHASE). A `trial` that is
# not None numbers one of the phases that PHASE chooses from.
CELLS = Primitive("nodes", _cells, makes="node")
WINDOW = Primitive("window", "window_edges({0}, {size})", makes="edge", has_loops=True)
BLOCKS = Primitive("blocks", _blocks)
COARSE = Primitive("nodes", "{0}.coarse", makes="node")
# (fine cells, the fields that are pooled, then the results of each trial)
PHASE = Primitive("phase", _phase, ties="between the phases of adaptive blocks")

COORDINATES = Primitive("index", "{0}.coordinates(like)", ordered=True, whole=True)
OFFSET = Primitive("offset", "{0}.displacements(like)", whole=True)

KERNEL = Primitive("kernel", _kernel)  # (edge value, window, module)
CONV = Primitive("conv", _conv)  # (value, its cells, module), and perhaps a bias
CALL_KERNEL = Primitive("kernel", _call_kernel, calls=True)
CALL_CONV = Primitive("conv", _call_conv, calls=True)
GROUP_POOL = Primitive("group_pool", "shared_max({0}, -2)", rowwise=True, total=True)


def coarsenings_above(site: Value) -> list[Value]:
    """The BLOCKS between the input's cells and these cells or blocks, finest first."""
    found = []
    while site.op is not CELLS:
        found += [site] * (site.op is BLOCKS)
        site = site.args[0]
    return found[::-1]


def stride_of(site: Value) -> int:
    """How many of the input's cells lie along the side of one of these."""
    return math.prod(blocks["k"] for blocks in coarsenings_above(site))


def is_adaptive(blocks: Value) -> bool:
    return len(blocks.args) > 1 or blocks["trial"] is not None
