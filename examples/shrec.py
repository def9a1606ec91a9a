"""SHREC11: which of 30 creatures and objects a mesh shows, whatever its pose.

The model sees only intrinsic geometry, so moving or renumbering a mesh changes no prediction.
"""

import time
from pathlib import Path

import matplotlib.pyplot as plt
import torch
from common import SPECS, save, train_classifier, usual_options
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

import blueprint

BATCH = 16


def load(folder: Path, split: str, classes: list[str]) -> list[Data]:
    """Each mesh, scaled so that a vertex has an area of 1 on average."""
    meshes = []
    for label, name in enumerate(classes):
        paths = sorted((folder / name / split).glob("*.obj"))
        if not paths:
            raise SystemExit(f"{folder / name / split} holds no .obj file")
        for path in paths:
            try:
                pos, face = blueprint.read_mesh(path)
            except ValueError as error:
                raise SystemExit(str(error)) from None
            a, b, c = pos[face]
            area = torch.linalg.cross(b - a, c - a).norm(dim=1).sum() / 2
            meshes.append(Data(pos=pos * (len(pos) / area).sqrt(), face=face, y=label))
    return meshes


def stretched(mesh: Data) -> Data:
    """Rigid motions teach this model nothing, so training stretches and shakes instead."""
    strain = 0.04 * torch.randn(3, 3)
    pos = mesh.pos + mesh.pos @ strain + 0.02 * torch.randn_like(mesh.pos)
    return Data(pos=pos, face=mesh.face, y=mesh.y)


def moved(mesh: Data) -> Data:
    """Turned or mirrored, shifted, and with its vertices and faces in another order."""
    turn, order = torch.linalg.qr(torch.randn(3, 3)).Q, torch.randperm(len(mesh.pos))
    face = order.argsort()[mesh.face[:, torch.randperm(mesh.face.shape[1])]]
    return Data(pos=mesh.pos[order] @ turn + 10 * torch.randn(3), face=face, y=mesh.y)


def train(model: nn.Module, meshes: list[Data], epochs: int) -> None:
    def batch_of(rows: Tensor) -> Batch:
        return Batch.from_data_list([stretched(meshes[n]) for n in rows])

    labels = torch.tensor([mesh.y for mesh in meshes])
    train_classifier(model, batch_of, labels, BATCH, epochs, "Training")


@torch.no_grad()
def scores(model: nn.Module, meshes: list[Data]) -> Tensor:
    starts = range(0, len(meshes), BATCH)
    return torch.cat([model(Batch.from_data_list(meshes[n : n + BATCH])) for n in starts])


def plot(poses: dict[str, list[Data]], answers: dict[str, Tensor], classes: list[str], path: Path):
    """A few meshes as given and as moved, with the class that the model names."""
    count = len(poses["as given"])
    shown = range(0, count, -(-count // 6))
    figure, grid = plt.subplots(
        2, len(shown), figsize=(2.4 * len(shown), 5.4), layout="constrained", squeeze=False,
        subplot_kw={"projection": "3d"},
    )  # fmt: skip
    for row, (pose, meshes) in zip(grid, poses.items(), strict=True):
        for axes, n in zip(row, shown, strict=True):
            mesh, said = meshes[n], int(answers[pose][n])
            colour = "tab:blue" if said == mesh.y else "tab:red"
            axes.plot_trisurf(*mesh.pos.T.numpy(), triangles=mesh.face.T.numpy(), color=colour)
            axes.set_box_aspect((mesh.pos.amax(0) - mesh.pos.amin(0)).tolist(), zoom=1.3)
            axes.set_title(f"{classes[mesh.y]}, {pose}\npredicted {classes[said]}", fontsize=10)
            axes.set_axis_off()
    save(figure, path)


def main(arguments: list[str] | None = None) -> None:
    parser = usual_options(__doc__, "the folder that holds CLASS/{train,test}/*.obj", epochs=40)
    parser.add_argument(
        "--spec", type=Path, default=SPECS / "gauge_mesh_cnn.yaml", help="with a `classes` param"
    )
    parser.add_argument(
        "--validate",
        action="store_true",
        help="score on a quarter of the training meshes, held out",
    )
    options = parser.parse_args(arguments)
    torch.manual_seed(options.seed)

    classes = sorted(path.parent.name for path in options.data.glob("*/train"))
    if not classes:
        raise SystemExit(f"{options.data} must hold a folder for each class, with train/ and test/")
    meshes = load(options.data, "train", classes)
    if options.validate:
        test, meshes = meshes[::4], [mesh for n, mesh in enumerate(meshes) if n % 4]
    else:
        test = load(options.data, "test", classes)

    model = blueprint.build(options.spec, params={"classes": len(classes)})
    start = time.perf_counter()
    train(model, meshes, options.epochs)
    size = sum(weight.numel() for weight in model.parameters())
    print(f"Trained {size:,} parameters in {time.perf_counter() - start:.0f} s")

    poses = {"as given": test, "moved": [moved(mesh) for mesh in test]}
    logits = {pose: scores(model, posed) for pose, posed in poses.items()}
    answers = {pose: x.argmax(1) for pose, x in logits.items()}
    right = sum(int(said) == mesh.y for said, mesh in zip(answers["as given"], test, strict=True))
    same = int((answers["as given"] == answers["moved"]).sum())
    change = (logits["as given"] - logits["moved"]).abs().max()
    print(f"Accuracy: {right / len(test):.1%} ({right} of {len(test)})")
    print(
        f"After moving and renumbering: {same} of {len(test)} predictions are the same, "
        f"and no score changes by more than {change:.0e}"
    )
    plot(poses, answers, classes, options.out / "shrec.png")


if __name__ == "__main__":
    main()
