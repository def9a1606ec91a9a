"""Cells, and the images of atoms."""

from __future__ import annotations

from typing import Any

from blueprint.backends.torch.code import Code, model_like, rt
from blueprint.backends.torch.spellings.table import search_limit, spells
from blueprint.domains.crystals.images import ImageShift, InverseVolume
from blueprint.library.images import Cells, WithEveryLoop
from blueprint.library.searches import Nearby, NearbyImages, NearbyImagesBetween


def image_search(op: Nearby, nodes: Code, field: Code, *rest: Code, **options: Any) -> Code:
    find = rt.nearby_images if isinstance(op, NearbyImages) else rt.nearby_images_between
    return find(field, op.described, nodes, rest[-1], **search_limit(op), **options)


spells(NearbyImages | NearbyImagesBetween, image_search)
spells(Cells, lambda op, cell, pbc, samples: rt.Lattices(cell, pbc, samples, model_like))
spells(ImageShift, lambda op, edges: edges.shift)
spells(InverseVolume, lambda op, cells: cells.inverse_volume())
spells(WithEveryLoop, lambda op, edges: rt.with_every_loop(edges))
