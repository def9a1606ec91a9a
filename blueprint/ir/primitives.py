"""The primitives that every domain shares, apart from the pointwise ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from blueprint.ir.graph import Primitive, Value

LINEAR_AGGREGATORS = ("sum", "mean", "first", "last")
SELECTING_AGGREGATORS = ("max", "min", "first", "last")

_ROW: dict[str, Any] = {"rowwise": True, "total": True}
_LINEAR: dict[str, Any] = {**_ROW, "linear": True}
_COPY: dict[str, Any] = {**_LINEAR, "copies": True}


def operands(value: Value) -> str:
    """All of a value's arguments, for a torch form."""
    return ", ".join(f"{{{number}}}" for number in range(len(value.args)))


def rows_of(site: Value, operand: str) -> str:
    """The torch form of a site's number of rows."""
    return operand if site.op.makes == "sample" else f"{operand}.rows"


def _linear(value: Value) -> str:
    return "F.linear({0}, {1})" if value["groups"] == 1 else "grouped_linear({0}, {1}, {groups})"


def _broadcast(value: Value) -> str:
    axes = "-1, -1" if value.rep.has_components else "-1"
    return f"{{0}}.expand({rows_of(value.args[1], '{1}')}, {axes})"


def _zeros(value: Value) -> str:
    shape = [value.rep.size] * value.rep.has_components + [value.width]
    return f"like.new_zeros({', '.join(map(str, shape))})"


def _sum_blocks(value: Value) -> str:
    if value.width == 1:
        return "{0}.sum(-1, keepdim=True)"
    return "{0}.unflatten(-1, ({blocks}, -1)).sum(-1)"


def _dropout(value: Value) -> str:
    helper = "drop_whole" if value.rep.has_components else "F.dropout"
    return helper + "({0}, {p}, self.training)"


def _dropout_mask(value: Value) -> str:
    rows = rows_of(value.args[0], "{0}")
    return f"dropout_mask({rows}, {value.width}, {{p}}, like, self.training)"


def _batch_norm(value: Value) -> str:
    if value.rep.has_components:
        return "{1}({0}.flatten(0, 1)).view_as({0})"
    if "kind" not in value.attrs:
        return "{1}({0})"
    return (
        "call_norm({1}, {kind}, {0}, {2})" if len(value.args) > 2 else "call_norm({1}, {kind}, {0})"
    )


# The caller's side. A domain writes the forms of INPUT(argument, site) and OUTPUT(value, site).
ARGUMENT = Primitive("argument", "{name}")
INPUT = Primitive("input", lambda value: value["form"], equivariant=True, relative=True)
OUTPUT = Primitive("output", lambda value: value["form"], equivariant=True, relative=True)

# Constants. A MODULE has the attributes `module` and `path`.
LITERAL = Primitive("literal", "{number}", **_ROW)
ZEROS = Primitive("zeros", _zeros, **_ROW)
RANGE = Primitive("range", "torch.arange({n}, dtype=like.dtype, device=like.device)", **_ROW)
MODULE = Primitive(
    "module", lambda v: f"self.{v['path'][0]}" + "".join(f"[{n}]" for n in v["path"][1:]), **_ROW
)
WEIGHT = Primitive("weight", "{0}.{name}", **_ROW)

# Written out wherever they are read.
INLINE = (LITERAL, MODULE, WEIGHT)

# A parameter of a Body, and one result of a primitive that gives several.
PARAMETER = Primitive("parameter", "")
PICK = Primitive("pick", "{0}[{number}]", equivariant=True, relative=True)

# Sites.
SAMPLES = Primitive("samples", "{0}.size", makes="sample")
GIVEN_EDGES = Primitive("edges", "given_edges({0}, {name!r}, {1})", makes="edge")
WITH_LOOPS = Primitive("with_loops", "{0}.with_loops()", makes="edge", has_loops=True)
ALL = Primitive("all", "all_pairs({0})", makes="edge", has_loops=True)
OTHERS = Primitive("others", "all_pairs({0}, 'others')", makes="edge")
PAST = Primitive("past", "all_pairs({0}, 'past')", makes="edge", has_loops=True, ordered=True)

# Between sites: (value, site or groups). `how` is an aggregator, and `end` is "i" or "j".
BROADCAST = Primitive("broadcast", _broadcast, **_COPY)
SPREAD = Primitive("spread", "{1}.spread({0})", linear=True, copies=True)
GATHER = Primitive("gather", "{1}.at_{end}({0})", linear=True, copies=True)
AGGREGATE = Primitive("aggregate", "{1}.{how}({0})")
POOL = Primitive("pool", "{1}.{how}({0})")
FLATTEN = Primitive("flatten", "{1}.concatenate({0}, {n}, {name!r})", linear=True, ordered=True)
GROUP_SOFTMAX = Primitive("group_softmax", "{1}.softmax({0})")
RECUR = Primitive("recur", "{1}.recur({2}, {0})", ordered=True, calls=True)  # (x, groups, module)
EXTEND = Primitive("extend", "{1}.extend({0}, {2})")  # (value, edges with loops, fill)
DROP_LOOPS = Primitive("drop_loops", "{0}[: {1}.rows]", linear=True, copies=True)
DEGREE = Primitive("degree", "{0}.degree(like)", whole=True)
INDEX = Primitive("index", "{0}.rank().to(like.dtype).unsqueeze(-1)", ordered=True, whole=True)
NOISE = Primitive("noise", "noise({0}.rows, {n}, like, self.training)", stochastic=True, **_ROW)

