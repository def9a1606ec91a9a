"""`radius` and `knn` in crystals, in plain torch. Every image is found, an atom's own too."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.checks import as_size, can_remember, require, tracing, without_autocast
from blueprint.runtime.core.groups import Groups
from blueprint.runtime.core.internals import as_list, exporting
from blueprint.runtime.core.nodes import Nodes
from blueprint.runtime.core.sets import only_part
from blueprint.runtime.core.waiting import places_of, read_now
from blueprint.runtime.graph.candidates import KNN_TIE, within_reach
from blueprint.runtime.graph.edges import Edges, all_pairs
from blueprint.runtime.graph.lattices import Lattices, lattice_table
from blueprint.runtime.graph.search import searched_points
from blueprint.runtime.graph.search_between import search_between

# The bits of an atom's role.
SENDS = 1
RECEIVES = 2
# Senders, receivers, and each image as multiples of the cell's rows.
Found = tuple[Tensor, Tensor, Tensor]


def combined(multiples: Tensor, rows: Tensor, sample: Tensor) -> Tensor:
    """For each of [n, 3] multiples, the sum of so many times its sample's three rows."""
    if not tracing() and len(rows) == 1:
        return multiples @ rows[0]
    return (multiples[:, :, None] * rows.index_select(0, sample)).sum(1)


class ImageEdges(Edges):
    """`shift` is the lattice vector from each sender to its image, as [edges, 3, 1]."""

    shift: Tensor


