"""The neighbourhoods and functions that only a sequence has."""

from __future__ import annotations

from blueprint import library
from blueprint.domains import base
from blueprint.domains.sequence.operations import Delay, Reverse
from blueprint.frontend.diagnostics import Refusal
from blueprint.ir import build, ops
from blueprint.ir.declarations import Module
from blueprint.ir.graph import Value
from blueprint.ir.ops.base import numeric
from blueprint.library.cells import cell_size
from blueprint.library.table import Call, Count, Nodes, Table

NEIGHBORHOODS = Table(base.NEIGHBORHOODS)
FUNCTIONS = Table()


@NEIGHBORHOODS.add("neighbors")
def past(call: Call, nodes: Nodes | None = None) -> Value:
    """The steps up to and including i."""
    return ops.PastPairs()(nodes or call.nodes)


@NEIGHBORHOODS.add("neighbors")
def previous(call: Call) -> Value:
    """The step before. The layer runs step by step, and may carry a `state`."""
    raise Refusal(
        "`previous` makes a layer run step by step, so it stands alone",
        "write `neighbors: previous`; x_i is this step, and x_j the one before",
    )


def _on_steps(call: Call, x: Value) -> Value:
    if x.place == "edge":
        advice = f"{call.name} it under `let`, and read that at one end"
        raise Refusal(f"{call.name} takes a value on steps, and this one is per edge", advice)
    return x


def _steps_of(call: Call, x: Value) -> Value:
    return x.site if x.site and x.place == "node" else call.nodes


@FUNCTIONS.add("steps")
def reverse(call: Call, x: Value) -> Value:
    """Each sequence's real steps, from the last to the first."""
    return Reverse()(x, _steps_of(call, x)) if _on_steps(call, x).place == "node" else x


@FUNCTIONS.add("steps")
def delay(call: Call, x: Value, steps: Count = 1) -> Value:
    """x as it was so many real steps earlier, and 0 before the start."""
    nodes = _steps_of(call, numeric(_on_steps(call, x)))
    return Delay(steps)(build.to_site(x, nodes), nodes)


def _recur(call: Call, cell: str, x: Value, n: int | None) -> Value:
    if x.place == "edge":
        return library.FUNCTIONS[cell.lower()].lower(call, x, n)
    n, nodes = n or x.width, _steps_of(call, x)
    warped = call.claimed("time_warp") is not None and "own" in nodes.node_set.kinds
    if warped:
        call.note(
            "takes its warp-invariant form: the state moves toward the cell's result only by "
            "1 - exp(-abs(W (x_t - x_{t-1}))), so a repeated step changes nothing"
        )
    kind, size = "Recurrent", cell_size(call, cell, x, n)
    if warped:
        kind, size = "WarpRecurrent", size + n * x.width
    module = call.module(Module(kind, (cell, x.width, n), size))
    return ops.Recur(n, warped)(build.to_site(x, nodes), nodes, module)


@FUNCTIONS.add("learned")
def lstm(call: Call, x: Value, n: Count | None = None) -> Value:
    """`nn.LSTM` along the real steps. Under `time_warp` its state moves only as x changes."""
    return _recur(call, "LSTM", x, n)


@FUNCTIONS.add("learned")
def gru(call: Call, x: Value, n: Count | None = None) -> Value:
    """`nn.GRU`, as `lstm`."""
    return _recur(call, "GRU", x, n)
