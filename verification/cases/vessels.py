"""Cases on whole vessels: against CalculiX and FEBio, NNMat against HGO, locking and MPI."""

import runpy
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from mpi4py import MPI

import nnmat
from nnmat.fem_plugin.model.case import EnergyFunction
from nnmat.laws.law import HGO
from nnmat.materials.files import load_material
from nnmat.materials.material import BULK_MODULUS, Material, Provenance
from nnmat.meshes.io.source import Source
from nnmat.meshes.wall.shapes import aneurysm
from nnmat.meshes.wall.solids import solid_wall
from nnmat.meshes.wall.wall import Wall
from nnmat.patients.analysis.result import Result
from nnmat.patients.results.recovery import Recovery
from nnmat.patients.results.statistics import quantile
from nnmat.trainer.data.cohorts import biaxial_tests
from nnmat.verification.cases.check import Check, Curves, compared, displacements, tetrahedra
from nnmat.verification.references import calculix, febio

REFERENCE_HGO = "hgo:c10=60kPa,k1=300kPa,k2=10,angle=38"
PERCENTILES = np.linspace(1, 99, 25)


def _solve(wall: Wall, material: Material | EnergyFunction, **options: Any) -> Result:
    return nnmat.wall_stress(wall, material, comm=MPI.COMM_SELF, **options)


def percentiles(case: str, reference: str, cauchy: np.ndarray, ours: Recovery, tolerance: float) -> Check:
    """The 99th percentile against that of another's stress in the wall's cells, and a plot of the other percentiles."""
    cauchy = np.pad(cauchy, ((0, len(ours.wall.cells) - len(cauchy)), (0, 0), (0, 0)))
    theirs, found = (
        np.array([quantile(values[ours.counted], ours.wall.areas[ours.counted], p / 100) for p in PERCENTILES])
        for values in (np.linalg.eigvalsh(ours.through_wall(cauchy))[:, 2], ours.stress["principal"])
    )
    plot = Curves("percentile", "wall-mean stress (kPa)", PERCENTILES, theirs, found)
    return compared(f"{case}: 99th-percentile stress (kPa)", reference, theirs[-1], found[-1], tolerance, plot)


def against_calculix(around: int = 64, along: int = 96) -> Iterator[Check]:
    """The reference aneurysm, on the same cells. CalculiX's incompatible modes keep them from locking."""
    material = load_material(REFERENCE_HGO)
    wall = aneurysm(around=around, along=along)
    with tempfile.TemporaryDirectory() as folder:
        u, stress = calculix.run(calculix.deck(wall, material.parameters, 16.0, "C3D8I", 0.1), Path(folder))
    reference = "CalculiX, C3D8I"
    for name, tissue, engine in (
        ("HGO aneurysm", material, "kernel"),
        ("UFL engine, HGO aneurysm", material, "ufl"),
        ("exported UFL module, HGO aneurysm", exported(material), "ufl"),
    ):
        ours = _solve(wall, tissue, pressure=16.0, imaged_at=0, engine=engine)
        yield displacements(f"{name}: displacement (mm)", reference, u, ours.solution.displacement, 0.01)
        yield percentiles(name, reference, stress, ours.recovery, 0.02)


def against_febio(
    name: str = "HGO aneurysm", wall: Wall | None = None, thrombus: np.ndarray | None = None
) -> Iterator[Check]:
    """FEBio's three-field hexahedron is our element, so the two must agree closely. By default, the reference case."""
    material, wall, reference = load_material(REFERENCE_HGO), wall or aneurysm(), "FEBio"
    stepping = febio.Stepping() if thrombus is None else febio.Stepping(0.05, 0)
    with tempfile.TemporaryDirectory() as folder:
        u, stress = febio.run(febio.deck(wall, material.parameters, 16.0, stepping, thrombus), Path(folder))
    ours, own = _solve(wall, material, pressure=16.0, imaged_at=0), np.unique(wall.cells[wall.in_wall])
    yield displacements(f"{name}: displacement (mm)", reference, u[own], ours.solution.displacement[own], 0.005)
    yield percentiles(name, reference, stress, ours.recovery, 0.005)


def exported(material: Material) -> EnergyFunction:
    """The energy in the module that `export --to ufl` writes."""
    with tempfile.TemporaryDirectory() as folder:
        nnmat.export(material, path := Path(folder) / "law.py", to="ufl")
        return runpy.run_path(str(path))["strain_energy"]


