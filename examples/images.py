"""What the image examples share: reading digits, and training a classifier."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
import yaml
from common import SPECS, read_arrays
from rich.progress import track
from torch import Tensor

DIGIT_FILES = "the folder that holds mnist_5k.npz and mnist_t10k.npz"


def read_digits(path: Path) -> tuple[Tensor, Tensor]:
    images, labels = read_arrays(path, "x", "y")
    return images[:, None] / 255, labels.long()


def claiming(name: str, symmetry: str | list[str]) -> dict[str, Any]:
    """A spec of the library, with another `symmetry` line."""
    return yaml.safe_load((SPECS / f"{name}.yaml").read_text()) | {"symmetry": symmetry}


def epochs_of_training(
    model: torch.nn.Module,
    images: Tensor,
    labels: Tensor,
    epochs: int,
    rate: float,
    title: str,
    augment: Callable[[Tensor], Tensor] = lambda images: images,
) -> Iterator[int]:
    """Trains with one cycle of the learning rate, and yields after each epoch."""
    batches = max(1, len(images) // 32)
    optimiser = torch.optim.AdamW(model.parameters(), rate)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, epochs * batches)
    for epoch in track(range(epochs), title, transient=True):
        model.train()
        for batch in torch.randperm(len(images)).tensor_split(batches):
            optimiser.zero_grad()
            F.cross_entropy(model(augment(images[batch])), labels[batch]).backward()
            optimiser.step()
            schedule.step()
        yield epoch


@torch.no_grad()
def probabilities(model: torch.nn.Module, images: Tensor) -> Tensor:
    return torch.cat([model.eval()(batch).softmax(1) for batch in images.split(64)])
