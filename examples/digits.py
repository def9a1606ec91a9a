"""One spec under `translation` and under `p4`: trained on upright digits, tested on turned ones."""

import argparse
from pathlib import Path

import torch
from images import claiming, count, epochs_of_training, probabilities, read_arrays
from matplotlib.figure import Figure
from torch import Tensor

import blueprint

# A p4 kernel has four times the weights of a plain one, so these have about as many parameters.
WIDTHS = {"translation": 12, "p4": 6}
ANGLES = (0, 90, 180, 270)
SHOWN = 8


def read_digits(path: Path) -> tuple[Tensor, Tensor]:
    images, labels = read_arrays(path, "x", "y")
    return images[:, None] / 255, labels.long()


def turned(images: Tensor, angle: int) -> Tensor:
    return images.rot90(angle // 90, (2, 3))


def plot(images: Tensor, labels: Tensor, answers: dict[str, Tensor], path: Path) -> None:
    """`answers` are [angle, image]."""
    figure = Figure(figsize=(11, 4.5), layout="constrained")
    left, right = figure.subfigures(1, 2, width_ratios=(2, 3))
    bars = left.subplots()
    for number, (symmetry, answer) in enumerate(answers.items()):
        places = [turn + 0.4 * number - 0.2 for turn in range(len(ANGLES))]
        percent = 100 * (answer == labels).float().mean(1)
        bars.bar_label(
            bars.bar(places, percent.numpy(), 0.4, label=symmetry), fmt="%.1f", fontsize=8
        )
    bars.set_xticks(range(len(ANGLES)), [f"{angle}°" for angle in ANGLES])
    bars.set(xlabel="test digits turned by", ylabel="accuracy (%)", ylim=(0, 118))
    bars.legend(ncols=2, loc="upper center")
    right.suptitle("answers: " + " / ".join(answers))
    for turn, row in enumerate(right.subplots(len(ANGLES), SHOWN)):
        for number, (axes, image) in enumerate(
            zip(row, turned(images, ANGLES[turn]), strict=False)
        ):
            axes.imshow(image[0].numpy(), cmap="gray_r")
            title = " / ".join(str(int(answer[turn, number])) for answer in answers.values())
            axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(path, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, required=True, help="the folder with mnist_5k.npz and mnist_t10k.npz"
    )
    parser.add_argument("--out", type=Path, default=Path("results"), help="where the plot goes")
    parser.add_argument("--epochs", type=count, default=6)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    training = read_digits(options.data / "mnist_5k.npz")
    images, labels = read_digits(options.data / "mnist_t10k.npz")
    options.out.mkdir(parents=True, exist_ok=True)
    answers = {}
    for symmetry, width in WIDTHS.items():
        torch.manual_seed(options.seed)
        model = blueprint.build(claiming("group_cnn", symmetry), {"channels": 1, "width": width})
        for _ in epochs_of_training(model, *training, options.epochs, 0.01, symmetry):
            pass
        answers[symmetry] = torch.stack(
            [probabilities(model, turned(images, angle)).argmax(1) for angle in ANGLES]
        )
        right = (answers[symmetry] == labels).float()
        size = sum(weight.numel() for weight in model.parameters())
        print(
            f"{symmetry} ({size:,} parameters): "
            f"upright {right[0].mean():.2%}, turned {right[1:].mean():.2%}"
        )
    plot(images, labels, answers, options.out / "digits.png")
    print(f"Saved {options.out / 'digits.png'}")


if __name__ == "__main__":
    main()
