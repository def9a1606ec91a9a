"""A grid's learned layers. Each is the general one that commutes with the claimed finite group."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from blueprint.domains.grid import operations as g
from blueprint.domains.grid.functions import MOST_WINDOW_CELLS, check_size, grid_of, window_of
from blueprint.frontend.diagnostics import Refusal
from blueprint.frontend.syntax.tree import Expr
from blueprint.groups.representations import SCALAR
from blueprint.groups.windows import window_action
from blueprint.ir import build, ops
from blueprint.ir.declarations import OWN, Init, Module, Named
from blueprint.ir.graph import Tensor, Value
from blueprint.ir.ops.base import numeric
from blueprint.ir.ops.constants import module_of
from blueprint.library import learned
from blueprint.library.channels import require_divisible
from blueprint.library.shared_weights import SharedMap, between_parts, on_plain_channels
from blueprint.library.table import Call, Count, Flag, Size, Table

CONVOLUTIONS = Table()
REFINEMENTS = Table()

# From a value, the wanted type, its submodule and whether a group shares that, to the result.
Apply = Callable[[Value, Tensor, Value, bool], Value]


@dataclass(frozen=True)
class _Layer:
    """A matrix for each cell of a cube. `plain` and `shared` name the classes that hold them."""

    plain: str
    shared: str
    size: int
    init: Init | None
    groups: int = 1
    more_arguments: tuple[object, ...] = ()
    settings: tuple[tuple[str, object], ...] = ()

    def _plain(self, call: Call, x: Value, n: int, bias: bool, apply: Apply) -> Value:
        require_divisible(x.width, self.groups, "groups")
        require_divisible(n, self.groups, "groups")
        size = n * x.width // self.groups * self.size ** grid_of(call).axes + (n if bias else 0)
        arguments = (x.width, n, self.size, *self.more_arguments)
        keywords = learned.layer_keywords(self.groups, bias)
        module = Module(self.plain, arguments, size, keywords, self.init, None, bias, self.settings)
        return apply(x, Tensor(None, n), call.module(module), False)

    def _part(self, call: Call, x: Value, wanted: Tensor, bias: bool, apply: Apply) -> Value | None:
        grid, group = grid_of(call), call.domain.finite_group
        if not (grid.moves or call.generators([x.rep, wanted.rep])):
            return on_plain_channels(x, wanted, lambda y, n: self._plain(call, y, n, bias, apply))
        axes = group.action(grid.vector)
        shared = SharedMap(group, x, wanted, window_action(axes, self.size))
        if not shared.count():
            return None
        window = (self.size, Named("VECTOR", axes))
        module = shared.module(
            call, self.shared, bias=bias, init=self.init, groups=self.groups, window=window
        )
        return apply(x, wanted, call.module(module), True)

    def to_type(self, call: Call, x: Value, n: int | Tensor, bias: bool, apply: Apply) -> Value:
        """A count means regular fields, which are scalars if there is no group."""
        group = call.domain.finite_group
        if isinstance(n, int):
            n = Tensor(None, n, group.regular if group else SCALAR)
        if result := between_parts(call, x, n, bias, partial(self._part, apply=apply)):
            return result
        raise Refusal(
            f"no {call.name} of this size from {x.tensor} to {n} keeps the symmetry",
            "make it larger, or go through regular fields",
        )


def _window_layer(call: Call, size: int, init: Expr | None, groups: int, dilation: int) -> _Layer:
    grid = grid_of(call)
    settings: dict[str, object] = {"padding": size // 2 * dilation}
    if dilation > 1:
        settings["dilation"] = dilation
    if set(grid.boundaries) in ({"periodic"}, {"reflect"}):
        settings["padding_mode"] = "circular" if grid.periodic else "reflect"
    start, plain = learned.initialisation(call, init), f"nn.Conv{grid.axes}d"
    return _Layer(plain, "GroupKernel", size, start, groups, settings=tuple(settings.items()))


def _on_cells(call: Call, x: Value) -> Value:
    if numeric(x).place == "edge":
        advice = "in a message, write kernel(h_j, n)"
        raise Refusal(f"{call.name} takes a value on nodes, and this one is per edge", advice)
    x = x if x.place == "node" else build.to_site(x, call.nodes)
    if x.site_name != OWN:
        where = f"this one is per {x.site_name}"
        raise Refusal(f"{call.name} takes a value on the grid's cells, and {where}")
    return x


@CONVOLUTIONS.add("learned")
def kernel(call: Call, x: Value, n: Size, *, init: Expr | None = None) -> Value:
    """A matrix for each offset of the window. n is read as in `conv`."""
    edges = window_of(call, "kernel")
    if x.place == "node":
        advice = "write kernel(h_j, n) as a `message`, or conv(h, n) here"
        raise Refusal("kernel takes a value on edges, and this one is per node", advice)
    assert isinstance(edges.op, g.Window)

    def apply(x: Value, wanted: Tensor, module: Value, is_shared: bool) -> Value:
        return g.Kernel(wanted.width, wanted.rep, is_shared)(x, edges, module)

    layer = _window_layer(call, edges.op.size, init, 1, 1)
    return layer.to_type(call, build.to_site(numeric(x), edges), n, False, apply)


@CONVOLUTIONS.add("learned")
def conv(
    call: Call,
    x: Value,
    n: Size,
    size: Count = 3,
    *,
    bias: Flag = True,
    groups: Count = 1,
    dilation: Count = 1,
    init: Expr | None = None,
) -> Value:
    """`nn.Conv1d`, `2d` or `3d`, keeping the size. Under a finite group it gives `regular(n)`.
    With a type for n, it is the general steerable kernel to that type."""
    check_size(call, size)
    learned.warn_of_split_groups(call, x, groups)

    def apply(x: Value, wanted: Tensor, module: Value, is_shared: bool) -> Value:
        assert x.site is not None
        biases = [ops.Weight("bias", wanted.width)(module)] if module_of(module).has_bias else []
        op = g.Conv(wanted.width, wanted.rep, is_shared, size, dilation=dilation, groups=groups)
        return op(x, x.site, module, x.site, *biases)

    layer = _window_layer(call, size, init, groups, dilation)
    return layer.to_type(call, _on_cells(call, x), n, bias, apply)


@CONVOLUTIONS.add("learned")
def spectral(
    call: Call, x: Value, n: Size, modes: Count, *, bias: Flag = False, init: Expr | None = None
) -> Value:
    """On a periodic grid, a matrix for each frequency below `modes` along every axis, as in a
    Fourier neural operator. Higher ones are dropped. n is read as in `conv`."""
    grid, size = grid_of(call), 2 * modes - 1
    if not grid.periodic:
        advice = f"make it grid({grid.axes}, boundary=periodic)"
        raise Refusal("spectral needs a grid that is periodic along every axis", advice)
    if size**grid.axes > MOST_WINDOW_CELLS:
        raise Refusal(f"spectral may keep {MOST_WINDOW_CELLS:,} frequencies", kind="limit")

    def apply(x: Value, wanted: Tensor, module: Value, is_shared: bool) -> Value:
        assert x.site is not None
        return g.Spectral(wanted.width, wanted.rep, is_shared)(x, x.site, module)

    start = learned.initialisation(call, init)
    layer = _Layer("Spectral", "GroupSpectral", size, start, more_arguments=(grid.axes,))
    return layer.to_type(call, _on_cells(call, x), n, bias, apply)


def _membership(call: Call, x: Value) -> Value:
    """Of the finer cells in the blocks that x lies on."""
    if numeric(x).site is not call.nodes or not isinstance(call.nodes.op, g.CoarseCells):
        advice = "it undoes a `pool` with `over: blocks(k)`"
        raise Refusal(f"{call.name} unpools a value on blocks, and this is none", advice)
    blocks = call.nodes.args[0]
    return ops.Membership()(blocks, blocks.args[0], call.nodes)


@REFINEMENTS.add("learned", "kernel")
def transposed_kernel(
    call: Call, x: Value, n: Size, *, bias: Flag = True, init: Expr | None = None
) -> Value:
    """`nn.ConvTranspose1d`, `2d` or `3d`, with the blocks' size and stride. n is read as in
    `conv`."""
    membership = _membership(call, x)
    k, axes = g.side_of(membership.args[0]), grid_of(call).axes
    if k**axes > MOST_WINDOW_CELLS:
        raise Refusal(f"a kernel may have {MOST_WINDOW_CELLS:,} cells", kind="limit")

    def apply(x: Value, wanted: Tensor, module: Value, is_shared: bool) -> Value:
        return g.TransposedConv(wanted.width, wanted.rep, is_shared)(x, membership, module)

    start = learned.initialisation(call, init)
    layer = _Layer(f"nn.ConvTranspose{axes}d", "GroupUnpool", k, start, more_arguments=(k,))
    return layer.to_type(call, x, n, bias, apply)


@REFINEMENTS.add("unpool")
def interpolate(call: Call, x: Value) -> Value:
    """Linear along each axis, between the blocks' centres, as `F.interpolate`. A periodic axis
    wraps around."""
    return g.Interpolate()(x, _membership(call, x))
