"""Dense attention, which attention.c may run."""

from __future__ import annotations

from dataclasses import replace

from blueprint.ir.graph import Value
from blueprint.ir.rewrite import Context, Rule
from blueprint.passes.dense_attention import DenseAttention
from blueprint.passes.recognise import Attention


def _by_kernel(value: Value, context: Context) -> Value | None:
    if not isinstance(value.op, Attention | DenseAttention) or value.op.by_kernel:
        return None
    return replace(value.op, by_kernel=True)(*value.args)


ATTENTION_RULES = (Rule("recognise", "dense attention is one loop over each head", _by_kernel),)
