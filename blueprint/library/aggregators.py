"""Reductions over a node's neighbours, or in a `pool`, over nodes."""

from __future__ import annotations

from blueprint.ir.graph import Value
from blueprint.library.table import FUNCTIONS, Call, Count


def _aggregator(how: str, doc: str) -> None:
    def lower(call: Call, x: Value) -> Value:
        return call.aggregate(how, x)

    lower.__doc__ = doc
    FUNCTIONS.add("aggregator", how)(lower)


_aggregator("sum", "The sum.")
_aggregator("mean", "The mean.")
_aggregator("max", "The largest. Ties share the gradient.")
_aggregator("min", "The smallest. Ties share the gradient.")
_aggregator("std", "The population standard deviation.")
_aggregator("median", "The middle one, or the lower of two. Ties share the gradient.")
_aggregator("first", "The first, in listed order.")
_aggregator("last", "The last, in listed order.")


@FUNCTIONS.add("aggregator")
def flatten(call: Call, x: Value, n: Count) -> Value:
    """In a `pool`, exactly n nodes side by side, channels fastest."""
    return call.aggregate("flatten", x, n)
