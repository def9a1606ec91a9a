"""One spec under `translation` and under `p4`: trained on upright digits, tested on turned ones."""

from pathlib import Path

import torch
from common import save, usual_options
from images import DIGIT_FILES, claiming, epochs_of_training, probabilities, read_digits
from matplotlib.figure import Figure
from torch import Tensor

import blueprint

# A p4 kernel has four times the weights of a plain one, so these have about as many parameters.
WIDTHS = {"translation": 12, "p4": 6}
ANGLES = (0, 90, 180, 270)
SHOWN = 8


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
    save(figure, path)


def main(arguments: list[str] | None = None) -> None:
    options = usual_options(__doc__, DIGIT_FILES, epochs=6).parse_args(arguments)

    training = read_digits(options.data / "mnist_5k.npz")
    images, labels = read_digits(options.data / "mnist_t10k.npz")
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


if __name__ == "__main__":
    main()
