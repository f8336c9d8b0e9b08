"""A living patient's parameters, from how much the aorta widens between two pressures.

The search runs on a straight tube. For scans, two finite-element solves then measure the tube's error, ring by ring.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from scipy.optimize import least_squares

import nnmat
from nnmat import units
from nnmat.errors import InputError
from nnmat.fem_plugin.model.loads import PRESSURE
from nnmat.laws.law import Law
from nnmat.materials.files import DEFAULT_MATERIAL, load_model
from nnmat.materials.material import BULK_MODULUS, Material, Model, Uncertainty
from nnmat.mechanics.sheet import Sheet, rising_root, stretched, stretches_at
from nnmat.mechanics.tube import Tube
from nnmat.meshes.cells import length
from nnmat.meshes.coordinates.widening import widening
from nnmat.meshes.io.source import turned
from nnmat.meshes.options import MeshOptions, mesh_settings
from nnmat.meshes.surface.triangles import Surface
from nnmat.meshes.wall.wall import Wall
from nnmat.units import Quantity

RINGS = 4
MODEL_ERROR = 0.03  # of the widening: once for all rings together, and once more for each
RING_ERROR = 0.03  # mm of diameter, for each ring alone
LARGEST_WIDENING = 0.4  # of ln(diameter): twice what a young aorta does
# A material that misses the measured widening by more standard deviations than this does not describe the patient.
MISS = 2.0
STATED_ERROR = 0.05  # of a distensibility that the user states
BLOOD_DENSITY = 1060.0  # kg/m^3
# The ascending aorta's distensibility by MRI, in 1e-3 per mmHg: at 32 years by Teixido-Tura and others 2014, and at 60
# and 70 in MESA. The first slope is the published 1.8 a decade. Both slopes go on to the youngest and the oldest.
AGES, DISTENSIBILITIES = (20, 32, 60, 70, 95), (8.3, 6.2, 1.33, 1.26, 1.09)
AGE_SPREAD = 0.4  # among people of one age; it is our own choice
# mm by which the root's end lies elsewhere in the second scan. Less is within the scans' error, and more is a cut
# at another place, as the annulus descends by only 12.
DESCENT = (1.0, 16.0)


@dataclass(frozen=True)
class _Rings:
    """Stretches of the vessel: diastolic diameter and thickness (mm), and ln(systolic / diastolic diameter).

    `solved` gives that widening for a material, from a solve; there is none for bare diameters.
    """

    diameter: np.ndarray
    thickness: np.ndarray
    widening: np.ndarray
    solved: Callable[[Material], np.ndarray] | None = None
    descent: float = 0.0


def _tube(law: Law, weights: np.ndarray, rings: _Rings, low: float, high: float) -> np.ndarray:
    """The widening of thick tubes whose ends are held."""

    def excess(tube: Tube, strains: np.ndarray, pressure: float) -> np.ndarray:
        return tube.states(law, weights, strains).pressure - pressure

    inner, none = rings.diameter / 2, np.zeros(len(rings.diameter))
    imaged = np.exp(
        rising_root(lambda x: excess(Tube.imaged(inner, rings.thickness, np.exp(x)), np.exp(x), low), none - 2.5)
    )
    tube = Tube.imaged(inner, rings.thickness, imaged)
    gain = rising_root(lambda x: excess(tube, imaged + np.exp(x), high), none - 4.5, reach=4.5)
    # The wall also gains a little volume, by its mean stress over the bulk modulus. Half of that goes around it.
    dilation = (high - low) * inner / rings.thickness / (2 * BULK_MODULUS)
    return np.exp(np.nan_to_num(gain)) + dilation / 2


def _root_motion(first: Wall, second: Surface) -> np.ndarray | None:
    """How the root's end has moved between two scans whose other main end has not."""
    ends = np.array([centre for centre, *_ in second.rings])
    root, other = (first.lumen_surface().rings[i][0] for i in first.centreline.ends[:: 1 - 2 * first.landmarks.root])
    moved, stayed = (ends[length(ends - at).argmin()] - at for at in (root, other))
    return moved if DESCENT[0] < length(moved) < DESCENT[1] and length(stayed) < DESCENT[0] else None


def _from_scans(diastole: Any, systole: Any, low: float, high: float, mesh_options: MeshOptions) -> _Rings:
    wall_stress = nnmat.wall_stress  # without dolfinx, fail before the meshing
    first, second = (
        scan if isinstance(scan, Wall) else nnmat.mesh(scan, **mesh_options) for scan in (diastole, systole)
    )
    lumen, second = first.lumen_surface(), replace(second, points=second.points * turned(second.frame, first.frame))
    line, motion = first.centreline, _root_motion(first, second.lumen_surface())
    station = line.stations(first.points[first.lumen].mean(1))
    measured = widening(lumen, line, second.lumen_surface(), align=motion is None)
    usable = np.setdiff1d(np.flatnonzero(np.isfinite(measured)), station[~first.interior])
    usable = np.intersect1d(usable, station)
    if len(usable) < RINGS:
        raise InputError("the two geometries share too little unbranched vessel away from their ends")
    rings = np.array_split(usable, RINGS)

    def means(values: np.ndarray) -> np.ndarray:
        return np.array([np.nanmean(values[ring]) for ring in rings])

    def solved(material: Material) -> np.ndarray:
        result = wall_stress(
            first, material, pressure=high, imaged_at=low, end_motion=None if motion is None else motion.tolist()
        )
        return means(
            widening(lumen, line, result.wall.lumen_surface(result.solution.displacement), align=motion is None)
        )

    thickness = np.array([np.median(first.thickness[np.isin(station, ring)]) for ring in rings])
    return _Rings(
        means(line.diameter), thickness, means(measured), solved, 0.0 if motion is None else float(length(motion))
    )


