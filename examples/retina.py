"""Diabetic retinopathy in RetinaMNIST: four geometric models, beside an SVM and boosted trees."""

import copy
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from common import SPECS, read_arrays, save, usual_options
from images import epochs_of_training, probabilities
from matplotlib.figure import Figure
from rich.progress import track
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from torch import Tensor

import blueprint

GRADES = 5
PUBLISHED_AUC = 0.717  # ResNet-18, in Yang et al. (2023)
# The spec, its params and its learning rate.
NETWORKS = {
    "CNN": ("cnn", {}, 0.003),
    "p4m CNN": ("group_cnn", {"width": 2}, 0.003),
    "ViT": ("vit", {"side": 7}, 0.001),
    "pixel GNN": ("pixel_gnn", {}, 0.003),
}
CLASSICAL = {
    "SVM": [CalibratedClassifierCV(SVC(C=c), ensemble=False) for c in (0.3, 1, 3)],
    "boosted trees": [
        HistGradientBoostingClassifier(learning_rate=0.03, max_depth=depth, random_state=0)
        for depth in (2, 3, 5)
    ],
}

Split = tuple[Tensor, Tensor]


def read_splits(path: Path) -> Iterator[Split]:
    """Training, validation and test images, standardised by the training images' colours."""
    for split in ("train", "val", "test"):
        images, grades = read_arrays(path, f"{split}_images", f"{split}_labels")
        if split == "train":
            spread, centre = torch.std_mean(images.float(), (0, 1, 2))
        yield ((images - centre) / spread).movedim(-1, 1), grades.flatten().long()


def grade_auc(grades: Tensor, chances: np.ndarray) -> float:
    """The mean over the grades of one against the rest, as MedMNIST reports it."""
    return float(np.mean([roc_auc_score(grades == n, chances[:, n]) for n in range(GRADES)]))


def turned_or_mirrored(images: Tensor) -> Tensor:
    turns, mirrors = divmod(int(torch.randint(8, ())), 2)
    return (images.flip(3) if mirrors else images).rot90(turns, (2, 3))


def fit_network(name: str, training: Split, validation: Split, epochs: int):
    """A function from images to chances, at the epoch with the best validation AUC."""
    spec, params, rate = NETWORKS[name]
    model = blueprint.build(SPECS / f"{spec}.yaml", {**params, "classes": GRADES})
    best_auc, best = -1.0, model
    for _ in epochs_of_training(model, *training, epochs, rate, name, turned_or_mirrored):
        auc = grade_auc(validation[1], probabilities(model, validation[0]).numpy())
        if auc > best_auc:
            best_auc, best = auc, copy.deepcopy(model)
    return lambda images: probabilities(best, images).numpy()


def fit_classical(name: str, training: Split, validation: Split):
    """The same, for the setting with the best validation AUC, on 40 principal components."""
    fitted = [
        make_pipeline(PCA(40, random_state=0), model).fit(training[0].flatten(1), training[1])
        for model in track(CLASSICAL[name], name, transient=True)
    ]
    images, grades = validation
    best = max(fitted, key=lambda model: grade_auc(grades, model.predict_proba(images.flatten(1))))
    return lambda images: best.predict_proba(images.flatten(1))


def plot(grades: Tensor, results: dict[str, np.ndarray], path: Path) -> None:
    figure = Figure(figsize=(11, 4.5), layout="constrained")
    bars, curves = figure.subplots(1, 2)
    for name, chances in results.items():
        bars.bar_label(bars.barh(name, grade_auc(grades, chances)), fmt="%.3f", padding=-60)
        curves.plot(*roc_curve(grades > 0, 1 - chances[:, 0])[:2], label=name)
    bars.axvline(PUBLISHED_AUC, color="black", linestyle=":", label="ResNet-18, published")
    bars.set(title="Five grades", xlabel="test AUC", xlim=(0.5, 0.9))
    bars.invert_yaxis()
    bars.legend(loc="lower right")
    curves.set(title="Healthy or diseased", xlabel="false alarms", ylabel="diseased eyes found")
    curves.legend(loc="lower right")
    save(figure, path)


def main(arguments: list[str] | None = None) -> None:
    parser = usual_options(__doc__, "the folder that holds retinamnist.npz", epochs=30)
    names = [*NETWORKS, *CLASSICAL]
    parser.add_argument("--models", nargs="+", choices=names, default=names, help="to compare")
    options = parser.parse_args(arguments)

    training, validation, (images, grades) = read_splits(options.data / "retinamnist.npz")
    results = {}
    for name in options.models:
        torch.manual_seed(options.seed)
        if name in NETWORKS:
            predict = fit_network(name, training, validation, options.epochs)
        else:
            predict = fit_classical(name, training, validation)
        results[name] = chances = predict(images)
        diseased, sick = 1 - chances[:, 0], grades.numpy() > 0
        print(
            f"{name}: grades AUC {grade_auc(grades, chances):.3f}"
            f" (validation {grade_auc(validation[1], predict(validation[0])):.3f}),"
            f" accuracy {np.mean(chances.argmax(1) == grades.numpy()):.1%};"
            f" diseased AUC {roc_auc_score(sick, diseased):.3f},"
            f" accuracy {np.mean((diseased > 0.5) == sick):.1%}"
        )
    plot(grades, results, options.out / "retina.png")


if __name__ == "__main__":
    main()
