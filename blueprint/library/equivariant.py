"""The general equivariant linear map between two types.

The solver gives a basis of the maps between one channel's components. Each is applied to x, and an
ordinary matrix mixes the channels of all the results.
"""

from __future__ import annotations

from collections.abc import Sequence

from blueprint import limits
from blueprint.frontend.diagnostics import Refusal
from blueprint.groups.coefficients import componentwise
from blueprint.groups.intertwiners import intertwiners
from blueprint.ir import build, ops
from blueprint.ir.bundles import parts_of
from blueprint.ir.graph import Tensor, Value
from blueprint.library.shared_weights import has_finite_group, require_linear_type
from blueprint.library.table import Call


class Features(ops.Concat):
    """The results of a basis of equivariant maps, for a `linear` to mix."""


def side_by_side(parts: Sequence[Value], groups: int) -> Value:
    """The parts' channels, with each of the contiguous `groups` taking its share of every part."""
    if len(parts) == 1:
        return parts[0]
    features = build.within_limit(Features()(*parts))
    return features if groups == 1 else ops.TransposeBlocks(len(parts), groups)(features)


def _images(call: Call, x: Value, wanted: Tensor) -> list[Value]:
    """x under each map of a basis."""
    if x.rep.size * wanted.rep.size > limits.COMPONENT_PAIRS:
        message = f"a map between types may join {limits.COMPONENT_PAIRS:,} pairs of components"
        raise Refusal(message, "give a count, which only mixes channels", "limit")
    basis = intertwiners((x.rep,), wanted.rep, call.generators([x.rep, wanted.rep]))
    if not basis:
        return []
    if x.rep == wanted.rep and basis == (componentwise([x.rep.size], x.rep.size),):
        return [x]
    weights = "1 weight" if len(basis) == 1 else f"{len(basis)} weights"
    call.note(f"maps {x.tensor.kind} to {wanted.kind}, with {weights} for a channel pair")
    rep = wanted.rep.with_flips(wanted.rep.flips ^ x.rep.flips)
    return [ops.Contract(coefficients, rep)(x) for coefficients in basis]


def equivariant_features(call: Call, x: Value, wanted: Tensor, groups: int) -> Value | None:
    """What a matrix mixes into the wanted type, from all of x's parts. None if none reaches it."""
    require_linear_type(wanted)
    found = [image for part in parts_of(x) for image in _images(call, part, wanted)]
    if groups > 1 and len({image.width for image in found}) > 1:
        raise Refusal(f"`groups` can't share out the parts of {x.tensor}", "map each part alone")
    return side_by_side(found, groups) if found else None


def unreachable(x: Value, wanted: Tensor) -> Refusal:
    advice = "take an invariant with norm or dot, or scale a vector by one"
    if has_finite_group([x.tensor, wanted]):
        advice = "go through regular fields, as in linear(relu(linear(x, regular(8))), ...)"
    if any(part.rep.degree for part in wanted.parts):
        advice = "only `product` and `harmonics` raise a degree"
    return Refusal(f"no linear map from {x.tensor} to {wanted} keeps the symmetry", advice)
