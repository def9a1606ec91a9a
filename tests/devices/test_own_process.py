import subprocess
import sys

from tests.support import ROOT


def test_the_tests_on_the_standin_pass():
    command = [sys.executable, "-m", "pytest", "-q", "--device", "standin", "tests/devices"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-20_000:] + done.stderr[-2000:]
