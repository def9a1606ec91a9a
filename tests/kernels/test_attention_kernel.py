"""Dense attention in C, against its formula and the reference back end."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import blueprint
from blueprint.backends.c.sources import c_file
from blueprint.runtime.core.attention import scaled_attention, split_heads
from blueprint.runtime.native import attention
from tests.domains.sequences import sequence, steps
from tests.support import built, derivatives, spec

KERNEL = attention.AttentionKernel(c_file("prelude.h") + c_file("attention.c"))
SCALE = 0.3


@pytest.fixture(autouse=True)
def at_any_size(monkeypatch):
    monkeypatch.setattr(attention, "pays_in_c", lambda q, v: True)


def in_c(q, k, v, mask=None, causal=False):
    assert KERNEL.serves(q, k, v, mask)
    return scaled_attention(q, k, v, mask, SCALE, 0.0, causal, kernel=KERNEL)


def by_formula(q, k, v, mask=None, causal=False):
    scores = torch.einsum("bhic,bhjc->bhij", q, k) * SCALE
    if causal:
        mask = torch.arange(k.shape[2]) <= torch.arange(q.shape[2])[:, None]
    if mask is not None:
        scores = scores + mask if mask.is_floating_point() else scores.where(mask, -torch.inf)
    return torch.einsum("bhij,bhjc->bihc", scores.softmax(-1), v).flatten(2)


def drawn(queries, keys, width=8, values=8, samples=2, heads=3):
    sizes = (queries, width), (keys, width), (keys, values)
    return [split_heads(steps(samples, rows, heads * n), heads) for rows, n in sizes]


def mask_of(kind, queries, keys):
    """Each leaves every query a key."""
    i, j = torch.arange(queries)[:, None], torch.arange(keys)
    band = (j - i * keys // queries).abs() <= 3
    return {
        "padding": j < torch.randint(1, keys + 1, (2, 1, 1, 1)),
        "band": band[None, None],
        "bias": steps(2, queries, keys, 3).movedim(-1, 1),
        "shared bias": steps(1, 3, queries, keys).where(band, -torch.inf),
    }.get(kind)


def with_gradients(function, inputs, wanted, **options):
    inputs = [x.detach().requires_grad_(n in wanted) for n, x in enumerate(inputs)]
    y = function(*inputs, **options)
    return y, torch.autograd.grad(y.sin().sum(), [x for x in inputs if x.requires_grad])


LENGTHS = st.sampled_from([1, 2, 7, 16, 31, 32, 33, 70, 129, 300])
WIDTHS = st.sampled_from([1, 3, 8, 16, 21, 40])
KINDS = st.sampled_from(["none", "causal", "padding", "band", "bias", "shared bias"])


@settings(max_examples=150)
@given(
    LENGTHS, LENGTHS, WIDTHS, WIDTHS, KINDS, st.sets(st.integers(0, 2), min_size=1), st.booleans()
)
def test_values_and_gradients(queries, keys, width, values, kind, wanted, is_single):
    inputs, mask = drawn(queries, keys, width, values), mask_of(kind, queries, keys)
    options = {"causal": kind == "causal"}
    if "bias" in kind:
        inputs, wanted = [*inputs, mask], {*wanted, 3}
    else:
        options["mask"] = mask
    expected = with_gradients(by_formula, inputs, wanted, **options)
    found = with_gradients(in_c, [x.float() if is_single else x for x in inputs], wanted, **options)
    tolerance = 1e-4 if is_single else 1e-11
    torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance, check_dtype=False)


def test_a_query_that_hears_nothing_gives_zero_and_a_nan_reaches_only_its_hearers():
    (q, k, v), bias = drawn(70, 70), torch.zeros(1, 1, 70, 70).double()
    bias[..., [5, *range(32, 64)], :] = -torch.inf
    y, gradients = with_gradients(in_c, [q, k, v, bias], range(4))
    assert not y[:, 5].any() and not y[:, 32:64].any() and y[:, 6].all()
    assert all(x.isfinite().all() for x in gradients)
    q[0, 0, 3, 0] = k[1, 0, 40, 0] = torch.nan
    expected = torch.zeros(2, 70, 24, dtype=torch.bool)
    expected[0, 3, :8] = expected[1, 40:, :8] = True
    assert torch.equal(in_c(q, k, v, causal=True).isnan(), expected)


def test_large_scores_and_long_sums_keep_their_digits():
    q, k, v = (x.float() for x in drawn(16, 30_000, 2, 2))
    for inputs in ((0 * q, k, 1 + v / 1000), (1e6 * q.round(), k.round(), v)):
        expected = by_formula(*(x.double() for x in inputs)).float()
        torch.testing.assert_close(in_c(*inputs), expected, rtol=1e-6, atol=2e-6)


def test_threads_and_layouts_change_no_bit():
    inputs, before = [x.float() for x in drawn(100, 90, samples=1)], torch.get_num_threads()
    expected = with_gradients(in_c, inputs, range(3))
    others = [inputs[0].mT.contiguous().mT, torch._neg_view(-inputs[1]), inputs[2].contiguous()]
    try:
        torch.set_num_threads(3)
        found = with_gradients(in_c, others, range(3))
    finally:
        torch.set_num_threads(before)
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


DOT = "dot(linear(x_i, 6), linear(x_j, 6), heads=2)"
LAYERS = {
    "all": (DOT, "all"),
    "past": (DOT, "past"),
    "window": (DOT, "where(past, index_i - index_j < 9)"),
    "learned bias": (f"{DOT} + linear(tanh(index_i - index_j), 2)", "others"),
}


def attending(score, neighbors):
    message = "linear(x_j, 4)"
    return {"neighbors": neighbors, "attention": score, "message": message, "aggregate": "sum"}


def assert_it_runs_and_agrees(written, arguments, monkeypatch):
    model, reference, calls = built(written, "native"), built(written, "reference"), []
    kernel = type(model).forward.__globals__["_attention_kernel"]
    run = kernel.run
    monkeypatch.setattr(kernel, "run", lambda name, *rest: calls.append(name) or run(name, *rest))
    for second in (False, True):
        found, expected = (derivatives(x, arguments, second) for x in (model, reference))
        torch.testing.assert_close(found, expected, rtol=1e-8, atol=1e-7)
    assert {*calls} == {"forward", "backward"}


@pytest.mark.parametrize("kind", LAYERS)
def test_a_padded_batch_of_sequences(kind, monkeypatch):
    mask = torch.arange(110) < torch.tensor([[110], [0], [1], [57]])
    arguments = {"x": steps(4, 110, 4), "mask": mask}
    assert_it_runs_and_agrees(sequence(attending(*LAYERS[kind])), arguments, monkeypatch)


def test_graphs_of_different_sizes(monkeypatch):
    arguments = {"x": steps(260, 4), "batch": torch.randint(3, (260,))}
    assert_it_runs_and_agrees(spec([attending(DOT, "all")]), arguments, monkeypatch)


def test_half_precision_stays_in_torch():
    model = blueprint.build(sequence(attending(DOT, "all")), backend="native")
    expected = model(x := torch.randn(4, 110, 4))
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(model(x).float(), expected, rtol=0.05, atol=0.05)
    torch.testing.assert_close(model.half()(x.half()).float(), expected, rtol=0.01, atol=0.01)
