"""Learned maps. Each takes the form that its argument's type allows."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from blueprint.frontend.diagnostics import Refusal
from blueprint.frontend.syntax.tree import Apply, Expr, Name
from blueprint.ir import build, reps
from blueprint.ir import primitives as p
from blueprint.ir.graph import Value
from blueprint.ir.program import Module
from blueprint.library.channels import require_divisible
from blueprint.library.table import FUNCTIONS, Call, Count, Flag, Number


def initialisation(call: Call, init: Expr | None) -> str:
    """The `init` of a module, for an `init=` argument."""
    if init is None:
        return ""
    if isinstance(init, Apply) and init.function.name == "normal":
        given = [*init.args, *(value for key, value in init.keywords if key.name == "std")]
        std = call.constant(given[0]) if len(init.args + init.keywords) == len(given) == 1 else ""
        if isinstance(std, str | bool) or std < 0:
            raise Refusal("normal takes a standard deviation", "write normal(0.02)", span=init.span)
        return f"nn.init.normal_, std={std}"
    if isinstance(init, Name) and (word := call.constant(init)) in ("glorot", "zeros"):
        return "nn.init.xavier_uniform_" if word == "glorot" else "nn.init.zeros_"
    raise Refusal("unknown init", "it is glorot, zeros or normal(std)", "name", init.span)


def constants(call: Call, n: int, start: float = 0, init: str = "") -> Value:
    """n learned numbers."""
    constructor = f"Weight({n}, {start})" if start else f"Weight({n})"
    return build.weight(call.module(Module(constructor, n, init, "constant")), "weight", n)


def has_free_offset(x: Value) -> bool:
    """Whether a learned constant can be added without breaking a symmetry."""
    return not (x.rep.turns or x.rep.odd)


def warn_of_split_groups(call: Call, x: Value, groups: int) -> None:
    if groups > 1 and x.op is p.CONCAT:
        call.warn(
            "groups are contiguous, so a group here sees only one part of the concat",
            "to give each group a share of both, "
            "write linear(a, n, groups=g) + linear(b, n, groups=g)",
        )


@FUNCTIONS.add("learned")
def linear(
    call: Call,
    x: Value,
    n: Count,
    *,
    bias: Flag | None = None,
    groups: Count = 1,
    init: Expr | None = None,
) -> Value:
    """`nn.Linear`. On vectors, tangents and pseudoscalars it mixes channels, with no bias."""
    require_divisible(build.numeric(x).width, groups, "groups")
    require_divisible(n, groups, "groups")
    warn_of_split_groups(call, x, groups)
    if bias is None:
        bias = has_free_offset(x)
        if not bias:
            call.note(f"mixes the channels of {x.type_name}, with no bias")
    inputs = x.width // groups
    constructor = f"nn.Linear({inputs}, {n}{'' if bias else ', bias=False'})"
    size = n * (inputs + bias)
    module = call.module(Module(constructor, size, initialisation(call, init), "linear", bias))
    result = build.as_written(build.linear(x, build.weight(module, "weight", inputs), n, groups))
    return build.as_written(build.add(result, build.weight(module, "bias", n))) if bias else result


@FUNCTIONS.add("learned")
def mlp(
    call: Call,
    x: Value,
    *widths: Count,
    act: Expr | None = None,
    bias: Flag | None = None,
    init: Expr | None = None,
) -> Value:
    """A `linear` to each width, with `act` (by default relu) between them and none after."""
    for number, n in enumerate(widths):
        if number:
            x = call.invoke("relu", x) if act is None else call.apply(act, x)
        x = call.part(number).invoke("linear", x, n, bias=bias, init=init)
    return x


@FUNCTIONS.add("learned")
def embed(
    call: Call, c: Value, n: Count, *, size: Count | None = None, init: Expr | None = None
) -> Value:
    """`nn.Embedding` of a category, or of whole numbers below `size`: a table for each channel."""

    def look_up(call: Call, c: Value) -> Value:
        rows = max(size or 0, c.rep.categories)
        constructor = f"nn.Embedding({rows}, {n})"
        module = call.module(Module(constructor, rows * n, initialisation(call, init)))
        return build.like(c, p.EMBED, module, width=n, rep=reps.SCALAR)

    if c.rep.categories > 0:
        if size is not None and size < c.rep.categories:
            raise Refusal(f"a table of {size} rows is too small for {c.type_name}", "drop `size`")
        return look_up(call, c)
    if c.rep.categories or c.rep.has_components or size is None:
        raise Refusal(
            f"embed takes a category, or whole numbers with `size=`, and this is {c.type_name}",
            "declare the input as category(n), or write embed(index, n, size=...)",
        )
    c, looked_up = build.to_site(c, c.site or call.nodes), []
    for axis in range(c.width):
        name = f"the argument of embed, {call.operands[0] if call.operands else 'c'},"
        labels = build.like(
            build.channels(c, axis, axis + 1),
            p.AS_CATEGORY,
            rep=reps.category(size),
            size=size,
            name=name,
        )
        looked_up.append(look_up(call.part(axis) if c.width > 1 else call, labels))
    return reduce(build.add, looked_up)


@FUNCTIONS.add("learned")
def bias(call: Call, x: Value) -> Value:
    """x plus a learned constant for each channel, at first 0."""
    module = call.module(Module(f"Bias({x.width})", x.width, role="bias"))
    return build.as_written(build.add(x, build.weight(module, "bias", x.width)))


@FUNCTIONS.add("learned")
def param(call: Call, n: Count, *, init: Expr | None = None) -> Value:
    """n learned constants. `init` is a number (by default 0), `zeros` or `normal(std)`."""
    is_draw = isinstance(init, Apply) and init.function.name == "normal"
    start = 0 if init is None else "normal" if is_draw else call.constant(init)
    if start == "glorot":
        bound = (6 / (n + 1)) ** 0.5
        return constants(call, n, init=f"nn.init.uniform_, a={-bound}, b={bound}")
    if start == "ones":
        raise Refusal("unknown init", "write init=1", "name")
    if isinstance(start, str):
        return constants(call, n, init=initialisation(call, init))
    return constants(call, n, start)


def cell_size(call: Call, cell: str, x: Value, n: int) -> int:
    """The parameters of an `nn.LSTM` or `nn.GRU`, which reads scalars."""
    if build.numeric(x).rep.has_components:
        raise Refusal(f"{call.name} takes scalars, not {x.type_name}", "take norm(...) of it first")
    return {"LSTM": 4, "GRU": 3}[cell] * n * (x.width + n + 2)


def _recur(call: Call, cell: str, x: Value, n: int | None) -> Value:
    n = n or x.width
    if x.place != "edge":
        x = build.to_site(x, call.nodes)
    assert x.site is not None
    constructor = f"nn.{cell}({x.width}, {n}, batch_first=True)"
    module = call.module(Module(constructor, cell_size(call, cell, x, n)))
    steps = build.like(x, p.RECUR, x.site, module, width=n, rep=replace(x.rep, odd=False))
    return call.aggregate("last", steps) if x.place == "edge" else steps


@FUNCTIONS.add("learned")
def lstm(call: Call, x: Value, n: Count | None = None) -> Value:
    """`nn.LSTM` along a sample's nodes. On an edge value it aggregates, in listed order."""
    return _recur(call, "LSTM", x, n)


@FUNCTIONS.add("learned")
def gru(call: Call, x: Value, n: Count | None = None) -> Value:
    """`nn.GRU`, as `lstm`."""
    return _recur(call, "GRU", x, n)


def probability(number: float) -> float:
    if not 0 <= number <= 1:
        raise Refusal(f"a probability is from 0 to 1, but this is {number}")
    return float(number)


@FUNCTIONS.add("random")
def dropout(call: Call, x: Value, p: Number = 0.5) -> Value:
    """In training, zeroes each channel with probability p. A vector goes as a whole."""
    return dropped(x, p)


def dropped(x: Value, chance: float) -> Value:
    rep = build.unanchored(x)
    return build.like(x, p.DROPOUT, rep=rep, p=chance) if probability(chance) else x


@FUNCTIONS.add("random")
def noise(call: Call, n: Count) -> Value:
    """n standard normal numbers for each node in training, and 0 in eval."""
    return Value(p.NOISE, (call.nodes,), call.nodes, n, attrs={"n": n})
