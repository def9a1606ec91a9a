"""The sphere's primitives: between samples and coefficients, and rewrites that stay in the latter.

Coefficients are a value per sample that only these primitives read.
"""

from __future__ import annotations

from dataclasses import replace

from blueprint.ir import build
from blueprint.ir.graph import Primitive, Value
from blueprint.ir.rewrite import Rule, Shared

# The caller's sampling, and a scale's working one, whose size is filled in by `Sphere.finish`.
GIVEN_SAMPLING = Primitive(
    "sampling", "sphere_samples({0}, {name!r}, {axes}, {bandwidth}, rows={rows!r})", makes="node"
)
SAMPLING = Primitive("sampling", "{0}.resampled({nlat}, {nlon})", makes="node")

# A bandwidth of None keeps every degree that the argument has.
ANALYSE = Primitive("coefficients", "{1}.analyse({0}, {bandwidth})")
SYNTHESISE = Primitive("signal", "{1}.synthesise({0})")
MIX_DEGREES = Primitive("coefficients", "{1}({0})", calls=True)
RESIZE = Primitive("coefficients", "with_bandwidth({0}, {bandwidth})")
CONSTANT_TERM = Primitive("pooled", "{0}[:, 0, 0, 0]")
AREA_MEAN = Primitive("pooled", "{1}.area_mean({0})", sums=True)
AREA_BATCH_NORM = Primitive(
    "batch_norm", "call_norm({1}, SphereBatchNorm, {0}, {2})", stochastic=True, calls=True
)
# (signal, module, its sample's mean and variance, the nodes)
AREA_LAYER_NORM = Primitive("layer_norm", "{1}({0}, {2}, {3}, {4})", calls=True)
NORMALISE = Primitive("coefficients", "{1}.of_coefficients({0})", stochastic=True)


def sampling(given: Value, bandwidth: int) -> Value:
    return Value(SAMPLING, (given,), attrs={"bandwidth": bandwidth})


def analyse(x: Value, samples: Value, bandwidth: int | None, **attrs: int) -> Value:
    assert x.site is not None
    return Value(ANALYSE, (x, x.site), samples, x.width, attrs={"bandwidth": bandwidth, **attrs})


def synthesise(coefficients: Value, nodes: Value) -> Value:
    return Value(SYNTHESISE, (coefficients, nodes), nodes, coefficients.width)


def area_mean(x: Value, samples: Value) -> Value:
    assert x.site is not None
    return Value(AREA_MEAN, (x, x.site), samples, x.width)


def _skip_samples(value: Value, shared: Shared) -> Value | None:
    if value.op is not ANALYSE or value.args[0].op is not SYNTHESISE:
        return None
    coefficients = value.args[0].args[0]
    if coefficients["bandwidth"] == value["bandwidth"]:
        return coefficients
    return replace(value, op=RESIZE, args=(coefficients,))


def _read_mean(value: Value, shared: Shared) -> Value | None:
    if value.op is AREA_MEAN and value.args[0].op is SYNTHESISE:
        return replace(value, op=CONSTANT_TERM, args=value.args[0].args[:1])
    return None


def _normalise_first(value: Value, shared: Shared) -> Value | None:
    if value.op is not AREA_BATCH_NORM or value.args[0].op is not SYNTHESISE:
        return None
    if "is_called" in value.attrs:
        return None
    signal, module, nodes = value.args
    coefficients = signal.args[0]
    normalised = build.like(coefficients, NORMALISE, module, bandwidth=coefficients["bandwidth"])
    return None if shared(signal) else synthesise(normalised, nodes)


RULES = (
    Rule(
        "normalise harmonics", "batch_norm(synthesise(c)) = synthesise(a c + b)", _normalise_first
    ),
    Rule("stay in harmonics", "analyse(synthesise(c)) = c", _skip_samples),
    Rule("mean from harmonics", "mean(synthesise(c)) = c[degree 0]", _read_mean),
)
