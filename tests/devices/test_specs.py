"""Every shipped spec gives the CPU's numbers on a device, and waits as seldom as the docs say."""

import functools

from tests.devices.calls import step
from tests.devices.standin import NAME, without_float64
from tests.models.library import assert_near, every_spec, inputs_of, model_of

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


@functools.cache
def on_the_cpu(name):
    arguments, model = inputs_of(name, padded=True), model_of(name, "torch").train()
    return model, arguments, step(model, arguments)[0]


def check_step(name, model, is_counted):
    _, arguments, expected = on_the_cpu(name)
    given = {key: x for key, x in arguments.items() if is_counted or key != "num_samples"}
    found, waits = step(model.to(NAME), given)
    assert_near(found, expected, 1e-3)
    assert len(waits) <= MOST_WAITS.get(name, 1), waits


@every_spec
def test_in_plain_torch_without_float64(name):
    with without_float64():
        check_step(name, on_the_cpu(name)[0], is_counted=False)


@every_spec
def test_by_default_on_new_edges_and_then_on_remembered_ones(name):
    model = model_of(name).train()
    for is_counted in (True, False):
        check_step(name, model, is_counted)