# Across channels. LINEAR is (value, matrix [outputs, inputs / groups]); a bias is an ADD. Each has
# the attribute `as_written` while it is a layer's own step, on that layer's own input.
LINEAR = Primitive("linear", _linear, **_LINEAR)
CONCAT = Primitive("concat", lambda value: f"torch.cat([{operands(value)}], -1)", **_ROW)
SLICE = Primitive("slice", "{0}[..., {start}:{stop}]", **_COPY)
REPEAT = Primitive("repeat", "{0}.repeat_interleave({times}, -1)", **_COPY)  # a a b b
TILE = Primitive("tile", "{0}.tile({times})", **_COPY)  # a b a b
SUM_BLOCKS = Primitive("sum_blocks", _sum_blocks, **_LINEAR)  # REPEAT's transpose
SUM_TILES = Primitive("sum_tiles", "{0}.unflatten(-1, ({tiles}, -1)).sum(-2)", **_LINEAR)
SOFTMAX = Primitive("softmax", "torch.softmax({0}, -1)", **_ROW)
LOG_SOFTMAX = Primitive("log_softmax", "torch.log_softmax({0}, -1)", **_ROW)
SINUSOID = Primitive("sinusoid", "sinusoid({0}, {n}).to(like.dtype)", **_ROW)

# Across components.
INNER = Primitive("inner", "({0} * {1}).sum(-2)", **_ROW)
CROSS = Primitive("cross", "torch.linalg.cross(*torch.broadcast_tensors({0}, {1}), dim=-2)", **_ROW)
COMPONENTS = Primitive("components", "{0}.transpose(-1, -2).flatten(-2)", **_ROW)
ON_EACH_COMPONENT = Primitive(
    "on_each_component", lambda v: f"torch.stack([{{0}}] * {v.rep.size}, -2)", **_ROW
)

# Categories.
EMBED = Primitive("embed", "{1}({0})", calls=True, **_ROW)
ONE_HOT = Primitive("one_hot", "F.one_hot({0}, {n}).to(like.dtype)", **_ROW)
AS_NUMBER = Primitive("as_number", "{0}.to(like.dtype).unsqueeze(-1)", **_ROW)
AS_CATEGORY = Primitive("as_category", "table_rows({0}, {name!r}, {size})", rowwise=True)

# Norms are (value, module). A causal one also has the rows' steps, and one of our own its `kind`.
LAYER_NORM = Primitive("layer_norm", "{1}({0})", calls=True, **_ROW)
BATCH_NORM = Primitive("batch_norm", _batch_norm, stochastic=True, calls=True, **_ROW)
DROPOUT = Primitive("dropout", _dropout, stochastic=True, **_LINEAR)
# (site). It comes from torch's generator, and nothing is differentiated through it.
DROPOUT_MASK = Primitive("mask", _dropout_mask, stochastic=True)


def _with_margin(form: str) -> Callable[[Value], str]:
    """`form` has a `...` for the sum, its terms' lengths, and any margin but the usual one."""

    def filled(value: Value) -> str:
        return form.replace(
            "...", "{0}, {1}, {epsilons}" if "epsilons" in value.attrs else "{0}, {1}"
        )

    return filled


def _by_groups(helper: str) -> Callable[[Value], str]:
    def form(value: Value) -> str:
        groups = "{1}.by_sender()" if value["end"] == "j" else "{1}"
        return f"{helper}({{0}}, {groups})"

    return form


# For sums that cancel: two of (sum, its terms' lengths), and last two of (rows, groups).
WITHOUT_RESIDUE = Primitive("cleaned", _with_margin("without_residue(...)"), **_ROW)
IS_MORE_THAN_RESIDUE = Primitive(
    "real", _with_margin("(~has_cancelled(...)).to(like.dtype)"), **_ROW
)
LENGTHS = Primitive("lengths", "lengths({0})", **_ROW)  # with no derivative
CLEAN_GRADIENT = Primitive("copies", _by_groups("with_clean_gradient"))
WITHOUT_CANCELLING = Primitive("terms", _by_groups("without_cancelling"))


def _call_linear(value: Value) -> str:
    if value["groups"] > 1:
        return "call_in_groups({1}, {0}, {groups})"
    return "{1}({0})" if value.site else "{1}({0}[None])[0]"


# The calls of layers that are written out until then: (value, module), and for a constant (module).
CALL_LINEAR = Primitive("linear", _call_linear, calls=True, **_ROW)
CALL_BIAS = Primitive("biased", "{1}({0})", calls=True, **_ROW)
CALL_CONSTANT = Primitive("constant", "{0}()", calls=True, **_ROW)
