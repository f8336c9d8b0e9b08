"""nnmat's whole command, with its report, against other solvers, its last release, and itself on more cores."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

import nnmat
from nnmat.errors import SolveError
from nnmat.verification.benchmarks.jobs import reference_wall
from nnmat.verification.benchmarks.timing import CLI, DATA, JOB, Run, agree, best, run, save_lumen, show, timed
from nnmat.verification.cases.vessels import REFERENCE_HGO, hgo_twins
from nnmat.verification.references import calculix, febio

PRESSURE = 16.0
RELEASE = "bf1a619"
STEPPINGS = [febio.Stepping(0.2, 10), febio.Stepping(0.25, 6), febio.Stepping(0.2, 25)]
SMALL, MIDDLE, LARGE = 64, 128, 204  # cells around: 55,872, 222,336 and 563,652 unknowns


def _ours(around: int, folder: Path, ranks: int = 1, times: int = 1) -> tuple[Run, float]:
    """The reference case from a VTU file to its report, and its largest displacement. Memory is the largest rank's."""
    reference_wall(around).write(file := folder / "reference.vtu")
    options = "--material", REFERENCE_HGO, "--pressure", f"{PRESSURE}kPa", "--imaged-at", 0, "-o", folder / "out"
    launcher = [calculix.program("mpiexec"), "-n", ranks] if ranks > 1 else []
    timing = best(*launcher, *CLI, "stress", file, *options, times=times)
    return timing, json.loads((folder / "out/summary.json").read_text())["max_displacement_mm"]


def _febio(around: int, folder: Path, steppings: list[febio.Stepping]) -> tuple[Run, float, febio.Stepping]:
    """FEBio at the fastest of some settings, and its largest displacement."""
    found = []
    for stepping in steppings:
        (folder / "job.feb").write_text(
            febio.deck(reference_wall(around), nnmat.load_material(REFERENCE_HGO).parameters, PRESSURE, stepping)
        )
        timing = run(febio.PROGRAM, "job.feb", cwd=folder, check=False)
        with suppress(SolveError):
            found.append((timing, float(np.linalg.norm(febio.results(folder)[0], axis=1).max()), stepping))
    if not found:
        raise SolveError("FEBio did not converge")
    return min(found)


def against_febio(folder: Path) -> None:
    """The fastest peer, on the reference case and on ten times its unknowns."""
    if not febio.available():
        print(f"FEBio: skipped, as {febio.PROGRAM} is not on the PATH")
        return
    steppings = STEPPINGS
    for name, around, target in ("Reference case", SMALL, 6), ("Ten times its unknowns", LARGE, 10):
        ours, displacement = _ours(around, folder, times=4 if around == SMALL else 1)
        theirs, expected, *steppings = _febio(around, folder, steppings)
        detail = f"{ours}; {theirs}, {steppings[0]}"
        show(f"{name}: times faster than FEBio", theirs.seconds / ours.seconds, detail, least=target)
        show("  peak memory over FEBio's", ours.memory / theirs.memory, most=1 if around == LARGE else 0)
        agree("FEBio", displacement, expected, 0.002)


def against_dolfinx(folder: Path) -> None:
    """The reference case against plain dolfinx with its best steps, line search and factor."""
    ours, displacement = _ours(SMALL, folder, times=3)
    run(*JOB, "plain_dolfinx", 8, REFERENCE_HGO, 4, "none", "lu", check=False)  # compiles its forms
    runs = {
        s: run(*JOB, "plain_dolfinx", SMALL, REFERENCE_HGO, *s, check=False)
        for s in product((1, 2), ("none", "cp"), ("lu", "cholesky"))
    }
    theirs, setting = min((timing, setting) for setting, timing in runs.items() if timing.last_line)
    show(
        "Reference case: times faster than plain dolfinx",
        theirs.seconds / ours.seconds,
        f"{ours}; {theirs}, {setting}",
        least=3,
    )
    agree("plain dolfinx", displacement, float(theirs.last_line), 0.001)


