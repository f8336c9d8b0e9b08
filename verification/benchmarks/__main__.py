"""Benchmarks: python -m nnmat.verification.benchmarks [SECTION...]. Each ratio comes from one run, on one core.

With no section named, the timings run. The studies of accuracy run only by name.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import nnmat
from nnmat.errors import SolveError
from nnmat.verification.benchmarks import patients, studies
from nnmat.verification.cases.vessels import REFERENCE_HGO, hgo_twins
from nnmat.verification.references import calculix

DATA = Path(os.environ.get("NNMAT_DATA", "../shared/data")).resolve()
JOB = [sys.executable, "-m", "nnmat.verification.benchmarks.jobs"]
CLI = [str(Path(sys.executable).with_name("nnmat"))]
PRESSURE = 16.0


class Run(NamedTuple):
    """A process's wall time, its peak memory in MB, and the last line that it printed."""

    seconds: float
    memory: float
    last_line: str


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


def show(measure: str, value: float, detail: str = "") -> None:
    """Print one figure."""
    print(f"{measure:68}{value:9.3g}  {detail}", flush=True)


def agree(name: str, ours: float, theirs: float, tolerance: float) -> None:
    """Stop unless two largest displacements agree."""
    show(f"  largest displacement, over that of {name}", ours / theirs, f"{ours:.4g} and {theirs:.4g} mm")
    if not abs(ours / theirs - 1) <= tolerance:
        raise SolveError(f"the answer differs from that of {name} by more than {tolerance:.1%}")


def fastest_calculix(wall: Any, folder: Path) -> tuple[Run, float, int]:
    """CalculiX in the fewest equal increments that converge, with its largest displacement and their number."""
    for increments in (1, 2, 3, 4, 5, 7, 10, 20, 40):
        step = np.ceil(1e6 / increments) / 1e6
        (folder / "job.inp").write_text(
            calculix.deck(wall, nnmat.load_material(REFERENCE_HGO).parameters, PRESSURE, "C3D8", step)
        )
        timing = run(calculix.program("ccx"), "job", cwd=folder, check=False)
        try:
            return timing, float(np.linalg.norm(calculix.results(folder)[0], axis=1).max()), increments
        except SolveError:
            continue
    raise SolveError("CalculiX did not converge in 40 increments")


def reference(folder: Path) -> None:
    """The reference case against both baselines."""
    ours = best(*JOB, "ours", 64, REFERENCE_HGO, folder / "wall.vtu")
    theirs, displacement, increments = fastest_calculix(nnmat.aneurysm(), folder)
    show(
        "Reference case: times faster than CalculiX",
        theirs.seconds / ours.seconds,
        f"{ours.seconds:.3g} s, {theirs.seconds:.3g} s in {increments} increments",
    )
    agree("CalculiX, whose C3D8 locks a little", float(ours.last_line), displacement, 0.05)
    show(
        "Reference case: peak memory over CalculiX's",
        ours.memory / theirs.memory,
        f"{ours.memory:.0f} MB, {theirs.memory:.0f} MB",
    )
    run(*JOB, "tutorial", 8, REFERENCE_HGO, check=False)
    tutorial = run(*JOB, "tutorial", 64, REFERENCE_HGO)
    show(
        "Reference case: times faster than tutorial dolfinx",
        tutorial.seconds / ours.seconds,
        f"{tutorial.seconds:.3g} s, {tutorial.memory:.0f} MB",
    )
    agree("tutorial dolfinx", float(ours.last_line), float(tutorial.last_line), 0.001)


