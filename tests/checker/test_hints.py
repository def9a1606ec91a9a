"""A hint names a function only where the user may have meant it."""

import pytest

from tests.support import errors, spec


def help_for(layer):
    return errors(spec([layer]))[0].help


@pytest.mark.parametrize(
    "name",
    """asin mode argmax argmin asinh atanh acosh log1p log10 expm1 erfc erfinv softsign
    softmin softshrink hardtanh hardsigmoid logsigmoid selu prelu celu glu sinc sort prod cumprod
    cummax logsumexp nanmean nansum floor ceil matmul einsum instance_norm
    graph_norm bilinear sparsemax tanhshrink quantile variance Mode""".split(),  # noqa: SIM905
)
def test_a_function_of_another_library_is_not_taken_for_a_typo(name):
    assert "did you mean" not in help_for({"update": f"{name}(x)"})
    assert "did you mean" not in help_for({"message": "x_j", "aggregate": name})


@pytest.mark.parametrize(
    ("typo", "meant"),
    [
        ("lienar", "linear"),
        ("liner", "linear"),
        ("rleu", "relu"),
        ("tnah", "tanh"),
        ("sigmod", "sigmoid"),
        ("sofmax", "softmax"),
        ("maen", "mean"),
        ("LayerNorm", "layer_norm"),
        ("BatchNorm1d", "batch_norm"),
        ("leakyrelu", "leaky_relu"),
        ("dropuot", "dropout"),
        ("concatenate", "concat"),
    ],
)
def test_a_typo_keeps_its_hint(typo, meant):
    assert f"did you mean `{meant}`" in help_for({"update": f"{typo}(x)"})


@pytest.mark.parametrize("call", ["param(4, 8)", "param(4, 4, 4)", "param(4, normal(1))"])
def test_a_second_size_is_not_read_as_the_initial_value(call):
    assert "init=" in help_for({"update": f"x + {call}"})


def test_a_constant_is_not_suggested_at_an_end():
    (error,) = errors(spec([{"update": "sum(p_j)"}]))
    assert error.help.startswith("the names in reach are x")
