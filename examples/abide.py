"""Autism against control on ABIDE I: a population GCN with four selectors, and baselines.

For research, not diagnosis.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from common import SPECS, save, usual_options
from matplotlib.figure import Figure
from rich.progress import Progress
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import RFECV
from sklearn.linear_model import RidgeClassifier, RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from blueprint import SpecError
from blueprint.population import PopulationClassifier, fit_folds, select_rows

SPEC = SPECS / "population_gcn.yaml"
FILES = ("Phenotypic_V1_0b_preprocessed1.csv", "subject_IDs.txt", "abide_ho_fisherz_shrunk.npz")
NAMES = {
    "rfe": "RFE",
    "rfecv": "RFE, count by inner folds",
    "pca": "PCA",
    "autoencoder": "autoencoder",
    "mlp": "MLP",
}


def load(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    phenotypes, listed, connectivity = (folder / name for name in FILES)
    if absent := [name for name in FILES if not (folder / name).is_file()]:
        raise ValueError(f"{folder} lacks {', '.join(absent)}: see docs/population.md")
    table = select_rows(pd.read_csv(phenotypes), listed.read_text("utf-8-sig").split(), id="SUB_ID")
    with np.load(connectivity) as arrays:
        ids = pd.Index(arrays["subject_id"], name="SUB_ID")
        return table, pd.DataFrame(arrays["x"].astype(np.float32), ids)


def counting_rfe(columns: int) -> RFECV:
    """Keeps a third of the features or more, as many as score best within the training rows."""
    return RFECV(
        RidgeClassifier(), step=0.1, min_features_to_select=columns // 3, scoring="roc_auc"
    )


def baselines(fold, table, features, seed):
    """Each baseline's scores on this fold, from the features that the GCN got."""
    selected = fold.model.selected(table, features)
    everything = select_rows(features, table["SUB_ID"], id="SUB_ID").to_numpy()
    for name, model, x in [
        ("ridge, RFE", RidgeClassifier(), selected),
        ("SVM, RFE", SVC(), selected),
        ("random forest, RFE", RandomForestClassifier(200, random_state=seed), selected),
        ("tuned ridge, all features", RidgeClassifierCV(np.logspace(0, 6, 13)), everything),
    ]:
        yield name, fold.baseline(make_pipeline(StandardScaler(), model), x)


def compare(table, features, options) -> pd.DataFrame:
    """A row for each method and fold. All methods get the same folds."""
    results = defaultdict(dict)
    with Progress(transient=True) as progress:
        for selector in options.selectors:
            name = f"GCN, {NAMES[selector]}"
            model = PopulationClassifier(
                SPEC,
                params={"order": options.order},
                id="SUB_ID",
                categorical=["SEX", "SITE_ID"],
                selector=counting_rfe(features.shape[1]) if selector == "rfecv" else selector,
                epochs=options.epochs,
                random_state=options.seed,
            )
            folds = fit_folds(
                model, table, "DX_GROUP", features, folds=options.folds, seed=options.seed
            )
            for fold in progress.track(folds, options.folds, description=name):
                results[name][fold.name] = fold.scores
                if selector == "rfe":
                    for baseline, scores in baselines(fold, table, features, options.seed):
                        results[baseline][fold.name] = scores
    ordered = sorted(results, key=lambda name: not name.startswith("GCN"))
    frames = {name: pd.DataFrame(results[name]).T for name in ordered}
    return pd.concat(frames, names=["method", "fold"])


def print_table(results: pd.DataFrame) -> None:
    print("| method | accuracy, % | worst to best fold | AUC |\n|---|---|---|---|")
    for name, scores in results.groupby("method", sort=False):
        accuracy, auc = 100 * scores["accuracy"], scores["auc"]
        print(
            f"| {name} | {accuracy.mean():.1f} ± {accuracy.std():.1f} "
            f"| {accuracy.min():.1f} to {accuracy.max():.1f} | {auc.mean():.3f} ± {auc.std():.3f} |"
        )


def plot(results: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(10, 4.5), layout="constrained")
    figure.suptitle("ABIDE I, autism against control: each fold (dots) and their mean (bar)")
    methods = results.index.unique("method")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, (metric, label) in zip(
        panels, [("accuracy", "accuracy"), ("auc", "AUC")], strict=True
    ):
        for row, name in enumerate(methods):
            values = results.loc[name, metric]
            colour = "tab:blue" if name.startswith("GCN") else "tab:gray"
            axes.scatter(values, row + np.linspace(-0.15, 0.15, len(values)), 18, colour, alpha=0.7)
            axes.vlines(values.mean(), row - 0.35, row + 0.35, "black")
        axes.set(xlabel=label, yticks=range(len(methods)), yticklabels=methods)
        axes.grid(axis="x", alpha=0.3)
    panels[0].invert_yaxis()
    save(figure, path)


def main(arguments: list[str] | None = None) -> None:
    parser = usual_options(__doc__, f"the folder that holds {', '.join(FILES)}", epochs=150)
    parser.add_argument(
        "--selectors",
        nargs="+",
        choices=list(NAMES),
        default=list(NAMES),
        help="the baselines run along with rfe",
    )
    parser.add_argument("--order", type=int, default=3, help="of the Chebyshev polynomials")
    parser.add_argument("--folds", type=int, default=10, help="of cross-validation")
    options = parser.parse_args(arguments)
    try:
        table, features = load(options.data)
        results = compare(table, features, options)
    except (OSError, ValueError, SpecError) as error:
        raise SystemExit(f"error: {error}") from None
    print(f"{len(table)} subjects; mean ± standard deviation over {options.folds} folds\n")
    print_table(results)
    results.to_csv(options.out / "abide.csv")
    plot(results, options.out / "abide.png")


if __name__ == "__main__":
    main()
