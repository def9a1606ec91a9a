"""What a grid's layers compute, against torch.nn."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import blueprint
from tests.domains.grids import assert_same, grid, images, messages, pooled
from tests.support import BACKENDS, SPECS, assert_backends_agree, built, errors, spec

EXTENTS = {1: (12,), 2: (6, 12), 3: (6, 6, 12)}
MODES = {"zeros": "zeros", "periodic": "circular"}


@pytest.mark.parametrize("boundary", MODES)
@pytest.mark.parametrize("axes", EXTENTS)
@pytest.mark.parametrize(
    ("size", "options"), [(3, {}), (1, {"bias": False}), (5, {"groups": 2, "dilation": 2})]
)
def test_conv_is_torchs_with_the_same_keys_and_initial_weights(axes, boundary, size, options):
    written = "".join(f", {key}={value}" for key, value in options.items())
    layers = [f"conv(x, 6, size={size}{written}, name=w)"]
    torch.manual_seed(1)
    model = blueprint.build(grid(layers, "scalar(6)", "translation", axes, boundary)).double()
    torch.manual_seed(1)
    conv = getattr(nn, f"Conv{axes}d")
    peer = conv(4, 6, size, padding="same", padding_mode=MODES[boundary], **options).double()
    assert_same(dict(model.state_dict()), {f"w.{k}": x for k, x in peer.state_dict().items()})
    x = images(*EXTENTS[axes])
    assert_same(model(x), peer(x))
    assert model(x).is_contiguous()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("boundary", MODES)
@pytest.mark.parametrize("axes", EXTENTS)
def test_a_summed_kernel_is_a_convolution(axes, boundary, backend):
    model = built(grid([messages("kernel(x_j, 4, name=w)")], axes=axes, boundary=boundary), backend)
    conv = getattr(nn, f"Conv{axes}d")
    peer = conv(4, 4, 3, padding=1, padding_mode=MODES[boundary], bias=False).double()
    peer.load_state_dict(model.w.state_dict())
    x = images(*EXTENTS[axes])
    assert_same(model(x), peer(x))


@pytest.mark.parametrize("backend", BACKENDS[:2])
def test_a_window_wider_than_the_grid_wraps_again_or_is_cut(backend):
    layers = [messages("kernel(x_j, 4, name=w)", neighbors="window(7)")]
    x = images(1, 2)
    model = built(grid(layers), backend)
    assert_same(model(x), F.conv2d(x.tile(7, 5)[..., 1:9], model.w.weight))
    model = built(grid(layers, boundary="zeros"), backend)
    assert_same(model(x), F.conv2d(x, model.w.weight, padding=3))


@pytest.mark.parametrize("backend", BACKENDS)
def test_cells_beyond_a_zero_boundary_are_no_neighbours(backend):
    layers = [messages("x_j", ["max", "mean"], update="concat(m, degree)")]
    x = -images(4, 5).abs()
    count = F.avg_pool2d(torch.ones_like(x[:, :1]), 3, 1, 1, divisor_override=1)
    expected = [F.max_pool2d(x, 3, 1, 1), F.avg_pool2d(x, 3, 1, 1, count_include_pad=False), count]
    model = built(grid(layers, "scalar(9)", boundary="zeros"), backend)
    assert_same(model(x), torch.cat(expected, 1))


@pytest.mark.parametrize("backend", BACKENDS)
def test_local_attention_with_a_bias_for_each_offset(backend):
    layers = [messages("x_j", attention="dot(x_i, x_j) + linear(offset, 1, bias=false, name=w)")]
    model, x = built(grid(layers), backend), images(4, 5)
    offsets = torch.tensor(list(itertools.product((-1, 0, 1), repeat=2)))
    around = torch.stack([x.roll((-offset).tolist(), (2, 3)) for offset in offsets], -1)
    scores = (x[..., None] * around).sum(1, keepdim=True) + model.w(offsets.double())[:, 0]
    assert_same(model(x), (scores.softmax(-1) * around).sum(-1))


REDUCTIONS = {
    "sum": lambda x: x.sum(-1),
    "mean": lambda x: x.mean(-1),
    "max": lambda x: x.amax(-1),
    "min": lambda x: x.amin(-1),
    "std": lambda x: x.std(-1, correction=0),
    "first": lambda x: x[..., 0],
    "last": lambda x: x[..., -1],
}


def cut(x, k):
    """[batch, channels, *blocks, cell of the block]"""
    axes = x.dim() - 2
    for axis in range(axes):
        x = x.unfold(2 + axis, k, k)
    return x.flatten(-axes)


@pytest.mark.parametrize(("axes", "k"), [(1, 3), (2, 2), (2, 3), (3, 2), (2, 1)])
def test_every_aggregator_over_blocks(axes, k):
    pools = [f"{how}(x)" for how in REDUCTIONS] + [f"flatten(x, {k**axes})"]
    model = built(grid([pooled(pools, k)], f"scalar({4 * (7 + k**axes)})", axes=axes))
    x = images(*EXTENTS[axes]).round().requires_grad_()  # with many ties
    patches = cut(x, k).movedim(-1, 1).flatten(1, 2)
    expected = torch.cat([*(reduce(cut(x, k)) for reduce in REDUCTIONS.values()), patches], 1)
    assert_same(model(x), expected)
    weights = torch.randn_like(expected)
    assert_same(*(torch.autograd.grad(y, x, weights) for y in (model(x), expected)))


def test_attention_over_blocks():
    model, x = built(grid(["x", pooled("sum", attention="h[0]")])), images(4, 6)
    assert_same(model(x), (cut(x, 2)[:, :1].softmax(-1) * cut(x, 2)).sum(-1))


@pytest.mark.parametrize("axes", EXTENTS)
def test_unpool_copies_to_each_cell_of_a_block(axes):
    model = built(grid([pooled("max(x)", 3), {"unpool": "h"}, "h - x"], axes=axes))
    x = images(*EXTENTS[axes])
    assert_same(model(x), F.interpolate(cut(x, 3).amax(-1), scale_factor=3) - x)


@pytest.mark.parametrize(("axes", "k"), [(1, 3), (2, 2), (3, 2)])
def test_the_adaptive_phase_maximises_all_pooled_fields_for_each_sample(axes, k):
    pool = pooled({"h": "max(x)", "other": "3 * mean(x[0])"}, k, "adaptive")
    model = built(grid([pool, {"unpool": "h"}], axes=axes))
    batch, dims = images(*EXTENTS[axes], batch=6), tuple(range(2, 2 + axes))
    for x, found in zip(batch.split(1), model(batch).split(1), strict=True):

        def blocks(phase, x=x):
            return cut(x.roll([-n for n in phase], dims), k)

        def energy(phase):
            cells = blocks(phase)
            return cells.amax(-1).square().sum() + (3 * cells[:, 0].mean(-1)).square().sum()

        phase = max(itertools.product(range(k), repeat=axes), key=energy)
        assert_same(found, F.interpolate(blocks(phase).amax(-1), scale_factor=k).roll(phase, dims))


def test_index_is_the_coordinates_and_embeds_with_a_table_for_each_axis():
    layers = [pooled("max(x)"), "concat(index, embed(index, 3, size=4, name=w))"]
    model = built(grid(layers, "scalar(5)"))
    rows, columns = torch.meshgrid(torch.arange(2), torch.arange(3), indexing="ij")
    tables = model.w[0](rows) + model.w[1](columns)
    expected = torch.cat([torch.stack([rows, columns], -1), tables], -1).movedim(-1, 0)
    assert_same(model(images(4, 6)), expected.expand(2, -1, -1, -1))
    assert blueprint.check(grid(layers, "scalar(5)")).sizes.most_nodes == 8
    with pytest.raises(ValueError, match="index"):
        model(images(4, 10))


def test_flatten_of_the_whole_grid_has_channels_fastest():
    written = grid([pooled("max(x)"), {"pool": "flatten(6)"}], "scalar(24) per sample")
    model, x = built(written), images(4, 6)
    assert_same(model(x), F.max_pool2d(x, 2).movedim(1, -1).flatten(1))
    assert blueprint.check(written).sizes.nodes == 24
    with pytest.raises(ValueError, match=r"x: flatten\(6\)"):
        model(images(4, 4))


def test_batch_norm_is_torchs():
    model = built(grid(["batch_norm(x, name=w)"])).train()
    peer, x = nn.BatchNorm2d(4).double(), images(4, 5)
    peer.load_state_dict(model.w.state_dict())
    assert_same(model(x), peer(x))
    assert_same(model.w.running_var, peer.running_var)


def test_inputs_without_a_channel_axis_and_per_sample():
    inputs = {"c": "category(3)", "x": "scalar", "t": "scalar(1) per sample"}
    model = built(grid(["x * t + one_hot(c)[1]"], "scalar", **inputs))
    c, x, t = torch.randint(3, (2, 4, 5)), images(4, 5)[:, 0], images(channels=1)
    assert_same(model(c, x, t), x * t[..., None] + (c == 1))
    with pytest.raises(ValueError, match=r"x must have shape \[2, 4, 5\]"):
        model(c, x.mT, t)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((1, 3, 5, 5), r"\[5, 5\].*layer 2.*multiples of 4.*\[8, 8\].*\[4, 4\]"),
        ((1, 3, 8, 2), r"layer 4.*multiples of 4: pad it to \[8, 4\]$"),
        ((3, 8, 8), r"x must be \[batch, 3, height, width\]"),
        ((1, 3, 0, 8), "at least one cell"),
        ((1, 8, 8, 4), r"x must be \[batch, 3, height, width\]"),
    ],
)
def test_a_wrong_size_is_named_with_the_sizes_that_work(shape, message):
    with pytest.raises(ValueError, match=message):
        periodic = blueprint.Spec.from_file(SPECS / "cnn.yaml")
        periodic.domain = "grid(2, boundary=periodic)"
        blueprint.build(periodic)(torch.zeros(shape))


@pytest.mark.parametrize(
    ("written", "text"),
    [
        (grid(["conv(x, 4, size=2)"]), "odd"),
        (grid(["conv(x, 4, size=1001)"]), "16,384"),
        (grid(["conv(x, 4, groups=3)"]), "groups"),
        (grid(["kernel(x, 4)"]), "per node"),
        (grid([messages("conv(x_j, 4)")]), "per edge"),
        (grid([messages("kernel(x_j, 4)", neighbors="all")]), "window"),
        (grid([pooled("flatten(x, 2)")]), "flatten(4)"),
        (grid([pooled("max(x)", phase="adaptiv")]), "adaptive"),
        (grid([pooled("max(x)", 99, "adaptive")]), "512"),
        (grid([pooled("max(x)", phase="adaptive")], boundary="zeros"), "periodic"),
        (grid([pooled("batch_norm(max(x))", phase="adaptive")]), "next layer"),
        (grid(["conv(x, 4)"], symmetry="C4"), "group_pool(h)"),
        (grid(["x"], symmetry="p4", axes=3), "octahedral"),
        (grid(["x"], symmetry="permutation"), "translation"),
        (grid(["x"], axes=28), "1, 2 or 3"),
        (grid(["x"], boundary="circular"), "periodic"),
        (spec([{"update": "x"}], domain="grid", symmetry="none"), "grid(d"),
    ],
)
def test_mistakes_are_explained(written, text):
    (error,) = errors(written)
    assert error.kind != "symmetry"
    assert text in error.message + error.help


@pytest.mark.parametrize(("size", "dilation"), [(15, 1), (31, 1), (17, 2)])
@pytest.mark.parametrize("boundary", ["zeros", "periodic"])
def test_a_very_wide_kernel_is_torchs(size, dilation, boundary):
    layer = f"conv(x, 4, size={size}, dilation={dilation}, name=w)"
    model, x = built(grid([layer], boundary=boundary)), images(16, 19)
    padded = F.pad(x, [size // 2 * dilation] * 4, "constant" if boundary == "zeros" else "circular")
    assert_same(model(x), F.conv2d(padded, model.w.weight, model.w.bias, dilation=dilation))


def test_a_very_wide_kernel_with_a_stride():
    written = grid(["conv(x, 4, size=15)", pooled("first(h)")], boundary="zeros")
    assert_backends_agree(written, {"x": images(9, 12)}, backends=["torch"])
