"""Calls of kernels. Each source stands last in the file, under a name that says what it does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from blueprint.backends.c import products
from blueprint.backends.c.batch_norms import BatchNormByKernel
from blueprint.backends.c.chains import Chain
from blueprint.backends.c.convolutions import CellsWithWinograd, FourierConv
from blueprint.backends.c.harmonics import AnalyseByKernel, SynthesiseByKernel
from blueprint.backends.c.layouts import ChangeLayout
from blueprint.backends.c.norms import GroupNormByKernel
from blueprint.backends.c.searches import ImagesInBins, ImagesInBinsBetween, NearbyInTree
from blueprint.backends.c.small_products import ProductsByLabel, SmallProduct
from blueprint.backends.c.sources import c_file
from blueprint.backends.c.target import CKernel
from blueprint.backends.torch.code import Code, Definition, member, operation, rt, tokens_of
from blueprint.backends.torch.spellings.crystals import image_search
from blueprint.backends.torch.spellings.domains import grid_cells, search
from blueprint.backends.torch.spellings.table import (
    as_fields,
    rows_of,
    spelling,
    spells,
    unless_default,
)
from blueprint.backends.triton.labels import SumByLabelKernel
from blueprint.backends.triton.target import TritonKernel, triton_prelude
from blueprint.ir import ops
from blueprint.ir.graph import NodeSet, Value, walk
from blueprint.kernels.cell_kernel import CellKernel
from blueprint.kernels.cells import RecurByKernel
from blueprint.kernels.fusion import Fused
from blueprint.kernels.kernel import Kernel
from blueprint.kernels.operations import MixRows
from blueprint.kernels.terms import Storage

_NUMBERS_WORTH_A_CALL = 2**14
_STEPS_WORTH_A_CALL = 20
_STEPS_OF_A_PRODUCT = 9  # with its layer's call, and the two products on the way back


def _text(source: str) -> Code:
    """Our own code, in which nothing of a user's stands."""
    return Code(f'r"""\n{source.lstrip()}"""')


def _file(name: str, hint: str) -> Code:
    return Code(Definition(hint, _text(c_file(name))))


def _after_prelude(source: Code) -> Code:
    return _file("prelude.h", "C_PRELUDE") + source


def _shape(x: Value, storage: Storage) -> tuple[Any, ...]:
    if storage.rows == "constant":
        return storage.rows, storage.width
    return (storage.rows, x.rep.size, x.width) if x.rep.has_components else (storage.rows, x.width)


def _least_rows(op: Fused) -> int:
    """A tensor product, or a long formula, is slow in torch on any number of rows."""
    values = walk(op.twin.results)
    if any(isinstance(x.op, ops.Contract) and not x.op.is_inner_product for x in values):
        return 0
    steps = (_STEPS_OF_A_PRODUCT if isinstance(x.op, ops.Linear) else 1 for x in values if x.args)
    if sum(steps) >= _STEPS_WORTH_A_CALL:
        return 0
    return _NUMBERS_WORTH_A_CALL // max(x.width * x.rep.size for x in values)


def _loops(code: CKernel | TritonKernel, title: str) -> Code:
    options = unless_default(ends=(code.ends, ""))
    if isinstance(code, CKernel):
        options |= unless_default(matrices=(code.matrices, ()))
        kind, prelude, suffix = rt.CLoops, _file("prelude.h", "C_PRELUDE"), "source"
    else:
        prelude = Code(Definition("TRITON_PRELUDE", _text(triton_prelude())))
        kind, suffix = rt.TritonLoops, "triton_source"
    source = Code(Definition(f"{title}_{suffix}".upper(), _text(code.source)))
    return kind(prelude + source, **options)


def _kernel(op: Fused, value: Value, code: object) -> Code:
    assert isinstance(code, CKernel | TritonKernel)
    kernel = code.kernel if isinstance(code, TritonKernel) else op.kernel
    description: dict[str, Any] = {
        "takes": list(map(_shape, value.args[1:], kernel.inputs)),
        "gives": list(map(_shape, op.twin.results, kernel.outputs)),
        "saves": [(x.rows, x.width) for x in kernel.saved],
        "keeps": list(kernel.keeps),
        "fixed": list(op.kernel.fixed) if isinstance(op.kernel, Kernel) else [],
    }
    site, kind = value.args[0], rt.EdgeKernel if value.args[0].is_edge_set else rt.PoolKernel
    if isinstance(kernel, CellKernel):
        kind = rt.ScanKernel
    elif isinstance(site.type, NodeSet):
        kind, description["least_rows"] = rt.RowKernel, _least_rows(op)
    given = {name: item for name, item in description.items() if item}
    return kind(**given, loops=_loops(code, op.title))


