"""Arguments as a PyTorch Geometric `HeteroData` holds them, or a batch of those."""

from typing import Any

from torch import Tensor

from blueprint.runtime.core.data import from_data


def require_collated(data: Any, key: Any) -> None:
    """A `Batch` numbers a part wrongly if a graph lacks it that comes before one that has it."""
    parts = getattr(data._global_store, "_slice_dict", {}).get(key, {}).values()
    if any(len(x) not in (2, data.num_graphs + 1) for x in parts if isinstance(x, Tensor)):
        raise ValueError(
            f"some graphs of this Batch lack {key!r}, so PyTorch Geometric has numbered the others"
            " wrongly. Give each of them tensors with no rows, or an empty edge_index of [2, 0]"
        )


def from_store(data: Any, key: tuple[str, ...], given: Any, *names: str) -> Any:
    """An argument given beside `data`, or else the first of these attributes of one part of it.

    The part is a node set's, a relation's (senders, name, receivers), or with no key, the top.
    """
    if given is not None or not key:
        return from_data(data, given, *names)
    stores: dict[Any, Any] = dict([*data.node_items(), *data.edge_items()])
    if key[1:2] == ("edges",) and key not in stores:
        key = key[0], "to", key[2]  # as `data[senders, receivers]` calls it
    if len(key) > 1 and key not in stores:
        raise ValueError(
            f"the HeteroData has no relation {key}, but only {data.edge_types}."
            " A graph with no such edges needs an empty edge_index of [2, 0]"
        )
    own = key if len(key) > 1 else key[0]
    require_collated(data, own)
    return from_data(stores.get(own), None, *names)
