"""Learn the polarizability of the Zundel ion, H5O2+: a matrix that turns with the molecule."""

import torch
from common import SPECS, fit_by_validation, plot_fit, positive, read_arrays, save, usual_options
from torch import Tensor

import blueprint

FILE = "water_zundel_polarizability.npz"


def main(arguments: list[str] | None = None) -> None:
    parser = usual_options(__doc__, f"the folder that holds {FILE}", epochs=40)
    parser.add_argument("--batch-size", type=positive, default=10, help="frames in a step")
    parser.add_argument("--rate", type=float, default=0.01, help="the highest learning rate")
    options = parser.parse_args(arguments)
    z, pos, alpha = read_arrays(options.data / FILE, "z", "pos", "alpha")
    z, pos, alpha = z.long(), pos.float(), alpha.float()

    torch.manual_seed(options.seed)
    cuts = [len(z) * 7 // 10, len(z) * 8 // 10]
    train, validation, test = torch.randperm(len(z)).tensor_split(cuts)
    # Only a multiple of the identity can be taken off without singling out a direction.
    isotropic = alpha[train].diagonal(dim1=1, dim2=2).mean() * torch.eye(3)
    model = blueprint.build(SPECS / "polarizability.yaml", {"elements": int(z.max()) + 1})

    def predicted(chosen: Tensor) -> Tensor:
        batch = torch.arange(len(chosen)).repeat_interleave(z.shape[1])
        return model(z[chosen].flatten(), pos[chosen].flatten(0, 1), batch) + isotropic

    def error_of(chosen: Tensor) -> Tensor:
        return (predicted(chosen) - alpha[chosen]).square().mean().sqrt()

    errors = fit_by_validation(
        model,
        lambda rows: error_of(train[rows]),
        len(train),
        lambda: float(error_of(validation)),
        options,
    )
    with torch.no_grad():
        error, found = error_of(test), predicted(test)
    spread = (alpha[test] - alpha[test].mean(0)).square().mean().sqrt()
    print(f"Test RMSE {error:.4f} atomic units, which is {error / spread:.1%} of the spread.")
    figure = plot_fit(errors, alpha[test], found, "a.u.", "Polarizability of the Zundel ion")
    save(figure, options.out / "polarizability.png")


if __name__ == "__main__":
    main()
