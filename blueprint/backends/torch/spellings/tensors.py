"""Functions of one row: pointwise, across channels, and across components."""

from __future__ import annotations

from collections.abc import Sequence

from blueprint.backends.torch.code import (
    Code,
    Definition,
    F,
    Use,
    as_code,
    like,
    operation,
    rt,
    starred,
    torch,
)
from blueprint.backends.torch.shortcuts import UNCHECKED_INV_SQRT, is_negated_square, is_positive
from blueprint.backends.torch.spellings.table import LARGEST_HALF, spelling, spells
from blueprint.groups.coefficients import componentwise
from blueprint.groups.intertwiners import intertwiners
from blueprint.groups.orthogonal import pseudovector, vector
from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Value
from blueprint.ir.ops.constants import number_of
from blueprint.ir.patterns import is_nonnegative

_SYMBOLS = {
    pw.ADD: "+", pw.SUB: "-", pw.MUL: "*", pw.DIV: "/", pw.POW: "**",
    pw.LT: "<", pw.LE: "<=", pw.GT: ">", pw.GE: ">=", pw.EQ: "==", pw.NE: "!=",
}  # fmt: skip
# Any other is torch's function of the same name.
_FUNCTIONS = {
    pw.ELU: F.elu, pw.GELU: F.gelu, pw.SILU: F.silu, pw.CUT_OFF: torch.minimum,
    pw.ROOT: rt.root, pw.INV_SQRT: rt.inv_sqrt, pw.INV_LENGTH: rt.inv_length,
    UNCHECKED_INV_SQRT: rt.unchecked_inv_sqrt,
}  # fmt: skip
_FEW_TERMS = 8
(_CROSS,) = intertwiners((vector(3), vector(3)), pseudovector(3))


def _broadcast(x: Value, code: Code, has_components: bool) -> Code:
    """A scalar's rows need an axis to broadcast over components."""
    return code.unsqueeze(-2) if has_components and x.site and not x.rep.has_components else code


def _operands(value: Value, args: Sequence[Code], plain_numbers: bool) -> list[Code]:
    numbers = [number_of(x) if plain_numbers else None for x in value.args]
    return [
        _broadcast(x, code, value.rep.has_components) if number is None else as_code(number)
        for x, code, number in zip(value.args, args, numbers, strict=True)
    ]


def comparison(value: Value) -> Code:
    """As booleans."""
    assert isinstance(value.op, pw.Pointwise)
    a, b = _operands(value, [as_code(x) for x in value.args], plain_numbers=True)
    return operation(a, _SYMBOLS[value.op], b)


def _where(value: Value, args: Sequence[Code]) -> Code:
    condition, *branches = value.args
    numbers = [x for x in map(number_of, branches) if x is not None]
    # With two numbers, torch would not know the dtype.
    is_plain = len(numbers) == 1 and abs(numbers[0]) <= LARGEST_HALF
    mask = _broadcast(condition, Code(Use(condition, as_mask=True)), value.rep.has_components)
    if number_of(condition) is not None:
        mask = operation(args[0], "!=", 0)
    return torch.where(mask, *_operands(value, args, is_plain)[1:])


@spelling.register
def _pointwise(op: pw.Pointwise, value: Value, *args: Code) -> Code:
    if op is pw.WHERE:
        return _where(value, args)
    if op in pw.COMPARISONS:
        return comparison(value).to(like.dtype)
    takes_numbers = op in _SYMBOLS or op in (pw.FLOOR_DIV, pw.LEAKY_RELU)
    x, *others = _operands(value, args, takes_numbers)
    if op in _SYMBOLS:
        return operation(x, _SYMBOLS[op], others[0])
    if op is pw.NEG:
        return -x
    if op is pw.DETACH:
        return x.detach()
    if op is pw.FLOOR_DIV:
        return torch.floor(x / others[0])
    if op is pw.LEAKY_RELU:
        return F.leaky_relu(x, others[0])
    if op is pw.SOFTPLUS:
        # Torch's default threshold of 20 leaves a step of 2e-9, which float64 can see.
        return F.softplus(x, threshold=40)
    if op is pw.EXP and is_negated_square(value.args[0]):
        return rt.exp_or_zero(x)
    if op is pw.INV_SQRT and is_positive(value.args[0]):
        return torch.rsqrt(x)
    if op is pw.INV_SQRT and is_nonnegative(value.args[0]):
        return rt.unchecked_inv_sqrt(x)
    return (_FUNCTIONS[op] if op in _FUNCTIONS else getattr(torch, op.name))(x, *others)


