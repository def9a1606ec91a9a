"""What the graph examples share: PyTorch Geometric's data sets, read from the user's folder."""

import contextlib
import io
import shutil
import sys
import tempfile
from pathlib import Path

from torch_geometric.data import Data
from torch_geometric.datasets import Planetoid, TUDataset


def _load(loader: type, folder: Path, name: str, files: list[str]) -> list[Data]:
    raw = folder / name / "raw"
    for file in files:
        if not (raw / file).is_file():
            call = f"torch_geometric.datasets.{loader.__name__}({str(folder)!r}, {name!r})"
            sys.exit(f"{raw / file} is missing. To download {name}, run {call}")
    # The loaders write beside the files that they read, and announce it.
    with tempfile.TemporaryDirectory() as copy, contextlib.redirect_stderr(io.StringIO()):
        (Path(copy) / name / "raw").mkdir(parents=True)
        for path in filter(Path.is_file, raw.iterdir()):
            shutil.copyfile(path, Path(copy) / name / "raw" / path.name)
        return list(loader(copy, name))


def load_cora(folder: Path) -> Data:
    parts = ("x", "tx", "allx", "y", "ty", "ally", "graph", "test.index")
    return _load(Planetoid, folder, "Cora", [f"ind.cora.{part}" for part in parts])[0]


def load_tu(folder: Path, name: str) -> list[Data]:
    parts = ("A", "graph_indicator", "graph_labels", "node_labels")
    return _load(TUDataset, folder, name, [f"{name}_{part}.txt" for part in parts])
