"""The simplest shapes of IR, for any proof or rewrite to look for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import NodeSet, Relation, Value
from blueprint.ir.ops.constants import module_of
from blueprint.ir.traits import Reads


def end_of(x: Value) -> ops.End | None:
    """The end of an edge at which x reads a node value, if that is what it is."""
    return x.op.end if isinstance(x.op, ops.Gather) and x.place == "edge" else None


def sent(x: Value) -> Value | None:
    """The node value f, if x is `f_j`."""
    return x.args[0] if end_of(x) == "j" else None


def received(x: Value) -> Value | None:
    """The node value f, if x is `f_i`."""
    return x.args[0] if end_of(x) == "i" else None


def aggregator(x: Value) -> str | None:
    """How x reduces over a relation of any kind, if it does."""
    return x.op.how if isinstance(x.op, ops.Reduce) else None


def edge_aggregator(x: Value) -> str | None:
    return x.op.how if isinstance(x.op, ops.Reduce) and x.args[1].is_edge_set else None


def is_additive(x: Value) -> bool:
    """Whether x is the sum or the mean of messages."""
    return edge_aggregator(x) in ("sum", "mean")


def relation_read(x: Value) -> Value | None:
    """The relation, if x reads all of its pairs at a receiver."""
    if x.op.reads not in (Reads.NEIGHBORS, Reads.NEIGHBORS_IN_ORDER) or x.is_structure:
        return None
    return next((arg for arg in x.args if isinstance(arg.type, Relation)), None)


def partition_of(x: Value) -> Value | None:
    """What groups the nodes, if x pools them or copies a pooled value back to them."""
    return next((arg.args[0] for arg in x.args if isinstance(arg.op, ops.Membership)), None)


def sets_read(x: Value) -> list[NodeSet]:
    """The node sets that x or its arguments lie on, are, or join."""
    sites = [y.site or y for y in (x, *x.args)]
    ends = (y.type for y in sites if isinstance(y.type, Relation))
    sites = sites + [end for relation in ends for end in (relation.source, relation.target)]
    return [y.type for y in sites if isinstance(y.type, NodeSet) and y.type.place == "node"]


def factors(x: Value) -> Iterator[tuple[Value, Value]]:
    """The operands of a product, both ways round."""
    if x.op is pw.MUL:
        yield x.args[0], x.args[1]
        yield x.args[1], x.args[0]


def is_inner_product(x: Value) -> bool:
    return isinstance(x.op, ops.Contract) and x.op.is_inner_product


def is_learned_sum(x: Value, depth: int = 6) -> bool:
    """Whether x is a sum of matrix products and biases, and so is rounded to its terms' size.

    Only such a term may be added in another order than the written one: `x_j + (-x_i)` is exact.
    """
    if isinstance(x.op, ops.Gather | ops.Broadcast) or x.op is pw.NEG:
        return is_learned_sum(x.args[0], depth)
    if x.op in (pw.ADD, pw.SUB) and depth:
        return all(is_learned_sum(arg, depth - 1) for arg in x.args)
    return isinstance(x.op, ops.Linear | ops.Weight)


def is_nonnegative(x: Value, given: Mapping[Value, Value] = {}, depth: int = 8) -> bool:
    """Whether no input can make x negative. `given` has the arguments of the function it is in."""
    x = given.get(x, x)
    if isinstance(x.op, ops.Literal):
        return x.op.number >= 0
    if x.op.nonnegative:
        return True
    if not depth:
        return False
    if x.op in (pw.ADD, pw.MUL, pw.DIV):
        return all(is_nonnegative(arg, given, depth - 1) for arg in x.args)
    if x.op.copies or x.op.changes_dtype or x.op is pw.POW or isinstance(x.op, ops.Dropout):
        return is_nonnegative(x.args[0], given, depth - 1)
    return False


def is_fixed(x: Value, depth: int = 8) -> bool:
    """Whether it is plain that no gradient can reach this value."""
    if x.op is pw.DETACH or x.op.whole or x.categories or isinstance(x.op, ops.Lengths):
        return True
    if isinstance(x.op, pw.Pointwise):
        return depth > 0 and all(is_fixed(arg, depth - 1) for arg in x.args)
    if x.op.copies or isinstance(x.op, ops.Reduce):
        return depth > 0 and is_fixed(x.args[0], depth - 1)
    return isinstance(
        x.op, ops.Literal | ops.Range | ops.Numbers | ops.DropoutMask | ops.ResidueShare
    )


def is_bias_layer(x: Value) -> bool:
    """Whether x is a `bias(...)` that no rewrite has moved."""
    return x.op is pw.ADD and x.as_written and module_of(x.args[1]).role == "bias"
