"""What a model checks as it loads a `state_dict`."""

import functools
from typing import Any

from torch import nn

Formulas = dict[str, tuple[str, str]]


def save_formulas(formulas: Formulas, model: Any, state: Any, prefix: str, metadata: Any) -> None:
    metadata["formulas"] = formulas


def check_formulas(
    formulas: Formulas, model: Any, state: Any, prefix: str, metadata: Any, *others: Any
) -> None:
    """Refuses weights that an edit of the spec has handed to another call. Other edits may load."""
    saved = metadata.get("formulas", {})
    # A call is known by its text, and among calls of one text, by its place.
    for parts in (1, 2):
        then, now = ({key: tuple(x[:parts]) for key, x in one.items()} for one in (saved, formulas))
        newcomers = {x: key for key, x in now.items() if then.get(key) != x}
        for key, formula in then.items():
            if key in now and now[key] != formula and formula in newcomers:
                raise RuntimeError(
                    f"in the checkpoint {prefix}{key} belongs to `{formula[0]}`, but that call is "
                    f"now {prefix}{newcomers[formula]}, as calls without a name are numbered in "
                    f"order. Add name={key} to it in the spec, or to load by the keys alone, pass "
                    "dict(state)"
                )


def keep_formulas(model: nn.Module, formulas: Formulas) -> None:
    """Has the model's `state_dict` say which call owns each numbered layer."""
    model.register_state_dict_post_hook(functools.partial(save_formulas, formulas))
    model.register_load_state_dict_pre_hook(functools.partial(check_formulas, formulas))


def drop_layers(names: tuple[str, ...], model: Any, state: Any, prefix: str, *others: Any) -> None:
    starts = tuple(f"{prefix}{name}." for name in names)
    for key in [key for key in state if key.startswith(starts)]:
        del state[key]


def skip_on_loading(model: nn.Module, *names: str) -> None:
    """Checkpoints of release 0.1.0 hold weights for the branches that a param rules out."""
    model.register_load_state_dict_pre_hook(functools.partial(drop_layers, names))
