"""Classifies visits on a population graph, with and without edges between a subject's visits.

It takes any table with a row for each visit. Only the columns that options name are read; their
defaults suit OASIS-2. For research, not diagnosis.
"""

import argparse
import warnings
from pathlib import Path

import pandas as pd
from common import SPECS, save, usual_options
from matplotlib.figure import Figure
from rich.progress import Progress
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from blueprint import SpecError
from blueprint.population import PopulationClassifier, fit_folds
from blueprint.population.cells import key

SPEC = SPECS / "population_gcn.yaml"
OASIS_FILE = "oasis_longitudinal.csv"


def threshold(text: str) -> tuple[str, float]:
    name, _, limit = text.rpartition("=")
    return name, float(limit)


def parse(arguments) -> argparse.Namespace:
    parser = usual_options(__doc__, f"a CSV file, or a folder with {OASIS_FILE}", epochs=150)
    add = parser.add_argument
    add("--sep", default=",", help="what separates cells")
    add("--decimal", default=".", help="the decimal mark")
    add("--encoding", default="utf-8", help="of the file")
    add("--missing", nargs="*", default=["-9999"], help="values that mean the same as no value")
    add("--id", default="MRI ID", help="the column that names each visit")
    add("--subject", default="Subject ID", help="the column that tells whose visit it is")
    add("--label", default="Group", help="the column to predict; it may have gaps")
    add("--classes", nargs="+", help="the labels to learn; visits with another stay unlabelled")
    add("--features", nargs="+", default=["eTIV", "nWBV", "ASF"], help="columns of measurements")
    add("--categorical", nargs="*", default=["M/F"], help="columns that match where equal")
    add(
        "--thresholds",
        nargs="*",
        type=threshold,
        default=[("Age", 2.0)],
        metavar="COLUMN=LIMIT",
        help="columns that match where they differ by less than the limit",
    )
    add("--subject-weight", type=float, default=10.0, help="of an edge within a subject")
    add("--k", type=int, help="keep each visit's strongest k edges")
    add("--spec", type=Path, default=SPEC, help="any node-classification spec")
    add("--folds", type=int, default=10, help="of cross-validation, split by subject")
    return parser.parse_args(arguments)


def read_visits(options) -> pd.DataFrame:
    path = options.data / OASIS_FILE if options.data.is_dir() else options.data
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            table = pd.read_csv(
                path,
                sep=options.sep.replace("\\t", "\t"),
                encoding=options.encoding,
                dtype=str,
                keep_default_na=False,  # "None" may be a class
                na_values=["", "NA", "N/A", "NaN", "nan", "NULL", "#N/A", *options.missing],
                index_col=False,
                skipinitialspace=True,
            )
    except UnicodeError:
        raise ValueError(f"{path} is not {options.encoding} text: give its --encoding") from None
    except (ValueError, pd.errors.ParserWarning) as error:
        advice = f"its first line must name the columns, with --sep {options.sep!r} between them"
        raise ValueError(f"{path}: {str(error).strip()} ({advice})") from None
    if table.shape[1] == 1:
        raise ValueError(f"{path} has only the column {table.columns[0]!r}: give its --sep")
    if table.columns.str.startswith("Unnamed: ").mean() > 0.5:
        raise ValueError(f"the first line of {path} must name the columns: remove any title")
    table = table.rename(columns=str.strip).dropna(how="all")
    if twice := [x for x in table if f"{x}.1" in table]:
        raise ValueError(f"{path} has two columns called {twice[0]!r}: rename one")
    for name in (x for x in [*options.features, *dict(options.thresholds)] if x in table):
        table[name] = table[name].str.replace(options.decimal, ".")
    if options.classes and options.label in table:
        labels, wanted = table[options.label].map(key), set(map(key, options.classes))
        if absent := wanted - set(labels):
            raise ValueError(f"no visit has the label {', '.join(map(repr, sorted(absent)))}")
        table[options.label] = labels.where(labels.isin(wanted))
    return table


def baselines(fold, table):
    x = fold.model.selected(table)
    for name, model in [
        ("logistic regression", make_pipeline(StandardScaler(), LogisticRegression())),
        ("commonest class", DummyClassifier()),
    ]:
        yield name, fold.baseline(model, x)


def compare(table, options) -> pd.DataFrame:
    """A row for each method and fold. All methods get the same folds."""
    model = PopulationClassifier(
        options.spec,
        id=options.id,
        subject=options.subject,
        columns=options.features,
        categorical=options.categorical,
        thresholds=dict(options.thresholds),
        k=options.k,
        missing=options.missing,
        epochs=options.epochs,
        random_state=options.seed,
    )
    results = {}
    weights = {"with same-subject edges": options.subject_weight, "without them": 0}
    with Progress(transient=True) as progress:
        for name, weight in weights.items():
            model.set_params(subject_weight=weight)
            folds = fit_folds(model, table, options.label, folds=options.folds, seed=options.seed)
            for fold in progress.track(folds, options.folds, description=name):
                results[f"GCN, {name}", fold.name] = fold.scores
                if not weight:
                    results |= {(x, fold.name): scores for x, scores in baselines(fold, table)}
    return pd.DataFrame(results).T.rename_axis(["method", "fold"])


def print_table(results: pd.DataFrame) -> None:
    print("| method | accuracy | balanced accuracy | AUC |\n|---|---|---|---|")
    for name, scores in results.groupby("method", sort=False):
        cells = (f"{scores[x].mean():.3f} ± {scores[x].std():.3f}" for x in scores)
        print(f"| {name} | {' | '.join(cells)} |")


def plot(results: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(8, 4), layout="constrained")
    areas = results["auc"].unstack("method")[results.index.unique("method")[:3]]
    axes = figure.subplots()
    axes.plot(areas.T, "o-", color="tab:gray", alpha=0.4, linewidth=1)
    axes.plot(areas.mean(), "o-", color="tab:blue", linewidth=3)
    axes.set(ylabel="AUC", title="Held-out subjects: each fold (grey) and their mean (blue)")
    save(figure, path)


def main(arguments: list[str] | None = None) -> None:
    options = parse(arguments)
    try:
        table = read_visits(options)
        results = compare(table, options)
    except (OSError, LookupError, ValueError, SpecError) as error:
        raise SystemExit(f"error: {error}") from None
    counts = table[options.label].str.strip().value_counts().sort_index()
    print(f"{len(table)} visits: {', '.join(f'{n} {label}' for label, n in counts.items())}")
    print(f"Mean ± standard deviation over {options.folds} folds, split by subject\n")
    print_table(results)
    results.to_csv(options.out / "longitudinal.csv")
    plot(results, options.out / "longitudinal.png")


if __name__ == "__main__":
    main()
