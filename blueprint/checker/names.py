"""Which names a user may choose, given that they end up in Python."""

from __future__ import annotations

import builtins
import keyword
import re
from pathlib import PurePath

from blueprint import limits
from blueprint.frontend.diagnostics import Refusal
from blueprint.ir.declarations import ModulePath

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_NUMBER = re.compile(r"0|[1-9][0-9]{0,17}")
_LONGEST = 100

# The public attributes of a model, which a submodule can't be called.
MODULE_ATTRIBUTES = frozenset(
    """T_destination add_module apply bfloat16 buffers call_super_init children compile cpu cuda
    double dump_patches eval extra_repr float forward get_buffer get_extra_state get_parameter
    get_submodule half ipu load_state_dict modules mtia named_buffers named_children named_modules
    named_parameters parameters register_backward_hook register_buffer register_forward_hook
    register_forward_pre_hook register_full_backward_hook register_full_backward_pre_hook
    register_load_state_dict_post_hook register_load_state_dict_pre_hook register_module
    register_parameter register_state_dict_post_hook register_state_dict_pre_hook requires_grad_
    set_extra_state set_submodule share_memory state_dict to to_empty train training type xpu
    zero_grad reset_parameters""".split()  # noqa: SIM905
)


def without_end(name: str) -> str:
    """`h`, for `h_i`, `h_j` or `h`."""
    return name[:-2] if name.endswith(("_i", "_j")) else name


def check_name(name: str) -> str:
    """Of a field or a param."""
    if not _NAME.fullmatch(name) or len(name) > _LONGEST:
        advice = f"use up to {_LONGEST} ASCII letters, digits and _, starting with a letter"
        raise Refusal(f"`{name[:_LONGEST]}` is not a name", advice, "name")
    if name.endswith(("_i", "_j")):
        advice = f"leave off `{name[-2:]}`, or join it on: {name[:-2]}{name[-1]}"
        raise Refusal(f"`{name}` would read as `{name[:-2]}` at one end of an edge", advice, "name")
    if name.lower() in ("true", "false") or name in ("per", "within", "self"):
        raise Refusal(f"`{name}` is a word of the language", "choose another name", "name")
    return name


def check_python_name(name: str) -> str:
    """Of an input or an output."""
    if keyword.iskeyword(check_name(name)):
        raise Refusal(f"`{name}` is a Python keyword", f"call it {name}_, say", "name")
    return name


def check_weights_name(name: str) -> str:
    if not _NAME.fullmatch(name) or keyword.iskeyword(name) or name in MODULE_ATTRIBUTES:
        raise Refusal(f"a torch module can't hold weights called `{name}`", "rename them", "name")
    return name


def weights_path(name: str) -> ModulePath:
    """The keys of a `name=`, which in quotes may hold dots and numbers."""
    path: list[str | int] = []
    for part in name.split("."):
        if not _NUMBER.fullmatch(part):
            path.append(check_weights_name(part))
        elif int(part) <= limits.NUMBER_IN_NAME:
            path.append(int(part))
        else:
            raise Refusal(f"a number in a name may be {limits.NUMBER_IN_NAME:,}", kind="limit")
    return tuple(path)


def class_name(name: str | None, file_name: str) -> str:
    """The name itself if Python allows, or else its words run together."""
    if name is None or not _NAME.fullmatch(name):
        words = re.findall(r"[A-Za-z0-9]+", PurePath(file_name).stem if name is None else name)
        name = "".join(word[0].upper() + word[1:] for word in words)[:_LONGEST]
        if not _NAME.fullmatch(name) or (file_name == "<spec>" and name == "Spec"):
            name = "Model" if name == "Spec" else f"Model{name}"
        return f"{name}Model" if keyword.iskeyword(name) or hasattr(builtins, name) else name
    if keyword.iskeyword(name) or hasattr(builtins, name):
        raise Refusal(f"`{name}` is taken in Python, so no class can have it", "rename it", "name")
    return name
