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
    for name in names:
        if given is None:
            given = getattr(data, name, None)
    return given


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
    if isinstance(flags, list | tuple):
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


def is_sparse_matrix(x: Any) -> bool:
    return isinstance(x, Tensor) and x.layout != torch.strided


def sparse_entries(adj_t: Tensor, name: str, *fields: Any) -> tuple[Tensor, Tensor]:
    """The edge list and the values of a matrix with a row for each receiver."""
    if adj_t.dim() - adj_t.dense_dim() != 2 or adj_t.shape[0] != adj_t.shape[1]:
        raise ValueError(f"a sparse {name} must be [nodes, nodes], but is {list(adj_t.shape)}")
    stored = adj_t.to_sparse_coo()
    entries = stored.coalesce()
    if any(x is not None for x in fields) and not torch.equal(stored._indices(), entries.indices()):
        raise ValueError(
            f"the entries of the sparse {name} are not sorted by row and then by column,"
            " so the inputs per edge can't be matched to them. Pass a [2, edges] list"
        )
    return entries.indices().flip(0), entries.values()


def edge_list(edges: Any, name: str, *fields: Any) -> Any:
    """Edges as [2, edges], which may come as a sparse `adj_t`. `fields` are the inputs on them."""
    if not is_sparse_matrix(edges):
        return edges
    edges, values = sparse_entries(edges, name, *fields)
    require(
        values == 1,
        f"the sparse {name} has values other than 1, and no input would receive these edge"
        " weights. Read them with an input `edge_weight: scalar per edge`, or set them to 1",
    )
    return edges


def weighted_edge_list(edges: Any, name: str, weights: Any, *fields: Any) -> tuple[Any, Any]:
    """As `edge_list`. The values of a sparse matrix are the weights, unless those are given."""
    if is_sparse_matrix(edges) and weights is None:
        return sparse_entries(edges, name, *fields)
    return edge_list(edges, name, weights, *fields), weights
