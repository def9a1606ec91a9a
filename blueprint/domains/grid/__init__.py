"""Grids of one to three axes: signals, images and volumes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from blueprint.domains.base import Domain, Sizes
from blueprint.domains.grid import operations as g
from blueprint.domains.grid.blocks import COARSENINGS
from blueprint.domains.grid.calls import grid_call
from blueprint.domains.grid.functions import BUILTINS, FUNCTIONS, NEIGHBORHOODS
from blueprint.domains.grid.layout import GridLayout
from blueprint.domains.grid.proof import prove_grid, reason_for
from blueprint.domains.grid.reach import grid_sizes, strides
from blueprint.domains.grid.rules import RULES
from blueprint.domains.grid.shape import GridShape
from blueprint.domains.grid.symmetries import GENERATORS, WALLPAPERS, motions_of
from blueprint.domains.layout import Layout, argument, has_channel_axis, required_node_input
from blueprint.frontend.diagnostics import Refusal, suggest
from blueprint.ir.declarations import Claim, Field
from blueprint.ir.graph import Value
from blueprint.ir.program import Program
from blueprint.ir.rewrite import remapped, substitute
from blueprint.library.table import Count, Word
from blueprint.proofs.findings import Finding

_BOUNDARIES = ("zeros", "periodic")


class Grid(Domain):
    name = "grid"
    claim_forms = ("translation", "translation(n)", *GENERATORS, *WALLPAPERS)
    kinds = ("scalar", "category")
    default_neighbors = "window(3)"
    builtins = BUILTINS
    neighborhoods = NEIGHBORHOODS
    coarsenings = COARSENINGS
    functions = FUNCTIONS
    rules = RULES

    def __init__(self, d: Count, boundary: Word = "zeros") -> None:
        if d > 3:
            advice = "give the number of axes, as in grid(2); sizes come with each input"
            raise Refusal(f"a grid has 1, 2 or 3 axes, not {d}", advice)
        if boundary not in _BOUNDARIES:
            spelling = {"circular": "periodic", "wrap": "periodic"}.get(boundary, boundary)
            advice = suggest(spelling, _BOUNDARIES, "it is zeros or periodic")
            raise Refusal(f"unknown boundary `{boundary}`", advice, "name")
        self.axes, self.periodic = d, boundary == "periodic"

    def __str__(self) -> str:
        return f"grid({self.axes}, boundary={_BOUNDARIES[self.periodic]})"

    def accept(self, claim: Claim) -> Sequence[Claim]:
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

    @cached_property
    def shape(self) -> GridShape:
        return GridShape(self.axes, self.periodic, motions_of(self.claims, self.axes))

    def enter(self, inputs: Sequence[Field]) -> Layout:
        first = required_node_input(inputs)
        channels = self.declared_type(first).width if has_channel_axis(first) else 0
        cells = g.Cells(first.name, self.axes, self.periodic, channels)(argument(first.name))
        return GridLayout(cells, first.name)

    def prove_own(self, program: Program) -> Iterable[Finding]:
        return prove_grid(program, self.shape, [x for x in self.claims if x.name != "permutation"])

    def as_call(self, value: Value, at_any_cost: bool) -> Value | None:
        return grid_call(value, self.shape, at_any_cost)

    def check_output(self, field: Field, x: Value) -> None:
        if x.rep.has_components:
            raise Refusal(
                f"`{field.name}` is {x.tensor}, with a value for each group element",
                f"make it scalar with group_pool({field.name})",
            )

    def why(self, value: Value) -> str:
        return reason_for(value, self.shape) or super().why(value)

    def sizes(self, program: Program) -> Sizes:
        return grid_sizes(program, self.axes)

    def finish(self, program: Program) -> Program:
        """Sizes are checked on entry, for all levels at once, so that the advice is right."""
        layers: dict[int, str] = {}
        for blocks, stride in strides(program).items():
            assert blocks.origin is not None
            layers.setdefault(stride, program.stages[blocks.origin.stage - 1].title.lower())
        program = super().finish(program)
        cells = next(x for x in program.values if isinstance(x.op, g.Cells))
        assert isinstance(cells.op, g.Cells)
        checked = cells.changed(op=replace(cells.op, blocks=tuple(layers.items())))
        return remapped(program, substitute(program.outputs.values(), {cells: checked}))


DOMAIN = Grid