def laws(folder: Path) -> None:
    """NNMat against HGO, and the compiled tangent against UFL's."""
    seconds = []
    answers = []
    solve = partial(nnmat.wall_stress, nnmat.aneurysm(), pressure=PRESSURE, imaged_at=0)
    for material in hgo_twins():
        material.save(path := folder / f"{material.law.name}.json")
        answers.append(float(np.linalg.norm(solve(path).solution.displacement, axis=1).max()))
        seconds.append(min(timed(solve, path) for _ in range(3)))
    show("Solve with NNMat over solve with HGO", seconds[1] / seconds[0], f"{seconds[1]:.3g} s, {seconds[0]:.3g} s")
    agree("HGO", answers[1], answers[0], 0.02)
    kernel, ufl = (float(run(*JOB, "assembly", path, how).last_line) for how in ("kernel", "ufl"))
    show(
        "Tangent assembly: times faster than ufl.derivative twice",
        ufl / kernel,
        f"{kernel:.3g} and {ufl:.3g} us a cell",
    )
    jobs = (path, "naive", "mouse-aorta")
    cold, naive, again = (float(run(*JOB, "compilation", job, XDG_CACHE_HOME=str(folder)).last_line) for job in jobs)
    show("First compilation over the naive 1 x 16 network's", cold / naive, f"{cold:.3g} s, {naive:.3g} s")
    show("  seconds for another subject, from the cache", again)


