"""What `conftest.py` holds every test to."""

import pytest

from blueprint.backends.c import probe as native
from blueprint.runtime.native.cache import load_or_warn


def test_a_kernel_that_does_not_compile_fails_its_test():
    with pytest.raises(UserWarning, match="using plain torch"):
        load_or_warn("this is not C")


def test_the_default_back_end_has_kernels():
    """Otherwise every test of `auto` would run plain torch, with no warning."""
    assert native.available()
