"""Checks that are put off raise what they raise on the CPU, and remembered edges stay right."""

import functools
import sys
import threading

import pytest
import torch

from tests.devices.calls import step, waits_of
from tests.devices.standin import NAME, counted_waits
from tests.models.library import assert_near
from tests.support import built, on_device, spec

POOLED = spec(
    [
        {"neighbors": "edges + self", "message": "embed(z_j, 4)", "aggregate": "sum"},
        {"neighbors": "all", "attention": "dot(h_i, h_j)", "message": "h_j", "aggregate": "sum"},
        {"pool": "mean"},
    ],
    {"z": "category(3)"},
    {"h": "scalar(4) per sample"},
)
COMPUTED = spec(
    [
        {"update": "inv_sqrt(sum(w)) * embed(x[0], 4, size=3)"},
        {"pool": "flatten(2)"},
    ],
    {"x": "scalar(1)", "w": "scalar per edge"},
    {"h": "scalar(8) per sample"},
    symmetry="none",
)
PADDED = spec([{"update": "embed(z, 4)"}], {"z": "category(3)"}, domain="set")
MESH = spec(
    [{"update": [{"v": "sum(direction)"}, "linear(norm(sum(transport(v_j))), 4)"]}],
    {},
    domain="mesh",
    symmetry="none",
)
GRAPH = {"edge_index": [[0, 1, 2], [1, 1, 3]], "batch": [0, 0, 1, 1]}
GOOD = {
    "pooled": (POOLED, {"z": [0, 1, 2, 0], **GRAPH}),
    "computed": (COMPUTED, {"x": [[0.0], [1], [2], [0]], "w": [1.0, 2, 3], **GRAPH}),
    "padded": (PADDED, {"z": [[0, 9]], "mask": [[True, False]]}),
    "mesh": (MESH, {"pos": torch.eye(4)[:, :3].tolist(), "face": [[0, 0], [1, 2], [2, 3]]}),
}


@functools.cache
def model_of(name):
    return built(GOOD[name][0]).float()


def arguments_of(name, **changes):
    given = GOOD[name][1] | changes
    return {key: torch.tensor(x) if isinstance(x, list) else x for key, x in given.items()}


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("pooled", {"edge_index": [[0, 1, 2], [1, 1, 4]]}),
        ("pooled", {"edge_index": [[0, -1, 2], [1, 1, 3]]}),
        ("pooled", {"edge_index": [[0, 1, 2], [1, 1, 0]]}),
        ("pooled", {"z": [0, 1, 3, 0]}),
        ("pooled", {"z": torch.zeros(0).long(), "batch": None}),
        ("pooled", {"batch": [0, 0, -1, -1]}),
        ("pooled", {"num_samples": 0}),
        ("pooled", {"num_samples": 1}),
        ("pooled", {"num_samples": torch.tensor(1)}),
        ("pooled", {"batch": [0, 0, -1, -1], "edge_index": [0, 1]}),
        ("computed", {"w": [1.0, -2, 3]}),
        ("computed", {"x": [[0.5], [1], [2], [0]]}),
        ("computed", {"x": [[torch.nan], [1], [2], [0]]}),
        ("computed", {"x": [[7.0], [1], [2], [0]]}),
        ("computed", {"batch": [0, 0, 0, 0]}),
        ("padded", {"mask": [[True, True]]}),
        ("mesh", {"face": [[0, 0], [1, 2], [2, 4]]}),
        ("mesh", {"face": [[0, 0], [1, 2], [2, 2]]}),
        ("mesh", {"face": [[0, 0], [1, 1], [2, 3]]}),
        ("mesh", {"pos": [[torch.nan] * 3] * 4}),
    ],
)
def test_bad_input_raises_what_it_does_on_the_cpu(name, changes):
    """The CPU checks every index, so one that got through would raise another error."""
    model, arguments = model_of(name), arguments_of(name, **changes)
    with pytest.raises(ValueError) as expected:
        model.cpu()(**arguments)
    for _ in range(2):
        with pytest.raises(ValueError) as found:
            model.to(NAME)(**on_device(arguments, NAME))
        assert str(found.value) == str(expected.value)
        assert not isinstance(found.value.__context__, IndexError | RuntimeError)
    waits_of(model, arguments_of(name), 1e-5)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"num_samples": 5},
        {"num_samples": torch.tensor(3)},
        {"batch": None},
        {
            "z": torch.zeros(0).long(),
            "batch": torch.zeros(0).long(),
            "edge_index": torch.zeros(2, 0).long(),
        },
    ],
)
def test_loops_samples_and_the_longest_come_in_one_wait(changes):
    assert len(waits_of(model_of("pooled"), arguments_of("pooled", **changes), 1e-5)) == 1


