from importlib import import_module

import numpy as np
import pandas as pd
import pytest

from tests.population.cohorts import cohort


def run(name, data, out, *options):
    main = import_module(name).main
    main(["--data", str(data), "--out", str(out), "--folds", "2", "--epochs", "2", *options])
    assert (out / f"{name}.png").stat().st_size
    return pd.read_csv(out / f"{name}.csv")


def test_abide(tmp_path):
    with pytest.raises(SystemExit, match="lacks Phenotypic"):
        run("abide", tmp_path, tmp_path)
    table, features = cohort(42)
    table = table.rename(
        columns={"id": "SUB_ID", "site": "SITE_ID", "sex": "SEX", "dx": "DX_GROUP"}
    )
    table.to_csv(tmp_path / "Phenotypic_V1_0b_preprocessed1.csv")
    features = features[:40][::-1]
    (tmp_path / "subject_IDs.txt").write_text("\n".join(map(str, range(100, 140))))
    ids = features.index.to_numpy().astype(str)
    np.savez(tmp_path / "abide_ho_fisherz_shrunk.npz", x=features, subject_id=ids)
    accuracy = run("abide", tmp_path, tmp_path).groupby("method")["accuracy"].mean()
    assert len(accuracy) == 9 and accuracy["tuned ridge, all features"] > 0.8


@pytest.fixture
def visits():
    table, features = cohort(40, 3)
    table = table.join(features, on="id").drop(columns="site")
    names = ["MRI ID", "Subject ID", "M/F", "Age", "Group", "eTIV", "nWBV", "ASF"]
    return table.set_axis(names, axis=1).assign(Age=lambda x: x["Age"].mask(x.index < 4))


def test_longitudinal_reads_only_named_columns_however_they_are_saved(tmp_path, visits):
    visits.to_csv(tmp_path / "oasis_longitudinal.csv", index=False)
    expected = run("longitudinal", tmp_path, tmp_path)
    assert expected["method"].nunique() == 4
    other = visits.assign(CDR=visits["Group"] == "ill").iloc[::-1, ::-1].add_suffix(" ")
    text = other.to_csv(index=False, sep=";", na_rep="-9999", lineterminator="\r\r\n")
    (tmp_path / "saved.csv").write_text(text + ";;;;\n", "utf-8-sig", newline="")
    assert run("longitudinal", tmp_path / "saved.csv", tmp_path, "--sep", ";").equals(expected)


@pytest.mark.parametrize(
    ("saved", "options", "message"),
    [
        ({"sep": ";"}, [], "--sep"),
        ({"encoding": "utf-16"}, [], "--encoding"),
        ({"decimal": ","}, [], "'eTIV' holds '.*,.*' at id '100'"),
        ({}, ["--label", "group"], "did you mean `Group`"),
        ({}, ["--features", "eTIV", "Group"], "the label 'Group'"),
        ({}, ["--classes", "ill", "fit"], "no visit has the label 'fit'"),
    ],
)
def test_longitudinal_names_the_cause(tmp_path, visits, saved, options, message):
    visits.to_csv(tmp_path / "visits.csv", index=False, **saved)
    with pytest.raises(SystemExit, match=message):
        run("longitudinal", tmp_path / "visits.csv", tmp_path, *options)


def test_longitudinal_keeps_a_class_called_none(tmp_path, visits, capsys):
    visits.replace("ill", "None").to_csv(tmp_path / "visits.csv", index=False, sep=";", decimal=",")
    run("longitudinal", tmp_path / "visits.csv", tmp_path, "--sep", ";", "--decimal", ",")
    assert " None" in capsys.readouterr().out
