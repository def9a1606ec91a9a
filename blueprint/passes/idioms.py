"""Spellings that a person would use, and that compute exactly what the IR says."""

from __future__ import annotations

from dataclasses import replace

from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Primitive, Value, users
from blueprint.ir.program import Program
from blueprint.ir.rewrite import transform

CALL_MODULE = Primitive("linear", "{1}({0})", rowwise=True)
AFFINE = Primitive("linear", "F.linear({0}, {1}, {2})", rowwise=True)


def _linear_module(weight: Value, name: str) -> Value | None:
    is_own = weight.op is p.WEIGHT and weight["name"] == name
    module = weight.args[0] if is_own else None
    is_linear = (
        module and module.op is p.MODULE and module["module"].constructor.startswith("nn.Linear(")
    )
    return module if is_linear else None


def with_idioms(program: Program) -> Program:
    """A product and its bias become one call, to the `nn.Linear` itself where that is the same."""
    readers = users(program.values)

    def respell(old: Value, value: Value) -> Value:
        if value.op is p.LINEAR and value["groups"] == 1:
            module = _linear_module(value.args[1], "weight")
            if module and "bias=False" in module["module"].constructor:
                return replace(value, op=CALL_MODULE, args=(value.args[0], module))
        if value.op is pw.ADD:
            product, bias = value.args
            is_plain = product.op is p.LINEAR and product["groups"] == 1
            fits = bias.op is p.WEIGHT and bias.width == product.width
            if is_plain and fits and len(readers[old.args[0]]) == 1:
                x, weight = product.args
                module = _linear_module(weight, "weight")
                if module and module is _linear_module(bias, "bias"):
                    return replace(value, op=CALL_MODULE, args=(x, module))
                return replace(value, op=AFFINE, args=(x, weight, bias))
        return value

    return transform(program, respell)
