"""SO(3) on the sphere: whatever is projected or pooled must be a polynomial, or else tolerated."""

from __future__ import annotations

from collections.abc import Iterator

from blueprint.domains.sphere import harmonics as sh
from blueprint.domains.sphere.degrees import Spectrum, polynomial_degree
from blueprint.frontend.diagnostics import Refusal
from blueprint.ir import ops
from blueprint.ir.declarations import Claim
from blueprint.ir.graph import Op, Value
from blueprint.ir.patterns import aggregator
from blueprint.ir.program import Program
from blueprint.ir.traits import Reads
from blueprint.proofs.findings import Break, Condition, Finding, operand
from blueprint.proofs.order import is_ordered

_TOLERATE = "accept a small error with `symmetry: SO(3) within 0.1`"

REASONS: dict[type[Op], str] = {
    sh.Analyse: "a rotation keeps each degree to itself, so dropping degrees commutes with it",
    sh.MixDegrees: "a rotation mixes only the orders of one degree, and these share a matrix",
    sh.SphereMean: "an integral over the sphere doesn't change when the signal turns",
}


def _approximation(value: Value, spectra: dict[Value, Spectrum]) -> tuple[str, str] | None:
    """Why no sampling makes this value exact, and a fix."""
    if aggregator(value) in ("max", "min"):
        if spectra[value.args[0]].constant:
            return None
        reason = "sees only the sample points, and a rotation moves the peak between them"
        return reason, f"pool with mean or std, or {_TOLERATE}"
    if value.place != "node" or isinstance(value.op, ops.Input):
        return None
    if polynomial_degree(value, spectra) is not None:
        return None
    x = operand(value)
    return (
        "is no polynomial, so its result has degrees without end, and no sampling holds them all",
        f"use a product such as {x} * {x}, apply it after `pool`, or {_TOLERATE}",
    )


def _ignores_area(value: Value) -> bool:
    """Whether it reads many sample points as if they lay evenly, which they don't."""
    reads_many = value.op.reads not in (Reads.ROW, Reads.LINKED_ROW)
    return reads_many and not value.op.equivariant and aggregator(value) not in ("max", "min")


def prove_sphere(
    program: Program, spectra: dict[Value, Spectrum], claim: Claim | None
) -> Iterator[Finding]:
    for value in program.values:
        if is_ordered(value):
            reason = "depends on the order of the sample points, which the compiler chooses"
            advice = "pool with mean, sum or std, and pass any coordinates as an input"
            if claim is None:
                span = value.origin.span if value.origin else None
                raise Refusal(f"on a sphere this {reason}", advice, span=span)
            yield Break(claim, value, reason, advice)
        elif claim and _ignores_area(value):
            reason = "counts every sample point alike, and they crowd at the poles"
            yield Break(claim, value, reason, "pool with mean, sum or std, which weigh by area")
        elif claim and (fault := _approximation(value, spectra)):
            if claim.tolerance is None:
                yield Break(claim, value, *fault)
            else:
                text = f"a relative error within {claim.tolerance:g}, which `verify` measures"
                yield Condition(claim, text, approximate=True)
