"""Matrix products on the nodes around a kernel, in the forms that suit the CPU best."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from blueprint.ir import build, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.account import Firing
from blueprint.ir.graph import Tensor, Type, Value, users
from blueprint.ir.ops.base import RowOp, finest_site, linear_in
from blueprint.ir.patterns import factors, is_bias_layer
from blueprint.ir.program import Program
from blueprint.ir.rewrite import Context, Rule, count_readings, rewrite, transform
from blueprint.kernels.fusion import Fused
from blueprint.passes.calls import Affine, with_free_calls
from blueprint.passes.reorder import LinearIfGiven

# A bag of words or a one-hot code is wider than this.
_LEAST_SPARSE_WIDTH = 256
_DEEPEST_SUM = 32


@dataclass(frozen=True)
class SparseInputProduct(RowOp):
    """(value, a matrix or a linear layer), by sparse_input.c."""

    outputs: int
    calls = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return linear_in(args[0], self.outputs)


@dataclass(frozen=True)
class SumOfProducts(RowOp):
    """`sizes` groups the arguments into terms: a value, or one with its matrix or layer."""

    sizes: tuple[int, ...]
    width: int
    is_small: bool = False  # so that small_products.c may run it
    calls = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(finest_site(args), self.width)

    def factors(self, args: Sequence[Value]) -> list[Value]:
        """The values that meet a matrix."""
        starts = accumulate(self.sizes, initial=0)
        return [args[start] for start, size in zip(starts, self.sizes, strict=False) if size == 2]


class Column(RowOp):
    """(bias): the matrix that takes one channel to it."""

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor()


def _is_plain(x: Value) -> bool:
    return x.place == "node" and not x.rep.has_components


def _is_product(x: Value) -> bool:
    """Its arguments are then a value, a matrix or a layer, and perhaps a bias."""
    products = Affine(x.width), ops.Linear(x.width), ops.CallLinear(x.width)
    return (x.op in products or isinstance(x.op, LinearIfGiven)) and _is_plain(x)


def _skip_zeros(value: Value, context: Context) -> Value | None:
    if not _is_product(value) or (x := value.args[0]).width < _LEAST_SPARSE_WIDTH:
        return None
    data = x.args[0] if isinstance(x.op, ops.Dropout) else x
    if not isinstance(data.op, ops.Input | ops.OneHot) or isinstance(value.op, LinearIfGiven):
        return None
    product = SparseInputProduct(value.width)(x, value.args[1])
    return build.add(product, value.args[2]) if isinstance(value.op, Affine) else product


_SKIP_ZEROS = Rule("recognise", "a product skips a wide input's zeros, if most are", _skip_zeros)


def _is_kernel_on_edges(x: Value) -> bool:
    return isinstance(x.op, Fused) and x.args[0].is_edge_set


def _summed_in_place(program: Program) -> Program:
    """Kernels gather faster from huge pages, and a sum of products needs only one buffer."""
    readers, readings = users(program.values), count_readings(program.values)
    new: dict[Value, Value] = {}

    def is_private(x: Value, root: Value) -> bool:
        return x is root or (readings[x] == 1 and x.width == root.width and _is_plain(x))

    def terms(x: Value, root: Value, depth: int = _DEEPEST_SUM) -> Iterator[tuple[Value, ...]]:
        biases = [(a, b) for a, b in factors(x) if a.width == 1 and isinstance(b.op, ops.Weight)]
        # A layer's own bias stays a step of its own, so that the layer can be called.
        is_sum = x.op is pw.ADD and not is_bias_layer(x)
        if is_sum and depth and is_private(x, root):
            for arg in x.args:
                yield from terms(arg, root, depth - 1)
        elif _is_product(x) and is_private(x, root):
            yield new[x.args[0]], new[x.args[1]]
            yield from ((new[bias],) for bias in x.args[2:])
        elif biases and x.width > 1 and x is not root and is_private(x, root):
            yield new[biases[0][0]], Column()(new[biases[0][1]])
        else:
            yield (new[x],)

    def summed(old: Value, value: Value) -> Value:
        new[old] = value
        found = list(terms(old, old)) if _is_plain(old) else []
        on_nodes = [term[0] for term in found if term[0].site]
        follows = len(on_nodes) > 1 and any(isinstance(x.op, ops.Pick) for x in on_nodes)
        feeds = any(map(_is_kernel_on_edges, readers[old]))
        if (feeds or follows) and any(len(term) > 1 for term in found):
            op = SumOfProducts(tuple(map(len, found)), old.width)
            new[old] = op(*(x for term in found for x in term))
        return new[old]

    return transform(program, summed)


def with_native_products(program: Program) -> tuple[Program, list[Firing]]:
    if not any(map(_is_kernel_on_edges, program.values)):
        return program, []
    program, firings = rewrite(with_free_calls(program), [_SKIP_ZEROS])
    return _summed_in_place(program), firings
