"""Calibration and intervals on synthetic patients, whose true GOH materials the class has not seen."""

import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import meshio
import numpy as np
from mpi4py import MPI
from scipy.spatial import KDTree

import nnmat
from nnmat.materials.files import DEFAULT_MATERIAL
from nnmat.materials.material import Material
from nnmat.meshes.surface.triangles import Surface
from nnmat.patients.analysis import sampling
from nnmat.patients.analysis.result import Result
from nnmat.trainer.data.cohorts import synthetic_humans

NOISE = 0.2  # mm, along the normal at each vertex


def _scan(lumen: Surface, path: Path, random: np.random.Generator) -> Path:
    """A noisy STL, from points drawn afresh on the lumen, so that two scans share no node."""
    jitter = np.cross(lumen.normals, random.normal(0, 0.2, lumen.points.shape))
    jitter[lumen.border] = 0
    points = lumen.closest(lumen.points + jitter)[1] + lumen.normals * random.normal(0, NOISE, (len(jitter), 1))
    meshio.write(path, meshio.Mesh(points, [("triangle", lumen.triangles)]), binary=True)
    return path


def patient(material: Material, seed: int, folder: Path) -> dict[str, float]:
    """Inflate a random aneurysm from its true unloaded shape, calibrate on two scans of it, and predict 160 mmHg."""
    random = np.random.default_rng(seed)
    radius, bulge, bend = random.uniform((11, 2, 0), (14, 7, 70))
    wall = nnmat.aneurysm(
        radius=radius, bulge=bulge, bend=bend, length=90, width=0.25, thickness=2.4, around=56, along=56
    )
    low, high, top = (nnmat.wall_stress(wall, material, pressure=f"{p} mmHg", imaged_at=0) for p in (80, 120, 160))
    scans = [
        _scan(wall.lumen_surface(s.solution.displacement), folder / f"{i}.stl", random)
        for i, s in enumerate((low, high))
    ]
    # The diastolic thickness counts as known everywhere, so that the study tests the material alone.
    thinned = 2.4 * low.recovery.through_wall(1 / low.recovery.stretches.prod(1))
    faces = KDTree((wall.points + low.solution.displacement)[wall.lumen].mean(1))

    def thickness(points: np.ndarray) -> np.ndarray:
        return thinned[faces.query(points, k=4)[1]].mean(1)

    truth = sampling.outputs(top.recovery)
    truth["diameter_change_mm"] = _change(low, top)

    start = time.perf_counter()
    typical = nnmat.wall_stress(scans[0], DEFAULT_MATERIAL, pressure="160 mmHg", thickness=thickness)
    typical.write(folder)
    solved = time.perf_counter()
    fitted = nnmat.calibrate(
        scans[0], scans[1], DEFAULT_MATERIAL, pressures=("80 mmHg", "120 mmHg"), thickness=thickness
    )
    calibrated = time.perf_counter()
    own = nnmat.wall_stress(scans[0], fitted, pressure="160 mmHg", thickness=thickness, samples=100)
    own.write(folder)
    figures = {
        "calibration cost": (calibrated - solved) / (solved - start),
        "sampling cost": (time.perf_counter() - calibrated) / (solved - start),
    }
    for name, result in ("typical error", typical), ("calibrated error", own):
        figures[name] = abs(sampling.outputs(result.recovery)["diameter_change_mm"] / truth["diameter_change_mm"] - 1)
    return figures | {
        f"{name} held": float(i["low"] <= truth[name] <= i["high"])
        for name, i in own.summary["uncertainty"]["intervals"].items()
    }


def _change(low: Result, high: Result) -> float:
    """The true mean change in diameter between two states, at even stations of the first."""
    shift = low.solution.displacement
    case = replace(low.recovery.case, wall=replace(low.wall, points=low.wall.points + shift))
    recovery = replace(
        high.recovery, case=case, solution=replace(high.solution, displacement=high.solution.displacement - shift)
    )
    return float(np.mean(recovery.loaded_diameter - recovery.centreline.diameter))


def study(count: int = 20) -> Iterator[tuple[str, float]]:
    """Medians of the errors and the costs, and the share of patients whose truth each interval holds."""
    with tempfile.TemporaryDirectory() as folder:
        rows = [
            patient(material, seed, Path(folder)) for seed, material in enumerate(synthetic_humans(count, seed=2027))
        ]
    for name in rows[0]:
        yield name, float((np.mean if name.endswith("held") else np.median)([row[name] for row in rows]))


def against_brute_force(samples: int = 100, around: int = 16) -> Iterator[tuple[str, float]]:
    """The width of each interval over that from solving every one of the same samples, on a small mesh."""
    recovery = nnmat.wall_stress(nnmat.aneurysm(around=around, along=around * 3 // 2), strength=1000.0).recovery
    for name, inputs in (
        ("all inputs", sampling.Inputs(recovery.case, 0.1, 0.08)),
        ("material", sampling.Inputs(recovery.case, 0, 0)),
    ):
        normals = sampling.draw(samples, inputs.count)
        exact = [sampling.solved(recovery, inputs.case_at(row), MPI.COMM_WORLD) for row in normals]
        for output, values in sampling.sampled(recovery, inputs, normals, MPI.COMM_WORLD).items():
            widths = [np.ptp(np.quantile(v, [0.05, 0.95])) for v in (values[0], [row[output] for row in exact])]
            yield f"{output}, {name}", float(widths[0] / widths[1])
