"""What a kernel asks of a target."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from blueprint.runtime.graph.edges import Edges

NEGATIVE_ROOT = "inv_sqrt got a negative argument: is an edge weight negative?"


class Loops:
    """One target's `forward` and `backward`. They visit the edges in the order of `ends`.

    In `wanted`, bit n says whether argument n needs a gradient. The arguments that `matrices` lists
    may lie in memory transposed.
    """

    def __init__(self, source: str, ends: str = "", matrices: Sequence[int] = ()) -> None:
        self.source, self.ends, self.matrices = source, ends, matrices
        self.kernel: Any = None  # set by the kernel that gets these loops

    def is_ready(self, twin: Any, inputs: Sequence[Tensor], wanted: int) -> bool:
        """Compiles the kernel for these arguments, if this machine can run it on them."""
        raise NotImplementedError

    def run(self, name: str, site: Any, wanted: int, tensors: Sequence[Any]) -> None:
        raise NotImplementedError

    def packed(self, edges: Edges, wanted: int) -> list[Tensor]:
        """The edges, as an operator can take them. The senders come first, then the receivers."""
        raise NotImplementedError

    def unpacked(self, graph: Sequence[Tensor], senders: int, receivers: int) -> Edges:
        raise NotImplementedError