def _named_kernel(op: Fused, value: Value) -> Code:
    first, *others = (_kernel(op, value, code) for code in op.codes)
    return Code(Definition(f"{op.title}_kernel", rt.ByDevice(first, *others) if others else first))


def _is_layers_own(x: Value, attribute: str) -> bool:
    return isinstance(x.op, ops.Weight) and x.op.attribute == attribute and not x.is_wide


def _inputs(values: Sequence[Value], codes: Sequence[Code]) -> list[Code]:
    """A layer's weight and its bias are read together."""
    found: list[Code] = []
    for before, x, code in zip((None, *values), values, codes, strict=False):
        is_pair = before and _is_layers_own(before, "weight") and _is_layers_own(x, "bias")
        if before and is_pair and before.args == x.args:
            found[-1] = Code("*", *tokens_of(rt.weight_and_bias(x.args[0])))
        else:
            found.append(code)
    return found


@spelling.register
def _fused(op: Fused, value: Value, first: Code, *args: Code) -> Code:
    site = value.args[0]
    if isinstance(site.type, NodeSet) and not isinstance(op.kernel, CellKernel):
        first = rows_of(site)
    return _named_kernel(op, value)(op.twin, first, *_inputs(value.args[1:], args))


def _kernel_of_step(call: Value) -> Code:
    if isinstance(op := call.op, Fused):
        return _named_kernel(op, call)
    assert isinstance(op, ProductsByLabel)
    rows = [(x.rep.size, x.width) if x.rep.has_components else (x.width,) for x in call.args[:-1:2]]
    shapes = [(row, n, op.is_turned, False, False) for row, n in zip(rows, op.widths, strict=True)]
    return rt.ProductsKernel(shapes, call.args[-1].categories, _products_source())


@spelling.register
def _chain(op: Chain, value: Value, *args: Code) -> Code:
    steps, results = op.wiring()
    table = [(_kernel_of_step(call), site, inputs) for call, site, inputs in steps]
    chain = Code(Definition("chain", rt.KernelChain(len(args) - op.sites, table, results)))
    return chain(op.twin, args[: op.sites], *_inputs(value.args[op.sites :], args[op.sites :]))


@spelling.register
def _by_label(op: SumByLabelKernel, value: Value, *args: Code) -> Code:
    widths = op.code.kernel.inputs[0].width, op.outputs
    made = rt.LabelKernel(*widths, _loops(op.code, "by_label"), on_cpu=op.on_cpu)
    options = unless_default(mean=(op.how == "mean", False))
    return member(Code(Definition("by_label_kernel", made)), "summed")(*args, **options)


@spelling.register
def _in_tree(op: NearbyInTree, value: Value, nodes: Code, field: Code) -> Code:
    tree = Definition("kd_tree", rt.KdTree(_file("kd_tree.c", "KD_TREE_SOURCE")))
    return search(op, nodes, field, search=Code(tree))


@spelling.register
def _in_bins(op: ImagesInBins | ImagesInBinsBetween, value: Value, *args: Code) -> Code:
    bins = Definition("bin_search", rt.BinSearch(_file("image_bins.c", "IMAGE_BINS_SOURCE")))
    return image_search(op, *args, search=Code(bins))


@spelling.register
def _sparse_input(op: products.SparseInputProduct, value: Value, x: Code, layer: Code) -> Code:
    source = _after_prelude(_file("sparse_input.c", "SPARSE_INPUT_SOURCE"))
    kernel = Definition("sparse_input", rt.SparseInput(value.args[0].width, op.outputs, source))
    return member(Code(kernel), "product")(x, layer)


def _products_source() -> Code:
    return _after_prelude(_file("small_products.c", "SMALL_PRODUCTS_SOURCE"))


def _products(method: str) -> Code:
    return member(Code(Definition("products", rt.SmallProducts(_products_source()))), method)


