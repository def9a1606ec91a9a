"""Work on a `concat` is done on each of its pieces, which then need never lie side by side.

concat(a, b) * w   becomes   concat(a * w[:n], b * w[n:])
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise

from blueprint.ir.graph import walk
from blueprint.ir.pointwise import Pointwise
from blueprint.kernels import terms as t
from blueprint.kernels.terms import Storage, Store, Term

_NARROWEST = 8  # narrower pieces are better off in one vector

Piece = tuple[Term, int, int]  # a term, and the start and the width of some of its channels
Borders = Mapping[Storage, Collection[int]]


def _is_cut(x: Term, narrowest: int) -> bool:
    return x.op == "concat" and min(arg.width for arg in x.args) >= narrowest


def _starts(x: Term) -> list[int]:
    return list(accumulate((arg.width for arg in x.args[:-1]), initial=0))


def _cuts_of_read(x: Term, borders: Borders) -> set[int]:
    found = (cut - x.detail[2] for cut in borders.get(x.storage, ()))
    return {cut for cut in found if 0 < cut < x.width}


def _cuts(order: Sequence[Term], narrowest: int, borders: Borders) -> dict[Term, set[int]]:
    """Where each term's channels pass from one piece to the next."""
    cuts: dict[Term, set[int]] = {}
    for x in order:
        if x.op == "read":
            found = _cuts_of_read(x, borders)
        elif _is_cut(x, narrowest):
            places = zip(_starts(x), x.args, strict=True)
            found = {start + cut for start, arg in places for cut in (0, *cuts[arg])}
        elif x.op == "slice":
            found = {cut - x.detail for cut in cuts[x.args[0]]}
        else:
            found = {cut for arg in x.args for cut in cuts[arg] if isinstance(x.op, Pointwise)}
        cuts[x] = {cut for cut in found if 0 < cut < x.width}
    return cuts


def _part_of_read(x: Term, start: int, width: int) -> Term:
    storage, end, offset = x.detail
    return t.read(storage, end, offset + start, width)


def in_pieces(stores: Sequence[Store]) -> list[Store]:
    if not any(_is_cut(x, _NARROWEST) for x in walk(x.value for x in stores)):
        return list(stores)
    return _in_pieces(stores, _NARROWEST, {})


def in_all_pieces(stores: Sequence[Store], borders: Borders) -> list[Store]:
    """Narrow pieces too are apart, and no read or store crosses a border of its storage."""
    within = [
        Store(
            _part_of_read(x.target, start, stop - start),
            t.part(t.widen(x.value, x.target.width), start, stop - start),
            x.adds,
        )
        for x in stores
        for start, stop in pairwise([0, *sorted(_cuts_of_read(x.target, borders)), x.target.width])
    ]
    return list(stored_apart(_in_pieces(within, 1, borders), 1))


def _in_pieces(stores: Sequence[Store], narrowest: int, borders: Borders) -> list[Store]:
    cuts = _cuts(walk(x.value for x in stores), narrowest, borders)

    def whole(x: Term) -> Piece:
        return x, 0, x.width

    def needs(piece: Piece) -> list[Piece]:
        x, start, width = piece
        if inner := sorted(cut for cut in cuts[x] if start < cut < start + width):
            return [(x, a, b - a) for a, b in pairwise([start, *inner, start + width])]
        if _is_cut(x, narrowest):
            first, arg = max(
                (n, arg) for n, arg in zip(_starts(x), x.args, strict=True) if n <= start
            )
            return [(arg, start - first, width)]
        if x.op == "slice":
            return [(x.args[0], start + x.detail, width)]
        if isinstance(x.op, Pointwise):
            return [(arg, start, width) if arg.width > 1 else whole(arg) for arg in x.args]
        return [whole(arg) for arg in x.args]

    new: dict[Piece, Term] = {}
    for piece in walk((whole(x.value) for x in stores), reads=needs):  # type: ignore[type-var]
        (x, start, width), args = piece, [new[one] for one in needs(piece)]
        if any(start < cut < start + width for cut in cuts[x]):
            new[piece] = t.concat(args)
        elif _is_cut(x, narrowest) or x.op == "slice":
            new[piece] = args[0]
        elif isinstance(x.op, Pointwise):
            new[piece] = t.term(x.op, args, width)
        elif x.op == "read":
            new[piece] = _part_of_read(x, start, width)
        elif x.op == "expand" and args[0].width == 1:
            new[piece] = t.expand(args[0], width)
        else:
            new[piece] = t.part(t.term(x.op, args, x.width, x.detail), start, width)
    return [Store(x.target, new[whole(x.value)], x.adds) for x in stores]


def stored_apart(stores: Sequence[Store], narrowest: int = _NARROWEST) -> Iterator[Store]:
    """Each piece of a `concat` goes straight to its place."""
    for store in stores:
        if not _is_cut(store.value, narrowest):
            yield store
            continue
        for start, piece in zip(_starts(store.value), store.value.args, strict=True):
            yield Store(_part_of_read(store.target, start, piece.width), piece, store.adds)
