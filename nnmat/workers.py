"""Work side by side, each piece in a process that may die without harm to the others.

This module does not load MPI: a worker must first forget the launcher that started its parent.
"""

import os
import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from queue import SimpleQueue
from threading import RLock
from typing import Any

import cloudpickle
import loky
from tqdm import tqdm

from nnmat.errors import InputError, SetupError

LAUNCHER = ("PMI_", "PMIX_", "OMPI_", "HYDRA_", "HYDI_", "MPI_LOCAL")
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "IGL_NUM_THREADS"), "1")
IDLE = 5.0  # seconds after which a worker with nothing to do ends, as it must if its parent was killed

# loky renews a worker whose memory has grown, as a large solve makes it. No work is lost.
warnings.filterwarnings("ignore", "A worker stopped while some jobs", module="loky")


def _alone() -> None:
    for name in [name for name in os.environ if name.startswith(LAUNCHER)]:
        del os.environ[name]
    tqdm.set_lock(RLock())  # its own is a semaphore, which would outlive a worker that is ended


def _done(work: bytes) -> Any:
    return pickle.loads(work)()


class Worker:
    """One process, which is started anew if it dies."""

    def __init__(self) -> None:
        self._executor: Any = None

    def __call__(self, work: bytes) -> Any:
        """The value of a pickled function."""
        self._executor = self._executor or loky.ProcessPoolExecutor(1, timeout=IDLE, initializer=_alone, env=ONE_THREAD)
        try:
            return self._executor.submit(_done, work).result()
        except loky.BrokenProcessPool:
            self.close()
            raise SetupError(
                "its process was killed, perhaps for lack of memory; run it again, with fewer --jobs"
            ) from None

    def close(self) -> None:
        """End the process."""
        executor, self._executor = self._executor, None
        if executor:
            executor.shutdown(kill_workers=True)


def side_by_side[T](
    works: Sequence[Callable[[], T]], jobs: int | None, elsewhere: Sequence[Callable[[bytes], Any]] = ()
) -> Iterator[tuple[int, Future[T]]]:
    """Each work's index and outcome, as it ends. `jobs` run here at a time, by default one for each core."""
    if jobs is not None and jobs < 1:
        raise InputError("--jobs must be 1 or more")
    here, free = [Worker() for _ in range(min(jobs or loky.cpu_count(), len(works)))], SimpleQueue[Any]()
    for worker in (*here, *elsewhere):
        free.put(worker)

    def run(work: Callable[[], T]) -> T:
        worker = free.get()
        try:
            return worker(cloudpickle.dumps(work))  # type: ignore[no-any-return]
        finally:
            free.put(worker)

    with ExitStack() as stack:
        for own in here:
            stack.callback(own.close)
        threads = ThreadPoolExecutor(max(1, free.qsize()))
        stack.callback(threads.shutdown, wait=False, cancel_futures=True)
        started = {threads.submit(run, work): i for i, work in enumerate(works)}
        yield from ((started[future], future) for future in as_completed(started))
