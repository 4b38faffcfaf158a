"""Running functions in this process, in local ones, or on a Dask cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from loky import ProcessPoolExecutor

# An idle worker exits after this many seconds, so that none outlives a killed command for long.
_IDLE_TIMEOUT = 30
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@dataclass(frozen=True)
class WorkerCrash:
    """The result of a call whose process died."""

    description: str


class Pool(Protocol):
    def map_unordered[Item, T](
        self, function: Callable[[Item], T], items: list[Item], worker_count: int
    ) -> Iterator[tuple[int, T | WorkerCrash]]:
        """Yield each item's index with its result, as soon as that is ready."""


class LocalPool:
    """Each worker has its own executor, so that a crash affects only its call.

    Unless `is_isolated`, a single worker is this process.
    """

    def __init__(self, is_isolated: bool) -> None:
        self._is_isolated = is_isolated
        self._executors: dict[int, Any] = {}

    def map_unordered[Item, T](
        self, function: Callable[[Item], T], items: list[Item], worker_count: int
    ) -> Iterator[tuple[int, T | WorkerCrash]]:
        if worker_count == 1 and not self._is_isolated and not self._executors:
            yield from enumerate(map(function, items))
            return
        queue, running = deque(enumerate(items)), dict[Future[T], tuple[int, int]]()

        def submit_next(slot: int) -> None:
            if queue:
                index, item = queue.popleft()
                running[self._get_executor(slot).submit(function, item)] = slot, index

        for slot in range(worker_count):
            submit_next(slot)
        while running:
            future = wait(running, return_when=FIRST_COMPLETED).done.pop()
            slot, index = running.pop(future)
            result: T | WorkerCrash
            try:
                result = future.result()
            except BrokenExecutor as error:
                self._executors.pop(slot).shutdown(kill_workers=True)
                result = WorkerCrash(" ".join(line for line in str(error).splitlines() if "exit code" in line))
            submit_next(slot)
            yield index, result

    def close(self) -> None:
        for executor in self._executors.values():
            executor.shutdown(kill_workers=True)

    def _get_executor(self, slot: int) -> Any:
        if slot not in self._executors:
            variables = {name: os.environ.get(name, "1") for name in _THREAD_VARIABLES}
            self._executors[slot] = ProcessPoolExecutor(1, timeout=_IDLE_TIMEOUT, env=variables)
        return self._executors[slot]


class ClusterPool:
    def __init__(self, client: Any) -> None:
        self._client = client

    def map_unordered[Item, T](
        self, function: Callable[[Item], T], items: list[Item], worker_count: int
    ) -> Iterator[tuple[int, T | WorkerCrash]]:
        from distributed import KilledWorker, as_completed

        # Bound to the function, an item is opaque to Dask, which would otherwise search it for futures.
        indices = {self._client.submit(partial(function, item), pure=False): i for i, item in enumerate(items)}
        for future in as_completed(indices, loop=self._client.loop):
            index = indices.pop(future)
            try:
                yield index, future.result()
            except KilledWorker:
                yield index, WorkerCrash("See the log of the Dask worker.")


@contextmanager
def open_pool(scheduler: str | None, *, is_isolated: bool) -> Iterator[Pool]:
    if scheduler is None:
        with closing(LocalPool(is_isolated)) as pool:
            yield pool
        return
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask: install the package with its `cluster` extra") from None
    with Client(scheduler, set_as_default=False) as client:
        yield ClusterPool(client)
