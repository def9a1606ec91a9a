"""Arguments as PyTorch Geometric holds them: a `Data`, a `Batch`, or a sparse `adj_t`."""

from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.checks import require


def is_data(x: Any) -> bool:
    """Whether this is a PyTorch Geometric `Data` or `Batch`, or something shaped like one."""
    return not isinstance(x, Tensor) and hasattr(x, "edge_index")


def from_data(data: Any, given: Any, *names: str) -> Any:
    """An argument given beside `data`, or else the first of these attributes that it has."""
    is_settled = given is not None or not names
    return given if is_settled else from_data(data, getattr(data, names[0], None), *names[1:])


def batch_shifts(data: Any, name: str) -> Tensor | None:
    """What a `Batch` added to each graph's part of an attribute, if it collated that one."""
    return getattr(data, "_inc_dict", {}).get(name)


def unshifted_from_data(data: Any, given: Any, name: str, *others: str) -> Any:
    """`from_data`, for values under a name that PyTorch Geometric takes for one of indices."""
    shifts = batch_shifts(data, name)
    if given is None and shifts is not None:
        require(
            shifts == 0,
            f"the Batch has changed the values of {name}, as PyTorch Geometric shifts whatever"
            ' has "index" or "batch" in its name. Rename this input',
        )
    return from_data(data, given, name, *others)


def edges_from_data(data: Any, given: Any, name: str, *others: str) -> Any:
    """`from_data`, for an edge set under a name that PyTorch Geometric doesn't take for one."""
    edges, shifts = from_data(data, given, name, *others), batch_shifts(data, name)
    if given is not None or shifts is None or len(shifts) == 1:
        return edges
    if len(edges) == 2 * len(shifts) and (data._slice_dict[name].diff() == 2).all():
        # The graphs' lists lie one below another, and each numbers its own nodes from 0.
        starts = data.ptr[:-1] - shifts.to(data.ptr)
        return (edges.unflatten(0, (-1, 2)) + starts[:, None, None]).transpose(0, 1).flatten(1)
    if len(edges) != 2 or (data.__cat_dim__(name, edges) != 0 and not shifts.any()):
        raise ValueError(
            f"the Batch has not renumbered the nodes in {name}, as PyTorch Geometric shifts only"
            f' names with "index" in them. Store it in each Data as {name}_index, [2, edges]'
        )
    return edges


def any_flag(flags: Any) -> Tensor:
    """Whether any is true, in a tensor, an array, or the nested lists that a `Batch` makes."""
    if isinstance(flags, (list, tuple)):
        return torch.stack([any_flag(part) for part in flags]).any()
    return torch.as_tensor(flags).any()


def refuse_periodic(data: Any) -> None:
    if getattr(data, "pbc", None) is not None and getattr(data, "cell", None) is not None:
        require(
            any_flag(data.pbc).logical_not(),
            "this Data is periodic, with a cell and a true pbc, but the model reads positions"
            " without the claim `lattice`, so it would miss the periodic images."
            " To treat the nodes as an open cluster, set pbc to False",
        )


def edge_list(edges: Any, name: str, shape: tuple[int, ...] | None = None) -> Any:
    """Edges as [2, edges]. They may come as a sparse `adj_t`, with a row for each receiver."""
    if not isinstance(edges, Tensor) or edges.layout == torch.strided:
        return edges
    if edges.dim() - edges.dense_dim() != 2 or edges.shape[:2] != (shape or edges.shape[:1] * 2):
        raise ValueError(f"a sparse {name} must be [nodes, nodes], but is {list(edges.shape)}")
    entries = edges.to_sparse_coo().coalesce()
    advice = "set them to 1, or read them with an input `edge_weight: scalar per edge`"
    require(entries.values() == 1, f"the sparse {name} has values other than 1: {advice}")
    return entries.indices().flip(0)


def is_sparse_matrix(x: Any) -> bool:
    return isinstance(x, Tensor) and x.layout != torch.strided


def require_sorted(edges: Any, name: str, *fields: Any) -> None:
    """Refuses a sparse matrix whose entries are not in the order of the inputs on its edges."""
    if is_sparse_matrix(edges) and any(x is not None for x in fields):
        stored = edges.to_sparse_coo()
        if not torch.equal(stored._indices(), stored.coalesce().indices()):
            raise ValueError(
                f"the entries of the sparse {name} are not sorted by row and then by column,"
                " so the inputs per edge can't be matched to them. Pass a [2, edges] list"
            )


def weighted_edge_list(
    edges: Any, name: str, weights: Any, *fields: Any, is_between: bool = False
) -> tuple[Any, Any]:
    """The edge list and its weights, which are a sparse matrix's values unless they are given.

    A matrix between two sets stays one, until their sizes are known.
    """
    require_sorted(edges, name, weights, *fields)
    if is_sparse_matrix(edges) and weights is None:
        entries = edges.to_sparse_coo().coalesce()
        places, weights = entries.indices(), entries.values()
        ones, shape = torch.ones_like(places[0]), entries.shape[: len(places)]
        edges = torch.sparse_coo_tensor(
            places, ones, shape, check_invariants=False, is_coalesced=True
        )
    return edges if is_between else edge_list(edges, name), weights
