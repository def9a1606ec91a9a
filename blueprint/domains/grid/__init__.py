"""Grids of one to three axes: signals, images and volumes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from blueprint.domains.base import Domain, Sizes
from blueprint.domains.grid import joined_calls
from blueprint.domains.grid import operations as g
from blueprint.domains.grid.blocks import COARSENINGS, with_sizes_checked
from blueprint.domains.grid.calls import grid_call
from blueprint.domains.grid.convolutions import CONVOLUTIONS, REFINEMENTS
from blueprint.domains.grid.functions import BUILTINS, FUNCTIONS, NEIGHBORHOODS
from blueprint.domains.grid.layout import GridLayout
from blueprint.domains.grid.proof import prove_grid, reason_for
from blueprint.domains.grid.reach import grid_sizes
from blueprint.domains.grid.rules import RULES
from blueprint.domains.grid.shape import GridShape
from blueprint.domains.grid.symmetries import (
    GENERATORS,
    MOST_TURNS,
    WALLPAPERS,
    exact_subgroup,
    is_fine,
    moves_of,
    turns_of,
)
from blueprint.domains.layout import (
    Layout,
    argument,
    component_shape,
    has_channel_axis,
    required_node_input,
)
from blueprint.frontend.diagnostics import Refusal, suggest
from blueprint.groups.actions import only_reorders
from blueprint.groups.finite import FiniteGroup, by_cosets, group_of_motions
from blueprint.groups.representations import SCALAR, Rep
from blueprint.ir.bundles import Bundle
from blueprint.ir.declarations import OWN, Claim, Field
from blueprint.ir.graph import Value
from blueprint.ir.program import Program
from blueprint.library.table import Count, Counts, Table, Words
from blueprint.proofs.findings import Finding

_BOUNDARIES = ("zeros", "periodic", "reflect")
_OTHER_WORDS = {"circular": "periodic", "wrap": "periodic", "mirror": "reflect"}


def _for_each_axis(name: str, given: tuple[object, ...], axes: int) -> None:
    if len(given) not in (0, 1, axes):
        raise Refusal(
            f"`{name}` has {len(given)} entries", f"give one, or {axes}: one for each axis"
        )


def _written(entries: tuple[object, ...]) -> str:
    return str(entries[0]) if len(set(entries)) == 1 else f"({', '.join(map(str, entries))})"


class Grid(Domain):
    name = "grid"
    claim_forms = ("translation", "translation(n)", *GENERATORS, *WALLPAPERS)
    approximate_forms = ("Cn within t", "Dn within t")
    kinds = ("scalar", "category", "pseudoscalar", "vector", "pseudovector", "matrix")
    default_neighbors = "window(3)"
    builtins = BUILTINS
    neighborhoods = NEIGHBORHOODS
    coarsenings = COARSENINGS
    refinements = REFINEMENTS
    functions = Table(CONVOLUTIONS | FUNCTIONS)
    rules = (*RULES, *joined_calls.RULES)

    def __init__(
        self, d: Count, boundary: Words | None = None, *, size: Counts | None = None
    ) -> None:
        if d > 3:
            advice = "give the number of axes, as in grid(2); sizes come with each input"
            raise Refusal(f"a grid has 1, 2 or 3 axes, not {d}", advice)
        boundary, size = boundary or ("zeros",), size or ()
        for word in boundary:
            if word not in _BOUNDARIES:
                spelling = _OTHER_WORDS.get(word, word)
                advice = suggest(spelling, _BOUNDARIES, "it is zeros, periodic or reflect")
                raise Refusal(f"unknown boundary `{word}`", advice, "name")
        _for_each_axis("boundary", boundary, d)
        _for_each_axis("size", size, d)
        self.axes, self.boundaries, self.size = d, (boundary * d)[:d], (size * d)[:d]

    def __str__(self) -> str:
        size = f", size={_written(self.size)}" if self.size else ""
        return f"grid({self.axes}, boundary={_written(self.boundaries)}{size})"

    def check_group_name(self, name: str) -> None:
        super().check_group_name(name)
        if is_fine(name):
            raise Refusal(f"`{name}` is a built-in claim", "choose another name", "name")

    def _accept_fine(self, claim: Claim) -> Sequence[Claim]:
        exact = exact_subgroup(claim.name)
        if self.axes != 2:
            raise Refusal(f"{claim} acts on grid(2), and this is grid({self.axes})")
        if claim.tolerance is None:
            instead = f", or claim {exact}, which is exact" if exact else ""
            raise Refusal(
                f"{claim} can't be exact, as its turns don't map the grid to itself",
                f"write `{claim} within 0.1`{instead}",
            )
        return [claim, Claim(exact, claim.span)] if exact else [claim]

    def accept(self, claim: Claim) -> Sequence[Claim]:
        if is_fine(claim.name) and claim.size is None:
            return self._accept_fine(claim)
        super().accept(claim)
        group = WALLPAPERS.get(claim.name, claim.name)
        if group in GENERATORS and self.axes not in GENERATORS[group]:
            fitting = [name for name, by_axes in GENERATORS.items() if self.axes in by_axes]
            raise Refusal(
                f"{claim} acts on grid({min(GENERATORS[group])}), and this is grid({self.axes})",
                f"its point groups are {', '.join(fitting)}",
            )
        names = ("translation", group) if claim.name in WALLPAPERS else (claim.name,)
        return [replace(claim, name=name) for name in names]

    def check_space(self) -> None:
        turns = math.lcm(*(turns_of(claim.name) for claim in self.own_claims))
        if turns > MOST_TURNS:
            message = f"a point group may have {MOST_TURNS} turns, and this one has {turns}"
            raise Refusal(message, kind="limit")

    @cached_property
    def shape(self) -> GridShape:
        moves = {x: y for own in self.own_claims for x, y in moves_of(own.name, self.axes).items()}
        return GridShape(self.boundaries, self.size, dict(sorted(moves.items())))

    def claimed_group(self) -> FiniteGroup | None:
        moves = self.shape.moves
        if not moves:
            return super().claimed_group()
        motions = {x: move for x, move in moves.items() if only_reorders((move,))}
        exact = group_of_motions(tuple(motions), tuple(motions.values())) if motions else None
        if motions == moves and not self.claimed_generators:
            return exact
        types = (self.shape.vector, *self.declared_types.values())
        group = self.generated_by((*moves, *self.claimed_generators), types)
        return by_cosets(group, exact) if exact else group

    @property
    def dimension(self) -> int:
        return self.axes

    @property
    def bundle(self) -> Bundle:
        return Bundle(has_parity=True)  # without a mirror, no type here has a further sign

    @property
    def pseudoscalar(self) -> Rep:
        return SCALAR.with_flips(self.shape.mirrors)

    def irrep(self, degree: int, is_natural: bool = True) -> Rep:
        assert degree == 1, "no type or function on a grid has another degree"
        return self.shape.vector if is_natural else self.shape.vector.with_flips(self.shape.mirrors)

    @property
    def group_kinds(self) -> tuple[str, ...]:
        return (*self.declared_types, "regular")

    def enter(self, inputs: Sequence[Field]) -> Layout:
        for field in inputs:
            self._refuse_regular(field)
        first = required_node_input(inputs)
        declared = self.declared_type(first)
        channels = component_shape(first, declared)
        if has_channel_axis(first):
            sizes = [x.width * x.rep.size for x in declared.parts]
            channels = (sum(sizes) if first.parts else declared.width, *channels)
        cells = g.Cells(first.name, self.boundaries, channels, self.size)(argument(first.name))
        return GridLayout(cells, first.name)

    def _refuse_regular(self, field: Field) -> None:
        if self.shape.moves and "regular" in (x.kind for x in (field, *field.parts)):
            message = "a point group's regular fields exist only inside a model"
            raise Refusal(message, "declare scalars or vectors", span=field.span)

    def remark_on(self, field: Field) -> str:
        is_suspect = field.kind == "scalar" and field.per == OWN and field.count == self.axes
        if not (is_suspect and self.shape.moves):
            return ""
        return (
            f"the channels of {field.name} are scalars, which the point group leaves as they are. "
            "If they are the components of a velocity or another arrow, declare it `vector`"
        )

    def prove_own(self, program: Program) -> Iterable[Finding]:
        return prove_grid(program, self.shape, self.own_claims)

    def as_call(self, value: Value, at_any_cost: bool) -> Value | None:
        return grid_call(value, self.shape, at_any_cost)

    def check_output(self, field: Field, x: Value) -> None:
        if x.rep.has_components and not x.rep.has_length:
            advice = f"make it scalar with group_pool({field.name})"
            if field.kind not in ("scalar", "regular"):
                advice = f"end with linear({field.name}, {field.type_name})"
            message = f"`{field.name}` is {x.tensor}, with a value for each group element"
            raise Refusal(message, advice)

    def why(self, value: Value) -> str:
        return reason_for(value, self.finite_group) or super().why(value)

    def sizes(self, program: Program) -> Sizes:
        return grid_sizes(program, self.shape)

    def finish(self, program: Program) -> Program:
        return with_sizes_checked(super().finish(program), self.shape)


DOMAIN = Grid
