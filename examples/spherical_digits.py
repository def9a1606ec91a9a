"""Digits on the sphere: trained upright, and tested upright and under random rotations.

A spherical CNN and a planar CNN see the same samples. Only the first survives the rotations.
"""

import math
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch
import torch.nn.functional as F
from common import SPECS, positive, save, train_classifier, usual_options
from images import DIGIT_FILES, read_digits
from scipy.spatial.transform import Rotation
from torch import Tensor, nn

import blueprint

RESOLUTION = 48
REACH = 1.2  # an image's half width, on the plane of a stereographic projection


def on_sphere(images: Tensor, rotations: Tensor) -> Tensor:
    """Each image, wrapped around the north pole and then turned by its own rotation."""
    steps = torch.arange(RESOLUTION) * math.pi / RESOLUTION
    theta, phi = torch.meshgrid(steps + steps[1] / 2, 2 * steps, indexing="ij")
    points = torch.stack([theta.sin() * phi.cos(), theta.sin() * phi.sin(), theta.cos()], -1)
    points = torch.einsum("tpi,bij->btpj", points, rotations)
    plane = points[..., :2] / (1 + points[..., 2:]).clamp(min=1e-6) / REACH
    # The south pole has no place on the plane.
    return F.grid_sample(images, plane, align_corners=False) * (points[:, None, ..., 2] > -0.9)


def upright(images: Tensor) -> Tensor:
    return on_sphere(images, torch.eye(3).expand(len(images), 3, 3))


def rotated(images: Tensor, seed: int) -> Tensor:
    rotations = Rotation.random(len(images), np.random.default_rng(seed)).as_matrix()
    return on_sphere(images, torch.tensor(rotations).float())


def planar_cnn() -> nn.Module:
    def block(inputs: int, n: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, n, 3, stride=2, padding=1), nn.BatchNorm2d(n), nn.ReLU()]

    blocks = [*block(1, 16), *block(16, 32), *block(32, 64)]
    return nn.Sequential(*blocks, nn.Flatten(), nn.Linear(64 * (RESOLUTION // 8) ** 2, 10))


@torch.no_grad()
def predict(model: nn.Module, x: Tensor) -> Tensor:
    return torch.cat([model(part).argmax(1) for part in x.split(100)])


def plot(tests: dict[str, Tensor], answers: dict[str, dict[str, Tensor]], y: Tensor, path: Path):
    shown = min(6, len(y))
    figure, grid = plt.subplots(
        2, shown, figsize=(2.4 * shown, 4), layout="constrained", squeeze=False,
        subplot_kw={"projection": "mollweide"},
    )  # fmt: skip
    longitude = np.linspace(-np.pi, np.pi, RESOLUTION + 1)
    for row, (pose, x) in zip(grid, tests.items(), strict=True):
        for n, axes in enumerate(row):
            axes.pcolormesh(longitude, -longitude / 2, x[n, 0], cmap="magma")
            said = ", ".join(
                f"{name.split()[0]} {found[pose][n]}" for name, found in answers.items()
            )
            axes.set(xticks=[], yticks=[])
            axes.set_title(f"{pose} {y[n]}\n{said}", fontsize=10)
    save(figure, path)


def main(arguments: list[str] | None = None) -> None:
    parser = usual_options(__doc__, DIGIT_FILES, epochs=12)
    parser.add_argument(
        "--spec", type=Path, default=SPECS / "spherical_cnn.yaml", help="with a `bandwidth` param"
    )
    parser.add_argument("--bandwidth", type=positive, default=10, help="of the first layers")
    parser.add_argument(
        "--validate", action="store_true", help="score on a fifth of the training digits, held out"
    )
    options = parser.parse_args(arguments)
    torch.manual_seed(options.seed)

    images, labels = read_digits(options.data / "mnist_5k.npz")
    if options.validate:
        held, kept = torch.randperm(len(labels)).tensor_split([len(labels) // 5])
        test_images, test_labels = images[held], labels[held]
        images, labels = images[kept], labels[kept]
    else:
        test_images, test_labels = read_digits(options.data / "mnist_t10k.npz")
    x = upright(images)
    tests = {"upright": upright(test_images), "rotated": rotated(test_images, options.seed)}

    models = {
        "spherical CNN": blueprint.build(options.spec, params={"bandwidth": options.bandwidth}),
        "planar CNN": planar_cnn(),
    }
    answers = {}
    for name, model in models.items():
        start = time.perf_counter()
        train_classifier(model, lambda rows: x[rows], labels, 64, options.epochs, f"{name:13}")
        answers[name] = {pose: predict(model, samples) for pose, samples in tests.items()}
        scores = ", ".join(
            f"{pose} {(found == test_labels).float().mean():.1%}"
            for pose, found in answers[name].items()
        )
        size = sum(weight.numel() for weight in model.parameters())
        print(f"{name}: {scores} ({size:,} parameters, {time.perf_counter() - start:.0f} s)")
    plot(tests, answers, test_labels, options.out / "spherical_digits.png")


if __name__ == "__main__":
    main()
