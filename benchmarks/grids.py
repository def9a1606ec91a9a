"""Training steps of the grid specs, beside the same models written with torch.nn.

python -m benchmarks.grids
"""

import argparse
from pathlib import Path

import torch
import yaml
from torch import nn

import blueprint
from benchmarks.measure import backward_step, print_table, race

SPECS = Path(__file__).parent.parent / "specs"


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


def group_cnn(symmetry):
    """cnn.yaml under a point group."""
    layers = spec("cnn")["layers"]
    layers.insert(-2, {"update": "group_pool(h)"})
    return spec("cnn", symmetry=["translation(4)", symmetry], layers=layers)


IMAGES, VOLUMES = (64, 3, 32, 32), (8, 1, 24, 24, 24)
WORKLOADS = {
    "CNN": (spec("cnn"), {"width": 32}, lambda: cnn(32), IMAGES),
    "CNN as messages": (spec("cnn_messages"), {"width": 32}, lambda: cnn(32), IMAGES),
    "ResNet-8": (spec("resnet"), {}, lambda: resnet(16), IMAGES),
    "U-Net": (spec("unet"), {}, lambda: UNet(16), (8, 3, 64, 64)),
    "3D CNN": (spec("cnn3d", symmetry="none"), {"width": 24}, lambda: cnn3d(24), VOLUMES),
    "ViT": (spec("vit"), {"dropout": 0}, lambda: ViT(64), IMAGES),
    "C4 CNN, 4 x 8 wide": (group_cnn("C4"), {"width": 8}, lambda: cnn(32), IMAGES),
    "D4 CNN, 8 x 4 wide": (group_cnn("D4"), {"width": 4}, lambda: cnn(32), IMAGES),
    "octahedral CNN, 24 x 1 wide": (spec("cnn3d"), {"width": 1}, lambda: cnn3d(24), VOLUMES),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the models whose names hold this text")
    parser.add_argument("--seconds", type=float, default=4, help="for each model")
    options = parser.parse_args()
    rows = []
    for name, (written, params, peer, shape) in WORKLOADS.items():
        if options.only not in name:
            continue
        x = torch.randn(shape)
        last = torch.channels_last if x.dim() == 4 else torch.channels_last_3d
        steps = {
            "own": backward_step(blueprint.build(written, params), x),
            "peer": backward_step(peer(), x),
            "last": backward_step(peer().to(memory_format=last), x.contiguous(memory_format=last)),
        }
        own, *peers = race(steps, options.seconds).values()
        cells = [f"{1000 * seconds:.1f} ({seconds / own:.2f}x)" for seconds in peers]
        rows.append([name, f"{1000 * own:.1f}", *cells])
    print(f"Milliseconds for forward and backward, on {torch.get_num_threads()} threads\n")
    print_table(["model", "Blueprint", "torch.nn", "torch.nn, channels last"], rows)


if __name__ == "__main__":
    main()
