"""A kernel knows no target: here one runs in numpy, with its pairs cut into runs at random."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import blueprint
from blueprint.backends.c.target import C_TARGET
from blueprint.compiler import compile_program
from blueprint.ir import pointwise as pw
from blueprint.kernels.fusion import Fused, fuse
from blueprint.kernels.kernel import gradient_of
from blueprint.kernels.reductions import earlier
from blueprint.kernels.terms import Store, with_formulas
from tests.support import assert_backends_agree, built, spec

FUNCTIONS = {
    pw.ADD: np.add, pw.SUB: np.subtract, pw.MUL: np.multiply, pw.DIV: np.divide,
    pw.NEG: np.negative, pw.WHERE: np.where, pw.LT: np.less, pw.GT: np.greater,
    pw.EQ: np.equal, pw.NE: np.not_equal,
}  # fmt: skip


class Interpreter:
    def __init__(self, arrays):
        self.arrays, self.rows = arrays, {}

    def place(self, read, rows=1):
        storage, end, offset = read.detail
        array = self.arrays.setdefault(storage, np.zeros((rows, storage.width)))
        return array[self.rows.get(end or storage.rows, 0), offset : offset + read.width]

    def value(self, x):
        if x.op == "read":
            return self.place(x).copy()
        if x.op in ("number", "lowest"):
            return np.array([-1e300 if x.op == "lowest" else x.detail])
        args = [self.value(arg) for arg in x.args]
        if x.op == "expand":
            return args[0].reshape(-1, 1, x.detail[1]).repeat(x.detail[0], 1).ravel()
        if x.op == "reduce":
            return args[0].reshape(-1, *x.detail).sum(1).ravel()
        with np.errstate(all="ignore"):
            return (FUNCTIONS.get(x.op) or getattr(np, x.op.name))(*args).astype(float)

    def run(self, stores, nodes):
        values = [self.value(x.value) for x in with_formulas(stores)]
        for store, value in zip(stores, values, strict=True):
            self.place(store.target, nodes)[:] = value


def interpreted(kernel, x, edge_index, seed):
    """The result, and the gradient by x of its product with the seed."""
    nodes, random = len(x), np.random.default_rng(0)
    (given,), (result,) = kernel.inputs, kernel.outputs
    machine, gradient = Interpreter({given: x, gradient_of(result): seed}), np.zeros_like(x)
    for i in range(nodes):
        senders = edge_index[0][edge_index[1] == i]
        runs = np.split(senders, np.unique(random.integers(1, len(senders), 3)))
        for number, run in enumerate(runs):
            machine.run(kernel.start, 1)
            for j in run:
                machine.rows = {"i": i, "j": j}
                machine.run(kernel.step, 1)
            machine.run(kernel.merge if number else (), 1)
            for state in (store.target for store in kernel.start):
                machine.place(earlier(state))[:] = machine.place(state)
        machine.run(kernel.finish, nodes)
        machine.run(kernel.prepare, nodes)
        for j in senders:
            machine.rows = {"i": i, "j": j}
            for read, terms in kernel.gradients:
                formulas = with_formulas([Store(read, term) for term in terms])
                gradient[machine.rows[read.detail[1]]] += sum(
                    machine.value(y.value) for y in formulas
                )
    return machine.arrays[result], gradient


LAYERS = [{"aggregate": how} for how in ("sum", "mean", "max", "min", "std")]
LAYERS += [{"attention": "dot(x_i, x_j, heads=2)", "aggregate": how} for how in ("sum", "mean")]


@pytest.mark.parametrize("layer", LAYERS, ids=str)
def test_runs_merge_to_what_torch_computes(layer):
    model = spec([{"message": "tanh(x_i * x_j)", **layer}])
    program = compile_program(blueprint.check(model), "reference").program
    program, _ = fuse(program, replace(C_TARGET, compile=lambda kernel: None))
    (kernel,) = [x.op.kernel for x in program.values if isinstance(x.op, Fused)]
    x, seed = torch.randn(5, 4).double().requires_grad_(), torch.randn(5, 4).double()
    edge_index = torch.stack([torch.randint(5, (60,)), torch.arange(60) % 5])
    expected = built(model, "reference")(x, edge_index)
    found = interpreted(kernel, x.detach().numpy(), edge_index.numpy(), seed.numpy())
    np.testing.assert_allclose(found[0], expected.detach(), atol=1e-12)
    np.testing.assert_allclose(found[1], torch.autograd.grad(expected, x, seed)[0], atol=1e-12)


POOLS = [
    {"let": {"h": "x"}, "attention": "linear(x, 2)", "pool": "sum"},
    {"pool": {"h": "mean(sigmoid(linear(x, 4)) * tanh(x))"}},
    {"pool": {"h": "max(x) + std(x * x) + min(x)"}},
    {"pool": {"g": "mean(x)", "h": "sum(tanh(x - g) * x)"}},
    {"pool": {"h": "max(x) * sum(1)"}},
    {"pool": {"h": "max(concat(x[:2], param(2)))"}},
]


@pytest.mark.parametrize("layer", POOLS, ids=str)
def test_a_pool_is_fused_as_messages_are(layer):
    model = spec([layer], outputs={"h": "scalar(4) per sample"})
    fusions = compile_program(blueprint.check(model), "native").fusions
    assert any(x.fused and "over each pool" in x.text for x in fusions)
    # Unsorted, with an empty sample and one of several runs.
    batch = torch.cat([torch.full((150,), 3), torch.randint(2, (30,))])[torch.randperm(180)]
    x = torch.randn(180, 4).double()
    assert_backends_agree(model, {"x": x, "batch": batch, "num_samples": 5})
    assert_backends_agree(model, {"x": x})
