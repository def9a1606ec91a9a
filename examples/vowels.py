"""Who spoke this vowel? A plain LSTM and a time-warp LSTM, tested on unevenly stretched speech."""

import statistics
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from common import SPECS, positive, read_arrays, save, usual_options
from matplotlib.figure import Figure
from rich.progress import track
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

import blueprint

MODELS = {"LSTM": "lstm.yaml", "time-warp LSTM": "time_warp_lstm.yaml"}
STRETCHES = (1, 2, 4, 8, 16)


@dataclass(frozen=True)
class Recordings:
    x: Tensor  # [recordings, steps, channels]
    mask: Tensor
    speaker: Tensor

    def __getitem__(self, rows: Tensor) -> "Recordings":
        return Recordings(self.x[rows], self.mask[rows], self.speaker[rows])


def load(folder: Path) -> tuple[Recordings, Recordings]:
    """The training and test sets, with each channel standardised on the first."""
    path = folder / "japanese_vowels.npz"
    arrays = [
        read_arrays(path, f"{split}_x", f"{split}_length", f"{split}_y")
        for split in ("train", "test")
    ]
    sets = [
        Recordings(x.float(), torch.arange(x.shape[1]) < length[:, None], y.long())
        for x, length, y in arrays
    ]
    std, mean = torch.std_mean(sets[0].x[sets[0].mask], 0)
    train, test = (Recordings((s.x - mean) / std, s.mask, s.speaker) for s in sets)
    return train, test


def stretched(data: Recordings, most: int, seed: int) -> Recordings:
    """Each gap between two steps lasts 1 to `most` steps, filled in by linear interpolation."""
    generator, recordings = torch.Generator().manual_seed(seed), []
    for x, mask in zip(data.x, data.mask, strict=True):
        x = x[mask]
        durations = torch.randint(1, most + 1, (len(x) - 1,), generator=generator).tolist()
        gaps = [
            torch.lerp(x[t], x[t + 1], torch.arange(n)[:, None] / n)
            for t, n in enumerate(durations)
        ]
        recordings.append(torch.cat([*gaps, x[-1:]]))
    mask = pad_sequence([torch.ones(len(x), dtype=torch.bool) for x in recordings], True)
    return Recordings(pad_sequence(recordings, True), mask, data.speaker)


def train(model: torch.nn.Module, data: Recordings, epochs: int, title: str) -> None:
    optimiser = torch.optim.AdamW(model.parameters(), 1e-2, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs)
    for _ in track(range(epochs), title, transient=True):
        for rows in torch.randperm(len(data.x)).split(32):
            batch = data[rows]
            optimiser.zero_grad()
            F.cross_entropy(model(batch.x, batch.mask), batch.speaker).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
        schedule.step()


@torch.no_grad()
def accuracy(model: torch.nn.Module, data: Recordings) -> float:
    return (model.eval()(data.x, data.mask).argmax(1) == data.speaker).float().mean().item()


def plot(test: Recordings, scores: dict[str, list[list[float]]], path: Path) -> None:
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    signal, results = figure.subplots(1, 2)
    for most, label, colour in ((1, "as recorded", "black"), (8, "stretched 1 to 8 times", "gray")):
        first = stretched(test[torch.tensor([0])], most, seed=0)
        signal.plot(first.x[0, :, 0], ".-", color=colour, label=label)
    signal.set(xlabel="step", ylabel="first cepstral coefficient", title="One test recording")
    for name, runs in scores.items():
        percent = 100 * np.array(runs)
        results.plot(STRETCHES, percent.mean(0), "o-", label=name)
        results.fill_between(STRETCHES, percent.min(0), percent.max(0), alpha=0.2)
    results.set(xscale="log", xlabel="longest stretch of a step", ylabel="test accuracy (%)")
    results.set_xticks(STRETCHES, map(str, STRETCHES))
    results.set_title("Mean and range over seeds")
    results.minorticks_off()
    signal.legend()
    results.legend()
    save(figure, path)


def main(arguments: list[str] | None = None) -> None:
    parser = usual_options(__doc__, "the folder that holds japanese_vowels.npz", epochs=60)
    parser.add_argument("--seeds", type=positive, default=3, help="how many, from --seed on")
    options = parser.parse_args(arguments)

    training, test = load(options.data)
    params = {"features": training.x.shape[-1], "classes": int(training.speaker.max()) + 1}
    scores: dict[str, list[list[float]]] = {name: [] for name in MODELS}
    for seed in range(options.seed, options.seed + options.seeds):
        tests = [stretched(test, most, seed) for most in STRETCHES]
        for name, spec in MODELS.items():
            torch.manual_seed(seed)
            model = blueprint.build(SPECS / spec, params)
            train(model, training, options.epochs, f"{name}, seed {seed}")
            scores[name].append([accuracy(model, data) for data in tests])

    print(f"{'test accuracy, stretched up to':<30}", *(f"{most:>5}x" for most in STRETCHES))
    for name, runs in scores.items():
        print(f"{name:<30}", *(f"{statistics.mean(x):6.1%}" for x in zip(*runs, strict=True)))
    plot(test, scores, options.out / "vowels.png")


if __name__ == "__main__":
    main()
