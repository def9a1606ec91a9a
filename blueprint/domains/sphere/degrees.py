"""The highest spherical harmonic degree in each value, and the sampling that it calls for."""

from __future__ import annotations

import math
from dataclasses import dataclass

from blueprint import limits
from blueprint.domains.sphere import harmonics as sh
from blueprint.frontend.diagnostics import Refusal
from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Value
from blueprint.ir.ops.constants import number_of
from blueprint.ir.patterns import aggregator, partition_of
from blueprint.ir.program import Program
from blueprint.ir.rewrite import transform
from blueprint.proofs.order import is_ordered

MOST_POINTS = 1024  # along an axis of a working sampling
UNCLAIMED_TOLERANCE = 0.1


@dataclass(frozen=True)
class Spectrum:
    """A `rough` value is no polynomial: it has degrees past `degree`, without end."""

    degree: int = 0
    rough: bool = False

    @property
    def constant(self) -> bool:
        return self.degree == 0 and not self.rough


def polynomial_degree(value: Value, spectra: dict[Value, Spectrum]) -> int | None:
    """The degree of a node value if it is a polynomial in its arguments, and otherwise None."""
    args = [spectra[arg] for arg in value.args]
    if all(arg.constant for arg in args):
        return 0
    if value.op.affine or (value.op is pw.WHERE and args[0].constant):
        return max(arg.degree for arg in args)
    if value.op is pw.MUL:
        return args[0].degree + args[1].degree
    if value.op is pw.DIV and args[1].constant:
        return args[0].degree
    power = number_of(value.args[1]) if value.op is pw.POW else None
    if power is not None and power >= 0 and power == int(power):
        return args[0].degree * int(power)
    return None


def _bandwidth(analysis: sh.Analyse, signal: Spectrum) -> int:
    if analysis.bandwidth is not None:
        return analysis.bandwidth
    return analysis.if_rough if signal.rough else signal.degree + 1


def find_spectra(program: Program) -> dict[Value, Spectrum]:
    spectra: dict[Value, Spectrum] = {}
    for value in program.values:
        args = [spectra[arg] for arg in value.args]
        if isinstance(value.op, sh.Analyse):
            highest = _bandwidth(value.op, args[0]) - 1
            spectrum = Spectrum(highest if args[0].rough else min(highest, args[0].degree))
        elif isinstance(value.op, sh.MixDegrees | ops.WithoutResidue):
            spectrum = args[0]
        elif value.place != "node":
            spectrum = Spectrum()
        elif isinstance(value.op, ops.Input) or is_ordered(value):
            spectrum = Spectrum(rough=True)
        elif (degree := polynomial_degree(value, spectra)) is None:
            spectrum = Spectrum(max(arg.degree for arg in args), rough=True)
        else:
            spectrum = Spectrum(min(degree, limits.INTEGER), any(arg.rough for arg in args))
        spectra[value] = spectrum
    return spectra


def oversampling(tolerance: float | None) -> int:
    """Columns for each degree. The error of relu falls about as the square of this."""
    return min(max(math.ceil(math.sqrt(2.5 / (tolerance or UNCLAIMED_TOLERANCE))), 3), 16)


def _sampling_read(value: Value) -> Value | None:
    """The sampling, if the value reads or makes a whole signal on it."""
    if isinstance(value.op, sh.Analyse | sh.Synthesise | sh.SphereMean):
        return value.args[1]
    return partition_of(value) if aggregator(value) else None


def _points_needed(
    value: Value, own: int, spectra: dict[Value, Spectrum], factor: int
) -> tuple[int, int]:
    """The rows and columns on which this value, which reads a whole signal, comes out right.

    `own` is the bandwidth of its scale.
    """
    signal = spectra[value.args[0]]
    if isinstance(value.op, sh.Synthesise):
        return 2 * signal.degree + 1, 2 * signal.degree + 1
    kept = _bandwidth(value.op, signal) if isinstance(value.op, sh.Analyse) else 1
    exact = signal.degree + kept
    if exact > MOST_POINTS and not signal.rough:
        raise Refusal(
            f"this reads a polynomial that is exact only on {exact:,} points an axis, "
            f"and a sphere may have {MOST_POINTS:,}",
            "put a `conv` between the products, which drops the high degrees",
            "limit",
            value.origin.span if value.origin else None,
        )
    if not signal.rough and (not aggregator(value) or signal.constant):
        return exact, exact
    if aggregator(value):
        factor *= 2  # a missed peak costs several times the error of relu
    columns = max((factor - 1) * own + max(own, kept), 2 * kept)
    # Rows span half the angle that columns do.
    return min(max(exact, (columns + 1) // 2), MOST_POINTS), min(max(exact, columns), MOST_POINTS)


def choose_samplings(
    program: Program, spectra: dict[Value, Spectrum], tolerance: float | None
) -> dict[Value, tuple[int, int]]:
    """The rows and columns of each scale."""
    samplings = (x for x in program.values if isinstance(x.op, sh.Sampling))
    sizes = {x: (2 * sh.bandwidth_of(x),) * 2 for x in samplings}
    for value in program.values:
        if (nodes := _sampling_read(value)) and nodes in sizes:
            factor = oversampling(tolerance)
            rows, columns = _points_needed(value, sh.bandwidth_of(nodes), spectra, factor)
            nlat, nlon = sizes[nodes]
            sizes[nodes] = max(nlat, rows), max(nlon, columns)
    return sizes


def with_samplings(program: Program, tolerance: float | None) -> Program:
    spectra = find_spectra(program)
    sizes = choose_samplings(program, spectra, tolerance)

    def settle(old: Value, value: Value) -> Value:
        if old in sizes:
            return value.changed(op=sh.Sampling(sh.bandwidth_of(old), *sizes[old]))
        if isinstance(old.op, sh.Analyse):
            return value.changed(op=sh.Analyse(_bandwidth(old.op, spectra[old.args[0]])))
        return value

    return transform(program, settle)
