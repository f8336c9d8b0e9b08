"""Materials that were learned from synthetic tests, in solves that those tests never saw."""

from collections.abc import Iterator, Sequence

import numpy as np
from mpi4py import MPI

import nnmat
from nnmat.fem_plugin.model.terms import Load
from nnmat.laws.law import GOH
from nnmat.materials.material import Material
from nnmat.mechanics.sheet import stretched
from nnmat.trainer.data.cohorts import biaxial_tests, synthetic_humans
from nnmat.trainer.data.tests import Tests
from nnmat.verification.cases.check import Check, compared, displacements, solving
from nnmat.verification.cases.exact import distorted_cube
from nnmat.verification.references.closed_forms import Tissue, cauchy

BRAIN = Tissue("ogden", np.array([[1.5, -18.0]]))  # about a human cortex


def _dispersed(kappas: Sequence[float], seed: int) -> list[Material]:
    humans = synthetic_humans(len(kappas), seed)
    return [Material.stated(GOH, one.parameters | {"kappa": k}, one.provenance) for one, k in zip(humans, kappas)]


def dispersed_fibres(seed: int = 0, around: int = 32) -> Iterator[Check]:
    """A class of 24 GOH subjects with kappa from 0 to 0.3, and three others in an aneurysm, from their planar tests."""
    model = nnmat.train(biaxial_tests(_dispersed(np.linspace(0, 0.3, 24).tolist(), seed), noise=0, seed=seed))
    wall = nnmat.aneurysm(around=around, along=around * 3 // 2)
    for true in _dispersed((0.05, 0.19, 0.28), seed + 100):
        expected, found = (
            nnmat.wall_stress(wall, one, pressure=16.0, imaged_at=0, comm=MPI.COMM_SELF).solution.displacement
            for one in (true, model.fit(biaxial_tests([true], noise=0, seed=seed)))
        )
        case = f"NNMat learned from synthetic GOH tests, kappa {true.parameters['kappa']}: displacement (mm)"
        yield displacements(case, "the GOH solve", expected, found, 0.02)


def brain_tests() -> Tests:
    """Tension and compression to 10%, and simple shear to 0.2, by Ogden's closed form."""
    strain, protocol = np.linspace(0, 0.1, 17), np.repeat(["tension", "compression", "shear"], 17)
    pulled = 1 + np.append(strain, -strain)
    F = np.vstack([pulled[:, None, None] ** np.array([1, -0.5, -0.5]) * np.eye(3), np.tile(np.eye(3), (17, 1, 1))])
    F[34:, 0, 1] = 2 * strain
    stress, measured, known = cauchy(BRAIN, F), np.full((51, 3), np.nan), F[:, :2, :2].copy()
    measured[:34, 0], measured[34:, 2] = (stress[:, 0, 0] - stress[:, 2, 2])[:34], stress[34:, 0, 1]
    known[:34] = stretched(np.column_stack([pulled, np.full(34, np.nan)]))
    subject = np.full(51, "synthetic brain")
    return Tests(subject, protocol, known, measured, "Ogden's law", True, mode=12 * (protocol == "shear"))


def brain_block(*, engine: str = "kernel") -> Iterator[Check]:
    """A block that is sheared and compressed at once, across the axis of its tests."""
    points, cells, surface = distorted_cube(3)
    F = np.array([[0.95**-0.5, 0, 0], [0, 0.95**-0.5, 0.12], [0, 0, 0.95]])
    mu, alpha = BRAIN.weights[0]
    for material, tolerance in (
        (nnmat.load_material(f"ogden:mu={mu}kPa,alpha={alpha}"), 1e-8),
        (nnmat.fit(brain_tests(), "nnmat"), 0.02),
    ):
        everything = [(np.arange(len(cells)), material)]
        with solving(points, cells, everything, surface[:, None, None] * np.eye(3), bulk=1e3, engine=engine) as solver:
            solver.tolerance = 1e-11
            solver.solve(Load(displacement=solver.body.partition.points @ (F - np.eye(3)).T))
            stress = solver.body.fields(solver.state.forces)[0]
        case = f"synthetic brain in shear and compression, {material.law.name}: stress"
        yield compared(case, "Ogden's closed form", np.broadcast_to(cauchy(BRAIN, F), stress.shape), stress, tolerance)
