import subprocess
import sys

from tests.support import ROOT
from tests.versions import needs_python_devices

# The default back end is slow to build, so here it has one spec for each kind of kernel.
SOME = ("gcn", "gatv2", "gin", "hgt", "schnet", "gru_cell", "lstm", "flow_unet", "group_cnn")


@needs_python_devices
def test_the_tests_on_the_standin_pass():
    command = [sys.executable, "-m", "pytest", "-q", "--device", "standin", "tests/devices"]
    command += ["-k", " or ".join(["not by_default", *(f"[{name}]" for name in SOME)])]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-20_000:] + done.stderr[-2000:]
