"""A `batch_norm` of scalars, with any sum and ReLU after it, which batch_norm.c may run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from blueprint.domains.grid.operations import NormedConv
from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Op, Type, Value
from blueprint.ir.rewrite import Context, Rule
from blueprint.ir.traits import Reads

T = TypeVar("T")


@dataclass(frozen=True)
class BatchNormByKernel(Op):
    """The arguments of the `norm` that it stands for. A term to add stands before or after them,
    as it did in the sum, so that layers are called in the same order."""

    norm: Op
    term: Literal["none", "before", "after"] = "none"
    rectifies: bool = False
    reads = Reads.WINDOW
    calls = stochastic = True

    def own_and_added(self, args: Sequence[T]) -> tuple[Sequence[T], T | None]:
        if self.term == "before":
            return args[1:], args[0]
        return (args[:-1], args[-1]) if self.term == "after" else (args, None)

    def result_type(self, args: Sequence[Value]) -> Type:
        return self.norm.result_type(self.own_and_added(args)[0])


def _by_kernel(value: Value, context: Context) -> Value | None:
    is_plain = value.op == ops.BatchNorm() and len(value.args) == 2
    if not (is_plain or isinstance(value.op, NormedConv)) or value.is_wide:
        return None
    if value.place not in ("node", "edge") or value.rep.has_components:
        return None
    return value.changed(op=BatchNormByKernel(value.op))


def _with_next_step(value: Value, context: Context) -> Value | None:
    if value.op not in (pw.ADD, pw.RELU) or any(x.is_wide for x in (value, *value.args)):
        return None
    for number, x in enumerate(value.args):
        op, others = x.op, (*value.args[:number], *value.args[number + 1 :])
        if not isinstance(op, BatchNormByKernel) or op.rectifies or context.is_shared(x):
            continue
        if not others:
            return x.changed(op=replace(op, rectifies=True))
        if op.term != "none" or others[0].type != x.type:
            continue
        if number == 1:
            return x.changed(op=replace(op, term="before"), args=(*others, *x.args))
        # The term would now come first, and must not call the same norm.
        if not context.is_shared(x.args[-1]):
            return x.changed(op=replace(op, term="after"), args=(*x.args, *others))
    return None


BATCH_NORM_RULES = (
    Rule("recognise", "a batch norm is two loops over the rows", _by_kernel),
    Rule("recognise", "a sum or a relu joins the batch norm before it", _with_next_step),
)
