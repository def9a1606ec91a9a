"""A test's choice of C compiler."""

import shutil

import pytest


def use_compiler(command, monkeypatch):
    if not shutil.which(program := command.split()[0]):
        pytest.skip(f"{program} isn't installed")
    monkeypatch.setenv("CC", command)
