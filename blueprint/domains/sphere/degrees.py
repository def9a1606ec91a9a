"""The highest spherical harmonic degree in each value, and the sampling that it calls for."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from blueprint import limits
from blueprint.domains.sphere import harmonics as sh
from blueprint.frontend.diagnostics import Refusal
from blueprint.ir import build
from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Value
from blueprint.ir.program import Program
from blueprint.ir.rewrite import transform

MOST_POINTS = 1024  # along an axis of a working sampling
UNCLAIMED_TOLERANCE = 0.1

# In eval mode each is affine in all of its node arguments together.
_AFFINE = {
    *(pw.ADD, pw.SUB, pw.NEG, p.LINEAR, p.CONCAT, p.SLICE, p.REPEAT, p.TILE),
    *(p.SUM_BLOCKS, p.SUM_TILES, p.DROPOUT, p.OUTPUT, sh.AREA_BATCH_NORM, sh.SYNTHESISE),
    *(sh.AREA_LAYER_NORM, p.CALL_LINEAR, p.CALL_BIAS),
}
_SAMPLED = (sh.ANALYSE, sh.SYNTHESISE, sh.AREA_MEAN, p.POOL)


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
    if value.op in _AFFINE or (value.op is pw.WHERE and args[0].constant):
        return max(arg.degree for arg in args)
    if value.op is pw.MUL:
        return args[0].degree + args[1].degree
    if value.op is pw.DIV and args[1].constant:
        return args[0].degree
    power = build.number_of(value.args[1]) if value.op is pw.POW else None
    if power is not None and power >= 0 and power == int(power):
        return args[0].degree * int(power)
    return None


def _bandwidth(analysis: Value, signal: Spectrum) -> int:
    if analysis["bandwidth"] is not None:
        return analysis["bandwidth"]
    return analysis["if_rough"] if signal.rough else signal.degree + 1


def find_spectra(program: Program) -> dict[Value, Spectrum]:
    spectra: dict[Value, Spectrum] = {}
    for value in program.values:
        args = [spectra[arg] for arg in value.args]
        if value.op is sh.ANALYSE:
            highest = _bandwidth(value, args[0]) - 1
            spectrum = Spectrum(highest if args[0].rough else min(highest, args[0].degree))
        elif value.op in (sh.MIX_DEGREES, p.WITHOUT_RESIDUE):
            spectrum = args[0]
        elif value.place != "node" or value.op.makes:
            spectrum = Spectrum()
        elif value.op is p.INPUT or value.op.ordered:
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


def _points_needed(value: Value, spectra: dict[Value, Spectrum], factor: int) -> tuple[int, int]:
    """The rows and columns on which this value, which reads a whole signal, comes out right."""
    signal, own = spectra[value.args[0]], value.args[1]["bandwidth"]
    if value.op is sh.SYNTHESISE:
        return 2 * signal.degree + 1, 2 * signal.degree + 1
    kept = _bandwidth(value, signal) if value.op is sh.ANALYSE else 1
    exact = signal.degree + kept
    if exact > MOST_POINTS and not signal.rough:
        raise Refusal(
            f"this reads a polynomial that is exact only on {exact:,} points an axis, "
            f"and a sphere may have {MOST_POINTS:,}",
            "put a `conv` between the products, which drops the high degrees",
            "limit",
            value.origin.span if value.origin else None,
        )
    if not signal.rough and (value.op is not p.POOL or signal.constant):
        return exact, exact
    if value.op is p.POOL:
        factor *= 2  # a missed peak costs several times the error of relu
    columns = max((factor - 1) * own + max(own, kept), 2 * kept)
    # Rows span half the angle that columns do.
    return min(max(exact, (columns + 1) // 2), MOST_POINTS), min(max(exact, columns), MOST_POINTS)


def choose_samplings(
    program: Program, spectra: dict[Value, Spectrum], tolerance: float | None
) -> dict[Value, tuple[int, int]]:
    """The rows and columns of each scale."""
    sizes = {x: (2 * x["bandwidth"],) * 2 for x in program.values if x.op is sh.SAMPLING}
    for value in program.values:
        if value.op in _SAMPLED and value.args[1] in sizes:
            rows, columns = _points_needed(value, spectra, oversampling(tolerance))
            nlat, nlon = sizes[value.args[1]]
            sizes[value.args[1]] = max(nlat, rows), max(nlon, columns)
    return sizes


def with_samplings(program: Program, tolerance: float | None) -> Program:
    spectra = find_spectra(program)
    sizes = choose_samplings(program, spectra, tolerance)

    def settle(old: Value, value: Value) -> Value:
        if old in sizes:
            nlat, nlon = sizes[old]
            return replace(value, attrs={**value.attrs, "nlat": nlat, "nlon": nlon})
        if old.op is sh.ANALYSE:
            return replace(value, attrs={"bandwidth": _bandwidth(old, spectra[old.args[0]])})
        return value

    return transform(program, settle)
