"""What the tests do about older versions of torch."""

from functools import partial

import pytest
import torch


def needs_torch(version, lack):
    """Skips a test below this version, for something that torch lacks there."""
    return pytest.mark.skipif(torch.__version__ < version, reason=f"this torch {lack}")


needs_scan = needs_torch("2.8", "can't export a scan")
needs_onnx_operators = needs_torch("2.8", "has no torch.onnx.ops")
needs_muon = needs_torch("2.9", "has no Muon")
needs_triton_tools = needs_torch("2.8", "has a Triton that interprets no booleans, and hides ptxas")
needs_python_devices = needs_torch("2.10", "can't have a device that is written in Python")


def take_newer_defaults():
    """The options that a user of older torch passes, and that later became its defaults."""
    if torch.__version__ < "2.9":
        torch.export.export = partial(torch.export.export, strict=False)
        torch.onnx.export = partial(torch.onnx.export, dynamo=True)
    if torch.__version__ < "2.10":
        torch._dynamo.config.capture_scalar_outputs = True
        torch._dynamo.config.capture_dynamic_output_shape_ops = True
