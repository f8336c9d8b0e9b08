"""What the solver needs of dolfinx and PETSc."""

import dolfinx
import numpy as np
from petsc4py import PETSc

from nnmat.errors import SetupError

DOLFINX = "0.11"  # its Python interface changes with every minor release
OLDEST_PETSC = (3, 23)  # only 3.25 is tested; before that, factors may be in double precision


def check_libraries() -> None:
    """Refuse, with the cure, an installation that the solver cannot use."""
    version = PETSc.Sys.getVersion()
    faults = {
        f"dolfinx {DOLFINX}, not {dolfinx.__version__}": dolfinx.__version__.split(".")[:2] != DOLFINX.split("."),
        "PETSc {}.{} or later, not {}.{}".format(*OLDEST_PETSC, *version): version < OLDEST_PETSC,
        "a PETSc of real numbers in double precision": PETSc.ScalarType != np.float64,
        "a PETSc with MUMPS": not PETSc.Sys.hasExternalPackage("mumps"),
    }
    if needs := [words for words, fault in faults.items() if fault]:
        raise SetupError(
            f"the solver needs {', and '.join(needs)}; `conda install -c conda-forge fenics-dolfinx={DOLFINX}` has all"
        )
