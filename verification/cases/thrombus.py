"""A synthetic sac with eccentric thrombus that tapers to nothing: against a known truth, CalculiX and FEBio."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from mpi4py import MPI

import nnmat
from nnmat.materials.files import ABDOMINAL_MATERIAL, load_material
from nnmat.meshes.cells import length
from nnmat.verification.cases import vessels
from nnmat.verification.cases.check import Check, compared, displacements
from nnmat.verification.cases.imaged import known_truth
from nnmat.verification.cases.vessels import REFERENCE_HGO, percentiles
from nnmat.verification.references import calculix
from nnmat.verification.references.sacs import small_sac

# kPa: a stiff thrombus, with a Poisson's ratio of 0.45. In one as soft and incompressible as the default, CalculiX's
# hexahedra either lock or do not converge.
C10, BULK = 90.0, 1740.0
PRESSURE = 13.3  # kPa, or 100 mmHg: from about 110 mmHg on, CalculiX does not converge on these cells


def imaged() -> Iterator[Check]:
    """The known truth, with the default materials."""
    with tempfile.TemporaryDirectory() as folder:
        yield from known_truth("a sac with thrombus", small_sac(Path(folder)), [(1.0, ABDOMINAL_MATERIAL)])


def against_calculix() -> Iterator[Check]:
    """An inflation on the same cells, of 3 mm.

    The bound at single nodes is that of two kinds of element, not of two solvers: CalculiX's incompatible modes bend
    more freely than trilinear cells longer than the wall is thick. FEBio has our element, and `against_febio` holds
    the same nodes to 0.5%.
    """
    hgo, name, reference = load_material(REFERENCE_HGO), "HGO sac with thrombus", "CalculiX, C3D8I"
    with tempfile.TemporaryDirectory() as folder:
        wall = small_sac(Path(folder))
        u, stress = calculix.run(calculix.deck(wall, hgo.parameters, PRESSURE, "C3D8I", 0.1, C10, BULK), Path(folder))
    soft = f"neo-hooke:c10={C10}kPa"
    ours = nnmat.wall_stress(
        wall, hgo, thrombus_material=soft, pressure=PRESSURE, imaged_at=0, bulk_modulus=BULK, comm=MPI.COMM_SELF
    )
    own = np.unique(wall.cells[wall.in_wall])
    shifts = u[own], ours.solution.displacement[own]
    yield compared(
        f"{name}: largest displacement (mm)", reference, length(shifts[0]).max(), length(shifts[1]).max(), 0.02
    )
    yield displacements(f"{name}: displacement at every node (mm)", reference, shifts[0], shifts[1], 0.03)
    yield percentiles(name, reference, stress, ours.recovery, 0.02)


def against_febio() -> Iterator[Check]:
    """The same inflation with the default thrombus, which is soft and incompressible."""
    with tempfile.TemporaryDirectory() as folder:
        wall = small_sac(Path(folder))
    c = load_material("thrombus").parameters["c"] * wall.fields["solid_share"]
    return vessels.against_febio("HGO sac with the default thrombus", wall, c)
