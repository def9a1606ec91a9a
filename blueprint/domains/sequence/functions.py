"""The neighbourhoods and functions that only a sequence has."""

from __future__ import annotations

from dataclasses import replace

from blueprint import library as ops
from blueprint.domains import base
from blueprint.frontend.diagnostics import Refusal
from blueprint.ir import build
from blueprint.ir import primitives as p
from blueprint.ir.graph import Primitive, Value
from blueprint.ir.program import Module
from blueprint.library.learned import cell_size
from blueprint.library.table import Call, Count, Table

REVERSE = Primitive("reverse", "reverse_steps({0}, {1})", linear=True, copies=True, ordered=True)
DELAY = Primitive("delay", "previous_step({0}, {1}, {steps})", linear=True, ordered=True)

NEIGHBORHOODS = Table(base.NEIGHBORHOODS)
FUNCTIONS = Table()


@NEIGHBORHOODS.add("neighbors")
def past(call: Call) -> Value:
    """The steps up to and including i."""
    return build.edge_set(p.PAST, call.nodes)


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


@FUNCTIONS.add("steps")
def reverse(call: Call, x: Value) -> Value:
    """Each sequence's real steps, from the last to the first."""
    return build.like(x, REVERSE, call.nodes) if _on_steps(call, x).place == "node" else x


@FUNCTIONS.add("steps")
def delay(call: Call, x: Value, steps: Count = 1) -> Value:
    """x as it was so many real steps earlier, and 0 before the start."""
    x = build.to_site(build.numeric(_on_steps(call, x)), call.nodes)
    return build.like(x, DELAY, call.nodes, steps=steps)


def _recur(call: Call, cell: str, x: Value, n: int | None) -> Value:
    if x.place == "edge":
        return ops.FUNCTIONS[cell.lower()].lower(call, x, n)
    n, warped = n or x.width, call.domain.claimed("time_warp") is not None
    if warped:
        call.note(
            "takes its warp-invariant form: the state moves toward the cell's result only by "
            "1 - exp(-abs(W (x_t - x_{t-1}))), so a repeated step changes nothing"
        )
    size = cell_size(call, cell, x, n) + warped * n * x.width
    constructor = f'{"Warp" * warped}Recurrent("{cell}", {x.width}, {n})'
    module = call.module(Module(constructor, size))
    x, rep = build.to_site(x, call.nodes), replace(x.rep, odd=False)
    return build.like(x, p.RECUR, call.nodes, module, width=n, rep=rep, warped=warped)


@FUNCTIONS.add("learned")
def lstm(call: Call, x: Value, n: Count | None = None) -> Value:
    """`nn.LSTM` along the real steps. Under `time_warp` its state moves only as x changes."""
    return _recur(call, "LSTM", x, n)


@FUNCTIONS.add("learned")
def gru(call: Call, x: Value, n: Count | None = None) -> Value:
    """`nn.GRU`, as `lstm`."""
    return _recur(call, "GRU", x, n)