def _diameter(value: Any) -> float | None:
    """A lumen diameter in mm, or None for a geometry."""
    if isinstance(value, Wall | Path) or (
        isinstance(value, str) and (Path(value).exists() or Path(value).suffix[1:2].isalpha())
    ):
        return None
    return units.parse(value, units.LENGTH, "the diameter")


def _from_diameters(first: float, second: float, thickness: Any = None, **others: object) -> _Rings:
    if others:
        raise InputError(f"--{min(others)} is for geometries; two diameters take only --thickness")
    wall = mesh_settings({"thickness": thickness}).thickness
    if not isinstance(wall, float):
        raise InputError("two diameters take a length as their --thickness")
    if not 0.01 < wall / first < 0.25:
        raise InputError(
            f"a wall of {wall:.3g} mm does not suit a lumen {first:.3g} mm wide; check the units and --thickness"
        )
    return _Rings(np.array([first]), np.array([wall]), np.log([second / first]))


def _distensibility(stated: Quantity | None, velocity: Quantity | None) -> float:
    """Of the area, per kPa. Bramwell and Hill's relation gives it from the speed of the pulse."""
    if stated is not None:
        return units.parse(stated, units.DISTENSIBILITY, "--distensibility")
    return 1e3 / (BLOOD_DENSITY * units.parse(velocity or 0.0, units.SPEED, "--pulse-wave-velocity") ** 2)


def _with_own_range(material: Material, typical: Material) -> Material:
    """A subject of a class counts as tested up to the stresses that the typical one was, along each axis."""
    reached = np.where(np.eye(2), np.array(typical.provenance.stretch_range)[:, 1], 1.0)
    stress = Sheet(stretched(reached)).stress(typical.law, typical.weights)
    own = np.diag(stretches_at(material.law, material.weights, stress, np.where(np.eye(2), np.nan, 1.0)))
    limits = [[low, float(high)] for (low, _), high in zip(typical.provenance.stretch_range or [], own)]
    return replace(material, provenance=replace(material.provenance, stretch_range=limits))


def at_age(age: float) -> Material:
    """The default material with the published distensibility of an age, and with the spread among people of it."""
    per_mmHg = 1e-3 * np.interp(age, AGES, DISTENSIBILITIES)
    change = 30 * (np.sqrt(1 + 40 * per_mmHg) - 1)
    centre, spread = (
        calibrate(30.0, 30 + change, DEFAULT_MATERIAL, pressures=("80 mmHg", "120 mmHg"), diameter_sd=share * change)
        for share in (0.01, AGE_SPREAD)
    )
    source = f"a subject of {age:g} years in the class of {centre.model and centre.model.cohort}"
    note = f"At {age:g} years, an aorta 30 mm wide is taken to distend by {1e3 * per_mmHg:.2g}e-3 of its area per mmHg."
    return replace(
        centre, provenance=replace(centre.provenance, source=source), uncertainty=spread.uncertainty, notes=[note]
    )


def _directions(model: Model, covariance: np.ndarray) -> list[str]:
    """How much of the cohort's spread is left along each principal direction of the posterior."""
    root = model.root
    spread = np.sqrt(np.diag(model.covariance))
    shares, vectors = np.linalg.eigh(covariance)
    notes = []
    for share, vector in zip(np.sqrt(shares), vectors.T):
        weights = np.linalg.solve(root.T, vector) * spread
        weights /= weights[np.abs(weights).argmax()]
        words = " ".join(f"{weight:+.2f} {name}" for weight, name in zip(weights, model.network.names))
        verdict = (
            "constrained by the data" if share < 0.5 else "partly constrained" if share < 0.9 else "left at the prior"
        )
        notes.append(
            f"Direction {words} (in standard deviations) is {verdict}: {share:.0%} of the cohort's spread remains."
        )
    return notes


