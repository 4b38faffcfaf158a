"""CPU threads, and isolation from the caller's torch settings."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch
from threadpoolctl import threadpool_limits

# More threads than this would only queue for the interpreter.
MAX_THREADS = 4

# In a forked child, the thread that called `fork`.
_forked_thread_ids: set[int] = set()


@cache
def get_workers() -> ThreadPoolExecutor:
    """Threads whose torch operations are serial."""
    return ThreadPoolExecutor(MAX_THREADS, "tracker", _limit_openmp)


def _limit_openmp() -> None:
    """Unlike `torch.set_num_threads`, this affects no other thread."""
    # torch sets a new thread's count when it is first queried.
    torch.get_num_threads()
    threadpool_limits(1, "openmp")


def run_isolated[T](function: Callable[[], T], device: torch.device) -> T:
    """Call `function` on `device`, in inference mode, without autocast, and safely after a fork."""
    if threading.get_ident() in _forked_thread_ids and device.type == "cpu" and torch.get_num_threads() > 1:
        # This thread still refers to the parent's OpenMP workers, and would wait for them forever.
        return _get_fork_worker().submit(lambda: run_isolated(function, device)).result()
    # Entering a context costs more than a query.
    if torch.is_autocast_enabled(device.type):
        with torch.autocast(device.type, enabled=False):
            return run_isolated(function, device)
    if device.type == "cuda" and torch.cuda.current_device() != device.index:
        with torch.cuda.device(device):
            return run_isolated(function, device)
    with torch.inference_mode():
        return function()


@cache
def _get_fork_worker() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "tracker-fork")


def _record_fork() -> None:
    _forked_thread_ids.clear()
    _forked_thread_ids.add(threading.get_ident())
    get_workers.cache_clear()
    _get_fork_worker.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_record_fork)
