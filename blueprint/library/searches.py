"""Neighbours by distance: `radius` and `knn`."""

from __future__ import annotations

from dataclasses import replace
from importlib.resources import files

from blueprint.frontend.diagnostics import Refusal
from blueprint.ir import build
from blueprint.ir import primitives as p
from blueprint.ir.graph import Definition, Primitive, Value
from blueprint.ir.rewrite import Rule, Shared
from blueprint.library.table import Call, Count, Number, Table

SEARCHES = Table()

# With more coordinates than this, a tree rules out too little to beat a matrix product.
_MOST_FOR_A_TREE = 8


def _search(name: str, limit: str, ties: str) -> Primitive:
    """Its arguments are the nodes and the field. A motion of space keeps distances in any field."""

    def form(value: Value) -> str:
        tree = ", search={tree}" * ("tree" in value.attrs)
        return f"nearby({{1}}, {{name!r}}, {{0}}, {limit}={{{limit}}}{tree})"

    return Primitive(name, form, makes="edge", equivariant=True, relative=True, ties=ties)


RADIUS = _search("radius", "r", "between a distance and the radius")
KNN = _search("knn", "k", "for the last place in knn")


def _edges(call: Call, op: Primitive, f: Value, **limit: float) -> Value:
    if build.numeric(f).site is not call.nodes:
        raise Refusal(
            f"{call.name} compares nodes, and this value is {'per ' * bool(f.site)}{f.place}",
            "give it a field per node, such as pos or h",
        )
    name = f.args[0]["name"] if f.op is p.INPUT else "the searched field"
    return build.edge_set(op, call.nodes, f, name=name, **limit)


@SEARCHES.add("neighbors")
def radius(call: Call, f: Value, r: Number) -> Value:
    """The other nodes of the sample that are closer than r in the field f, however many."""
    if r <= 0:
        raise Refusal(f"the radius must be above 0, but is {r}")
    return _edges(call, RADIUS, f, r=float(r))


@SEARCHES.add("neighbors")
def knn(call: Call, f: Value, k: Count) -> Value:
    """The k other nodes of the sample that are nearest in the field f, and ties with the k-th."""
    return _edges(call, KNN, f, k=k)


def _with_tree(value: Value, shared: Shared) -> Value | None:
    if value.op not in (RADIUS, KNN) or "tree" in value.attrs:
        return None
    if value.args[1].width * value.args[1].rep.size > _MOST_FOR_A_TREE:
        return None
    source = (files(__package__) / "kd_tree.c").read_text("utf-8")
    tree = Definition("kd_tree", f'KdTree(r"""\n{source}""")')
    return replace(value, attrs={**value.attrs, "tree": tree})


TREE_SEARCH = Rule("recognise", "a search in few dimensions is a k-d tree in C", _with_tree)
