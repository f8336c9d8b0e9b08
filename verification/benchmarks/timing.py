"""Timing processes and calls, and printing a figure beside its target."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pyvista

import nnmat
from nnmat.errors import SolveError
from nnmat.verification.references import calculix

DATA = Path(os.environ.get("NNMAT_DATA", "../shared/data")).resolve()
JOB = [sys.executable, "-m", "nnmat.verification.benchmarks.jobs"]
CLI = [str(Path(sys.executable).with_name("nnmat"))]


class Run(NamedTuple):
    """A process's wall time, its peak memory in MB, and the last line that it printed."""

    seconds: float
    memory: float
    last_line: str

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s in {self.memory:.0f} MB"


def run(*command: Any, cwd: Path | None = None, check: bool = True, **environment: str) -> Run:
    """Time a whole process. GNU time measures its memory: a child of this large process would inherit its peak."""
    with tempfile.NamedTemporaryFile("r") as memory:
        start = time.perf_counter()
        timed = [calculix.program("time"), "-f", "%M", "-o", memory.name, *map(str, command)]
        done = subprocess.run(
            timed, cwd=cwd, env=os.environ | {"OMP_NUM_THREADS": "1"} | environment, capture_output=True, text=True
        )
        seconds = time.perf_counter() - start
        peak = float(memory.read().split()[-1]) / 1024
    if check and done.returncode:
        raise SolveError(f"{command} failed: {done.stderr[-500:]}")
    return Run(seconds, peak, (done.stdout.strip().splitlines() or [""])[-1])


def best(*command: Any, times: int = 3) -> Run:
    """The fastest of a few runs; the first also warms the caches."""
    return min(run(*command) for _ in range(times))


def timed(work: Callable[..., Any], *arguments: Any) -> float:
    """Seconds for a call in this process."""
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def show(measure: str, value: float, detail: str = "", *, least: float = 0, most: float = 0) -> None:
    """Print one figure, with its target if it has one."""
    met = value >= least if least else value <= most
    target = f"target {'at least' if least else 'at most'} {least or most:g}: {'met' if met else 'MISSED'}; "
    print(f"{measure:68}{value:9.3g}  {target if least or most else ''}{detail}", flush=True)


def agree(name: str, ours: float, theirs: float, tolerance: float) -> None:
    """Stop unless two largest displacements agree."""
    show(f"  largest displacement, over that of {name}", ours / theirs, f"{ours:.4g} and {theirs:.4g} mm")
    if not abs(ours / theirs - 1) <= tolerance:
        raise SolveError(f"the answer differs from that of {name} by more than {tolerance:.1%}")


def save_lumen(around: int, path: Path) -> int:
    """One synthetic lumen as an STL, with so many points around it. Return how many triangles it has."""
    lumen = nnmat.aneurysm(bulge=10, bend=60, around=around, along=around * 3 // 2, layers=1).lumen_surface()
    pyvista.PolyData.from_regular_faces(lumen.points, lumen.triangles).save(path)
    return len(lumen.triangles)
