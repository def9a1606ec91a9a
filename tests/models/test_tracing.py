"""`torch.compile`, `torch.export` and ONNX, each on an input other than the one traced."""

import onnxruntime
import pytest
import torch
from torch.export import Dim

import blueprint
from tests.models.library import NAMES, assert_near, every_spec, inputs_of, model_of, path_of
from tests.support import as_tuple
from tests.versions import needs_scan, needs_torch

RECURRENT = {"bidirectional_lstm", "gru_cell", "lstm", "time_warp_lstm"}

pytestmark = pytest.mark.not_on_standin("its tensors can't be traced")

# Sizes that the data decide: of added loops, of the longest sample, and of edges that are found.
COMPILED_WAITS = {
    **dict.fromkeys(["gae", "gat", "gatv2", "gcn", "vgae", "graph_gps"], 1),
    **dict.fromkeys(["chirality", "painn", "point_cloud_classifier", "polarizability"], 1),
    **dict.fromkeys(["schnet", "mace", "nequip", "periodic_painn"], 1),
    **dict.fromkeys(["coordinate_network", "dgcnn", "laplacian_mesh_cnn"], 2),
    "gauge_mesh_cnn": 3,
    "graph_unet": 4,
}
# Symbolic sizes are slow on grids and spheres, and other specs have these ones' operations.
FIXED_SIZES = {"c8_cnn", "flow_unet", "spherical_relu_cnn", "class_token_vit", "cnn_messages"}


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def two_inputs(name, **options):
    """Of different sizes, where the domain has rows to count."""
    has_rows = blueprint.check(path_of(name)).signature.domain.name not in ("grid", "sphere")
    sizes = (11, 14) if has_rows else (None, None)
    return [inputs_of(name, seed, size=size, **options) for seed, size in enumerate(sizes)]


def dynamic_shapes(first, second):
    """The axes on which the two differ."""
    return {
        key: {n: Dim.DYNAMIC for n, size in enumerate(x.shape) if size != second[key].shape[n]}
        if isinstance(x, torch.Tensor)
        else None
        for key, x in first.items()
    }


def with_gradients(model, call, arguments):
    outputs = as_tuple(call(**arguments))
    loss = sum(x.square().sum() for x in outputs)
    return [*outputs, *torch.autograd.grad(loss, list(model.parameters()))]


@every_spec
def test_compile_makes_one_graph(name):
    model, waits = model_of(name), []

    def count_waits(graph, _):
        """Each number that the data decide would have to come back from a device."""
        waits.append(sum(bool(x.meta.get("unbacked_bindings")) for x in graph.graph.nodes))
        return graph

    is_dynamic = name not in FIXED_SIZES
    compiled = torch.compile(model, fullgraph=True, dynamic=is_dynamic, backend=count_waits)
    for arguments in two_inputs(name):
        assert_near(compiled(**arguments), model(**arguments))
    assert max(waits) <= COMPILED_WAITS.get(name, 0)


def test_a_search_may_break_the_graph():
    model, arguments = (
        model_of("point_cloud_classifier", "torch"),
        inputs_of("point_cloud_classifier"),
    )
    assert_near(torch.compile(model, backend="eager")(**arguments), model(**arguments))


@needs_torch("2.9", "has an Inductor that joins tensors before it knows their sizes")
@pytest.mark.parametrize("name", ["gat"])
def test_training_through_the_default_compiler(name):
    model = model_of(name)
    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    for arguments in two_inputs(name):
        expected = with_gradients(model, model, arguments)
        assert_near(with_gradients(model, compiled, arguments), expected, 1e-3)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=needs_scan if name in RECURRENT else ()) for name in NAMES]
)
def test_export(name):
    model, (first, second) = model_of(name), two_inputs(name)
    exported = torch.export.export(model, (), first, dynamic_shapes=dynamic_shapes(first, second))
    assert_near(exported.module()(**second), model(**second))


@pytest.mark.parametrize(
    ("name", "padded"),
    [
        ("cnn", False),
        ("gcn", False),
        ("gat", False),
        ("transformer", True),
        ("deepsets", True),
        pytest.param("lstm", False, marks=needs_scan),
    ],
)
@pytest.mark.cpu_only("onnxruntime runs it on the CPU")
def test_onnx(name, padded):
    model = model_of(name, "torch")
    first, second = (
        {key: x for key, x in arguments.items() if key != "num_samples"}
        for arguments in two_inputs(name, padded=padded)
    )
    if "edge_index" in second:
        receivers = second["edge_index"][1]
        assert len(receivers.unique()) < len(receivers)
    shapes = dynamic_shapes(first, second)
    program = torch.onnx.export(model, (), kwargs=first, dynamic_shapes=shapes, verbose=False)
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    found = session.run(None, {x.name: second[x.name].numpy() for x in session.get_inputs()})
    assert_near(map(torch.from_numpy, found), as_tuple(model(**second)))
