"""One spec under `translation`, `C4` and `C8`: trained on upright digits, tested at every angle."""

import math
from pathlib import Path

import torch
import torch.nn.functional as F
from common import save, usual_options
from images import DIGIT_FILES, claiming, epochs_of_training, probabilities, read_digits
from matplotlib.figure import Figure
from torch import Tensor, nn

import blueprint

# A field has a channel for each element of the group, so these cost the same.
WIDTHS = {"translation(4)": 32, "C4": 8, "C8 within 0.1": 4}
ANGLES = range(0, 361, 15)
IN_CURVE = 1_000  # test digits that are tried at every angle


def turned(images: Tensor, degrees: float) -> Tensor:
    cos, sin = (f(math.radians(degrees)) for f in (math.cos, math.sin))
    matrices = torch.tensor([[cos, -sin, 0], [sin, cos, 0]]).expand(len(images), 2, 3)
    grid = F.affine_grid(matrices, list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, align_corners=False)


def accuracy(model: nn.Module, images: Tensor, labels: Tensor, degrees: float) -> float:
    answers = probabilities(model, turned(images, degrees)).argmax(1)
    return float((answers == labels).float().mean())


def network(symmetry: str) -> nn.Module:
    if symmetry not in WIDTHS:
        from escnn_digits import EscnnNetwork

        return EscnnNetwork(WIDTHS["C8 within 0.1"])
    return blueprint.build(claiming("c8_cnn", symmetry), {"width": WIDTHS[symmetry]})


def plot(curves: dict[str, list[float]], digit: Tensor, path: Path) -> None:
    figure = Figure(figsize=(9, 4.5), layout="constrained")
    top, bottom = figure.subfigures(2, 1, height_ratios=(6, 1))
    axes = top.subplots()
    for name, curve in curves.items():
        axes.plot(ANGLES, [100 * x for x in curve], marker=".", label=name)
    axes.set(xlabel="test digits turned by (degrees)", ylabel="accuracy (%)", ylim=(0, 100))
    axes.set_xticks(ANGLES[::3])
    axes.legend(loc="center right")
    for small, angle in zip(bottom.subplots(1, len(ANGLES[::3])), ANGLES[::3], strict=True):
        small.imshow(turned(digit, angle)[0, 0].numpy(), cmap="gray_r")
        small.axis("off")
    save(figure, path)


def main(arguments: list[str] | None = None) -> None:
    parser = usual_options(__doc__, DIGIT_FILES, epochs=8)
    parser.add_argument("--escnn", action="store_true", help="also train escnn's C8 network")
    options = parser.parse_args(arguments)

    training = read_digits(options.data / "mnist_5k.npz")
    images, labels = read_digits(options.data / "mnist_t10k.npz")
    curves = {}
    for name in [*WIDTHS, "escnn, C8"] if options.escnn else WIDTHS:
        torch.manual_seed(options.seed)
        model = network(name)
        for _ in epochs_of_training(model, *training, options.epochs, 0.01, name):
            pass
        some = images[:IN_CURVE], labels[:IN_CURVE]
        curves[name] = [accuracy(model, *some, angle) for angle in ANGLES]
        scores = (f"{x}°: {accuracy(model, images, labels, x):.2%}" for x in (0, 45, 90))
        size = sum(weight.numel() for weight in model.parameters())
        print(f"{name} ({size:,} parameters): {', '.join(scores)}")
    plot(curves, images[:1], options.out / "digits.png")


if __name__ == "__main__":
    main()
