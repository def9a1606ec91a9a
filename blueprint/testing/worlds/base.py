"""What `verify` needs to know of a domain."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from blueprint.checker.signature import Signature
from blueprint.ir.declarations import Claim, Field
from blueprint.testing.choices import Choices
from blueprint.testing.styles import Style
from blueprint.testing.worlds.shapes import Shape, draw_shape
from blueprint.testing.worlds.values import GEOMETRIC, IN_SPACE, large_cloud, scaled, tied


@dataclass(frozen=True)
class Bounds:
    """Which inputs a model is meant to take."""

    size: tuple[int, ...] | None = None  # of the node axes, where the caller fixes them
    nodes: int | None = None
    most_nodes: int | None = None
    multiple: int = 1
    radius: int | None = None
    # Blueprint's own modules promise more than others: batches in any order, NaN as padding.
    strict: bool = False
    large: bool = False  # whether some samples have enough nodes to pass a cap on neighbours


@dataclass(frozen=True)
class Sample:
    """One graph, image or the like. Its tensors have no batch axis, and node axes come first."""

    size: tuple[int, ...]
    tensors: Mapping[Field, Tensor]

    def __getitem__(self, name: str) -> Tensor:
        return next(x for field, x in self.tensors.items() if field.name == name)


@dataclass(frozen=True)
class Batch:
    """A model's arguments, and how to find one sample's part of an output."""

    arguments: dict[str, Any]
    read: Callable[[Field, Tensor], Tensor]  # raises `BadOutput`


class BadOutput(ValueError):
    """What a model returned is not what its spec declares."""


class Element:
    """A change to a sample that the model should not notice: mostly, an element of a group."""

    rounds: ClassVar[bool] = True  # if not, it only moves numbers about, so exact ties stay exact

    def move(self, field: Field, x: Tensor) -> Tensor:
        """Applies this change to an input or output."""
        return x

    def act(self, sample: Sample) -> Sample:
        return replace(sample, tensors={f: self.move(f, x) for f, x in sample.tensors.items()})

    def batch(self, world: World, sample: Sample) -> Batch:
        return world.collate([self.act(sample)])

    def companions(self, sample: Sample) -> Sequence[Sample]:
        """The new data that it brings in. A model that can't take these alone is not at fault."""
        return ()

    def compare(self, field: Field, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        """The two tensors that must be equal, from the outputs before and after the change."""
        return self.move(field, before), after

    def tolerates(self, field: Field, after: Tensor) -> bool:
        """Whether a hidden value that does not follow the change may still be sound."""
        return False


Case = tuple[Sample, Element]


class World:
    pads: ClassVar[bool] = False
    reorders_channels: ClassVar[bool] = False  # inside a sound model, as in a group CNN
    batch_argument: ClassVar[str | None] = None  # what a model needs to tell samples apart

    def __init__(self, signature: Signature, bounds: Bounds) -> None:
        self.signature, self.bounds = signature, bounds
        self.dimension = signature.domain.dimension

    @classmethod
    def sites(cls, signature: Signature) -> set[str]:
        """The sites, such as nodes or edges, that an input or output may have a row for."""
        return {"node", "sample"}

    @classmethod
    def node_axes(cls, signature: Signature) -> int:
        return 1

    @property
    def has_geometry(self) -> bool:
        return any(field.kind in GEOMETRIC for field in self.signature.inputs)

    def draws(self, style: Style) -> bool:
        """Whether the domain has such examples."""
        return not (style.ties or style.nodes)

    def sample(self, choices: Choices, same_size_as: Sample | None = None) -> Sample:
        """Draws a valid input. Given `same_size_as`, it stacks with that one without padding."""
        raise NotImplementedError

    def case(self, choices: Choices, claim: Claim) -> Case:
        """An input, and an element of the claim's group."""
        raise NotImplementedError

    def second_opinions(self, check: str) -> Iterator[World]:
        """If a model broke this check only through a guess of ours, it holds in one of these."""
        return iter(())

    def caveat(self, check: str) -> str:
        """What a user should know if this check is violated."""
        return ""

    def collate(self, samples: Sequence[Sample], focus: int = 0) -> Batch:
        """Joins the samples into a batch, which can pick out the outputs of `samples[focus]`."""
        raise NotImplementedError

    def disordered(self, choices: Choices, samples: Sequence[Sample], focus: int) -> Batch:
        """As `collate`, in as awkward a form as the model must accept."""
        return self.collate(samples, focus)

    def padded(self, choices: Choices, samples: Sequence[Sample], focus: int) -> Batch:
        """As `collate`, with padding if the domain has any."""
        return self.collate(samples, focus)

    def batch(self, choices: Choices, samples: int, padded: bool) -> Batch:
        drawn = [self.sample(choices)]
        drawn += [
            self.sample(choices, None if padded and self.pads else drawn[0])
            for _ in range(samples - 1)
        ]
        return self.padded(choices, drawn, 0) if padded else self.collate(drawn)

    def readings(self, x: Tensor, sample: Sample) -> Iterator[tuple[str, Tensor]]:
        """The sites that a hidden tensor of a lone sample may be on, each with its rows."""
        raise NotImplementedError

    @property
    def fixed_count(self) -> int | None:
        return self.bounds.size[0] if self.bounds.size else self.bounds.nodes

    def shape(self, choices: Choices, nodes: int | None) -> Shape | None:
        """Where ties are wanted, most samples are symmetric shapes."""
        if choices.style.ties and choices.pick((True, True, True, False)):
            return draw_shape(choices, self.dimension, nodes, self.bounds.most_nodes)
        return None

    def node_count(self, choices: Choices) -> int:
        if self.fixed_count:
            return self.fixed_count
        if choices.style.nodes:
            return min(choices.style.nodes, self.bounds.most_nodes or choices.style.nodes)
        # Some samples are large, so that `knn` and the like have nodes to leave out.
        ranges = [(1, 4), (1, 10), (1, 10), (1, 40)]
        if self.bounds.large:
            ranges.append((34, 140))
        ends = (min(n, self.bounds.most_nodes or n) for n in choices.pick(ranges))
        return choices.integer(*ends)

    def channel_axes(self, field: Field) -> tuple[int, ...]:
        if field.kind in ("category", "cluster"):
            return ()
        counted = () if field.count is None else (field.count,)
        components = {"tangent": (2,)} | dict.fromkeys(IN_SPACE, (self.dimension,))
        return (*counted, *components.get(field.kind, ()))

    def values(self, choices: Choices, field: Field, rows: Sequence[int], spread: float) -> Tensor:
        if field.kind in ("category", "cluster"):
            return choices.below(field.count or rows[0] // 2 + 1, *rows)
        x = choices.normal(*rows, *self.channel_axes(field))
        if field.kind != "position":
            return x.abs() / 2 + 0.1 if field.name in choices.positive else x
        is_large = choices.style.nodes and field.per == "node"
        return large_cloud(choices, x) if is_large else x * spread

    def features(
        self, choices: Choices, rows: Mapping[str, Sequence[int]], shape: Shape | None = None
    ) -> dict[Field, Tensor]:
        """Values for the declared inputs. `rows` gives the leading axes at each site."""
        # A model's cutoff is unknown, so points are drawn close together and far apart.
        spread = choices.pick((1.0, 0.3, 3.0, 0.05))
        choices.reseed()
        rows, tensors = {"sample": (), **rows}, {}
        for field in (field for field in self.signature.inputs if field.kind != "edges"):
            x = self.values(choices, field, rows[field.per], spread)
            if choices.style.ties:
                x = tied(choices, field, x, rows[field.per], shape)
            elif choices.style.scale != 1 and x.is_floating_point():
                x = scaled(choices, x, rows[field.per])
            tensors[field] = x.abs() if field.name in choices.positive else x
        return tensors

    def require_shape(self, field: Field, x: Tensor, rows: Sequence[int]) -> Tensor:
        is_hidden = field.kind == "hidden"  # inside a model, so with any channels
        shape = (*rows, *(x.shape[len(rows) :] if is_hidden else self.channel_axes(field)))
        if x.shape != shape:
            raise BadOutput(
                f"the output `{field.name}` is declared {field}, so it should have shape "
                f"{list(shape)}, but it has {list(x.shape)}"
            )
        return x


def with_reals(arguments: Mapping[str, Any], change: Callable[[Tensor], Tensor]) -> dict[str, Any]:
    """The arguments, with each tensor of real numbers changed."""
    return {
        name: change(x) if isinstance(x, Tensor) and x.is_floating_point() else x
        for name, x in arguments.items()
    }


def stacked(samples: Sequence[Sample]) -> dict[Field, Tensor]:
    return {f: torch.stack([x.tensors[f] for x in samples]) for f in samples[0].tensors}


def brief(x: Tensor) -> str:
    """A small tensor on one line."""
    if x.dim() == 0:
        return f"{x.item():.4g}" if x.is_floating_point() else str(x.item())
    shown = [brief(row) for row in x[:12]]
    if len(x) > 12:
        shown.append("...")
    return f"[{', '.join(shown)}]"
