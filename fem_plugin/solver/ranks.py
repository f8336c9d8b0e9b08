"""Keeping MPI ranks in step when something fails."""

import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from mpi4py import MPI

from nnmat.errors import NNMatError, exit_code

# Seconds for the other ranks to meet the same error. Between two collective calls, none is ahead by so much.
PATIENCE = 10.0


def on_root[T](comm: MPI.Comm, work: Callable[[], T]) -> T:
    """Do work on rank 0 alone. Every rank gets its result, or raises its error, so that none is left waiting."""
    if comm.size == 1:
        return work()
    outcome: Any = None
    if comm.rank == 0:
        try:
            outcome = work(), None
        except Exception as error:
            outcome = None, error
    result, failure = comm.bcast(outcome)
    if failure:
        raise failure
    return result


@contextmanager
def together(comm: MPI.Comm) -> Iterator[None]:
    """An error that every rank meets is raised on each. One that only some meet ends the job with its message."""
    if comm.size == 1:
        yield
        return
    aside = comm.Dup()
    try:
        yield
    except KeyboardInterrupt:
        comm.Abort(130)  # the other ranks may be waiting inside MPI, where Python cannot interrupt them
    except Exception as error:
        others, deadline = aside.Ibarrier(), time.monotonic() + PATIENCE
        while not others.Test():
            if time.monotonic() > deadline:
                words = error if isinstance(error, NNMatError | OSError) else traceback.format_exc()
                print(f"nnmat, rank {comm.rank}: {words}", file=sys.stderr, flush=True)
                time.sleep(0.2)  # lets the launcher pass the message on
                comm.Abort(exit_code(error))
            time.sleep(0.01)
        aside.Free()
        raise
    aside.Free()
