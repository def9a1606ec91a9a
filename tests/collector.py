"""A plugin of pytest that makes the cycle collector rare.

Torch and its peers hold millions of objects, which each full collection walks.
"""

import gc


def pytest_configure():
    gc.set_threshold(100_000, 10, 10)


def pytest_collection_finish():
    gc.freeze()
