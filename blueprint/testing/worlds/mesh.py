"""Meshes: renumbering, with the frames that follow from it; turned frames; and bending."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter

import torch
from torch import Tensor

from blueprint.ir.declarations import Claim, Field
from blueprint.testing.choices import Choices
from blueprint.testing.styles import Style
from blueprint.testing.worlds.base import Case, Element, brief
from blueprint.testing.worlds.graph import Listed
from blueprint.testing.worlds.motions import Motion, draw_motion
from blueprint.testing.worlds.renumbering import Renumbering, draw_orders
from blueprint.testing.worlds.sample import Sample
from blueprint.testing.worlds.shapes import SPACING, Shape
from blueprint.testing.worlds.surfaces import Surface, draw_surface
from blueprint.testing.worlds.types import join_bundle, split_bundle
from blueprint.testing.worlds.values import scaled

Fan = dict[int, tuple[int, float]]  # a vertex's neighbours, each with the next and the angle to it


def _in_turned_frames(x: Tensor, angles: Tensor) -> Tensor:
    """The same tangents, once each frame is turned anticlockwise."""
    angles = angles.view(-1, *[1] * (x.dim() - 2))
    cos, sin, (a, b) = angles.cos(), angles.sin(), x.unbind(-1)
    return torch.stack([cos * a + sin * b, cos * b - sin * a], -1)


def _has_tangents(field: Field) -> bool:
    return field.per == "node" and any(x.kind == "tangent" for x in field.parts or [field])


def _with_turned_frames(field: Field, x: Tensor, angles: Tensor) -> Tensor:
    if field.parts:
        parts = split_bundle(field, x, 3)
        return join_bundle([_with_turned_frames(part, piece, angles) for part, piece in parts], x)
    return _in_turned_frames(x, angles) if field.kind == "tangent" else x


@dataclass(frozen=True)
class Gauge(Element):
    angles: Tensor

    def move(self, field: Field, x: Tensor) -> Tensor:
        if field.kind == "angle":
            return x + self.angles
        return _with_turned_frames(field, x, self.angles) if _has_tangents(field) else x

    def __str__(self) -> str:
        return f"turn the frames by {brief(self.angles)}"


@dataclass(frozen=True)
class Bending(Element):
    pos: Tensor
    how: str
    motion: Motion

    def move(self, field: Field, x: Tensor) -> Tensor:
        return self.motion.move(field, self.pos) if field.name == "pos" else x

    def compare(self, field: Field, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        return before, after

    def __str__(self) -> str:
        return f"{self.how}, then {self.motion}"


@dataclass(frozen=True)
class MeshRenumbering(Renumbering):
    """A frame points to the lowest-numbered neighbour, so it turns when that is another one."""

    turns: Tensor  # NaN where it is not known
    first_corner: int

    def move(self, field: Field, x: Tensor) -> Tensor:
        if field.name == "face":
            x = x.roll(-self.first_corner, 0)
        elif _has_tangents(field):
            x = _with_turned_frames(field, x, self.turns.nan_to_num())
        return super().move(field, x)

    def compare(self, field: Field, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        expected = self.move(field, before)
        if not _has_tangents(field):
            return expected, after
        known = self.turns[self.orders["node"]].isfinite()
        return expected[known], after[known]

    def __str__(self) -> str:
        corners = f", each face from its corner {self.first_corner}" if self.first_corner else ""
        return super().__str__() + corners


def _fans(pos: Tensor, face: Tensor) -> list[Fan]:
    here, right, left = (face.roll(-n, 0).flatten() for n in range(3))
    a, b = pos[right] - pos[here], pos[left] - pos[here]
    angles = torch.atan2(torch.linalg.cross(a, b).norm(dim=1), (a * b).sum(1))
    fans: list[Fan] = [{} for _ in pos]
    for i, j, k, angle in zip(*(x.tolist() for x in (here, right, left, angles)), strict=True):
        fans[i][j] = (k, angle)
    return fans


def _neighbors(fan: Fan) -> set[int]:
    return {*fan, *(following for following, _ in fan.values())}


def _keeping_boundary_frames(order: Tensor, fans: list[Fan]) -> Tensor:
    """Nearly this order. Angles about a boundary vertex are a convention, which this avoids."""
    sorter: TopologicalSorter[int] = TopologicalSorter(dict.fromkeys(order.tolist(), ()))
    for fan in fans:
        if len(around := _neighbors(fan)) > len(fan):
            for other in around - {min(around)}:
                sorter.add(other, min(around))
    return torch.tensor(list(sorter.static_order()))


def _frame_turns(order: Tensor, fans: list[Fan]) -> Tensor:
    """From the old lowest neighbour to the new, with a full fan scaled to a full turn."""
    numbers, turns = order.argsort().tolist(), torch.zeros(len(fans), dtype=torch.float64)
    for vertex, fan in enumerate(fans):
        if not (around := _neighbors(fan)):
            continue
        at, goal, swept = min(around), min(around, key=numbers.__getitem__), 0.0
        if len(around) > len(fan):
            turns[vertex] = 0 if at == goal else math.nan
        else:
            while at != goal:
                at, angle = fan[at]
                swept += angle
            turns[vertex] = 2 * math.pi * swept / sum(angle for _, angle in fan.values())
    return turns


class Meshes(Listed):
    @property
    def has_geometry(self) -> bool:
        return True

    def draws(self, style: Style) -> bool:
        return True

    def _drawn(
        self, choices: Choices, same_size_as: Sample | None = None
    ) -> tuple[Sample, Surface]:
        wanted = self.fixed_count
        surface = draw_surface(choices, wanted, self.bounds.most_nodes)
        unused = max(0, (wanted or 0) - len(surface.pos))
        if self.bounds.strict and not (wanted or self.bounds.most_nodes):
            unused = choices.pick((0, 0, 0, 1))
        count = len(surface.pos) + unused
        shape = None
        if choices.style.ties and choices.flag():
            shape = Shape(choices.normal(count, 3), torch.zeros(count, dtype=torch.long))
        sample = self.filled(choices, (count,), same_size_as, shape)
        order, lone = choices.shuffled(count), choices.normal(unused, 3)
        pos, bent = (torch.cat([x, lone])[order] for x in (surface.pos, surface.bent))
        if choices.style.ties:
            pos, bent = (x * SPACING * choices.stretch for x in (pos, bent))
        elif choices.style.scale != 1:
            pos, bent = scaled(choices, torch.stack([pos, bent]), (2, count))
        surface = Surface(pos, order.argsort()[surface.face], bent, surface.bending)
        structure = {
            self.structure("pos", "position"): pos,
            self.structure("face", "edges", "face"): surface.face,
        }
        return replace(sample, tensors={**sample.tensors, **structure}), surface

    def sample(self, choices: Choices, same_size_as: Sample | None = None) -> Sample:
        return self._drawn(choices, same_size_as)[0]

    def case(self, choices: Choices, claim: Claim) -> Case:
        if claim.name not in ("permutation", "gauge", "isometry"):
            return super().case(choices, claim)
        sample, surface = self._drawn(choices)
        if claim.name == "isometry":
            return sample, Bending(surface.bent, surface.bending, draw_motion(choices, "E", 3))
        if claim.name == "gauge":
            start, turns = 2 * math.pi * choices.uniform(2, *sample.size)
            frames = {
                self.structure("gauge", "angle"): start
                if choices.flag()
                else torch.zeros_like(start)
            }
            return replace(sample, tensors={**sample.tensors, **frames}), Gauge(turns)
        orders, fans = draw_orders(self, choices, sample), _fans(surface.pos, surface.face)
        fields = (*self.signature.inputs, *self.signature.outputs)
        if any(part.kind == "tangent" for field in fields for part in field.parts or [field]):
            orders["node"] = _keeping_boundary_frames(orders["node"], fans)
        turns = _frame_turns(orders["node"], fans)
        return sample, MeshRenumbering(orders, turns, choices.integer(0, 2))
