"""Learned maps under a finite group, whose layers share weights along its orbits.

Here they are only counted, by the character formula. A layer finds the maps when it is built.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce

from blueprint import limits
from blueprint.frontend.diagnostics import Refusal
from blueprint.groups.actions import Action, only_reorders
from blueprint.groups.finite import FiniteGroup
from blueprint.groups.representations import SCALAR, Rep
from blueprint.ir import build, ops
from blueprint.ir.bundles import parts_of
from blueprint.ir.declarations import Init, Module, Named
from blueprint.ir.graph import Tensor, Value
from blueprint.library.channels import require_divisible
from blueprint.library.table import Call

# From a value of one type, to one type, with or without a bias. None if no such map exists.
PartMap = Callable[[Call, Value, Tensor, bool], Value | None]


def has_finite_group(types: Iterable[Tensor]) -> bool:
    reps = [part.rep for x in types for part in x.parts]
    families = {rep.group for rep in reps} | {x.group for rep in reps for x in rep.flips}
    return not families.isdisjoint(("finite", "point"))


def require_linear_type(wanted: Tensor) -> None:
    if wanted.affine or wanted.categories:
        raise Refusal(f"no linear map gives a {wanted.kind}", "ask for a scalar or a vector")


def merged_parts(call: Call, wanted: Tensor) -> list[Tensor]:
    """Those of one type lie side by side."""
    require_linear_type(wanted)
    if not wanted.rep.parts:
        return [wanted]
    widths: Counter[Rep] = Counter()
    for part in wanted.parts:
        widths[call.domain.bundle.key(part.rep)] += part.width
    return [Tensor(None, width, rep) for rep, width in widths.items()]


def between_parts(call: Call, x: Value, wanted: Tensor, bias: bool, lower: PartMap) -> Value | None:
    """A layer for each part of x and each wanted part that it reaches, as in `w.vector.scalar`."""
    results = []
    for target in merged_parts(call, wanted):
        to_target = call.part(target.rep.name) if wanted.rep.parts else call
        terms: list[Value] = []
        for source in parts_of(x):
            own = to_target.part(source.rep.name) if x.rep.parts else to_target
            terms += filter(None, [lower(own, source, target, bias and not terms)])
        results += [reduce(build.add, terms)] if terms else []
    if not results:
        return None
    return call.domain.bundle.of(results) if wanted.rep.parts else results[0]


def on_plain_channels(x: Value, wanted: Tensor, lower: Callable[[Value, int], Value]) -> Value:
    """Where no claim moves either type, each component is a channel like any other."""
    flat = build.within_limit(ops.Components()(x)) if x.rep.has_components else x
    result = lower(flat, wanted.width * wanted.rep.size)
    return ops.FromComponents(wanted.rep)(result) if wanted.rep.has_components else result


def named_action(group: FiniteGroup, rep: Rep) -> Named:
    return Named(rep.name.upper(), group.action(rep))


@dataclass(frozen=True)
class SharedMap:
    """From x to the wanted type, with a matrix for each filter of a `window` if there is one."""

    group: FiniteGroup
    x: Value
    wanted: Tensor
    window: Action | None = None

    def count(self) -> int:
        """The weights for a pair of channels."""
        actions = [self.group.action(self.wanted.rep), self.group.action(self.x.rep)]
        actions += [self.window] if self.window else []
        entries = math.prod(len(action[0]) for action in actions)
        turned = math.prod(len(action[0]) for action in actions if not only_reorders(action))
        count = self.group.count_invariants(*actions)
        work = max(entries * turned, self.group.order * turned**2, self.group.order * count)
        if work > limits.BASIS_ENTRIES or turned > limits.TURNED_ENTRIES:
            message = f"the maps from {self.x.tensor.kind} to {self.wanted.kind} are too large"
            raise Refusal(message, "split a type into smaller ones, or use less of it", "limit")
        return count

    def module(
        self,
        call: Call,
        kind: str,
        *,
        bias: bool,
        init: Init | None,
        groups: int = 1,
        labels: int = 0,
        window: tuple[int, Named] | None = None,
    ) -> Module:
        """`window` is its size, and the group's action on offsets."""
        group, x, wanted, count = self.group, self.x, self.wanted, self.count()
        require_divisible(x.width, groups, "groups")
        require_divisible(wanted.width, groups, "groups")
        biases = group.count_invariants(group.action(wanted.rep)) if bias else 0
        keywords: dict[str, object] = {}
        for name, rep in (("source", x.rep), ("target", wanted.rep)):
            if rep is not SCALAR:
                keywords[name] = named_action(group, rep)
        is_to_regular = group.action(wanted.rep) == group.action(group.regular)
        options = {"identity": group.identity if is_to_regular else 0, "labels": labels}
        keywords |= {name: number for name, number in options.items() if number}
        if groups > 1:
            keywords["groups"] = groups
        if not biases:
            keywords["bias"] = False
        arguments: tuple[object, ...] = (named_action(group, group.regular),)
        if window:
            arguments = (window[0], *arguments, window[1])
        size = max(1, labels) * wanted.width * (x.width // groups * count + biases)
        weights = "1 weight" if count == 1 else f"{count:,} weights"
        call.note(f"takes {x.tensor} to {wanted}, with {weights} for a channel pair")
        arguments = (x.width, wanted.width, *arguments)
        return Module(kind, arguments, size, tuple(keywords.items()), init, has_bias=biases > 0)
