"""Models on grids, against the same ones in torch.nn."""

import torch
import yaml
from torch import nn

from benchmarks.contest import SPECS, Contest, Peer


def spec(name, **changes):
    return yaml.safe_load((SPECS / f"{name}.yaml").read_text()) | changes


def head(width):
    return nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 10)


def cnn(width):
    return nn.Sequential(
        *(nn.Conv2d(3, width, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(width, 2 * width, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(2 * width, 4 * width, 3, padding=1), nn.ReLU()),
        *head(4 * width),
    )


def normed_conv(inputs, outputs, size=3, stride=1):
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    def __init__(self, inputs, stride):
        super().__init__()
        width = inputs * stride
        self.main = nn.Sequential(
            normed_conv(inputs, width, stride=stride), nn.ReLU(), normed_conv(width, width)
        )
        self.skip = normed_conv(inputs, width, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        return torch.relu(self.main(x) + self.skip(x))


def resnet(width):
    blocks = Residual(width, 1), Residual(width, 2), Residual(2 * width, 2)
    return nn.Sequential(normed_conv(3, width), nn.ReLU(), *blocks, *head(4 * width))


class UNet(nn.Module):
    def __init__(self, width):
        super().__init__()
        shapes = [(3, 1), (width, 2), (2 * width, 4), (6 * width, 2), (3 * width, 1)]
        self.convs = nn.ModuleList(
            nn.Sequential(nn.Conv2d(inputs, times * width, 3, padding=1), nn.ReLU())
            for inputs, times in shapes
        )
        self.down, self.up = nn.MaxPool2d(2), nn.Upsample(scale_factor=2)
        self.head = nn.Conv2d(width, 2, 1)

    def forward(self, x):
        fine = self.convs[0](x)
        middle = self.convs[1](self.down(fine))
        h = self.convs[2](self.down(middle))
        h = self.convs[3](torch.cat([self.up(h), middle], 1))
        return self.head(self.convs[4](torch.cat([self.up(h), fine], 1)))


def cnn3d(width):
    return nn.Sequential(
        *(nn.Conv3d(1, width, 3, padding=1, padding_mode="circular"), nn.ReLU(), nn.MaxPool3d(2)),
        *(nn.Conv3d(width, 2 * width, 3, padding=1, padding_mode="circular"), nn.ReLU()),
        *(nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(2 * width, 10)),
    )


class ViT(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.patches = nn.Conv2d(3, width, 4, stride=4)
        self.rows, self.columns = (nn.Parameter(torch.zeros(8, width)) for _ in range(2))
        layer = nn.TransformerEncoderLayer(
            width, 4, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True
        )
        self.encoder = nn.TransformerEncoder(layer, 2, nn.LayerNorm(width), False)
        self.head = nn.Linear(width, 10)

    def forward(self, x):
        h = self.patches(x).movedim(1, -1) + (self.rows[:, None] + self.columns)
        return self.head(self.encoder(h.flatten(1, 2)).mean(1))


class FourierLayer(nn.Module):
    def __init__(self, width, modes):
        super().__init__()
        self.modes, self.weight = modes, nn.Parameter(torch.randn(2, width, width, modes, modes, 2))

    def forward(self, x):
        spectrum, k = torch.fft.rfft2(x), self.modes
        result = torch.zeros_like(spectrum)
        for rows, weight in zip((slice(k), slice(-k, None)), self.weight, strict=True):
            low, weight = spectrum[..., rows, :k], torch.view_as_complex(weight)
            result[..., rows, :k] = torch.einsum("bixy,ioxy->boxy", low, weight)
        return torch.fft.irfft2(result, x.shape[-2:])


def grid_spec(formulas, inputs, output, symmetry="none"):
    layers = [x if isinstance(x, dict) else {"update": x} for x in formulas]
    return {
        "domain": "grid(2)",
        "symmetry": symmetry,
        "inputs": {"x": f"scalar({inputs})"},
        "layers": layers,
        "outputs": {"h": output},
    }


def group_cnn(symmetry, order, width):
    """Four layers, and as its peer a plain CNN of their expanded width."""

    def peer():
        layers = (nn.Conv2d(inputs, width, 3, padding=1) for inputs in (3, width, width, width))
        return nn.Sequential(*(y for x in layers for y in (x, nn.ReLU())), *head(width))

    layers = [f"relu(conv({x}, {width // order}))" for x in "xhhh"]
    layers += [{"pool": "mean"}, "linear(h, scalar(10))"]
    return grid_spec(layers, 3, "scalar(10) per sample", symmetry), {}, peer


def one_layer(formula, width, peer):
    return grid_spec([formula], width, f"scalar({width})"), {}, peer


PERIODIC = "grid(2, boundary=periodic)"
IMAGES, VOLUMES = (64, 3, 32, 32), (8, 1, 24, 24, 24)
WORKLOADS = {
    "CNN": (spec("cnn"), {"width": 32}, lambda: cnn(32), IMAGES),
    "CNN as messages": (spec("cnn_messages"), {"width": 32}, lambda: cnn(32), IMAGES),
    "ResNet-8": (spec("resnet"), {}, lambda: resnet(16), IMAGES),
    "U-Net": (spec("unet"), {}, lambda: UNet(16), (8, 3, 64, 64)),
    "3D CNN": (spec("cnn3d", symmetry="none"), {"width": 24}, lambda: cnn3d(24), VOLUMES),
    "ViT": (spec("vit"), {"dropout": 0}, lambda: ViT(64), IMAGES),
    "`conv` of size 15": (
        *one_layer("conv(x, 16, size=15)", 16, lambda: nn.Conv2d(16, 16, 15, padding=7)),
        (8, 16, 32, 32),
    ),
    "`conv` of size 3": (
        *one_layer("conv(x, 64)", 64, lambda: nn.Conv2d(64, 64, 3, padding=1)),
        (16, 64, 32, 32),
    ),
    "`spectral`": (
        grid_spec(["spectral(x, 32, modes=12)"], 32, "scalar(32)") | {"domain": PERIODIC},
        *({}, lambda: FourierLayer(32, 12), (8, 32, 64, 64)),
    ),
    "`group_norm`": (
        *one_layer("group_norm(x, 8)", 64, lambda: nn.GroupNorm(8, 64)),
        (16, 64, 32, 32),
    ),
    "C4 CNN, width 32": (*group_cnn("C4", 4, 32), (16, 3, 32, 32)),
    "C4 CNN, width 128": (*group_cnn("C4", 4, 128), (16, 3, 32, 32)),
    "D4 CNN, width 64": (*group_cnn("D4", 8, 64), (16, 3, 32, 32)),
    "D4 CNN, width 256": (*group_cnn("D4", 8, 256), (8, 3, 32, 32)),
    "D4 CNN, one image of 16²": (*group_cnn("D4", 8, 256), (1, 3, 16, 16)),
    "octahedral CNN, width 24": (spec("cnn3d"), {"width": 1}, lambda: cnn3d(24), VOLUMES),
}


def channels_last(model, axes):
    last = torch.channels_last if axes == 4 else torch.channels_last_3d
    return Peer(
        model.to(memory_format=last),
        lambda x: (x.detach().contiguous(memory_format=last).requires_grad_(x.requires_grad),),
    )


def contests(options):
    for title, (written, params, peer, shape) in WORKLOADS.items():
        peers = {"torch.nn": Peer(peer()), "channels last": channels_last(peer(), len(shape))}
        # A lone layer stands within a network, so its input needs a gradient.
        x = torch.randn(shape, requires_grad=len(written["layers"]) == 1)
        yield Contest(title, written, peers, [(x,)], params)
