"""The operations of `step`."""

from __future__ import annotations

from blueprint.backends.torch.code import Code, helper, like, rt, this
from blueprint.backends.torch.spellings.rewritten import attention_dropout
from blueprint.backends.torch.spellings.table import norm_caller, spelling, spells
from blueprint.domains.sequence import operations as s
from blueprint.ir import ops
from blueprint.ir.cells import Previous
from blueprint.ir.graph import Value
from blueprint.ir.ops.constants import module_of
from blueprint.passes import stepping
from blueprint.passes.recognise import Attention

spells(stepping.Memory, lambda op, state, nodes: rt.Memory(state, nodes))
spells(stepping.StepsSoFar, lambda op, memory: memory.steps_so_far())
spells(stepping.History, lambda op, x, memory, so_far: memory.history(x, so_far))
spells(stepping.Newest, lambda op, x, memory, nodes: memory.newest(x))
spells(stepping.PairsSoFar, lambda op, memory, so_far, _: memory.pairs(so_far, op.behind, op.ahead))


def _state_widths(op: ops.Recur, value: Value) -> list[int]:
    states = 2 if module_of(value.args[2]).arguments[0] == "LSTM" else 1
    widths = [op.width] * states
    return [*widths, value.args[0].width] if op.is_warped else widths


@spelling.register
def _continued(continued: stepping.Continued, value: Value, *args: Code) -> Code:
    op, x, memory = continued.op, args[0], args[-1]
    if isinstance(op, ops.Index):
        return memory.places().to(like.dtype).unsqueeze(-1)
    if isinstance(op, s.Delay | Previous):
        return memory.delay(x, op.steps if isinstance(op, s.Delay) else 1)
    if isinstance(op, s.Running):
        return getattr(memory, f"running_{op.how}")(x)
    if isinstance(op, ops.Recur):
        return memory.recur(args[2], x, *_state_widths(op, value))
    if isinstance(op, Attention):
        options = attention_dropout(op) | ({"behind": op.band[0]} if op.band else {})
        return memory.attend(*args[:3], heads=op.heads, scale=op.scale, **options)
    assert isinstance(op, ops.BatchNorm)
    return norm_caller(value)(args[1], helper(op.kind), rt.in_eval_mode(x, this.training))