def engines(
    material: Material, *, tetrahedral: bool, around: int = 24, comm: MPI.Comm = MPI.COMM_SELF
) -> Iterator[Check]:
    """An imaged aneurysm by the compiled kernels and by dolfinx's assembly of the weak form."""
    wall = aneurysm(around=around, along=around * 4 // 3, layers=2 - tetrahedral)
    if tetrahedral:
        wall = solid_wall(Source(wall.points, tetrahedra(wall.cells)), [])
    kernel = nnmat.wall_stress(wall, material, comm=comm).solution
    ufl = nnmat.wall_stress(wall, material, engine="ufl", comm=comm).solution
    name = f"UFL engine with prestress, {material.law.name}, {'tetrahedra' if tetrahedral else 'hexahedra'}"
    yield displacements(f"{name}: displacement (mm)", "the kernel engine", kernel.displacement, ufl.displacement, 1e-3)
    yield compared(f"{name}: stress (kPa)", "the kernel engine", kernel.cauchy, ufl.cauchy, 1e-3)


def hgo_twins(seed: int = 0) -> tuple[Material, Material]:
    """An HGO subject, and NNMat fitted to its noise-free tests in a class of 30 other synthetic HGO subjects."""
    typical, subjects = load_material(REFERENCE_HGO).parameters, []
    for z in np.random.default_rng(seed).normal(size=(31, 4)):
        values = {name: typical[name] * np.exp(0.25 * x) for name, x in zip(("c10", "k1", "k2"), z)}
        subjects.append(Material.stated(HGO, {**values, "angle": 38 + 4 * z[3]}, Provenance("synthetic", True)))
    model = nnmat.train(biaxial_tests(subjects[1:], noise=0, seed=seed))
    return subjects[0], model.fit(biaxial_tests(subjects[:1], noise=0, seed=seed))


def against_hgo(name: str, wall: Wall, twins: tuple[Material, Material], imaged_at: str) -> Iterator[Check]:
    """The same vessel with an HGO subject and with its learned twin."""
    true, learned = (_solve(wall, material, imaged_at=imaged_at).recovery for material in twins)
    name = f"NNMat learned from synthetic HGO tests, {name}"
    reference = "the HGO solve"
    yield displacements(
        f"{name}: displacement (mm)", reference, true.solution.displacement, learned.solution.displacement, 0.02
    )
    yield compared(
        f"{name}: strain", reference, true.strain["strain"][true.counted], learned.strain["strain"][true.counted], 0.02
    )
    yield percentiles(name, reference, true.solution.cauchy, learned, 0.01)


def stiff_bulk(material: Material) -> Iterator[Check]:
    """A thin-walled aneurysm at 100 times the bulk modulus, against a mesh with 8 times the cells."""
    options = {"imaged_at": 0, "pressure": "60 mmHg", "bulk_modulus": 100 * BULK_MODULUS}
    coarse, fine = (
        _solve(aneurysm(thickness=1.0, around=64 * k, along=96 * k, layers=2 * k), material, **options) for k in (1, 2)
    )
    converged = fine.solution.displacement.reshape(5, 193, 128, 3)[::2, ::2, ::2].reshape(-1, 3)
    case = "thin aneurysm at 100 times the bulk modulus: displacement (mm)"
    yield displacements(case, "a mesh twice as fine", converged, coarse.solution.displacement, 0.02)


def ranks(material: Material) -> Iterator[Check]:
    """The imaged aneurysm on one rank and on two."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        material.save(folder / "material.json")
        for count in "12":
            command = [calculix.program("mpiexec"), "-n", count, sys.executable, "-m", __name__, name]
            if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
                raise nnmat.SolveError(f"the run on {count} rank(s) failed: {done.stderr[-300:]}")
        one, two = (dict(np.load(folder / f"{count}.npz")) for count in "12")
    yield displacements("2 ranks: displacement (mm)", "1 rank", one["u"], two["u"], 1e-6)
    yield compared("2 ranks: stress (kPa)", "1 rank", one["stress"], two["stress"], 1e-6)


def _main() -> None:
    solution = nnmat.wall_stress(aneurysm(around=24, along=32), Path(sys.argv[1]) / "material.json").solution
    if MPI.COMM_WORLD.rank == 0:
        np.savez(Path(sys.argv[1]) / f"{MPI.COMM_WORLD.size}.npz", u=solution.displacement, stress=solution.cauchy)


if __name__ == "__main__":
    _main()
