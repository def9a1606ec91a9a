"""`radius` and `knn` by the k-d tree of kd_tree.c, and in a crystal by image_bins.c."""

from __future__ import annotations

from blueprint.ir.graph import Value
from blueprint.ir.rewrite import Context, Rule
from blueprint.library.searches import Nearby, NearbyImages, NearbyImagesBetween

# With more coordinates than this, a tree rules out too little to beat a matrix product.
_MOST_FOR_A_TREE = 8


class NearbyInTree(Nearby):
    pass


class ImagesInBins(NearbyImages):
    pass


class ImagesInBinsBetween(NearbyImagesBetween):
    pass


def _with_bins(value: Value, context: Context) -> Value | None:
    op = value.op
    if not isinstance(op, Nearby) or type(op) not in (NearbyImages, NearbyImagesBetween):
        return None
    kind = ImagesInBins if isinstance(op, NearbyImages) else ImagesInBinsBetween
    return kind(op.described, op.radius, op.k)(*value.args)


def _with_tree(value: Value, context: Context) -> Value | None:
    op = value.op
    if type(op) is not Nearby or value.args[1].width * value.args[1].rep.size > _MOST_FOR_A_TREE:
        return None
    return NearbyInTree(op.described, op.radius, op.k)(*value.args)


SEARCH_RULES = (
    Rule("recognise", "a search in few dimensions is a k-d tree in C", _with_tree),
    Rule("recognise", "a search for images sorts them into cubes, in C", _with_bins),
)
