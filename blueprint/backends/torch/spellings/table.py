"""The table of spellings, and what several of them need."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import singledispatch
from typing import Any

from blueprint.backends.torch.code import Code, as_code, like, rt, this, tokens_of
from blueprint.ir.graph import Op, Value
from blueprint.ir.ops.constants import number_of
from blueprint.library.searches import Nearby

LARGEST_HALF = 65504


@singledispatch
def spelling(op: Op, value: Value, *args: Code) -> Code:
    raise NotImplementedError(f"{op.name} has no spelling in torch")


def spells(kind: Any, form: Callable[..., Code]) -> None:
    """Enters a spelling that needs only the operation and its operands."""
    spelling.register(kind, lambda op, value, *args: form(op, *args))


def as_tensor(x: Value) -> Code:
    number = number_of(x)
    if number is None:
        return as_code(x)
    if abs(number) > LARGEST_HALF:
        return like.new_ones(1) * number  # new_full refuses to overflow
    return like.new_full((1,), number)


def spell(value: Value) -> Code:
    return spelling(value.op, value, *map(as_tensor, value.args))


def rows_of(site: Value) -> Code:
    return as_code(site) if site.op.is_count else as_code(site).rows


def norm_caller(value: Value) -> Code:
    return rt.call_norm_on_components if value.rep.has_components else rt.call_norm


def unless_default(**keywords: tuple[Any, Any]) -> dict[str, Any]:
    """Of keywords given as (value, default), those that differ."""
    return {name: given for name, (given, default) in keywords.items() if given != default}


def layer_at(path: Sequence[str | int | Code]) -> Code:
    """A number, or a loop's counter, indexes a list. At the top it is a name in quotes."""
    code = this.get_submodule(str(path[0])) if isinstance(path[0], int) else this
    for key in path[isinstance(path[0], int) :]:
        code = Code(*tokens_of(code), f".{key}") if isinstance(key, str) else code[key]
    return code


def as_fields(result: Code, value: Value) -> Code:
    """A finite group's layer gives even scalars an axis of components."""
    return result if value.rep.has_components else result.squeeze(-2)


def search_limit(op: Nearby) -> dict[str, Any]:
    return {"k": op.k} if op.k else {"r": op.radius}