def calibrate(
    diastole: str | Path | Wall | float,
    systole: str | Path | Wall | float | None,
    model: Model | str | Path,
    *,
    pressures: Sequence[Quantity],
    diameter_sd: Quantity | None = None,
    distensibility: Quantity | None = None,
    pulse_wave_velocity: Quantity | None = None,
    **mesh_options: Unpack[MeshOptions],
) -> Material:
    """The posterior of a patient's parameters, from two geometries or two lumen diameters at two pressures.

    With no `systole`, an area `distensibility` or a `pulse_wave_velocity` gives the second diameter, to 5%.
    `diameter_sd` is the error of the change in diameter: by default 0.05 mm for geometries and 0.1 mm for
    diameters. Other options go to `nnmat.mesh`; the thickness is the diastolic one.
    """
    cohort = load_model(model)
    if not (isinstance(cohort, Model) and cohort.is_class):
        raise InputError(
            "an expert law has no cohort's class to start from; give a trained or a shipped model of NNMat"
        )
    levels = [PRESSURE(pressure, "--pressures") for pressure in pressures]
    if len(levels) != 2 or not 0 < levels[0] < levels[1]:
        raise InputError("--pressures takes two, the diastolic one first and the higher, systolic one second")
    low, high = levels
    first = _diameter(diastole)
    if sum(value is not None for value in (systole, distensibility, pulse_wave_velocity)) != 1:
        raise InputError("give one of a second scan or diameter, --distensibility and --pulse-wave-velocity")
    if systole is None:
        if first is None:
            raise InputError("a distensibility or a pulse wave velocity goes with a diameter, such as 30mm")
        gain = first * float(np.sqrt(1 + _distensibility(distensibility, pulse_wave_velocity) * (high - low)) - 1)
        systole, diameter_sd = first + gain, diameter_sd or STATED_ERROR * gain
    second = _diameter(systole)
    if (first is None) != (second is None):
        raise InputError("give two geometries or two diameters, not one of each")
    error = units.parse(diameter_sd or (0.1 if first else 0.05), units.LENGTH, "--diameter-sd")
    rings = (
        _from_diameters(first, second, **mesh_options)
        if first and second
        else _from_scans(diastole, systole, low, high, mesh_options)
    )
    change = float(np.mean(rings.diameter * np.expm1(rings.widening)))
    mean = rings.widening.mean()
    if mean < 1e-3 and not rings.descent:
        raise InputError(
            f"the lumen is no wider at the higher pressure ({change:+.2f} mm); are the two in the right order?"
        )
    if mean > LARGEST_WIDENING:
        raise InputError(
            f"the lumen widens by {np.expm1(mean):.0%}, which no heartbeat does; are the two of one aorta?"
        )

    shared = np.outer(error / rings.diameter, error / rings.diameter) + (MODEL_ERROR * mean) ** 2
    noise = np.linalg.cholesky(
        shared + np.diag((RING_ERROR * bool(rings.solved) / rings.diameter) ** 2 + (MODEL_ERROR * mean) ** 2)
    )
    root = cohort.root
    q = np.zeros(len(cohort.mean))
    correction = np.zeros(len(rings.diameter))

    def subject(q: np.ndarray) -> Material:
        return cohort.material(**dict(zip(cohort.network.names, cohort.coloured(q).tolist())))

    def residuals(q: np.ndarray) -> np.ndarray:
        weights = cohort.law.from_raw(cohort.network.raw(cohort.coloured(q)))
        return np.append(
            np.linalg.solve(noise, correction + _tube(cohort.law, weights, rings, low, high) - rings.widening), q
        )

    found = least_squares(residuals, q, bounds=(-8, 8), xtol=1e-4)
    for _ in range(2 + bool(rings.descent)):
        if rings.solved:
            correction = rings.solved(subject(found.x)) - _tube(cohort.law, subject(found.x).weights, rings, low, high)
            found = least_squares(residuals, found.x, bounds=(-8, 8), xtol=1e-4)
    reached = rings.widening + noise @ found.fun[: len(noise)]
    own_change = float(np.mean(rings.diameter * np.expm1(reached)))
    if abs(reached.mean() - mean) > MISS * np.sqrt((noise @ noise.T).mean()):
        raise InputError(
            f"no likely subject of this model widens by {change:.2f} mm: the most probable one widens by "
            f"{own_change:.2f} mm; check the thickness and the pressures, or use a model of this kind of tissue"
        )

    # Rings that disagree by more than the errors allow show that the errors are larger.
    excess = max(1.0, np.sum(found.fun[: len(noise)] ** 2) / len(noise))
    slope = found.jac[: len(noise)]
    covariance = np.linalg.inv(slope.T @ slope / excess + np.eye(len(q)))
    material, parameters = _with_own_range(subject(found.x), cohort.material()), cohort.coloured(found.x)
    spread = cohort.network.linearise(parameters)[1] @ root @ np.linalg.cholesky(covariance)
    source = f"calibrated to widen by {own_change:.2f} mm from {low:.3g} to {high:.3g} kPa (measured: {change:.2f} mm)"
    source += f", in the class of {cohort.cohort}"
    notes = [
        *cohort.outside(parameters),
        *_directions(cohort, covariance),
        "Calibration is verified on synthetic patients only.",
    ]
    if rings.descent:
        notes.append(
            f"The root's end lies {rings.descent:.1f} mm away in the second scan, which was solved as its descent."
        )
    uncertainty = Uncertainty(root @ covariance @ root.T, spread)
    return replace(
        material, provenance=replace(material.provenance, source=source), uncertainty=uncertainty, notes=notes
    )
