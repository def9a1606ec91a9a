"""The IR before and after each pass, written as formulas."""

import pytest

import blueprint
from blueprint.compiler import source_of
from blueprint.ir import loops, ops
from blueprint.ir.rewrite import merged, rewrite
from blueprint.ir.validation import validate
from blueprint.passes import hoist, identities, recognise, reorder, sink, split, unfused
from blueprint.passes.branches import with_guarded_branches
from blueprint.passes.calls import with_every_call, with_free_calls
from blueprint.passes.gradients import with_gradients_written_out
from blueprint.passes.overflow import without_overflow
from blueprint.passes.precision import with_exact_counts
from blueprint.passes.residues import with_residues_zeroed
from blueprint.passes.roll import rolled
from blueprint.passes.zeros import without_zeros
from blueprint.proofs.residues import Residues
from tests.models.library import every_spec, path_of
from tests.support import BACKENDS, spec

INPUTS = {"x": "scalar(4)", "e": "scalar per edge", "v": "vector(4)"}


def shown(x):
    op = x.op
    if isinstance(op, ops.Input):
        return op.parameter
    if isinstance(op, ops.Literal):
        return str(op.number)
    if isinstance(op, ops.Weight):
        return op.attribute[0].upper()
    if isinstance(op, ops.Gather):
        return f"{shown(x.args[0])}_{op.end}"
    if isinstance(op, loops.Final):
        return f"loop({shown(op.source(x.args))})"
    name = op.how if isinstance(op, ops.Reduce) else op.name
    operands = ", ".join(shown(arg) for arg in x.args if arg.width)
    return f"{'wide_' if x.is_wide else ''}{name}({operands})"


def by(rules):
    return lambda program: rewrite(merged(program), rules)[0]


def update(formula, **keys):
    return [{"update": formula, **keys}]


CASES = {
    "identities": (by(identities.RULES), update("1 * x + 0"), "add(mul(1, x), 0)", "x"),
    "hoist": (by(hoist.RULES), update("sum(tanh(x_j))"), "sum(tanh(x_j))", "sum(tanh(x)_j)"),
    "no hoist of what may be infinite": (
        by(hoist.RULES), update("sum(log(x_j))"), "sum(log(x_j))", "sum(log(x_j))",
    ),
    "split": (
        by(split.RULES),
        update("max(linear(concat(x_j, e), 4, bias=false))"),
        "max(linear(concat(x_j, e), W))",
        "max(add(linear(x, slice(W))_j, linear(e, slice(W))))",
    ),
    "sink": (
        by(sink.RULES),
        update("sum(linear(x_i * x_j, 4))"),
        "sum(add(linear(mul(x_i, x_j), W), B))",
        "add(linear(sum(mul(x_i, x_j)), W), mul(degree(), B))",
    ),
    "reorder": (
        by(reorder.RULES),
        update("linear(sum(x_j), 1, bias=false) * x"),
        "mul(linear(sum(x_j), W), x)",
        "mul(sum(linear(x, W)_j), x)",
    ),
    "recognise": (
        by(recognise.RULES),
        [{"neighbors": "all", "attention": "dot(x_i, x_j)", "message": "x_j", "aggregate": "sum"}],
        "sum(mul(group_softmax(sum_blocks(mul(x_i, x_j))), x_j))",
        "attention(x, x, x)",
    ),
    "unfused": (by(unfused.RULES), update("sum(e * x_j)"), "sum(mul(e, x_j))", "sparse_sum(x, e)"),
    "branches": (
        with_guarded_branches,
        update("where(x > 0, log(x), 0)"),
        "where(gt(x, 0), log(x), 0)",
        "where(gt(x, 0), log(where(gt(x, 0), x, 1)), 0)",
    ),
    "residues": (
        lambda program: with_residues_zeroed(program, Residues(program)),
        update("1 / norm(sum(v_j))"),
        "div(1, root(contract(sum(v_j), sum(v_j))))",
        "div(1, root(contract({0}, {0})))".format("without_residue(sum(v_j), sum(lengths(v)_j))"),
    ),
    "counts": (
        with_exact_counts,
        update("sinusoid(2 * degree, 4)"),
        "sinusoid(mul(2, degree()))",
        "sinusoid(mul(2, wide_degree()))",
    ),
    "overflow": (
        without_overflow,
        update("sqrt(x * x)"),
        "sqrt(mul(x, x))",
        "narrow(wide_sqrt(wide_mul(widen(x), x)))",
    ),
    "zeros": (
        without_zeros,
        [{"update": "zeros(4)"}, *update("h + sum(e * h_j + x_j)")],
        "add(zeros(), sum(add(mul(e, broadcast(zeros())), x_j)))",
        "sum(x_j)",
    ),
    "zeros keep a weight that only they read": (
        without_zeros,
        update("x + zeros(4) * param(4)"),
        "add(x, mul(zeros(), W))",
        "add(x, mul(zeros(), W))",
    ),
    "calls": (with_free_calls, update("linear(x, 4)"), "add(linear(x, W), B)", "call_linear(x)"),
    "every call": (
        lambda program: with_every_call(program, lambda value, at_any_cost: None),
        update("bias(x) * param(4)"),
        "mul(add(x, B), W)",
        "mul(call_bias(x), call_constant())",
    ),
    "gradients": (
        with_gradients_written_out,
        [{"pool": {"total": "sum(dot(sin(x), 1))"}}, *update("grad(total, x)")],
        "grad(sum(sum_blocks(mul(sin(x), 1))), x)",
        "mul(repeat_channels(broadcast(1)_i), cos(x))",
    ),
    "roll": (
        rolled,
        [*update("x"), *update("tanh(h)", repeat=3)],
        "tanh(tanh(tanh(x)))",
        "loop(tanh(carried(x)))",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_before_and_after(name):
    run, layers, before, after = CASES[name]
    program = blueprint.check(spec(layers, INPUTS)).program
    assert shown(program.outputs["h"].args[0]) == before
    validate(program := run(program))
    assert shown(program.outputs["h"].args[0]) == after


@every_spec
def test_the_ir_is_valid_after_every_pass(name):
    report, passes = blueprint.check(path_of(name)), set()

    def validated(pass_name, program):
        passes.add(pass_name)
        validate(program)

    validate(report.program)
    for backend in BACKENDS:
        source_of(report, backend, validated)
    assert passes >= {"simplify", "fuse", "rolled", "specialise", "without_overflow"}
