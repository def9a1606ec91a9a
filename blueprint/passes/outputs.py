"""An output is the caller's to edit in place, so it shares memory with nothing."""

from __future__ import annotations

from dataclasses import replace

from blueprint.ir import primitives as p
from blueprint.ir.graph import Value
from blueprint.ir.program import Program
from blueprint.ir.rewrite import remapped
from blueprint.passes.recognise import ATTEND, OVER_SAMPLE, SAMPLE_SIZE

# These may be views of an input or a weight, be expanded, or be kept for the backward pass.
_NOT_THEIR_OWN = (p.INPUT, p.DROPOUT, p.COMPONENTS, ATTEND, OVER_SAMPLE, SAMPLE_SIZE)


def _may_share(x: Value) -> bool:
    if x.op is p.PICK:
        return x["number"] in x.args[0].attrs.get("keeps", ())
    return x.op.copies or x.op in _NOT_THEIR_OWN or x.attrs.get("how") in ("first", "last")


def with_own_outputs(program: Program) -> Program:
    given: set[Value] = set()
    new = {}
    for output in program.outputs.values():
        x = output.args[0]
        if x in given or _may_share(x):
            form = output["form"].replace("{0}", "{0}.clone()", 1)
            new[output] = replace(output, attrs={**output.attrs, "form": form})
        given.add(x)
    return remapped(program, new)
