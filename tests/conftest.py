import os
import shutil

import pytest
import torch
from hypothesis import HealthCheck, settings

from tests.versions import take_newer_defaults

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Triton reads this as it is imported, which torch may do at any time.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

take_newer_defaults()

if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)


def pytest_addoption(parser):
    text = "where tests/models runs: cpu, cuda, mps, or standin for that of tests/devices"
    parser.addoption("--device", default="cpu", help=text)


def pytest_configure(config):
    """A kernel that doesn't compile fails its test, here and in any process that a test starts.

    Its twin in plain torch would give the right numbers. Tests of that fallback use `pytest.warns`.
    """
    no_fallback = "error:using plain torch"
    config.addinivalue_line("filterwarnings", no_fallback)
    os.environ["PYTHONWARNINGS"] = no_fallback
    config.addinivalue_line("markers", "optimised: its C is compiled as a user's is")
    config.addinivalue_line("markers", "cpu_only(reason): skipped under --device")
    config.addinivalue_line("markers", "not_on_standin(reason): it needs a real device")
    if config.getoption("device") == "standin":
        from tests.devices import standin

        standin.install()


@pytest.fixture(autouse=True)
def quick_compiler(request, monkeypatch):
    """Kernels compile twice as fast with few optimisations. Their own tests get the usual ones."""
    is_of_kernels = request.path.parent.name in ("kernels", "backends", "hunt")
    if is_of_kernels or request.node.get_closest_marker("optimised") or "CC" in os.environ:
        return
    if shutil.which("gcc"):
        monkeypatch.setenv("CC", "gcc -Og")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
