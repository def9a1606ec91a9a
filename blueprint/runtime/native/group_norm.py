"""A group norm, with its gain and shift, in C."""

from typing import Any

from torch import Tensor

from blueprint.runtime.core.groups import widened
from blueprint.runtime.core.layer_calls import is_unhooked
from blueprint.runtime.core.modules import ScaleAndShift
from blueprint.runtime.core.nodes import Nodes
from blueprint.runtime.fused.kernel import SampleKernel
from blueprint.runtime.native.loops import CLoops


class GroupNormKernel(SampleKernel):
    def __init__(self, width: int, groups: int, eps: float, source: str) -> None:
        self.groups, self.eps = groups, eps
        head = f"#define WIDTH {width}L\n#define GROUPS {groups}L\n#define EPS {eps!r}\n"
        takes = [("edge", width), ("constant", width), ("constant", width)]
        super().__init__(
            takes, takes[:1], CLoops(head + source), [("node", width)] * 2, keeps=(1, 2)
        )

    def standardised(self, nodes: Nodes, x: Tensor) -> Tensor:
        def group_mean(y: Tensor) -> Tensor:
            means = nodes.mean(y).unflatten(-1, (self.groups, -1))
            return means.mean(-1, keepdim=True).expand_as(means).flatten(-2)

        centred = x - nodes.spread(group_mean(x))
        return centred * nodes.spread((group_mean(centred.square()) + self.eps).rsqrt())

    def twin(self, nodes: Nodes, x: Tensor, gain: Tensor, shift: Tensor) -> tuple[Tensor]:
        return (self.standardised(nodes, x) * gain + shift,)

    def normalise(self, layer: Any, nodes: Nodes, x: Tensor) -> Tensor:
        if type(layer) is ScaleAndShift and is_unhooked(layer):
            return self(self.twin, nodes, x, layer.weight, layer.bias)[0]
        return layer(self.standardised(nodes, widened(x)).to(x.dtype))
