"""Multilinear maps between the components of values, which are [..., components, channels]."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.tables import table_like


def dense_numbers(table: Sequence[Sequence[Sequence[Any]]], left: int, right: int) -> Any:
    numbers = [[[0.0] * right for _ in range(left)] for _ in table]
    for n, terms in enumerate(table):
        for number, i, j in terms:
            numbers[n][i][j] = number
    return numbers


def dense_contract(table: Sequence[Sequence[Sequence[Any]]], a: Tensor, b: Tensor) -> Tensor:
    """`contract` by matrix products, which beat a pass over the rows for each of many terms."""
    dense = table_like(dense_numbers, (table, a.shape[-2], b.shape[-2]), a)
    if a.shape[-1] == 1 and b.shape[-1] != 1:
        a, b, dense = b, a, dense.mT
    if b.shape[-1] == 1:
        return (b[..., 0] @ dense.flatten(0, 1).T).unflatten(-1, dense.shape[:2]) @ a
    pairs = (a.unsqueeze(-2) * b.unsqueeze(-3)).flatten(-3, -2)
    return dense.flatten(1) @ pairs


def contract(table: Sequence[Sequence[Sequence[Any]]], *operands: Tensor) -> Tensor:
    """`table[n]` has the terms of component n: a number, and a component of each operand."""
    components = [x.unbind(-2) for x in operands]
    results: list[Any] = []
    for terms in table:
        total = None
        for number, *index in terms:
            term: Any = functools.reduce(operator.mul, map(operator.getitem, components, index))
            if total is None:
                total = term if number == 1 else number * term
            else:
                total = torch.add(total, term, alpha=number)
        results.append(total)
    some = next(x for x in results if x is not None)
    return torch.stack([torch.zeros_like(some) if x is None else x for x in results], -2)


def cos_and_sin(angle: Tensor) -> Tensor:
    return torch.stack([angle.cos(), angle.sin()], -2)
