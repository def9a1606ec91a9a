"""LSTMs and GRUs: along nodes or edges, and one step at a time."""

from __future__ import annotations

from blueprint.frontend.diagnostics import Refusal
from blueprint.ir import build, ops
from blueprint.ir.declarations import Module
from blueprint.ir.graph import Value
from blueprint.ir.ops.base import numeric
from blueprint.library.channels import require_divisible
from blueprint.library.table import FUNCTIONS, Call, Count


def cell_size(call: Call, cell: str, x: Value, n: int) -> int:
    """The parameters of an `nn.LSTM` or `nn.GRU`, which reads scalars."""
    if numeric(x).rep.has_components:
        raise Refusal(f"{call.name} takes scalars, not {x.tensor}", "take norm(...) of it first")
    return {"LSTM": 4, "GRU": 3}[cell] * n * (x.width + n + 2)


def _recur(call: Call, cell: str, x: Value, n: int | None) -> Value:
    n = n or x.width
    if x.place not in ("node", "edge"):
        x = build.to_site(x, call.nodes)
    assert x.site is not None
    size = cell_size(call, cell, x, n)
    module = call.module(Module(f"nn.{cell}", (x.width, n), size, (("batch_first", True),)))
    if x.place == "edge":
        return call.aggregate("last", ops.RecurOverNeighbors(n)(x, x.site, module))
    return ops.Recur(n)(x, x.site, module)


@FUNCTIONS.add("learned")
def lstm(call: Call, x: Value, n: Count | None = None) -> Value:
    """`nn.LSTM` along a sample's nodes. On an edge value it aggregates, in listed order."""
    return _recur(call, "LSTM", x, n)


@FUNCTIONS.add("learned")
def gru(call: Call, x: Value, n: Count | None = None) -> Value:
    """`nn.GRU`, as `lstm`."""
    return _recur(call, "GRU", x, n)


def _one_step(call: Call, cell: str, x: Value, *states: Value) -> Value:
    n = states[0].width
    for state in states:
        cell_size(call, cell, state, n)
        if state.width != n:
            raise Refusal(f"the two states have {n} and {state.width} channels")
    module = call.module(Module(f"nn.{cell}Cell", (x.width, n), cell_size(call, cell, x, n)))
    joined = build.concat([x, *states])
    op = ops.CellStep(tuple(y.width for y in (x, *states)))
    return op(build.to_site(joined, joined.site or call.nodes), module)


@FUNCTIONS.add("learned")
def gru_cell(call: Call, x: Value, h: Value) -> Value:
    """`nn.GRUCell`: the state that follows h."""
    return _one_step(call, "GRU", x, h)


@FUNCTIONS.add("learned")
def lstm_cell(call: Call, x: Value, h: Value, c: Value | None = None) -> Value:
    """`nn.LSTMCell`: the next h and c, side by side. Without c, h holds both in that way."""
    if c is None:
        require_divisible(numeric(h).width, 2, "states, h and c")
        h, c = build.channels(h, 0, h.width // 2), build.channels(h, h.width // 2, h.width)
    return _one_step(call, "LSTM", x, h, c)
