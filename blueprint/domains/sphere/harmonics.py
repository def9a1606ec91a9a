"""The sphere's operations, between samples and coefficients, and rewrites that stay in the latter.

Coefficients are a value per sample that only these operations read.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from blueprint.ir import ops
from blueprint.ir.graph import Op, Tensor, Type, Value
from blueprint.ir.rewrite import Context, Rule
from blueprint.ir.traits import Reads


@dataclass(frozen=True)
class GivenSampling(ops.MakesNodes):
    """(the first input): the caller's sampling."""

    parameter: str
    axes: int
    bandwidth: int
    rows: str | None


@dataclass(frozen=True)
class Sampling(ops.MakesNodes):
    """(the caller's sampling): a scale's working one. `Sphere.finish` chooses its size."""

    bandwidth: int
    nlat: int = 0
    nlon: int = 0


class ByArea(Op):
    """It reads a whole signal, weighed by area, and so commutes with every rotation."""

    reads = Reads.SAMPLE
    equivariant = True


@dataclass(frozen=True)
class Analyse(ByArea):
    """(signal, its nodes, the samples). A bandwidth of None keeps every degree of a polynomial,
    and `if_rough` degrees of anything else."""

    bandwidth: int | None
    if_rough: int = 0

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[2], args[0].width)


class Synthesise(ByArea):
    """(coefficients, nodes)"""

    affine = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[1], args[0].width)


@dataclass(frozen=True)
class MixDegrees(ByArea):
    """(coefficients, submodule)"""

    outputs: int
    bandwidth: int
    calls = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[0].site, self.outputs)


@dataclass(frozen=True)
class Resize(ByArea):
    bandwidth: int


class ConstantTerm(ByArea):
    pass


class SphereMean(ByArea):
    """(signal, its nodes, the samples)"""

    sums = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[2], args[0].width)


@dataclass(frozen=True)
class AreaBatchNorm(ByArea):
    """(signal, submodule, nodes). Unless it `stays`, it may move to the coefficients."""

    stays: bool = False
    affine = stochastic = calls = True


class AreaLayerNorm(ByArea):
    """(signal, submodule, its sample's mean and variance, nodes)"""

    affine = calls = True


@dataclass(frozen=True)
class NormaliseCoefficients(ByArea):
    """(coefficients, the submodule of an `AreaBatchNorm`)"""

    bandwidth: int
    stochastic = True


def bandwidth_of(x: Value) -> int:
    """Of a sampling, or of coefficients."""
    kinds = GivenSampling | Sampling | Analyse | MixDegrees | Resize | NormaliseCoefficients
    assert isinstance(x.op, kinds) and x.op.bandwidth is not None
    return x.op.bandwidth


def analyse(x: Value, samples: Value, bandwidth: int | None, if_rough: int = 0) -> Value:
    assert x.site is not None
    return Analyse(bandwidth, if_rough)(x, x.site, samples)


def synthesise(coefficients: Value, nodes: Value) -> Value:
    return Synthesise()(coefficients, nodes)


def area_mean(x: Value, samples: Value) -> Value:
    assert x.site is not None
    return SphereMean()(x, x.site, samples)


def _coefficients_of(signal: Value) -> Value | None:
    return signal.args[0] if isinstance(signal.op, Synthesise) else None


def _skip_samples(value: Value, context: Context) -> Value | None:
    if not isinstance(value.op, Analyse) or not (coefficients := _coefficients_of(value.args[0])):
        return None
    if bandwidth_of(coefficients) == bandwidth_of(value):
        return coefficients
    return Resize(bandwidth_of(value))(coefficients)


def _read_mean(value: Value, context: Context) -> Value | None:
    if isinstance(value.op, SphereMean) and (coefficients := _coefficients_of(value.args[0])):
        return ConstantTerm()(coefficients)
    return None


def _normalise_first(value: Value, context: Context) -> Value | None:
    if value.op != AreaBatchNorm():
        return None
    signal, module, nodes = value.args
    coefficients = _coefficients_of(signal)
    if coefficients is None or context.is_shared(signal):
        return None
    return synthesise(
        NormaliseCoefficients(bandwidth_of(coefficients))(coefficients, module), nodes
    )


RULES = (
    Rule(
        "normalise harmonics", "batch_norm(synthesise(c)) = synthesise(a c + b)", _normalise_first
    ),
    Rule("stay in harmonics", "analyse(synthesise(c)) = c", _skip_samples),
    Rule("mean from harmonics", "mean(synthesise(c)) = c[degree 0]", _read_mean),
)
