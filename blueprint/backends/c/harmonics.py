"""The transforms between a sphere's samples and its coefficients, which harmonics.c may run."""

from __future__ import annotations

from blueprint.domains.sphere.harmonics import Analyse, Synthesise
from blueprint.ir.graph import Value
from blueprint.ir.rewrite import Context, Rule

_FEWEST_CHANNELS = 2  # a vector holds channels, so for one BLAS is faster


class AnalyseByKernel(Analyse):
    pass


class SynthesiseByKernel(Synthesise):
    pass


def _by_kernel(value: Value, context: Context) -> Value | None:
    op = value.op
    if type(op) is Analyse and value.width >= _FEWEST_CHANNELS:
        return value.changed(op=AnalyseByKernel(op.bandwidth, op.if_rough))
    if type(op) is Synthesise and value.width >= _FEWEST_CHANNELS:
        return value.changed(op=SynthesiseByKernel())
    return None


HARMONIC_RULES = (
    Rule("recognise", "a sphere's mirrors save most of a harmonic transform", _by_kernel),
)
