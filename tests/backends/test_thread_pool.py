"""A library in C runs on torch's threads, and brings none of its own."""

import ctypes
import sys
from pathlib import Path

import pytest
import torch

from blueprint.backends.c.sources import c_file
from blueprint.runtime.native import threads
from blueprint.runtime.native.cache import load_c
from tests.kernels.compilers import use_compiler

# A task waits a while for the others to start, so that one thread can't take them all.
MEETING = """
#include <pthread.h>
#include <unistd.h>

typedef struct { long *threads, arrived, expected; } meeting;

static void attend(void *given, long task) {
    meeting *m = given;
    m->threads[task] += (long)pthread_self();
    __atomic_fetch_add(&m->arrived, 1, __ATOMIC_SEQ_CST);
    for (int n = 0; n < 10000 && __atomic_load_n(&m->arrived, __ATOMIC_SEQ_CST) < m->expected; n++)
        usleep(1000);
}

void meet(long *threads, int tasks, int expected) {
    share_out(attend, &(meeting){threads, 0, expected}, tasks, 3);
}
"""
POOLS = {
    "torch's own": (("torch_parallel_for", "absent"), 3),
    "before torch 2.10": (("absent", "GOMP_parallel"), 3),
    "none": (("absent", "absent"), 1),
}


@pytest.fixture
def three_threads():
    usual = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(usual)


@pytest.mark.parametrize("pool", POOLS)
@pytest.mark.parametrize("command", ["gcc", "clang"])
def test_each_task_runs_once_on_the_pool(command, pool, three_threads, monkeypatch):
    names, count = POOLS[pool]
    if count > 1 and not any(hasattr(ctypes.CDLL(torch._C.__file__), name) for name in names):
        pytest.skip("this torch has no such pool")
    assert set(names) - {"absent"} <= set(threads.THREAD_POOLS)
    use_compiler(command, monkeypatch)
    monkeypatch.setattr(threads, "THREAD_POOLS", names)
    library, found = load_c(c_file("threads.h") + MEETING), (ctypes.c_long * 50)()
    library.meet(found, len(found), count)
    assert all(found) and len(set(found)) == count
    if sys.platform == "linux":
        assert b"omp.so" not in Path(library._name).read_bytes()
