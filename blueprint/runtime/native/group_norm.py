"""A group norm, with its gain and shift, in C."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from blueprint.runtime.core.groups import widened
from blueprint.runtime.core.layer_calls import is_unhooked
from blueprint.runtime.core.modules import ScaleAndShift
from blueprint.runtime.core.nodes import EqualSamples, Nodes
from blueprint.runtime.fused.kernel import SampleKernel
from blueprint.runtime.fused.tensors import dense_rows, materialised
from blueprint.runtime.native.loops import CLoops


class GroupNormKernel(SampleKernel):
    """`in_planes`, it takes and gives images with their channels first, and not rows."""

    def __init__(
        self, width: int, groups: int, eps: float, source: str, in_planes: bool = False
    ) -> None:
        self.groups, self.eps, self.in_planes = groups, eps, in_planes
        head = f"#define WIDTH {width}L\n#define GROUPS {groups}L\n#define EPS {eps!r}\n"
        head += f"#define IN_PLANES {int(in_planes)}\n"
        takes = [("edge", width), ("constant", width), ("constant", width)]
        super().__init__(takes, takes[:1], CLoops(head + source), [("node", 2 * width)], keeps=(1,))

    def standardised(self, nodes: Nodes, x: Tensor) -> Tensor:
        def group_mean(y: Tensor) -> Tensor:
            means = nodes.mean(y).unflatten(-1, (self.groups, -1))
            return means.mean(-1, keepdim=True).expand_as(means).flatten(-2)

        centred = x - nodes.spread(group_mean(x))
        return centred * nodes.spread((group_mean(centred.square()) + self.eps).rsqrt())

    def tables(self, site: Any) -> Sequence[Tensor | None] | None:
        return [None] * 4 if isinstance(site, EqualSamples) else None

    def shapes(self, site: Any, described: Sequence[tuple[Any, ...]]) -> list[tuple[int, ...]]:
        if not self.in_planes:
            return super().shapes(site, described)
        images = (site.size, self.takes[0][1], *site.extent)
        return [images if place == "edge" else (site.size, n) for place, n in described]

    def rows_in_one_piece(self, x: Tensor) -> Tensor:
        return materialised(x).contiguous() if self.in_planes else dense_rows(x)

    def on_rows(self, function: Any, nodes: Any, x: Tensor) -> Tensor:
        if not self.in_planes:
            return function(x)
        planes = x.reshape(nodes.size, self.takes[0][1], nodes.length)
        return function(planes.mT.flatten(0, 1)).reshape(planes.mT.shape).mT.reshape(x.shape)

    def twin(self, nodes: Nodes, x: Tensor, gain: Tensor, shift: Tensor) -> tuple[Tensor]:
        return (self.on_rows(lambda y: self.standardised(nodes, y) * gain + shift, nodes, x),)

    def normalise(self, layer: Any, nodes: Nodes, x: Tensor) -> Tensor:
        if type(layer) is not ScaleAndShift or not is_unhooked(layer):
            return self.on_rows(
                lambda y: layer(self.standardised(nodes, widened(y)).to(y.dtype)), nodes, x
            )
        return self(self.twin, nodes, x, layer.weight, layer.bias)[0]
