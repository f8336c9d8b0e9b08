"""Work side by side, each piece in a process that may die without harm to the others.

This module does not load MPI: a worker must first forget the launcher that started its parent.
"""

import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

import cloudpickle
import loky

if TYPE_CHECKING:
    from mpi4py import MPI

LAUNCHER = ("PMI_", "PMIX_", "OMPI_", "HYDRA_", "HYDI_", "MPI_LOCAL")
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "IGL_NUM_THREADS"), "1")
IDLE = 5.0  # seconds after which a worker with nothing to do ends, as it must if its parent was killed
KILLED = "its process was killed, perhaps for lack of memory; run the study again, if need be with fewer --jobs"


def _alone() -> None:
    for name in [name for name in os.environ if name.startswith(LAUNCHER)]:
        del os.environ[name]


def _attempt(work: bytes) -> str | None:
    try:
        pickle.loads(work)()
    except Exception as error:  # whatever is wrong with one patient, the others go on
        return str(error) or type(error).__name__
    return None


class _Worker:
    """One process, which is started anew if it dies."""

    def __init__(self) -> None:
        self._executor: Any = None

    def __call__(self, work: bytes) -> str | None:
        self._executor = self._executor or loky.ProcessPoolExecutor(1, timeout=IDLE, initializer=_alone, env=ONE_THREAD)
        try:
            return self._executor.submit(_attempt, work).result()  # type: ignore[no-any-return]
        except loky.BrokenProcessPool:
            self.close()
            return KILLED

    def close(self) -> None:
        executor, self._executor = self._executor, None
        if executor:
            executor.shutdown(kill_workers=True)


_of_this_rank = _Worker()


def _on_this_rank(work: bytes) -> str | None:
    return _of_this_rank(work)


def side_by_side(
    works: Sequence[Callable[[], object]], jobs: int | None, comm: "MPI.Comm"
) -> Iterator[tuple[int, str | None]]:
    """Each work's index as it ends, with the reason if it failed.

    There are `jobs` at a time or, under MPI, one for each rank. Every rank must iterate, and only the first gets items.
    """
    with ExitStack() as stack:
        stack.callback(_of_this_rank.close)
        free: SimpleQueue[Callable[[bytes], str | None]] = SimpleQueue()
        if comm.size > 1:
            from mpi4py.futures import MPICommExecutor

            if (ranks := stack.enter_context(MPICommExecutor(comm))) is None:
                return
            for _ in range(1, comm.size):
                free.put(lambda work: ranks.submit(_on_this_rank, work).result())
        here = [_Worker() for _ in range(1 if comm.size > 1 else min(jobs or loky.cpu_count(), len(works)))]
        threads = ThreadPoolExecutor(max(1, len(here) + comm.size - 1))
        for worker in here:
            free.put(worker)
            stack.callback(worker.close)
        stack.callback(threads.shutdown, wait=False, cancel_futures=True)

        def run(work: Callable[[], object]) -> str | None:
            worker = free.get()
            try:
                return worker(cloudpickle.dumps(work))
            finally:
                free.put(worker)

        started = {threads.submit(run, work): i for i, work in enumerate(works)}
        for future in as_completed(started):
            yield started[future], future.result()