def against_release(folder: Path) -> None:
    """Real vessels against the last release, which is taken from this checkout's history."""
    root = Path(nnmat.__file__).parents[1]
    archive = subprocess.run(["git", "-C", root, "archive", "-o", folder / "old.tar", RELEASE], capture_output=True)
    if archive.returncode:
        print(f"release: skipped, as this is no git checkout with commit {RELEASE}")
        return
    pip = sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation"
    run(*pip, "-t", folder / "old", folder / "old.tar")
    old = "env", f"PYTHONPATH={folder / 'old'}", sys.executable, folder / "old/bin/nnmat"
    labels = "--label", 1, "--thrombus", 2, "--calcification", 3
    for path, target, *options in (
        (DATA / "geometry/arch.vtp", 2),
        (DATA / "geometry/arch_mask.nii.gz", 3),
        (DATA / "geometry/arch_wall_tets.vtu", 3),
        (DATA.parent / "inputs/anatomy/thrombus_sac.nrrd", 2, *labels),
    ):
        if path.exists():
            arguments, times = ("stress", path, *options, "-o"), 1 if path.suffix == ".vtu" else 2
            theirs, ours = (best(*own, *arguments, folder / f"{i}", times=times) for i, own in enumerate((old, CLI)))
            show(
                f"{path.name}: times faster than commit {RELEASE}",
                theirs.seconds / ours.seconds,
                f"{ours}; {theirs}",
                least=target,
            )
            show("  peak memory over that commit's", ours.memory / theirs.memory, most=1)


def dense(folder: Path) -> None:
    """One synthetic lumen with 50,000 triangles, and with ten times as many."""
    timings = []
    for around in 130, 410:
        save_lumen(around, folder / "lumen.stl")
        timings.append(best(*CLI, "stress", folder / "lumen.stl", "-o", folder / "out", times=2))
    show(
        "Ten times the triangles: times as long",
        timings[1].seconds / timings[0].seconds,
        f"{timings[1]}; {timings[0]}",
        most=1.5,
    )


def laws(folder: Path) -> None:
    """NNMat against HGO, and the compiled tangent against UFL's."""
    seconds = []
    answers = []
    solve = partial(nnmat.wall_stress, nnmat.aneurysm(), pressure=PRESSURE, imaged_at=0)
    for material in hgo_twins():
        material.save(path := folder / f"{material.law.name}.json")
        answers.append(float(np.linalg.norm(solve(path).solution.displacement, axis=1).max()))
        seconds.append(min(timed(solve, path) for _ in range(5)))
    show(
        "Solve with NNMat over solve with HGO",
        seconds[1] / seconds[0],
        f"{seconds[1]:.3g} s, {seconds[0]:.3g} s",
        most=1.1,
    )
    agree("HGO", answers[1], answers[0], 0.02)
    for cell, degree in ("hexahedron", 1), ("hexahedron", 2), ("tetrahedron", 2):
        kernel, ufl = (float(run(*JOB, "assembly", path, how, cell, degree).last_line) for how in ("kernel", "ufl"))
        detail = f"{kernel:.3g} and {ufl:.3g} us a cell"
        show(f"Tangent of a {cell} of degree {degree}: times faster than UFL's", ufl / kernel, detail, least=8)


def ranks(folder: Path) -> None:
    """The speed of two ranks, and the memory of four."""
    (one, expected), (two, displacement) = (_ours(MIDDLE, folder, count, times=2) for count in (1, 2))
    show("222,336 unknowns: 2 ranks, times faster than 1", one.seconds / two.seconds, f"{two}; {one}", least=1.7)
    agree("1 rank", displacement, expected, 1e-6)
    one, four = (_ours(LARGE, folder, count)[0] for count in (1, 4))
    show(
        "563,652 unknowns: memory of the largest of 4 ranks, over 1 rank's",
        four.memory / one.memory,
        f"{four}; {one}",
        most=0.45,
    )


def study(folder: Path) -> None:
    """Thirty synthetic patients on two cores and on one."""
    table, cores = nnmat.synthetic_study(folder, 30, seed=1), sorted(os.sched_getaffinity(0))
    two, one = (
        run("taskset", "-c", ",".join(map(str, cores[:count])), *CLI, "study", table, "-o", folder / f"{count}")
        for count in (2, 1)
    )
    show("A study of 30 patients: 2 cores, times faster than 1", one.seconds / two.seconds, f"{two}; {one}", least=1.8)
    if (folder / "1/table.csv").read_text() != (folder / "2/table.csv").read_text():
        raise SolveError("the two tables differ")
