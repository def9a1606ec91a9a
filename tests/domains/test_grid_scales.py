"""Boundaries, odd sizes, upsampling and `spectral`, against torch and numpy."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import blueprint
from tests.domains.grids import assert_same, grid, images, messages, pooled
from tests.support import BACKENDS, assert_backends_agree, built, errors

MODES = {"zeros": "constant", "periodic": "wrap", "reflect": "reflect"}


def hooked(model):
    model.w.register_forward_hook(lambda *_: None)
    return model


@pytest.mark.parametrize("boundaries", ["reflect,reflect", "periodic,zeros", "reflect,periodic"])
@pytest.mark.parametrize("extent", [(6, 7), (2, 1)])
def test_each_axis_has_its_boundary(boundaries, extent):
    x = padded = images(*extent)
    for axis, boundary in enumerate(boundaries.split(","), 2):
        widths = [(2, 2) if n == axis else (0, 0) for n in range(4)]
        padded = torch.from_numpy(np.pad(padded, widths, MODES[boundary]))
    for layer in (
        "conv(x, 4, size=5, bias=false, name=w)",
        messages("kernel(x_j, 4, name=w)", neighbors="window(5)"),
    ):
        for backend in BACKENDS[:2]:
            model = built(grid([layer], boundary=f"({boundaries})"), backend)
            assert_same(model(x), torch.conv2d(padded, model.w.weight))
            assert_same(hooked(model)(x), torch.conv2d(padded, model.w.weight))


def test_a_reflecting_layer_is_torchs():
    model, x = built(grid(["conv(x, 4, name=w)"], boundary="reflect")), images(4, 5)
    assert model.w.padding_mode == "reflect"
    assert_same(model(x), model.w(x))


@pytest.mark.parametrize(
    ("boundary", "group"),
    [("reflect", "D4"), ("(periodic, zeros)", "D2"), ("(reflect, periodic)", "C2")],
)
def test_the_claims_hold_at_each_boundary(boundary, group):
    layers = ["tanh(conv(x, 2))", pooled("max"), {"unpool": "interpolate(h)"}, "conv(h, scalar(4))"]
    written = grid(layers, symmetry=["translation(2)", group], boundary=boundary)
    assert [x.status for x in blueprint.check(written).guarantees] == ["conditional", "exact"]
    assert blueprint.verify(written, examples=3, backend="torch").ok


def test_a_turn_may_not_exchange_two_boundaries():
    written = grid(["conv(x, scalar(4))"], symmetry="C4", boundary="(periodic, zeros)")
    (found,) = errors(written)
    assert (found.symmetry, found.span.text) == ("C4", "C4")
    assert not blueprint.verify(written, examples=3, backend="torch", unchecked=True).ok


POOLS = {
    "max": lambda x, k: F.max_pool2d(x, k),
    "mean": lambda x, k: F.avg_pool2d(x, k),
    "first": lambda x, k: x[..., ::k, ::k],
    "median": lambda x, k: x.unfold(2, k, k).unfold(3, k, k).flatten(4).median(4).values,
}


@pytest.mark.parametrize("how", POOLS)
def test_a_size_that_blocks_do_not_divide_is_rounded_as_in_torch(how):
    x = images(7, 11)
    for backend in BACKENDS:
        model = built(grid([pooled(f"{how}(x)", 3)], boundary="zeros"), backend)
        assert_same(model(x), POOLS[how](x, 3))


def test_the_stem_of_a_resnet_takes_any_size():
    layers = [
        pooled("first(conv(x, 4, size=7, name=w))"),
        messages("relu(h_j)", "max"),
        pooled("first"),
    ]
    model, x = built(grid(layers, boundary="zeros")), images(25, 38)
    stem = torch.conv2d(x, model.w.weight, model.w.bias, 2, 3)
    assert_same(model(x), F.max_pool2d(stem.relu(), 3, 2, 1))


@pytest.mark.parametrize("pool", ["first(x)", "max(x)", "std(x)", "last(x)"])
def test_a_round_trip_through_blocks_keeps_an_odd_size(pool):
    layers = [
        pooled(pool),
        {"unpool": {"a": "h", "b": "kernel(h, 4)", "c": "interpolate(h)"}},
        "exp(a) + b * c",
    ]
    written, x = grid(layers, boundary="zeros"), images(5, 7)
    assert built(written)(x).shape == x.shape
    assert_backends_agree(written, {"x": x})


def test_attention_within_blocks_ignores_the_cells_left_over():
    written, x = grid([pooled("sum", attention="400 * h[0]")], boundary="zeros"), images(5, 7)
    written["layers"].insert(0, {"update": "x"})
    x[..., -1] = 100
    model = built(written)
    assert_same(model(x), model(x[..., :4, :6]))
    assert torch.autograd.grad(model(x.requires_grad_()).sum(), x)[0].isfinite().all()


@pytest.mark.parametrize(
    ("layers", "keys", "extent", "cause"),
    [
        ([pooled("first(x) + max(x)")], {"boundary": "zeros"}, (5, 6), "multiples of 2"),
        ([pooled("max(x)")], {"boundary": "zeros", "symmetry": "flip"}, (5, 6), "multiples of 2"),
        ([pooled("max(x)")], {"boundary": "(zeros, periodic)"}, (6, 5), "multiples of 2"),
        ([pooled("max(x)", 4)], {"boundary": "zeros"}, (3, 8), "too small"),
    ],
)
def test_sizes_that_have_no_right_answer_are_refused(layers, keys, extent, cause):
    with pytest.raises(ValueError, match=cause):
        built(grid(layers, **keys))(images(*extent))


@pytest.mark.parametrize("extent", [(9,), (6, 9), (3, 6, 3), (7, 8)])
def test_unpooling_is_torchs(extent):
    axes, x = len(extent), images(*extent)
    coarse = getattr(F, f"avg_pool{axes}d")(x, 3)

    def unpooled(how):
        return built(grid([pooled("mean(x)", 3), {"unpool": how}], axes=axes, boundary="zeros"))

    model, peer = (
        unpooled("kernel(h, 4, name=w)"),
        getattr(torch.nn, f"ConvTranspose{axes}d")(4, 4, 3, 3),
    )
    peer.double().load_state_dict(model.w.state_dict())
    assert_same(model(x), peer(coarse, extent))
    expected = F.interpolate(coarse, scale_factor=3, mode=("", "bi", "tri")[axes - 1] + "linear")
    found = unpooled("interpolate(h)")(x)
    assert_same(found[tuple(map(slice, expected.shape))], expected)


@pytest.mark.parametrize("how", ["kernel(h, 4)", "interpolate(h)"])
def test_unpooling_undoes_an_adaptive_phase(how):
    layers = [pooled("max(conv(x, 4))", 2, "adaptive"), {"unpool": how}, "group_pool(h)"]
    assert blueprint.verify(grid(layers, symmetry="p4m"), examples=3, backend="torch").ok


@pytest.mark.parametrize("extent", [(9,), (8, 11), (4, 7), (5, 6, 7)])
def test_spectral_multiplies_low_frequencies(extent):
    model = built(grid(["spectral(x, 3, modes=3, name=w)"], "scalar(3)", axes=len(extent)))
    x, axes = images(*extent), tuple(range(2, 2 + len(extent)))
    a = model.w.weight.detach().numpy()
    b = np.flip(a, axes)
    multipliers, spectrum = (a + b + 1j * (b - a)) / 2, np.fft.fftn(x, axes=axes)
    result = np.zeros((2, 3, *extent), complex)
    for place in np.ndindex(a.shape[2:]):
        f = tuple(n - 2 for n in place)
        if all(2 * abs(k) < n for k, n in zip(f, extent, strict=True)):
            result[:, :, *f] = spectrum[:, :, *f] @ multipliers[:, :, *place].T
    assert_same(model(x), torch.from_numpy(np.fft.ifftn(result, axes=axes).real))
    assert model(x[:0]).shape == (0, 3, *extent)


@pytest.mark.parametrize(
    ("layers", "boundary", "cause"),
    [
        (["spectral(x, 4, modes=3)"], "(periodic, zeros)", "periodic along every axis"),
        (["spectral(x, 4, modes=300)"], "periodic", "frequencies"),
        ([{"pool": "mean(x)"}, {"unpool": "kernel(h, 4)"}], "zeros", "a value on blocks"),
        ([pooled("max(x)"), {"unpool": "bilinear(h)"}], "zeros", "unknown way to unpool"),
        (["x"], "(zeros, zeros, zeros)", "3 entries"),
        (["x"], "(zeros, open)", "unknown boundary"),
        (["(x, x)"], "zeros", "one value is needed"),
    ],
)
def test_refusals(layers, boundary, cause):
    (found,) = errors(grid(layers, boundary=boundary))
    assert cause in found.message


@pytest.mark.parametrize("how", ["interpolate(2 * g)", "interpolate(x=g + g)"])
def test_unpooling_assigns_the_field_that_it_reads(how):
    def model(unpool):
        layers = [{"update": {"g": "x"}}, pooled({"g": "max(x)"}), {"unpool": unpool}, "g"]
        return built(grid(layers))

    x = images(4, 6)
    assert_same(model(how)(x), 2 * model("interpolate(g)")(x))


def test_unpooling_two_fields_needs_a_name():
    layers = [pooled({"g": "max(x)", "h": "min(x)"}), {"unpool": "interpolate(g + h)"}]
    assert "could assign either" in errors(grid(layers))[0].message


def test_an_adaptive_phase_needs_a_periodic_grid_under_a_users_group_too():
    written = grid(
        [pooled("sum(x)", 2, "adaptive"), {"unpool": "h"}], symmetry="mirror", boundary="zeros"
    )
    (found,) = errors(written | {"groups": {"mirror": {"legs": [[2, 1]]}}})
    assert "needs a periodic grid" in found.message


def test_a_kernel_cannot_undo_the_phase_of_a_lone_block():
    model = built(grid([pooled("sum(x)", 2, "adaptive"), {"unpool": "kernel(h, 4)"}]))
    with pytest.raises(ValueError, match="two blocks along each axis"):
        model(images(2, 4))
