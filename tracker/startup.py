"""Getting a process ready to track. This changes global state, so only commands and their workers use it."""

import gc
from functools import cache
from importlib import import_module


@cache
def prepare_process() -> None:
    # The libraries make a million lasting objects, which the collector would walk again and again, and at exit.
    gc.disable()
    try:
        import_module("tracker.trackers")
    finally:
        gc.freeze()
        gc.enable()
    # One target's tensors are too small for torch's threads to repay waking them.
    import_module("torch").set_num_threads(1)