def search_ghosts(
    points: Tensor, sample: Tensor, roles: Tensor, table: Tensor, r: float, like: Tensor
) -> Found:
    """Atoms are moved into the cell, and each sender gets a copy wherever it can reach into it.

    The images come in the dtype of `like`.
    """
    basis, multiples, duals = table.split(3, -1)
    places = combined(points, duals.mT, sample)
    cells, reach = places.floor(), duals.norm(dim=-1)[sample] * (r * KNN_TIE)
    low = (-reach - (places - cells)).ceil()
    counts = ((reach + 1 - (places - cells)).ceil() - low).long()
    copies, receives = counts.prod(1) * (roles & SENDS), roles & RECEIVES > 0
    sending, receiving = read_now(copies.sum(), receives.sum())
    senders = torch.repeat_interleave(copies, output_size=sending)
    number, counts = Groups(senders, len(points)).rank(), counts[senders]
    digits = [number, number // counts[:, 0], number // (counts[:, 0] * counts[:, 1])]
    receivers = places_of(receives, receiving)
    atoms = torch.cat([senders, receivers])
    moves = torch.cat([torch.stack(digits, 1) % counts + (low - cells)[senders], -cells[receivers]])
    ghosts = points[atoms] + combined(moves, basis, sample[atoms])
    codes = search_between(ghosts, sample[atoms], len(table), len(senders), r * KNN_TIE, 0)
    sent, received = codes % max(len(atoms), 1), codes // max(len(atoms), 1)
    j, i, images = atoms[sent], atoms[received], moves[sent] - moves[received]
    distance = (points[j] - points[i] + combined(images, basis, sample[i])).norm(dim=1)
    kept = places_of((distance < r) & ((i != j) | images.any(1)))
    return j[kept], i[kept], combined(images[kept], multiples, sample[i[kept]]).to(like.dtype)


def nearest_images(
    within: Callable[[Tensor, float], Found],
    points: Tensor,
    samples: Groups,
    roles: Tensor,
    cell: Tensor,
    pbc: Tensor,
    r: float,
    k: int,
) -> Found:
    """The radius grows from r, for the atoms that don't have all their neighbours yet."""
    senders = samples.spread(samples.sum(roles & SENDS))
    is_endless = samples.spread(pbc.any(1)) & (senders > 0)
    wanted = torch.where(is_endless, k, (senders - (roles & SENDS)).clamp(max=k))
    parts = [(samples.index[:0], samples.index[:0], points[:0])]
    while (roles & RECEIVES).any():
        j, i, images = within(roles, r)
        distance = (points[j] - points[i] + combined(images, cell, samples.index[i])).norm(dim=1)
        is_done = (
            torch.zeros_like(roles).index_add(0, i, (distance * KNN_TIE**2 < r).long()) >= wanted
        )
        kept = places_of(is_done[i] & within_reach(distance, Groups(i, len(points)), r, k))
        parts.append((j[kept], i[kept], images[kept]))
        roles, r = torch.where(is_done, roles & SENDS, roles), 1.5 * r
        roles = torch.where(samples.spread(samples.sum(roles & RECEIVES)) > 0, roles, 0)
    j, i, images = map(torch.cat, zip(*parts, strict=True))
    return j, i, images


def find_images(
    points: Tensor,
    sample: Tensor,
    roles: Tensor,
    cell: Tensor,
    pbc: Tensor,
    r: float,
    k: int,
    search: Callable[..., Found] = search_ghosts,
    shifts_like: Tensor | None = None,
) -> Found:
    """With `shifts_like`, an image is the lattice vector itself, and may come in that dtype."""
    as_shifts = shifts_like is not None
    like = points if shifts_like is None or k else shifts_like
    samples = Groups(sample, cell.shape[0])
    read_now()  # a position that isn't finite would have no number of images
    table = lattice_table(cell, pbc, samples, as_shifts)

    def within(roles: Tensor, r: float) -> Found:
        table.require_few_images(r, as_list(samples.sum(roles & SENDS)) if k else None)
        return search(points, sample, roles, table.rows, r, like)

    if not k:
        return within(roles, r)
    lengths = [math.hypot(*row[:3]) for rows in table.lattices for row in rows if any(row)]
    extent = float(points.max() - points.min()) if len(points) else 0
    start = min([*lengths, extent or 1]) / max([*table.atoms, 1]) ** (1 / 3)
    if as_shifts:
        cell = torch.eye(3, dtype=cell.dtype, device=cell.device).expand_as(cell)
    return nearest_images(within, points, samples, roles, cell, pbc, start, k)


def traced_images(points: Tensor, nodes: Nodes, roles: Tensor, cells: Lattices, r: float) -> Found:
    """Every pair of atoms with every image that could matter, since a trace can't branch."""
    rows = cells.exact().detach() * cells.pbc[..., None]
    duals = torch.linalg.inv(cells.gram(cells.pbc).detach()) @ rows
    reach = (r * duals.norm(dim=-1) + 0.5).floor().max().long()
    width = as_size(2 * reach + 1)
    if not torch.jit.is_tracing():
        torch._check(width > 0)
    steps = reach.new_ones(width).cumsum(0) - 1 - reach
    grid = torch.stack(torch.meshgrid(steps, steps, steps, indexing="ij"), -1).flatten(0, 2)
    pairs = all_pairs(nodes)
    j, i = pairs.sender, pairs.index
    offsets, sample = points[j] - points[i], nodes.index[i]
    images = grid - combined(offsets, duals.mT, sample).round()[:, None]
    distance = (offsets[:, None] + images @ rows[sample]).norm(dim=-1)
    is_real = ((grid == 0) | cells.pbc[sample][:, None]).all(-1)
    is_other = (i != j)[:, None] | (grid != 0).any(-1)
    is_wanted = (roles[j] & SENDS > 0) & (roles[i] & RECEIVES > 0)
    pair, image = ((distance < r) & is_real & is_other & is_wanted[:, None]).nonzero().unbind(1)
    return j[pair], i[pair], images[pair, image]


def image_edges(
    x: Tensor,
    name: str,
    nodes: Nodes,
    roles: Tensor,
    cells: Lattices,
    r: float,
    k: int,
    search: Any,
) -> ImageEdges:
    points, cell = searched_points(x), cells.exact()
    require(points.abs() < 1e12, f"{name} must be finite for {'knn' if k else 'radius'}")
    given = (points, nodes.index, roles, cell.detach(), cells.pbc, r, k)
    as_shifts = can_remember() and not cell.requires_grad  # no derivative needs the cell's rows
    with without_autocast(points):
        if torch.compiler.is_compiling() and not exporting():
            j, i, images = IMAGES_OPERATOR(*given)
        elif not tracing():
            j, i, images = find_images(*given, search, x if as_shifts else None)
        elif k:
            raise NotImplementedError("knn in a crystal can't be exported or traced: use radius")
        else:
            j, i, images = traced_images(points, nodes, roles, cells, r)
        shifts = images if as_shifts else combined(images, cell, nodes.index[i])
    edges = ImageEdges(j, i, nodes.rows)
    edges.shift = shifts.to(x.dtype).unsqueeze(-1)
    return edges


def nearby_images(
    x: Tensor,
    name: str,
    nodes: Nodes,
    cells: Lattices,
    r: float = torch.inf,
    k: int = 0,
    search: Callable[..., Found] = search_ghosts,
) -> ImageEdges:
    roles = torch.full_like(nodes.index, SENDS | RECEIVES)
    return image_edges(x, name, nodes, roles, cells, r, k, search)


def nearby_images_between(
    x: Tensor,
    name: str,
    union: Any,
    cells: Lattices,
    r: float = torch.inf,
    k: int = 0,
    search: Callable[..., Found] = search_ghosts,
) -> ImageEdges:
    """From the first part of a union to the second."""
    senders, receivers = union.parts
    both = torch.cat([only_part(x.detach(), union, number) for number in (0, 1)])
    nodes = Nodes(torch.cat([senders.index, receivers.index]), senders.size)
    roles = torch.where(torch.arange(nodes.rows, device=x.device) < senders.rows, SENDS, RECEIVES)
    found = image_edges(both, name, nodes, roles, cells, r, k, search)
    edges = ImageEdges(found.sender, found.index - senders.rows, receivers.rows, senders.rows)
    edges.shift = found.shift
    return edges


def with_every_loop(edges: Edges) -> Edges:
    loops = torch.arange(edges.size, device=edges.index.device)
    return Edges(torch.cat([edges.sender, loops]), torch.cat([edges.index, loops]), edges.size)


def images_operator() -> Any:
    """The search as one step, which `torch.compile` places in a graph without looking inside."""

    def shapes(points: Tensor, sample: Tensor, *others: Any) -> Found:
        count = torch.library.get_ctx().new_dynamic_size()
        return sample.new_empty(count), sample.new_empty(count), points.new_empty(count, 3)

    if not hasattr(torch.ops.blueprint, "images"):
        takes = (
            "Tensor points, Tensor sample, Tensor roles, Tensor cell, Tensor pbc, float r, int k"
        )
        torch.library.define("blueprint::images", f"({takes}) -> (Tensor, Tensor, Tensor)")
        torch.library.impl("blueprint::images", "default", find_images)
        torch.library.register_fake("blueprint::images", shapes)
    return torch.ops.blueprint.images.default


IMAGES_OPERATOR = images_operator()
