"""Trials run in another process, so that a crash or a hang is one more fault."""

import faulthandler
import gc
import multiprocessing
import os
import re
import traceback
import warnings
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass

import torch

LONGEST_TRIAL = 120  # seconds


@dataclass(frozen=True)
class Failure:
    summary: str
    details: str = ""

    @property
    def kind(self):
        """What a smaller spec must share to have the same fault."""
        return re.sub(r"[\d.e+-]+", "", self.summary)[:32]


def _start():
    os.environ["TRITON_INTERPRET"] = "1"
    torch.set_num_threads(1)
    gc.freeze()  # or each full collection walks all of torch
    warnings.filterwarnings("error", "using plain torch")


def _guarded(function, *arguments):
    faulthandler.dump_traceback_later(LONGEST_TRIAL, exit=True)
    try:
        return function(*arguments)
    except Exception as error:
        details = "".join(traceback.format_exception(error, limit=-3))
        return Failure(f"{type(error).__name__}: {error}".partition("\n")[0], details)
    finally:
        faulthandler.cancel_dump_traceback_later()


class Worker:
    def __enter__(self):
        self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start)
        return self

    def __exit__(self, *exception):
        self.pool.shutdown()

    def __call__(self, function, *arguments):
        """What the function returns, or a `Failure`."""
        try:
            return self.pool.submit(_guarded, function, *arguments).result()
        except BrokenExecutor:
            self.__exit__()
            self.__enter__()
            return Failure("the process crashed or hung")
