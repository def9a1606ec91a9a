"""Recurrent models under `torch.compile`, `torch.export` and ONNX."""

import pytest
import torch

import blueprint
from tests.domains.sequences import MASK, cell, padded_with_nan, sequence
from tests.versions import needs_scan

ANY_SIZE = [{0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}] * 2
LAYERS = {"update": "gru(lstm(x, 3), 4)"}, cell("tanh(h_i + linear(h_j, 4))"), {"pool": "last"}


def batches():
    """One to trace, and one of another size and length."""
    return (padded_with_nan().float(), MASK), (torch.randn(3, 9, 4), torch.rand(3, 9) > 0.3)


def test_an_lstm_compiles_whole_and_trains():
    model = blueprint.build(sequence({"update": "lstm(x, 4)"}))
    x, weights = torch.randn(2, 2, 4), list(model.parameters())
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    found, expected = (torch.autograd.grad(f(x).sum(), weights) for f in (compiled, model))
    torch.testing.assert_close(found, expected)


@needs_scan
def test_loops_export_for_any_length():
    layers = {"update": "lstm(x, 4)"}, cell("tanh(linear(concat(h_i, h_j), 4))")
    model, (traced, other) = blueprint.build(sequence(*layers)).eval(), batches()
    exported = torch.export.export(model, traced, dynamic_shapes=ANY_SIZE)
    torch.testing.assert_close(exported.module()(*other), model(*other))


@needs_scan
def test_onnx_for_any_length():
    onnxruntime = pytest.importorskip("onnxruntime")
    model = blueprint.build(sequence(*LAYERS, out="scalar(4) per sample")).eval()
    model.requires_grad_(False)
    traced, (x, mask) = batches()
    program = torch.onnx.export(model, traced, dynamic_shapes=ANY_SIZE, verbose=False)
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    (found,) = session.run(None, {"x": x.numpy(), "mask": mask.numpy()})
    torch.testing.assert_close(torch.from_numpy(found), model(x, mask))