@spelling.register
def _products_by_label(op: ProductsByLabel, value: Value, *args: Code) -> Code:
    pairs = zip(args[:-1:2], args[1::2], strict=True)
    options = unless_default(is_turned=(op.is_turned, False))
    return _products("by_label")(args[-1], *pairs, **options)


@spelling.register
def _small_product(op: SmallProduct, value: Value, *args: Code) -> Code:
    if isinstance(op.product, ops.GroupLinear):
        source = _after_prelude(_file("group_linear.c", "GROUP_LINEAR_SOURCE"))
        products = Code(Definition("group_products", rt.GroupProducts(source)))
        return as_fields(member(products, "linear")(*args), value)
    return _products("linear")(*args)


def _convolution_source(name: str, hint: str) -> Code:
    return _after_prelude(_file("convolution.c", "CONVOLUTION_SOURCE")) + _file(name, hint)


@spelling.register
def _with_winograd(op: CellsWithWinograd, value: Value, x: Code) -> Code:
    made = rt.Winograd(_convolution_source("winograd.c", "WINOGRAD_SOURCE"))
    return grid_cells(op, value, x, winograd=Code(Definition("winograd", made)))


@spelling.register
def _fourier_conv(op: FourierConv, value: Value, x: Code, cells: Code, layer: Code) -> Code:
    source = _convolution_source("group_convolution.c", "GROUP_CONVOLUTION_SOURCE")
    kernel = Code(Definition("group_convolution", rt.GroupConvolution(source)))
    return member(kernel, "convolve")(layer, cells, x, **unless_default(dilation=(op.dilation, 1)))


@spelling.register
def _group_norm(op: GroupNormByKernel, value: Value, x: Code, nodes: Code, layer: Code) -> Code:
    source = _after_prelude(_file("group_norm.c", "GROUP_NORM_SOURCE"))
    options = unless_default(in_planes=(op.in_planes, False))
    made = rt.GroupNormKernel(value.width, op.groups, op.eps, source, **options)
    return member(Code(Definition("group_norm", made)), "normalise")(layer, nodes, x)


@spelling.register
def _batch_norm(op: BatchNormByKernel, value: Value, *args: Code) -> Code:
    source = _after_prelude(_file("batch_norm.c", "BATCH_NORM_SOURCE"))
    norms = Code(Definition("batch_norms", rt.BatchNorms(source)))
    method = "of_value" if isinstance(op.norm, ops.BatchNorm) else "of_conv"
    own, added = op.own_and_added(args)
    options = {} if added is None else {"plus": added}
    options |= unless_default(relu=(op.rectifies, False))
    return member(norms, method)(*own, **options)


def attention_kernel() -> Code:
    source = _after_prelude(_file("attention.c", "ATTENTION_SOURCE"))
    return Code(Definition("attention_kernel", rt.AttentionKernel(source)))


@spelling.register
def _change_layout(op: ChangeLayout, value: Value, x: Code, cells: Code) -> Code:
    source = _after_prelude(_file("layouts.c", "LAYOUTS_SOURCE"))
    kernel = Code(Definition("layouts", rt.Layouts(source)))
    return member(kernel, "as_rows" if op.to_rows else "as_images")(x, cells)


def _harmonics(method: str) -> Code:
    source = _after_prelude(_file("harmonics.c", "HARMONICS_SOURCE"))
    return member(Code(Definition("harmonics", rt.HarmonicTransform(source))), method)


@spelling.register
def _sum_of_products(op: products.SumOfProducts, value: Value, *args: Code) -> Code:
    left = iter(args)
    terms = [(next(left), next(left)) if n == 2 else next(left) for n in op.sizes]
    return (_products("sum") if op.is_small else rt.sum_of_products)(*terms)


spells(AnalyseByKernel, lambda op, x, nodes, _: _harmonics("analyse")(nodes, x, op.bandwidth))
spells(SynthesiseByKernel, lambda op, x, nodes: _harmonics("synthesise")(nodes, x))
spells(RecurByKernel, lambda op, x, nodes, layer: rt.recur_by_kernel(op.function, nodes, layer, x))
spells(products.Column, lambda op, bias: bias.unsqueeze(-1))
spells(MixRows, lambda op, x, matrix: operation(x, "@", matrix))
