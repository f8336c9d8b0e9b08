"""The exported UMAT in a real finite-element program: python -m nnmat.verification.cases.umat CCX.A

That library is CalculiX without a UMAT, as `make calculix` builds it.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import nnmat
from nnmat.materials.files import DEFAULT_MATERIAL
from nnmat.verification.cases.check import Check, compared, displacements
from nnmat.verification.references import calculix

LIBRARIES = ("-fopenmp", "-lspooles", "-lpthread", "-larpack", "-llapack", "-lblas", "-lm")


def in_calculix(library: Path, material: str = DEFAULT_MATERIAL) -> Iterator[Check]:
    """The curved aneurysm, as `nnmat job` writes it in MPa, with the routine compiled into CalculiX."""
    wall = nnmat.aneurysm()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        nnmat.write_job(wall, job := folder / "job.inp", material, solver="calculix", imaged_at=0, stress_unit="MPa")
        job.write_text(job.read_text().replace("*END STEP", f"{calculix.PRINTED}\n*END STEP"))
        system = {"PATH": os.defpath}  # the compiler that built the library
        command = ["gfortran", "-O2", "job.f", str(library.resolve()), *LIBRARIES, "-o", "ccx"]
        subprocess.run(command, cwd=folder, env=system, check=True)
        subprocess.run([folder / "ccx", "job"], cwd=folder, env=system, capture_output=True)
        u, stress = calculix.results(folder)
    ours = nnmat.wall_stress(wall, material, imaged_at=0)
    recovery, case = ours.recovery, f"UMAT of {material} in an aneurysm"
    yield displacements(f"{case}: displacement (mm)", "CalculiX, C3D8I", u, ours.solution.displacement, 0.01)
    theirs = recovery.statistics(np.linalg.eigvalsh(recovery.through_wall(stress))[:, 2])
    for level in "median", "p99", "peak":
        found = ours.statistics["principal"][level] / 1e3
        yield compared(f"{case}: {level} stress (MPa)", "CalculiX, C3D8I", theirs[level], found, 0.01)


if __name__ == "__main__":
    checks = list(in_calculix(Path(sys.argv[1]), *sys.argv[2:]))
    print(*checks, sep="\n")
    sys.exit(not all(check.passed for check in checks))
