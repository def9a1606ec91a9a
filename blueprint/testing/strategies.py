"""Hypothesis strategies. An input is a dict of keyword arguments, in float64."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from hypothesis import strategies as st
from torch import Tensor

from blueprint.checker.signature import Overrides
from blueprint.frontend.spec import SpecLike
from blueprint.testing.calling import as_declared
from blueprint.testing.choices import Choices
from blueprint.testing.search import source_from
from blueprint.testing.setting import Size, accepted, read_loosely, real_inputs, world_for
from blueprint.testing.trials import relative_error
from blueprint.testing.worlds.base import Element, World
from blueprint.testing.worlds.batches import Batch
from blueprint.testing.worlds.motions import draw_rotation
from blueprint.testing.worlds.sample import Sample

T = TypeVar("T")
Arguments = dict[str, Any]


def _strategy(make: Callable[[Choices], T], world: World | None = None) -> st.SearchStrategy[T]:
    positive = real_inputs(world.signature, edges_only=True) if world else ()

    @st.composite
    def drawn(draw: st.DrawFn) -> T:
        return make(Choices(source_from(draw), positive=positive))

    return drawn()


def inputs(
    spec: SpecLike,
    params: Overrides = None,
    *,
    size: Size = None,
    samples: int = 1,
    padded: bool = False,
) -> st.SearchStrategy[Arguments]:
    """Batches for a spec's model, as `example_inputs` gives them."""
    signature, report = read_loosely(spec, params)
    world = world_for(signature, report, size, strict=True)

    def make(choices: Choices) -> Arguments:
        return accepted(signature, report, world.batch(choices, samples, padded).arguments)

    return _strategy(make, world)


def _plain(domain: str, channels: int, **options: Any) -> st.SearchStrategy[Arguments]:
    fields = {"inputs": {"x": f"scalar({channels})"}, "outputs": {"h": "scalar"}}
    return inputs({"domain": domain, "symmetry": "none", **fields}, **options)


def graphs(channels: int = 3, **options: Any) -> st.SearchStrategy[Arguments]:
    """`x` and `edge_index`, with loops, repeated edges and lone nodes. Options as in `inputs`."""
    return _plain("graph", channels, **options)


def sets(channels: int = 3, **options: Any) -> st.SearchStrategy[Arguments]:
    """`x` of shape [batch, nodes, channels], and a `mask` if `padded`."""
    return _plain("set", channels, **options)


def sequences(channels: int = 3, **options: Any) -> st.SearchStrategy[Arguments]:
    """`x` of shape [batch, steps, channels], and a `mask` if `padded`."""
    return _plain("sequence", channels, **options)


def images(channels: int = 3, axes: int = 2, **options: Any) -> st.SearchStrategy[Arguments]:
    """`x` of shape [batch, channels, *size]."""
    return _plain(f"grid({axes}, boundary=periodic)", channels, **options)


def spherical_signals(
    channels: int = 3, bandwidth: int = 6, **options: Any
) -> st.SearchStrategy[Arguments]:
    """`x` of shape [batch, channels, nlat, nlon], with degrees below `bandwidth`."""
    return _plain(f"sphere(bandwidth={bandwidth})", channels, **options)


def meshes(channels: int = 3, **options: Any) -> st.SearchStrategy[Arguments]:
    """`x`, `pos` and `face` of oriented surfaces, open and closed."""
    return _plain("mesh", channels, **options)


def rotations(dimension: int = 3) -> st.SearchStrategy[Tensor]:
    """Matrices of SO(n)."""

    def make(choices: Choices) -> Tensor:
        choices.reseed()
        return draw_rotation(choices, dimension)

    return _strategy(make)


@dataclass(frozen=True, repr=False)
class GroupElement:
    """An element of a claimed group, with an input before and after it has acted."""

    symmetry: str
    inputs: Arguments
    transformed: Arguments
    action: Element
    _world: World
    _sample: Sample
    _batches: tuple[Batch, Batch]

    def error(self, before: Any, after: Any) -> float:
        """The relative error in the claim, from a model's outputs on the two inputs."""
        first, second = self._batches
        fields, case = self._world.signature.outputs, (self._sample, self.action)
        outputs = zip(fields, as_declared(before, fields), as_declared(after, fields), strict=True)
        return max(
            relative_error(*self._world.compare(case, f, first.read(f, x), second.read(f, y)))
            for f, x, y in outputs
        )

    def __repr__(self) -> str:
        return f"{self.symmetry}: {self.action}, on {self.inputs}"


def group_elements(
    spec: SpecLike, params: Overrides = None, *, size: Size = None, radius: float | None = None
) -> st.SearchStrategy[GroupElement]:
    """Elements of the groups that a spec claims, each with an input for it to act on."""
    signature, report = read_loosely(spec, params)
    if not signature.domain.claims:
        raise ValueError("the spec claims no symmetry, so it has no group elements")
    world = world_for(signature, report, size, radius, strict=True)

    def make(choices: Choices) -> GroupElement:
        claim = choices.pick(signature.domain.claims)
        sample, element = world.case(choices, claim)
        batches = world.collate([sample]), element.batch(world, sample)
        before, after = (accepted(signature, report, batch.arguments) for batch in batches)
        return GroupElement(str(claim), before, after, element, world, sample, batches)

    return _strategy(make, world)
