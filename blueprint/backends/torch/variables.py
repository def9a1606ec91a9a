"""The variable that holds each value. A name is free again after its value's last reading."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from blueprint.backends.torch.shortcuts import CheckedBatch
from blueprint.ir import loops, ops
from blueprint.ir.graph import Tensor, Value


class Variables:
    """Times are the numbers of statements. `last_read` says until when each value is needed."""

    def __init__(
        self, given: Mapping[Value, str], last_read: Mapping[Value, int], reserved: Collection[str]
    ) -> None:
        self.last_read, self.reserved = last_read, reserved
        self.names: dict[Value, str] = {}
        self._busy_until: dict[str, int] = {}
        self._kinds: dict[str, object] = {}
        self._large: dict[str, int] = {}  # names of wide edge values, with their block's depth
        for value, name in given.items():
            self.bind(value, name)

    def __getitem__(self, value: Value) -> str:
        return self.names[value]

    def _kind(self, value: Value) -> object:
        """A name keeps to one Python type, so that a type checker can follow it."""
        op = value.op
        if value.width:
            return Tensor
        if isinstance(op, ops.Argument | CheckedBatch):
            return Tensor
        if isinstance(op, ops.GivenNodes | ops.FixedNodes | ops.Union):
            return value.node_set.name
        if isinstance(op, ops.WithLoops) and isinstance(value.args[0].op, ops.GivenEdges):
            return ops.GivenEdges
        return value if isinstance(op, loops.Saved) else type(op)

    def bind(self, value: Value, name: str, at_least_until: int = -1) -> str:
        self.names[value] = name
        self._kinds.setdefault(name, self._kind(value))
        until = max(self.last_read.get(value, -1), at_least_until)
        self._busy_until[name] = max(self._busy_until.get(name, -1), until)
        return name

    def choose(self, value: Value, wanted: str, now: int, avoided: Collection[str] = ()) -> str:
        """Binds the value to the wanted name, or if that is in use, to a numbered one."""
        kind, number = self._kind(value), 1
        name = f"{wanted}_value" if wanted in self.reserved else wanted
        while (
            name in self.reserved
            or name in avoided
            or self._busy_until.get(name, -1) > now
            or self._kinds.get(name, kind) != kind
        ):
            number += 1
            name = f"{wanted}_{number}"
        return self.bind(value, name, at_least_until=now + 1)

    def assigned(self, value: Value, depth: int) -> None:
        """Notes that the value's variable is surely set, in a block of this depth."""
        self._large.pop(self[value], None)
        if value.place == "edge" and value.width > 1:
            self._large[self[value]] = depth

    def release(self, now: int, depth: int) -> list[str]:
        """The block's wide edge values that nothing reads any more. No tensors are larger."""
        dead = [x for x, own in self._large.items() if own == depth and self._busy_until[x] < now]
        self._large = {x: own for x, own in self._large.items() if x not in dead}
        return dead

    def leave(self, depth: int) -> None:
        """What a branch or a loop has set is not known to be set after it."""
        self._large = {x: own for x, own in self._large.items() if own < depth}
