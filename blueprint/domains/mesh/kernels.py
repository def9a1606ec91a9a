"""Tangents between vertices: `transport`, `rot90`, `kernel` and `conv`."""

from __future__ import annotations

from dataclasses import replace

from blueprint.domains.mesh.geometry import along, mesh_of
from blueprint.domains.points import Points
from blueprint.frontend.diagnostics import Refusal
from blueprint.frontend.syntax.tree import Expr
from blueprint.ir import build, reps
from blueprint.ir import primitives as p
from blueprint.ir.graph import Primitive, Value
from blueprint.ir.patterns import factors, is_additive, sent
from blueprint.ir.reps import Rep
from blueprint.ir.rewrite import Rule, Shared
from blueprint.library.channels import require_divisible
from blueprint.library.learned import warn_of_split_groups
from blueprint.library.table import Call, Count, Flag, Table

FUNCTIONS = Table(Points.functions)

# How many independent maps there are for a pair of channels: to a neighbour, and on a loop.
_BASIS = {
    "scalar to scalar": (1, 1),
    "scalar to tangent": (2, 0),
    "tangent to scalar": (2, 0),
    "tangent to tangent": (4, 2),
}


def _features_form(value: Value) -> str:
    """The arguments are x, the edges, the angles that the form needs, and perhaps a weight."""
    last = len(value.args) - 1
    weighted = value.attrs.get("weighted", False)
    angles = "".join(f", {{{number}}}" for number in range(2, last + 1 - weighted))
    options = ", loops=True" * value["loops"] + ", groups={groups}" * (value["groups"] > 1)
    options += ", how={how!r}" * ("how" in value.attrs) + f", weight={{{last}}}" * weighted
    return "kernel_features({0}, {1}, {form!r}" + angles + options + ")"


