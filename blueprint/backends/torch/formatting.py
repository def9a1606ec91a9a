"""The layout of a file that people will read. A module that is only run needs none."""

from __future__ import annotations

import subprocess

from ruff import find_ruff_bin

from blueprint.backends.torch.comments import WIDTH


def formatted(source: str) -> str:
    command = [find_ruff_bin(), "format", "--isolated", f"--line-length={WIDTH}", "-"]
    return subprocess.run(
        command, input=source.encode(), capture_output=True, check=True
    ).stdout.decode()
