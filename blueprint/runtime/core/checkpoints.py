"""What a model checks as it loads a `state_dict`."""

import functools
from typing import Any

from torch import nn

# For each numbered layer, the call that owns it, and that call's fingerprints, from coarse to fine.
Owners = dict[str, list[str]]


def save_owners(owners: Owners, model: Any, state: Any, prefix: str, metadata: Any) -> None:
    metadata["owners"] = owners


def check_owners(
    owners: Owners, model: Any, state: Any, prefix: str, metadata: Any, *others: Any
) -> None:
    """Refuses weights that an edit of the spec has handed to another call. Other edits may load."""
    saved = metadata.get("owners", {})
    for level in (1, 2, 3):
        then, now = ({key: x[level] for key, x in one.items()} for one in (saved, owners))
        newcomers = {mark: key for key, mark in now.items() if then.get(key) != mark}
        for key, mark in then.items():
            if key in now and now[key] != mark and mark in newcomers:
                raise RuntimeError(
                    f"in the checkpoint {prefix}{key} belongs to `{saved[key][0]}`, but that call "
                    f"is now {prefix}{newcomers[mark]}, as calls without a name are numbered in "
                    f"order. Add name={key} to it in the spec, or to load by the keys alone, pass "
                    "dict(state)"
                )


def keep_owners(model: nn.Module, owners: Owners) -> None:
    """Has the model's `state_dict` say which call owns each numbered layer."""
    model.register_state_dict_post_hook(functools.partial(save_owners, owners))
    model.register_load_state_dict_pre_hook(functools.partial(check_owners, owners))


def drop_layers(names: tuple[str, ...], model: Any, state: Any, prefix: str, *others: Any) -> None:
    starts = tuple(f"{prefix}{name}." for name in names)
    for key in [key for key in state if key.startswith(starts)]:
        del state[key]


def skip_on_loading(model: nn.Module, *names: str) -> None:
    """Checkpoints of release 0.1.0 hold weights for the branches that a param rules out."""
    model.register_load_state_dict_pre_hook(functools.partial(drop_layers, names))
