"""Matrix products on the nodes around a kernel, in the forms that suit the CPU best."""

from __future__ import annotations

from collections.abc import Iterator
from importlib.resources import files

from blueprint.backends.c.fusion import FUSED
from blueprint.ir import build
from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Definition, Primitive, Value, users
from blueprint.ir.patterns import factors, is_bias_layer
from blueprint.ir.program import Program
from blueprint.ir.rewrite import Firing, Rule, Shared, rewrite, transform
from blueprint.passes.calls import AFFINE, with_free_calls

# A bag of words or a one-hot code is wider than this.
_LEAST_SPARSE_WIDTH = 256


def _sum_of_products(value: Value) -> str:
    numbers = iter(range(len(value.args)))
    terms = [", ".join(f"{{{next(numbers)}}}" for _ in range(n)) for n in value["sizes"]]
    return f"sum_of_products({', '.join(f'({term})' for term in terms)})"


SPARSE_INPUT = Primitive("linear", "{kernel}.product({0}, {1})", calls=True)
# `sizes` groups the arguments into terms.
SUM_OF_PRODUCTS = Primitive("linear", _sum_of_products, calls=True)
COLUMN = Primitive("column", "{0}.unsqueeze(-1)")


def _is_plain(x: Value) -> bool:
    return x.place == "node" and x.width > 0 and not x.rep.has_components


def _is_product(x: Value) -> bool:
    """Its arguments are then a value, a matrix or a layer, and perhaps a bias."""
    is_whole = x.op is AFFINE or (x.op in (p.LINEAR, p.CALL_LINEAR) and x["groups"] == 1)
    return is_whole and _is_plain(x) and x.args[1].site is None


def _skip_zeros(value: Value, shared: Shared) -> Value | None:
    if not _is_product(value) or (x := value.args[0]).width < _LEAST_SPARSE_WIDTH:
        return None
    if (x.args[0] if x.op is p.DROPOUT else x).op not in (p.INPUT, p.ONE_HOT):
        return None
    source = (files(__package__) / "sparse_input.c").read_text("utf-8")
    kernel = Definition("kernel", f'SparseInput({x.width}, {value.width}, r"""{source}""")')
    product = build.like(x, SPARSE_INPUT, value.args[1], width=value.width, kernel=kernel)
    return build.add(product, value.args[2]) if value.op is AFFINE else product


_SKIP_ZEROS = Rule("recognise", "a product skips a wide input's zeros, if most are", _skip_zeros)


def _summed_in_place(program: Program) -> Program:
    """Kernels gather faster from huge pages, and a sum of products needs only one buffer."""
    readers = users(program.values)

    def is_private(x: Value, root: Value) -> bool:
        return x is root or (len(readers[x]) == 1 and x.width == root.width and _is_plain(x))

    def terms(x: Value, root: Value, depth: int = 4) -> Iterator[tuple[Value, ...]]:
        outer = [(a, b) for a, b in factors(x) if a.width == 1 < b.width and b.op is p.WEIGHT]
        # A layer's own bias stays a step of its own, so that the layer can be called.
        is_sum = x.op is pw.ADD and not is_bias_layer(x)
        if is_sum and depth and is_private(x, root):
            for arg in x.args:
                yield from terms(arg, root, depth - 1)
        elif _is_product(x) and is_private(x, root):
            yield x.args[:2]
            yield from zip(x.args[2:])
        elif outer and x is not root and is_private(x, root):
            yield outer[0][0], Value(COLUMN, (outer[0][1],), width=1)
        else:
            yield (x,)

    new: dict[Value, Value] = {}

    def respell(old: Value, value: Value) -> Value:
        new[old] = value
        found = list(terms(old, old)) if old in readers and _is_plain(old) else []
        on_nodes = [term[0] for term in found if term[0].site]
        follows = len(on_nodes) > 1 and any(x.op is p.PICK for x in on_nodes)
        feeds = found and any(x.op is FUSED for x in readers[old])
        if (feeds or follows) and any(len(term) > 1 for term in found):
            args = [
                build.like(new[x.args[0]], COLUMN, width=1) if x.op is COLUMN else new[x]
                for term in found
                for x in term
            ]
            attrs = {"sizes": tuple(map(len, found))}
            new[old] = Value(SUM_OF_PRODUCTS, tuple(args), value.site, old.width, old.rep, attrs)
        return new[old]

    return transform(program, respell)


def with_native_products(program: Program) -> tuple[Program, list[Firing]]:
    if not any(x.op is FUSED for x in program.values):
        return program, []
    program, firings = rewrite(with_free_calls(program), [_SKIP_ZEROS])
    return _summed_in_place(program), firings
