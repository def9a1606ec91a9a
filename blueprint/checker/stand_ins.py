"""Where, and under which names, a PyTorch Geometric `Data` or `HeteroData` may hold an input."""

from __future__ import annotations

from blueprint.checker.signature import Signature
from blueprint.ir.declarations import OWN, Field

# Nothing says that the columns of `x` or `edge_attr` turn, or change sign in a mirror.
_FEATURES = ("scalar", "category")


def store_of(signature: Signature, field: Field) -> tuple[str, ...]:
    """Where a `HeteroData` holds an input: with its node set, its relation, or at the top."""
    listing = next(
        (x for x in signature.inputs if x.kind == "edges" and x.name == field.per), field
    )
    if listing.kind == "edges":
        return listing.ends[0], listing.name, listing.ends[1]
    if field.per == "edges":
        return OWN, "edges", OWN
    return () if field.per == "sample" else (field.per,)


def _usual_names(signature: Signature, field: Field) -> list[str]:
    def is_only(per: str, *kinds: str) -> bool:
        return [x for x in signature.inputs if x.per == per and x.kind in kinds] == [field]

    if field.kind == "edges":
        names = [] if "index" in field.name else [f"{field.name}_index"]
        if is_only(OWN, "edges") and any(x.per == field.name for x in signature.outputs):
            names.append("edge_label_index")  # the pairs to score, as `RandomLinkSplit` names them
        return names
    store = store_of(signature, field)
    if len(store) == 1 and is_only(field.per, "position"):
        return ["pos"]
    if len(store) == 1 and is_only(field.per, *_FEATURES):
        return ["z", "x"] if field.kind == "category" else ["x"]
    has_own_store = field.per == "edges" or is_heterogeneous(signature)
    if len(store) == 3 and has_own_store and is_only(field.per, *_FEATURES):
        return ["edge_attr"] if field.count else ["edge_weight", "edge_attr"]
    return []


def is_heterogeneous(signature: Signature) -> bool:
    return any(x.kind == "graph" for x in signature.domain.sets.values())


def names_in_data(signature: Signature, field: Field) -> tuple[str, ...]:
    """In order of preference. An input never takes an attribute that another is named after."""
    store, is_split = store_of(signature, field), is_heterogeneous(signature)
    if is_split and field.kind == "edges":
        return "edge_index", "adj_t"
    taken = {x.name for x in signature.inputs if not is_split or store_of(signature, x) == store}
    is_beside_own = not is_split and len(store) == 1 and store != (OWN,)
    usual = [] if is_beside_own else _usual_names(signature, field)
    return (field.name, *(name for name in usual if name not in taken))
