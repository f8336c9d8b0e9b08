"""The imaged state against known answers: walls inflated from a known unloaded shape, and Lame's cylinder."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from mpi4py import MPI

import nnmat
from nnmat.materials.files import DEFAULT_MATERIAL, MaterialLike
from nnmat.materials.material import Material, orthonormal_axes
from nnmat.mechanics.sheet import Sheet
from nnmat.meshes.wall.shapes import aneurysm, tube
from nnmat.meshes.wall.wall import Wall
from nnmat.patients.analysis.result import Result
from nnmat.units import MMHG
from nnmat.verification.cases.check import Check, Curves, compared, displacements
from nnmat.verification.references import closed_forms

Layers = Sequence[tuple[float, MaterialLike]]


def _neo_hooke(c10: float) -> str:
    return f"neo-hooke:c10={c10}kPa"


def _solve(wall: Wall, layers: Layers, pressure: float, imaged_at: float, **options: Any) -> Result:
    return nnmat.wall_stress(wall, layers, pressure=pressure, imaged_at=imaged_at, comm=MPI.COMM_SELF, **options)


def _scanned(result: Result) -> Wall:
    """A loaded wall as a scan would give it, with the axes that its fibres have turned to."""
    F = result.solution.F
    points = result.wall.points + result.solution.displacement
    return replace(result.wall, points=points, axes=orthonormal_axes(F[..., 0], F[..., 1]))


def known_truth(name: str, wall: Wall, layers: Layers, top: float = 120 * MMHG, **options: Any) -> Iterator[Check]:
    """Inflate an unloaded wall to two thirds of a pressure, hand that shape back as a scan, and go on to all of it.

    The stress is that of the outermost layer.
    """
    truths = [_solve(wall, layers, pressure, 0, **options) for pressure in (top * 2 / 3, top)]
    scan, low = _scanned(truths[0]), top * 2 / 3
    for truth in truths:
        case = truth.recovery.case
        outermost = np.isin(np.arange(len(wall.cells)), case.parts[len(layers) - 1].cells)
        found = _solve(scan, layers, case.loading.pressure, low, **options).recovery
        expected, result = (
            found.statistics(r.stresses(outermost)["principal"])["p99"] for r in (truth.recovery, found)
        )
        at = f"{case.loading.pressure / MMHG:.3g} mmHg"
        yield compared(
            f"known truth, {name}: 99th-percentile stress at {at} (kPa)", "the forward solve", expected, result, 0.02
        )


def bowing(around: int = 32) -> Iterator[Check]:
    """A long tube with a sac, which bows when bare. Its truth lies on a bed that carries under 1% of the pressure."""
    wall, soft = (
        aneurysm(radius=12, bulge=18, width=0.1, length=320, bend=0, around=around, along=5 * around),
        DEFAULT_MATERIAL,
    )
    image, truth = (_solve(wall, [(1, soft)], mmHg * MMHG, 0, support=0.02) for mmHg in (80, 120))
    found, name = _solve(_scanned(image), [(1, soft)], 120 * MMHG, 80 * MMHG), "known truth, a tube that bows when bare"
    yield Check(
        f"{name}: the bed's share of the load", "the bound", 0.01, truth.support_share, truth.support_share, 0.01
    )
    yield compared(f"{name}: the springs that held it", "all", 1.0, found.solution.held, 0.0)
    expected = found.recovery.statistics(truth.recovery.stress["principal"])["p99"]
    yield compared(f"{name}: 99th-percentile stress (kPa)", "the forward solve", expected, found.p99_stress_kPa, 0.02)


def two_layers(around: int = 48) -> Iterator[Check]:
    """A soft layer inside one that is 28 times as stiff."""
    wall = aneurysm(around=around, along=around * 3 // 2, layers=4)
    return known_truth("the stiff one of two layers", wall, [(1, _neo_hooke(18)), (1, _neo_hooke(500))])


def around_thrombus(material: Material, around: int = 48) -> Iterator[Check]:
    """A 1.5 mm wall around 10 mm of thrombus."""
    layers = [2.5] * 4 + [0.75] * 2
    wall = aneurysm(radius=10, bend=30, thickness=11.5, around=around, along=around * 3 // 2, layers=layers)
    return known_truth("a wall around thrombus", wall, [(10, _neo_hooke(9)), (1.5, material)])


def lame(*, engine: str = "kernel") -> Iterator[Check]:
    """A thick, soft cylinder in a thin one 20 times as stiff, imaged at a pressure that strains neither much."""
    radii, moduli, pressure = np.array([10, 25, 26.5]), np.array([1e3, 2e4]), 16.0
    wall = tube(radius=10, thickness=16.5, length=5, around=96, along=1, layers=[0.5] * 24 + [1] * 3 + [0.5] * 3)
    layers = [(share, _neo_hooke(modulus / 2)) for share, modulus in zip(np.diff(radii), moduli)]
    solution = _solve(wall, layers, pressure, pressure, ends="sliding", bulk_modulus=1e8, engine=engine).solution
    centres = wall.points[wall.cells].mean(1)
    frame = orthonormal_axes(np.cross((0, 0, 1), centres), (0, 0, 1))[..., [0, 2]]
    found = np.einsum("cia,cij,cja->ca", frame, solution.cauchy, frame)
    radius = 10 + 16.5 * wall.depth
    exact = closed_forms.lame(radii, moduli, pressure, radius)
    plot = Curves(
        "radius (mm)", "stress (kPa)", radius[::96], exact[::96], found[::96], labels=("circumferential", "radial")
    )
    yield compared(
        "Lame's cylinder of two materials, as imaged: stress (kPa)", "closed form", exact, found, 0.005, plot
    )


def any_material(material: Material) -> Iterator[Check]:
    """The known truth on a generated aneurysm, and the way back to its unloaded shape.

    A tissue as soft as a mouse's would balloon this human-sized vessel, so it gets pressures that widen it by 30%.
    """
    hoop = Sheet(np.diag([1.3, 1.0])[None]).stress(material.law, material.weights)[0, 0]
    top = min(120 * MMHG, hoop * 2 / (22 * 1.3**2))  # Laplace's law at the bulge
    wall, layers = aneurysm(around=48, along=72), [(1.0, material)]
    yield from known_truth(f"a generated aneurysm, {material.law.name}", wall, layers, top)
    image, truth = (_solve(wall, layers, pressure, 0) for pressure in (top * 2 / 3, top))
    result = _solve(_scanned(image), layers, top, top * 2 / 3, unloaded=True)
    name, source, shift = f"unloaded shape, {material.law.name}", "the forward solve", image.solution.displacement
    if isinstance(result.unloaded, str) or result.unloaded is None:
        raise nnmat.SolveError(result.unloaded)
    yield displacements(
        f"{name}: the way back (mm)", source, shift, result.wall.points - result.unloaded.wall.points, 0.01
    )
    expected, found = (
        recovery.stress["principal"][result.recovery.counted]
        for recovery in (truth.recovery, replace(result.recovery, solution=result.unloaded.solution))
    )
    yield compared(f"{name}: wall-mean stress from it (kPa)", source, expected, found, 0.03)
