import pytest
import torch


@pytest.fixture(autouse=True)
def device(request):
    """Under `--device`, models, peers and inputs are all made there."""
    name = request.config.getoption("device")
    if name == "cpu":
        yield name
        return
    for mark in ("cpu_only", "not_on_standin") if name == "standin" else ("cpu_only",):
        if found := request.node.get_closest_marker(mark):
            pytest.skip(found.args[0])
    torch.backends.cudnn.allow_tf32 = False  # the tolerances are float32's
    with torch.device(name):
        yield name
