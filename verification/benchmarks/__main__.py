"""Benchmarks: python -m nnmat.verification.benchmarks [SECTION...]. Each ratio comes from one run, on one core.

With no section named, the timings against peers and targets run. The rest run only by name.
"""

import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from nnmat.verification.benchmarks import patients, peers, scans, studies, wide
from nnmat.verification.benchmarks.timing import DATA, show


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


TARGETS = {
    "febio": peers.against_febio,
    "dolfinx": peers.against_dolfinx,
    "release": peers.against_release,
    "dense": peers.dense,
    "laws": peers.laws,
    "ranks": peers.ranks,
    "study": peers.study,
}
BY_NAME: dict[str, Callable[[Path], None]] = {
    "tissue-commands": wide.tissue_commands,
    "vessel-commands": wide.vessel_commands,
    "scores": lambda folder: tabulate(studies.scores(DATA)),
    "geometries": lambda folder: tabulate(studies.geometries(DATA, folder)),
    "unloaded": lambda folder: tabulate(studies.unloaded(DATA)),
    "calibration": calibration,
    "aneurysms": lambda folder: tabulate(studies.varied(folder, range(2000, 2100))),
    "damage": lambda folder: tabulate(scans.damaged(DATA, folder)),
    "large": lambda folder: tabulate(scans.large(folder)),
    "normal": lambda folder: tabulate(studies.normal(folder)),
    "invariance": lambda folder: tabulate(studies.invariance(DATA, folder)),
    "protocols": lambda folder: tabulate(studies.protocols(folder)),
    "thrombus": lambda folder: tabulate(studies.varied(folder, range(3000, 3050), thrombus=True)),
    "real-thrombus": lambda folder: tabulate(studies.real_with_thrombus(DATA, folder)),
}
SECTIONS = TARGETS | BY_NAME
NEED_DATA = ("release", "scores", "geometries", "unloaded", "invariance", "damage", "real-thrombus")

if __name__ == "__main__":
    for section in sys.argv[1:] or TARGETS:
        if section not in SECTIONS:
            sys.exit(f"no section {section}; choose from {', '.join(SECTIONS)}")
        if section in NEED_DATA and not DATA.is_dir():
            print(f"{section}: skipped, as NNMAT_DATA names no folder of public data")
            continue
        with tempfile.TemporaryDirectory() as scratch:
            SECTIONS[section](Path(scratch))