def patient(folder: Path) -> None:
    """A whole analysis against one CalculiX inflation of as many unknowns."""
    arch = DATA / "geometry/arch.vtp"
    ours = best(*CLI, "stress", arch, "-o", folder, times=2)
    nodes = len(nnmat.mesh(arch).points)
    around = round(np.sqrt(nodes / 4.5))
    theirs, _, increments = fastest_calculix(nnmat.aneurysm(around=around, along=nodes // (3 * around) - 1), folder)
    detail = f"{ours.seconds:.3g} s, {theirs.seconds:.3g} s in {increments} increments, {3 * nodes:,} unknowns"
    show("arch.vtp to report: times faster than a CalculiX inflation", theirs.seconds / ours.seconds, detail)


def scaling(folder: Path) -> None:
    """Ten times the unknowns, and two ranks."""
    small = best(*JOB, "ours", 64, REFERENCE_HGO)
    large = run(*JOB, "ours", 204, REFERENCE_HGO)
    show(
        "563,652 over 55,872 unknowns: time",
        large.seconds / small.seconds,
        f"{large.seconds:.3g} s, {small.seconds:.3g} s",
    )
    show(
        "563,652 over 55,872 unknowns: peak memory",
        large.memory / small.memory,
        f"{large.memory:.0f} MB, {small.memory:.0f} MB",
    )
    agree("the coarse mesh", float(large.last_line), float(small.last_line), 0.01)
    one, two = (
        best(calculix.program("mpiexec"), "-n", count, *JOB, "ours", 128, REFERENCE_HGO, times=2) for count in (1, 2)
    )
    show(
        "222,336 unknowns: 2 ranks, times faster than 1",
        one.seconds / two.seconds,
        f"{two.seconds:.3g} s, {one.seconds:.3g} s",
    )
    agree("1 rank", float(two.last_line), float(one.last_line), 1e-6)


def learning(folder: Path) -> None:
    """Training and fitting against the published network and a SciPy fit."""
    from threadpoolctl import threadpool_limits

    from nnmat.trainer.train.paper import train_network

    cohort = nnmat.read_tests(DATA / "biaxial/mouse_aorta.csv")
    subjects = list(cohort.by_subject().values())
    model = nnmat.train(cohort)
    with threadpool_limits(1):
        ours = timed(lambda: nnmat.train(cohort))
        paper = timed(lambda: train_network(subjects, (0.1, 0.1), 0))
        show(
            "Training: times faster than the published network, without its search",
            paper / ours,
            f"{ours:.3g} s, {paper:.3g} s",
        )
        ours, expert = (np.mean([timed(nnmat.fit, t, m) for t in subjects]) for m in (model, "four-fiber"))
        show(
            "Fitting: times faster than four-fibre by SciPy from 8 starts",
            expert / ours,
            f"{ours:.3g} s, {expert:.3g} s",
        )
        few, many = (timed(nnmat.train, c) for c in map(nnmat.synthetic_cohort, (63, 630)))
        show("Training on 630 over 63 synthetic subjects", many / few, f"{many:.3g} s, {few:.3g} s")


def commands(folder: Path) -> None:
    """Each command, as a process and as a call, on a small and a large input."""
    show("import nnmat (s)", best(sys.executable, "-c", "import nnmat").seconds)
    show("nnmat --help (s)", best(*CLI, "--help").seconds)
    name, output = "human-aorta-synthetic", folder / "out"

    def both(title: str, call: Callable[[], Any], *arguments: Any) -> None:
        show(f"{title} (s)", run(*CLI, *arguments).seconds, f"{timed(call):.3g} s in Python")

    for count in 10, 300:
        nnmat.synthetic_cohort(count, seed=count).write(table := folder / "cohort.csv")
        tests = nnmat.read_tests(table)
        show(f"read {len(tests):,} points (s)", timed(nnmat.read_tests, table))
        both(f"train, {count} subjects", partial(nnmat.train, tests), "train", table, "-o", folder / "model.json")
        one = tests.subjects[0]
        both(
            f"fit, one of {count}",
            partial(nnmat.fit, tests, name, subject=one),
            "fit",
            table,
            "--model",
            name,
            "--subject",
            one,
            "-o",
            folder / "fit.json",
        )
        both(
            f"predict, {len(tests):,} points",
            partial(nnmat.predict, name, tests),
            "predict",
            name,
            table,
            "-o",
            folder / "p.csv",
        )
    nnmat.synthetic_cohort(10, seed=10).write(table)
    both(
        "evaluate nnmat and hgo, 10 subjects",
        lambda: nnmat.evaluate(nnmat.read_tests(table), laws="nnmat,hgo"),
        "evaluate",
        table,
        "--laws",
        "nnmat,hgo",
        "-o",
        output,
    )
    both(
        "export",
        lambda: nnmat.export(name, folder / "u.f", to="umat"),
        "export",
        name,
        "--to",
        "umat",
        "-o",
        folder / "u.f",
    )
    for file in "aaa_capped.stl", "arch_mask.nii.gz":
        path = DATA / "geometry" / file
        both(f"mesh {file}", partial(nnmat.mesh, path), "mesh", path, "-o", folder / "wall.vtu")
        start, result = time.perf_counter(), nnmat.wall_stress(path)
        parts = (time.perf_counter() - start, timed(getattr, result, "summary"), timed(result.write, output))
        show(
            f"stress {file} (s)",
            run(*CLI, "stress", path, "-o", output).seconds,
            "in Python: solve {:.3g}, recovery {:.3g}, files {:.3g} s".format(*parts),
        )


def calibration(folder: Path) -> None:
    """The study of synthetic patients."""
    for name, value in patients.study():
        show(f"20 synthetic patients: {name}", value)
    for name, value in patients.against_brute_force():
        show(f"Width over brute force: {name}", value)


def tabulate(lines: Iterable[str]) -> None:
    """Print a study's lines as they come."""
    for line in lines:
        print(line, flush=True)


TIMINGS = {f.__name__: f for f in (reference, laws, patient, scaling, learning, commands)}
STUDIES: dict[str, Callable[[Path], None]] = {
    "scores": lambda folder: tabulate(studies.scores(DATA)),
    "geometries": lambda folder: tabulate(studies.geometries(DATA, folder)),
    "unloaded": lambda folder: tabulate(studies.unloaded(DATA)),
    "calibration": calibration,
    "aneurysms": lambda folder: tabulate(studies.varied(folder, range(2000, 2100))),
    "thrombus": lambda folder: tabulate(studies.with_thrombus(folder, range(3000, 3050))),
    "halved-thrombus": lambda folder: tabulate(studies.halved_with_thrombus(folder, range(3000, 3003))),
    "real-thrombus": lambda folder: tabulate(studies.real_with_thrombus(DATA, folder)),
}
SECTIONS = TIMINGS | STUDIES
WITHOUT_DATA = ("reference", "laws", "scaling", "calibration", "aneurysms", "thrombus", "halved-thrombus")

if __name__ == "__main__":
    for section in sys.argv[1:] or TIMINGS:
        if section not in SECTIONS:
            sys.exit(f"no section {section}; choose from {', '.join(SECTIONS)}")
        if section not in WITHOUT_DATA and not DATA.is_dir():
            print(f"{section}: skipped, as NNMAT_DATA names no folder of public data")
            continue
        with tempfile.TemporaryDirectory() as scratch:
            SECTIONS[section](Path(scratch))
