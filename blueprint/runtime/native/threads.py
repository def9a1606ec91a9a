"""Torch's threads, for a library in C."""

import ctypes
import sys

# Before 2.10 torch has no pool of its own in C, but the OpenMP runtime beneath it has one.
THREAD_POOLS = ("torch_parallel_for", "GOMP_parallel")


def with_threads(library: ctypes.CDLL) -> ctypes.CDLL:
    """Looks only in torch and in what torch links, so nothing new is loaded."""
    # The compiler's probe runs without torch.
    path = getattr(sys.modules.get("torch._C"), "__file__", None)
    if path and hasattr(library, "use_threads"):
        loaded = ctypes.CDLL(path)
        library.use_threads(*(getattr(loaded, name, None) for name in THREAD_POOLS))
    return library