def test_samples_may_outnumber_the_nodes():
    waits_of(model_of("pooled"), arguments_of("pooled", batch=[7, 7, 9, 9]), 1e-5)


def test_checks_of_computed_values_share_the_wait():
    assert len(waits_of(model_of("computed"), arguments_of("computed", num_samples=2), 1e-5)) == 1


@pytest.mark.parametrize(
    "layer",
    [
        {"message": "x_j", "aggregate": ["lstm", "median", "std"]},
        {"neighbors": "others", "message": "linear(tanh(x_i - x_j), 12)", "aggregate": "max"},
        {"message": "tanh(linear(x_j - x_i, 12)) * concat(1, range(11))", "aggregate": "max"},
    ],
)
def test_other_sizes_share_the_wait(layer):
    model = built(spec([layer], outputs={"h": "scalar(12)"}, symmetry="none"))
    arguments = {"x": torch.randn(4, 4).double(), **arguments_of("pooled", num_samples=2)}
    del arguments["z"], arguments["edge_index" if "neighbors" in layer else "batch"]
    arguments["num_samples"] = 2 if "batch" in arguments else None
    assert len(waits_of(model, arguments)) == 1


def test_edges_are_remembered_by_their_content():
    model = model_of("pooled").to(NAME)
    recent, arguments = sys.modules[type(model).__module__].RECENT, arguments_of("pooled")
    looped, on_it = [], on_device(arguments, NAME)
    for sender in (0, 0, 1):
        on_it["edge_index"].host.numpy()[0, 0] = arguments["edge_index"][0, 0] = sender
        found = model(**on_it).cpu()
        looped.append(recent["edge_index"][0][-1].with_loops())
    assert looped[0] is looped[1] is not looped[2]
    assert_near(found, model.cpu()(**arguments))


def test_threads_share_no_pending_check():
    model, found = model_of("computed").to(NAME), []

    def meanwhile(*_):
        hook.remove()
        thread = threading.Thread(
            target=lambda: found.append(step(model, arguments_of("computed")))
        )
        thread.start()
        thread.join()

    hook = next(model.children()).register_forward_hook(meanwhile)
    with pytest.raises(ValueError, match="edge_index must be"):
        step(model, arguments_of("computed", edge_index=[[0, 1, 2], [1, 1, 9]], num_samples=2))
    assert len(found) == 1


@pytest.fixture
def capture(monkeypatch):
    def start():
        monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
        monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)

    return start


def test_a_captured_call_never_waits(capture):
    model = built(POOLED | {"layers": POOLED["layers"][::2]}).to(NAME)
    good = arguments_of("pooled", edge_index=[[0, 1, 2], [1, 0, 3]], num_samples=2)
    good, looped = on_device(good, NAME), on_device(arguments_of("pooled", num_samples=2), NAME)
    expected = model(**good)
    capture()
    with counted_waits() as waits:
        found = model(**good)
    assert waits == []
    assert_near(found.cpu(), expected.cpu())
    with pytest.raises(RuntimeError, match="no edge may be one"):
        model(**looped)