@spelling.register
def _contract(op: ops.Contract, value: Value, *args: Code) -> Code:
    entries, sizes = op.coefficients, [x.rep.size for x in value.args]
    if op.is_inner_product and all(x.rep.has_components for x in value.args):
        return (args[0] * args[1]).sum(-2)
    if entries == _CROSS:
        return torch.linalg.cross(starred(torch.broadcast_tensors(*args)), dim=-2)
    if len(args) == 1 and value.args[0].rep.has_components:
        if (
            op.rep.has_components
            and entries == componentwise(sizes, op.rep.size)
            and sizes == [op.rep.size]
        ):
            return args[0]
        if not op.rep.has_components and entries == tuple(((n, 0), 1) for n in range(sizes[0])):
            return args[0].sum(-2)
        if not op.rep.has_components and len(entries) == 1 and entries[0][1] == 1:
            return args[0][..., entries[0][0][0], :]
    table = tuple(
        tuple((number, *index[:-1]) for index, number in entries if index[-1] == n)
        for n in range(op.rep.size)
    )
    pairs = zip(value.args, args, strict=True)
    operands = [code if x.rep.has_components else code.unsqueeze(-2) for x, code in pairs]
    what = value.origin.what if value.origin and value.origin.what.isidentifier() else "contract"
    contract = rt.dense_contract if len(args) == 2 and len(entries) > _FEW_TERMS else rt.contract
    result = contract(Code(Definition(f"{what}_terms".upper(), as_code(table))), *operands)
    return result if op.rep.has_components else result.squeeze(-2)


@spelling.register
def _linear(op: ops.Linear, value: Value, x: Code, matrix: Code) -> Code:
    return F.linear(x, matrix) if op.groups == 1 else rt.grouped_linear(x, matrix, op.groups)


@spelling.register
def _transpose(op: ops.Transpose, value: Value, matrix: Code) -> Code:
    return matrix.T if op.groups == 1 else matrix.unflatten(0, (op.groups, -1)).mT.flatten(0, 1)


@spelling.register
def _sum_blocks(op: ops.SumBlocks, value: Value, x: Code) -> Code:
    return x.sum(-1, keepdim=True) if op.blocks == 1 else x.unflatten(-1, (op.blocks, -1)).sum(-1)


@spelling.register
def _transpose_blocks(op: ops.TransposeBlocks, value: Value, x: Code) -> Code:
    rest = value.width // (op.outer * op.inner)
    return x.unflatten(-1, (op.outer, op.inner, rest)).transpose(-3, -2).flatten(-3)


@spelling.register
def _as_category(op: ops.AsCategory, value: Value, x: Code) -> Code:
    if isinstance((number := value.args[0]).op, ops.Index):
        return rt.place_labels(number.args[0], op.described, op.size)
    return rt.table_rows(x, op.described, op.size)


@spelling.register
def _one_hot(op: ops.OneHot, value: Value, x: Code) -> Code:
    return F.one_hot(x, value.width).to(like.dtype)


spells(ops.Concat, lambda op, *parts: torch.cat(list(parts), -1))
spells(ops.Slice, lambda op, x: x[..., op.start : op.stop])
spells(ops.RepeatChannels, lambda op, x: x.repeat_interleave(op.times, -1))
spells(ops.Tile, lambda op, x: x.tile(op.times))
spells(ops.SumTiles, lambda op, x: x.unflatten(-1, (op.tiles, -1)).sum(-2))
spells(ops.Softmax, lambda op, x: torch.softmax(x, -1))
spells(ops.LogSoftmax, lambda op, x: torch.log_softmax(x, -1))
spells(ops.Sinusoid, lambda op, x: rt.sinusoid(x, op.width).to(like.dtype))
spells(ops.AsNumber, lambda op, x: x.to(like.dtype).unsqueeze(-1))
spells(ops.OnEachComponent, lambda op, x: torch.stack(as_code([x]) * op.rep.size, -2))
spells(ops.ComponentMax, lambda op, x: rt.shared_max(x, -2))
spells(ops.Components, lambda op, x: x.mT.flatten(-2))
spells(ops.FromComponents, lambda op, x: x.unflatten(-1, (-1, op.rep.size)).mT)
spells(ops.Column, lambda op, x: x[:, op.number])
spells(ops.Rope, lambda op, x, t: rt.rope(x, t, op.heads, op.base))


@spelling.register
def _select(op: ops.Select, value: Value, x: Code, label: Code) -> Code:
    if value.args[0].site is None:
        return x.movedim(-1, 0)[label].unsqueeze(-1) if value.rep.has_components else x[label, None]
    return rt.select_channel(x, label)
