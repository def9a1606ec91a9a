"""How a spec's arguments reach a model of the user's, and its results become the spec's outputs."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from blueprint.checker.boundary import arguments
from blueprint.checker.signature import Signature
from blueprint.domains.layout import argument_for
from blueprint.ir.declarations import OWN, Field
from blueprint.testing.worlds.batches import BadOutput


def parameters_of(function: Any) -> list[inspect.Parameter] | None:
    try:
        return list(inspect.signature(getattr(function, "forward", function)).parameters.values())
    except ValueError:
        return None


def _is_not_for_edges(slot: inspect.Parameter) -> bool:
    """As the optional `weight` of an e3nn layer is. Any other name might mean the edges."""
    return slot.default is not slot.empty and slot.name.endswith(("weight", "bias", "mask"))


def plan_call(
    parameters: list[inspect.Parameter] | None, signature: Signature
) -> tuple[list[str], list[str]]:
    """Which of the spec's arguments to pass by position, and which by name."""
    wanted = arguments(signature)
    required = [x.name for x in wanted if not x.optional]
    optional = [x.name for x in wanted if x.optional]
    if parameters is None:
        return required, []
    kinds = {x.kind for x in parameters}
    named = [x.name for x in parameters if x.kind in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY)]
    slots = [x for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD and x.name not in optional]
    counts = [argument_for(nodes, "num_nodes") for nodes in (OWN, *signature.domain.sets)]
    by_name = [name for name in (*optional, *counts) if name in named]
    if inspect.Parameter.VAR_KEYWORD in kinds:
        by_name += [name for name in optional if name not in (*by_name, "num_samples")]
        if not slots:
            return (required, by_name) if len(kinds) > 1 else ([], required + by_name)
    needed = [x.name for x in slots if x.default is x.empty]
    if "edge_index" not in named and inspect.Parameter.VAR_POSITIONAL not in kinds:
        without = [name for name in required if name != "edge_index"]
        slot = dict(zip(required, slots, strict=False)).get("edge_index")
        has_no_place = len(slots) < len(required) or (slot and _is_not_for_edges(slot))
        if has_no_place or set(needed) <= set(without) <= set(named):
            required = without
    if set(needed) <= set(required) <= set(named):
        return [], required + by_name
    spare = [name for name in optional if name not in by_name]
    positional = required + spare[: max(0, len(needed) - len(required))]
    return positional, [name for name in by_name if name not in positional]


def as_declared(returned: Any, outputs: Sequence[Field]) -> list[Tensor]:
    names = [field.name for field in outputs]
    if hasattr(returned, "_asdict") and set(names) <= set(returned._fields):
        returned = returned._asdict()
    if isinstance(returned, Mapping) and set(names) <= set(returned):
        returned = [returned[name] for name in names]
    found = list(returned) if isinstance(returned, tuple | list) else [returned]
    if len(found) != len(names) or not all(isinstance(x, Tensor) for x in found):
        kinds = ", ".join(type(x).__name__ for x in found)
        raise BadOutput(
            f"the spec declares the outputs {', '.join(names)}, but it returned {kinds}"
        )
    return [x.detach().cpu().clone() for x in found]
