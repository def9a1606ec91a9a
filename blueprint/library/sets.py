"""Functions of further node sets."""

from __future__ import annotations

from blueprint.frontend.diagnostics import Refusal
from blueprint.frontend.syntax.tree import Expr
from blueprint.ir import build, ops
from blueprint.ir.declarations import Module
from blueprint.ir.graph import Tensor, Value
from blueprint.ir.ops.base import common_width
from blueprint.ir.ops.constants import merged_rep
from blueprint.library.learned import initialisation
from blueprint.library.parts import part_of_type
from blueprint.library.table import FUNCTIONS, Call, Count, Nodes, Part, where_it_lies


@FUNCTIONS.add("learned")
def tokens(call: Call, slot: Nodes, n: Count, *, init: Expr | None = None) -> Value:
    """A learned row of n channels for each node of a fixed set."""
    size = slot.node_set.size
    if not size:
        advice = "declare one under `nodes`, as in `slot: 32`"
        raise Refusal(
            f"tokens needs a set of a fixed size, and {slot.node_set.name} has none", advice
        )
    module = Module("nn.Embedding", (size, n), size * n, init=initialisation(call, init))
    return ops.Embed(n)(ops.Rank()(slot), call.module(module))


def _fits(x: Value, name: str) -> bool:
    return x.site_name == name or (
        x.place != "edge" and (x.place != "node" or build.suits_any_set(x))
    )


def _union_for(call: Call, parts: tuple[Value, ...]) -> tuple[Value, list[Value]]:
    """The declared union that these values cover, and the values in the order of its parts."""
    unions = [x for x in call.domain.sets.values() if len(x.parts) == len(parts)]
    for declared in unions:
        if all(map(_fits, parts, declared.parts)):
            return call.node_set(declared.name), list(parts)
    by_set = {x.site_name: x for x in parts}
    for declared in unions:
        if by_set.keys() == set(declared.parts):
            return call.node_set(declared.name), [by_set[name] for name in declared.parts]
    raise Refusal(
        f"no union joins values that are {' and '.join(map(where_it_lies, parts))}",
        "give a value on each part of a union that `nodes` declares, as in `token: slot + node`",
    )


@FUNCTIONS.add("sets")
def join(call: Call, *parts: Value) -> Value:
    """A value on a union, from one on each of its parts."""
    union, ordered = _union_for(call, parts)
    values = [build.to_site(x, nodes) for x, nodes in zip(ordered, union.args, strict=True)]
    if len({x.tensor.on(None) for x in values}) == 1 or any(x.op.bundles for x in values):
        return ops.Join()(*values, union)
    width, rep = common_width(values), merged_rep(values)
    values = [build.with_components(build.tile(x, width // x.width), rep) for x in values]
    return ops.Join()(*values, union)


@FUNCTIONS.add("sets")
def only(call: Call, x: Value, part: Part) -> Value:
    """The rows of a value on a union that belong to one of its sets, or a bundle's part
    of a type."""
    if isinstance(part, Tensor):
        return part_of_type(call, x, part)
    if x.site is None or not isinstance(x.site.op, ops.Union):
        raise Refusal(f"only takes a value on a union, and this one is {where_it_lies(x)}")
    if part not in x.site.args:
        names = ", ".join(nodes.node_set.name for nodes in x.site.args)
        raise Refusal(f"{part.node_set.name} is no part of {x.site_name}", f"its parts are {names}")
    return ops.Only(x.site.args.index(part))(x, x.site, part)
