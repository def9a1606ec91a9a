"""Every shipped spec gives the CPU's numbers on a device, and waits as seldom as the docs say."""

import torch

import blueprint
from tests.devices.calls import step
from tests.devices.standin import NAME, without_float64
from tests.models.library import assert_near, every_spec, inputs_of, model_of, path_of, shallow

SEARCH, CRYSTAL = 4, 9
MOST_WAITS = {
    **dict.fromkeys(["chirality", "painn", "polarizability", "schnet"], SEARCH),
    **dict.fromkeys(["mace", "nequip", "periodic_painn"], CRYSTAL),
    "point_cloud_classifier": SEARCH,
    "dgcnn": 2 * SEARCH - 1,
    "graph_unet": 4,
    "laplacian_mesh_cnn": 4,
    "gauge_mesh_cnn": 7,
}


@every_spec
def test_a_training_step(name):
    """In `torch` without float64, and in `auto` on new edges and then on remembered ones."""
    arguments, plain = inputs_of(name, padded=True), model_of(name, "torch").train()
    uncounted = {key: x for key, x in arguments.items() if key != "num_samples"}
    expected, _ = step(plain, arguments)
    default = blueprint.build(path_of(name), shallow(name))
    default.load_state_dict(plain.state_dict())
    with without_float64():
        steps = [step(plain.to(NAME), uncounted)]
    steps.append(step(default.to(NAME), arguments))
    if any(
        torch.is_tensor(x) and x.dim() == 2 and x.dtype == torch.long for x in arguments.values()
    ):
        steps.append(step(default, uncounted))
    for found, waits in steps:
        assert_near(found, expected, 1e-3)
        assert len(waits) <= MOST_WAITS.get(name, 1), waits
