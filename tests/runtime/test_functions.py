"""Functions of one row, where torch's own would be slow."""

import pytest
import torch

import blueprint
from blueprint.runtime.core.functions import exp_or_zero
from tests.support import spec


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_exp_or_zero_differs_from_exp_only_where_that_underflows(dtype):
    x = torch.cat([torch.linspace(-800, 0, 3201), torch.tensor([-torch.inf, torch.nan])]).to(dtype)
    tiny = torch.finfo(torch.promote_types(dtype, torch.float32)).tiny
    found = exp_or_zero(x)
    torch.testing.assert_close(found, x.exp(), rtol=0, atol=2 * tiny, equal_nan=True)
    assert not ((found > 0) & (found < tiny)).any()


def test_rbf_gives_no_subnormal_number():
    written = spec([{"update": "rbf(x, 32, 5)"}], {"x": "scalar(1)"}, {"h": "scalar(32)"})
    h = blueprint.build(written, backend="torch")(torch.linspace(0, 5, 100)[:, None])
    assert h[h > 0].min() >= torch.finfo(h.dtype).tiny