def _feature_lengths(value: Value, lengths: Value) -> Value | None:
    """Each part of the basis only turns a channel."""
    if value["groups"] > 1:
        return None
    return build.tile(lengths, value.width // lengths.width)


TRANSPORT = Primitive(
    "transported", "turned_by({0}, {1})", equivariant=True, lengths=lambda value, lengths: lengths
)
ROT90 = Primitive("rot90", "quarter_turn({0})", rowwise=True, total=True, equivariant=True)
FEATURES = Primitive("features", _features_form, equivariant=True, lengths=_feature_lengths)
SUMMED_FEATURES = Primitive("features", _features_form)


def _require_tangent(call: Call, v: Value) -> None:
    if v.rep.group != "gauge":
        raise Refusal(f"{call.name} takes a tangent, not {v.type_name}")


def _transported(call: Call, v: Value) -> Value:
    assert v.site is not None
    turn = along(call, mesh_of(call).turn(), v.site)
    return build.like(v, TRANSPORT, turn, rep=replace(v.rep, far=False))


def _require_on_edges(call: Call, x: Value) -> Value:
    if x.place == "node":
        raise Refusal(
            f"{call.name} takes what a neighbour sends, and this value is per node",
            f"read it at the sender, as in {call.name}(h_j{', n' * (call.name == 'kernel')})",
        )
    return x if x.place == "edge" else build.to_site(x, call.edges())


@FUNCTIONS.add("geometry")
def transport(call: Call, v: Value) -> Value:
    """A neighbour's tangent in i's frame, carried so that it keeps its angle to their edge."""
    _require_tangent(call, v)
    return _transported(call, _require_on_edges(call, v))


@FUNCTIONS.add("geometry")
def rot90(call: Call, v: Value) -> Value:
    """A tangent, turned anticlockwise by a right angle."""
    _require_tangent(call, v)
    return build.like(v, ROT90)


def _result_rep(x: Value, wanted: Rep) -> Rep:
    """Vectors in space have no frame, so a kernel mixes their channels as it would scalars."""
    if x.rep.group == "space" and wanted.group != "gauge":
        return build.unanchored(x)
    if x.rep.group == "space" or wanted not in (reps.SCALAR, reps.TANGENT):
        raise Refusal(
            f"no kernel on a mesh maps a {x.rep.name} to a {wanted.name}",
            "it maps between scalars and tangents: ask for n or tangent(n)",
        )
    return replace(wanted, odd=x.rep.odd)


def _may_have_loops(edges: Value) -> bool:
    source = edges.args[0]
    return edges.op.has_loops or (source.op.makes == "edge" and _may_have_loops(source))


def _features(call: Call, x: Value, wanted: Rep, groups: int) -> Value:
    """The kernel's basis applied to an edge value, for a `linear` to mix."""
    edges, rep = x.site, _result_rep(build.numeric(x), wanted)
    assert edges is not None
    form = " to ".join("tangent" if y.group == "gauge" else "scalar" for y in (x.rep, rep))
    apart, own = _BASIS[form]
    own *= _may_have_loops(edges)
    call.note(f"maps {form}, with {apart + own} weight{'s' * (apart + own > 1)} for a channel pair")
    bearing = along(call, mesh_of(call).bearing(), edges)
    if apart + own == 1:
        return x
    x = _transported(call, x) if x.rep.far else x
    angles = (bearing,) * ("tangent" in form)
    attrs = {"form": form, "loops": bool(own), "groups": groups}
    return build.like(x, FEATURES, edges, *angles, width=(apart + own) * x.width, rep=rep, **attrs)


@FUNCTIONS.add("learned")
def kernel(call: Call, x: Value, n: Expr, *, groups: Count = 1) -> Value:
    """The general gauge-equivariant map of x_j to n scalars or `tangent(n)`, with transport."""
    wanted, width = call.type(n)
    require_divisible(x.width, groups, "groups")
    features = _features(call, _require_on_edges(call, x), wanted, groups)
    return call.invoke("linear", features, width, bias=False, groups=groups)


@FUNCTIONS.add("learned")
def conv(
    call: Call,
    x: Value,
    n: Expr,
    size: Count = 3,
    *,
    bias: Flag | None = None,
    groups: Count = 1,
    dilation: Count = 1,
) -> Value:
    """The mean of `kernel(x_j, n)` over `edges + self`, plus a bias if the result is scalar."""
    if (size, dilation) != (3, 1):
        raise Refusal(
            "on a mesh, conv reaches one ring of neighbours",
            "leave out `size` and `dilation`, and repeat the layer to reach further",
        )
    wanted, width = call.type(n)
    require_divisible(x.width, groups, "groups")
    warn_of_split_groups(call, x, groups)
    edges = call.site(Value(p.WITH_LOOPS, (call.edge_set("edges"),), call.nodes))
    at_j = build.gather(build.to_site(x, call.nodes), edges, "j")
    mean = build.aggregate(_features(call, at_j, wanted, groups), edges, "mean")
    return call.invoke("linear", mean, width, bias=bias, groups=groups)


def _without_weight(message: Value) -> tuple[Value, tuple[Value, ...]]:
    for weight, rest in factors(message):
        if weight.width == 1 and not weight.rep.has_components and weight.site is message.site:
            return rest, (weight,)
    return message, ()


def _sum_sparsely(value: Value, shared: Shared) -> Value | None:
    if not is_additive(value):
        return None
    message, weights = _without_weight(value.args[0])
    features = message.args[0] if message.op is p.LINEAR else message
    if features.op is not FEATURES:
        return None
    x, edges, *angles = features.args
    if x.op is TRANSPORT:
        x, turn = x.args
        angles.append(turn)
    if sent(x) is None:
        return None
    attrs = {**features.attrs, "how": value["how"], "weighted": bool(weights)}
    args = (x.args[0], edges, *angles, *weights)
    summed = Value(SUMMED_FEATURES, args, value.site, features.width, value.rep, attrs)
    if message is features:
        return summed
    return build.linear(summed, message.args[1], message.width, message["groups"])


RULES = (
    Rule("recognise", "sum(w * kernel(x_j)) is a few sparse products and a linear", _sum_sparsely),
)
