"""A name for each value that says what it is, made from the spec's own words."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import NodeSet, Op, Value
from blueprint.ir.patterns import aggregator, end_of, is_inner_product

_LONGEST = 32
_AGGREGATORS = ("sum", "mean", "max", "min", "std", "median", "first", "last")
_NOUNS: dict[Op, str] = {
    pw.ADD: "sum", pw.SUB: "difference", pw.MUL: "product", pw.DIV: "ratio", pw.POW: "power",
    pw.FLOOR_DIV: "quotient", pw.NEG: "negated", pw.DETACH: "detached", pw.CUT_OFF: "clipped",
    **dict.fromkeys(pw.COMPARISONS, "mask"),
}  # fmt: skip


def _layer_name(value: Value) -> str:
    """The name of the learned layer that this value is a step of, if there is one."""
    for x in (value, *value.args):
        while x.site is None and x.width and x.args:
            x = x.args[0]
        if x.op.calls and not x.width:
            x = x.args[-1]
        if isinstance(x.op, ops.Submodule):
            # Without its number, a name is used again by the next layer, which frees its tensor.
            words = ["layer", *(key for key in x.op.path if isinstance(key, str))]
            return words[-1].rstrip("0123456789_")
    return ""


def _noun(value: Value) -> str:
    if is_inner_product(value):
        return "square" if value.args[0] is value.args[1] else "dot"
    return aggregator(value) or _NOUNS.get(value.op, value.op.name)


def _of_structure(value: Value) -> str:
    if isinstance(value.op, ops.GivenBetween):
        return value.op.parameter
    if not isinstance(value.type, NodeSet):
        return "edges" if value.is_edge_set else "nodes"
    if value.type.place == "sample":
        return "num_samples"
    return "nodes" if value.type.kind == "own" else f"{value.type.name}_nodes"


def _joined(first: str, second: str, otherwise: str) -> str:
    name = f"{first}_{second}"
    return name if first and second and len(name) <= _LONGEST else otherwise


class Names:
    """Such as `h_j`, `radial_out`, `unit_r`, `gate_part2`, or for a gradient `d_gate`."""

    def __init__(self, labels: Mapping[Value, str], values: Sequence[Value]) -> None:
        self.labels = labels
        # A function such as `norm` takes several steps, and only the last is its result.
        self._results = set(labels)
        for x in reversed(values):
            if x.op.changes_dtype:
                self._results.update(x.args if x in self._results else ())
            elif x.origin and not x.origin.hint:
                own = x.origin.span
                self._results.update(y for y in x.args if y.origin and y.origin.span != own)

    def _subject(self, value: Value) -> str:
        """The nearest name that the value was computed from."""
        nearest = [x for x in value.args if x.site]
        for _ in range(4):
            for x in nearest:
                if name := self.labels.get(x) or _layer_name(x):
                    return name
                if x.op.whole:
                    return x.op.name
            nearest = [y for x in nearest[:8] for y in x.args if y.site]
        return ""

    def _of_step(self, value: Value) -> str:
        """A value that does arithmetic, by the term that it belongs to."""
        subject, noun = self._subject(value), _noun(value)
        what = value.origin.what if value.origin else ""
        if what in _AGGREGATORS:
            return _joined(subject, what, otherwise=f"message_{what}")
        if not what.isidentifier():
            return _joined(subject, noun, otherwise="total" if noun == "sum" else noun)
        if value not in self._results:
            return _joined(what, noun, otherwise=noun)
        if subject.startswith(what):
            return what if what == noun else _joined(subject, noun, otherwise=what)
        return _joined(what, subject, otherwise=what)

    def __call__(self, value: Value) -> str:
        op, hint = value.op, value.origin.hint if value.origin else ""
        if value in self.labels:
            return self.labels[value]
        if value.is_structure:
            return _of_structure(value)
        if isinstance(op, ops.Input | ops.Argument):
            return op.parameter
        if op.changes_dtype:
            return self(value.args[0])
        if op.calls and not value.width:
            return _joined(_layer_name(value), "call", otherwise="call")
        if not value.width or not value.args or op.whole:
            return op.name
        if value.site is None and (layer := _layer_name(value)):
            return f"{layer}_weights"
        if hint:
            return f"{hint}_mask" if op in pw.COMPARISONS else hint
        if layer := _layer_name(value):
            return f"{layer}_out"
        subject = self._subject(value)
        if isinstance(op, ops.Gather):
            return _joined(subject, end_of(value) or "on_nodes", otherwise="gathered")
        if isinstance(op, ops.Slice):
            return _joined(
                subject, f"part{math.ceil(op.start / value.width) + 1}", otherwise="part"
            )
        if op.copies:
            return _joined(subject, "copies", otherwise="copies")
        return "weights" if isinstance(op, ops.GroupSoftmax) else self._of_step(value)
