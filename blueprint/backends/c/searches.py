"""`radius` and `knn` by the k-d tree of kd_tree.c."""

from __future__ import annotations

from blueprint.ir.graph import Value
from blueprint.ir.rewrite import Context, Rule
from blueprint.library.searches import Nearby

# With more coordinates than this, a tree rules out too little to beat a matrix product.
_MOST_FOR_A_TREE = 8


class NearbyInTree(Nearby):
    pass


def _with_tree(value: Value, context: Context) -> Value | None:
    op = value.op
    if type(op) is not Nearby or value.args[1].width * value.args[1].rep.size > _MOST_FOR_A_TREE:
        return None
    return NearbyInTree(op.described, op.radius, op.k)(*value.args)


TREE_SEARCH = Rule("recognise", "a search in few dimensions is a k-d tree in C", _with_tree)
