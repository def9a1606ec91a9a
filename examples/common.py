"""What the examples share: their options, a training loop, and reading and writing files."""

import argparse
import copy
import math
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from muon import Muon
from rich.progress import track
from torch import Tensor, nn
from torch.optim.lr_scheduler import OneCycleLR

SPECS = Path(__file__).resolve().parent.parent / "specs"


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def _made_folder(text: str) -> Path:
    """Made at the start, so that a long run can't fail at its end for want of it."""
    try:
        Path(text).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return Path(text)


def usual_options(
    description: str, data: str | None, epochs: int | None
) -> argparse.ArgumentParser:
    """`data` says what the folder must hold, if the example reads one."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    if data:
        parser.add_argument("--data", type=Path, required=True, help=data)
    parser.add_argument("--out", type=_made_folder, default="results", help="where results go")
    if data:  # an example that makes its own data counts steps instead
        parser.add_argument("--epochs", type=positive, default=epochs, help="of training")
    parser.add_argument("--seed", type=int, default=0, help="for all that is random")
    return parser


def read_arrays(path: Path, *names: str) -> list[Tensor]:
    try:
        with np.load(path) as arrays:
            return [torch.from_numpy(arrays[name]) for name in names]
    except (OSError, EOFError, KeyError, ValueError, TypeError, zipfile.BadZipFile) as error:
        sys.exit(f"{path} must be an .npz file with the arrays {', '.join(names)}: {error}")


def train_classifier(
    model: nn.Module,
    inputs_of: Callable[[Tensor], object],
    labels: Tensor,
    batch_size: int,
    epochs: int,
    title: str,
) -> None:
    """One cycle of AdamW. `inputs_of` gives the model's input for some rows of `labels`."""
    count = max(len(labels) // batch_size, 1)
    steps = [x for _ in range(epochs) for x in torch.randperm(len(labels)).tensor_split(count)]
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = OneCycleLR(optimiser, 0.01, total_steps=len(steps))
    for rows in track(steps, title):
        optimiser.zero_grad()
        F.cross_entropy(model(inputs_of(rows)), labels[rows], label_smoothing=0.1).backward()
        optimiser.step()
        schedule.step()
    model.eval()


def save(figure, path: Path) -> None:
    figure.savefig(path, dpi=120)
    print(f"Saved {path}")


def fit_by_validation(
    model: nn.Module,
    loss_of: Callable[[Tensor], Tensor],
    size: int,
    validation_error: Callable[[], float],
    options: argparse.Namespace,
    weight_decay: float = 0,
) -> list[float]:
    """One cycle of training, which ends with the best epoch's weights. Gives each epoch's error.

    `loss_of` takes some of the `size` examples, by their numbers.
    """
    matrices = [x for x in model.parameters() if x.dim() == 2 and min(x.shape) >= 16]
    others = [x for x in model.parameters() if not any(x is y for y in matrices)]
    optimisers = [Muon(matrices, weight_decay=weight_decay), torch.optim.Adam(others, fused=True)]
    steps = options.epochs * math.ceil(size / options.batch_size)
    cycle = {"pct_start": 0.03, "anneal_strategy": "linear", "cycle_momentum": False}
    schedules = [OneCycleLR(x, options.rate, steps, **cycle) for x in optimisers]
    errors: list[float] = []
    for _ in track(range(options.epochs), "training", transient=True):
        for chosen in torch.randperm(size).split(options.batch_size):
            model.zero_grad()
            loss_of(chosen).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
            for step in (*optimisers, *schedules):
                step.step()
        with torch.no_grad():
            errors.append(validation_error())
        if errors[-1] == min(errors):
            best = copy.deepcopy(model.state_dict())
    model.load_state_dict(best)
    return errors


def plot_fit(errors: list[float], true: Tensor, found: Tensor, unit: str, title: str) -> Figure:
    """The validation error by epoch, beside the test set's true and predicted numbers."""
    figure = Figure(figsize=(9, 4), layout="constrained")
    curve, parity = figure.subplots(1, 2)
    curve.semilogy(range(1, len(errors) + 1), errors)
    curve.set(xlabel="epoch", ylabel=f"validation RMSE, {unit}")
    parity.plot(true.flatten(), found.flatten(), ".", markersize=2)
    parity.axline((0, 0), slope=1, color="grey", linewidth=0.5)
    parity.set(xlabel=f"true, {unit}", ylabel=f"predicted, {unit}")
    figure.suptitle(title)
    return figure
