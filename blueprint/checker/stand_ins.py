"""The names under which a PyTorch Geometric `Data` may hold an input, beside its own."""

from __future__ import annotations

from blueprint.checker.signature import Signature
from blueprint.ir.declarations import Field

# Nothing says that the columns of `x` or `edge_attr` turn, or change sign in a mirror.
_FEATURES = ("scalar", "category")


def _usual_names(signature: Signature, field: Field) -> list[str]:
    def is_only(per: str, *kinds: str) -> bool:
        return [x for x in signature.inputs if x.per == per and x.kind in kinds] == [field]

    if field.kind == "edges":
        names = [] if "index" in field.name else [f"{field.name}_index"]
        if is_only("node", "edges") and any(x.per == field.name for x in signature.outputs):
            names.append("edge_label_index")  # the pairs to score, as `RandomLinkSplit` names them
        return names
    if is_only("node", "position"):
        return ["pos"]
    if is_only("node", *_FEATURES):
        return ["z", "x"] if field.kind == "category" else ["x"]
    if is_only("edges", *_FEATURES):
        return ["edge_attr"] if field.count else ["edge_weight", "edge_attr"]
    return []


def names_in_data(signature: Signature, field: Field) -> tuple[str, ...]:
    """In order of preference. An input never takes an attribute that another is named after."""
    taken = {x.name for x in signature.inputs}
    return (field.name, *(name for name in _usual_names(signature, field) if name not in taken))
