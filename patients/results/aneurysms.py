"""The figures of one aneurysm."""

from typing import TypedDict

import numpy as np

from nnmat.meshes.coordinates.aneurysms import Aneurysm
from nnmat.patients.results.recovery import Recovery
from nnmat.patients.results.statistics import Statistics
from nnmat.units import MMHG


class AneurysmFigures(TypedDict):
    """Distances run along the main vessel or, for a `branch` other than 0, along the way to that end.

    Diameters are those of the surface that was segmented around blood and thrombus, across the centreline.
    """

    site: str
    branch: int
    from_mm: float
    to_mm: float
    length_mm: float
    max_diameter_mm: float
    caliper_diameter_mm: float
    neck_diameter_mm: float
    volume_ml: float
    p99_stress_kPa: float
    peak_stress_kPa: float
    median_stress_kPa: float
    peak_location_mm: list[float]
    rupture_index: Statistics | None
    distensibility_per_mmHg: float | None


def figures_of(one: Aneurysm, recovery: Recovery) -> AneurysmFigures:
    """The distensibility is that of the widest section, on the main vessel."""
    wall, settings, principal = recovery.wall, recovery.case.loading, recovery.stress["principal"]
    stress, index = recovery.statistics(principal, one.faces), recovery.rupture_index
    index = recovery.fields.get("stress_over_strength") if index is None else index
    rise = 0.0 if one.branch else (settings.pressure - settings.imaged_at) / MMHG
    return {
        "site": one.site,
        "branch": one.branch,
        "from_mm": one.start,
        "to_mm": one.stop,
        "length_mm": one.stop - one.start,
        "max_diameter_mm": one.diameter + wall.inset,
        "caliper_diameter_mm": one.caliper + wall.inset,
        "neck_diameter_mm": one.neck + wall.inset,
        "volume_ml": one.volume / 1e3,
        "p99_stress_kPa": stress["p99"],
        "peak_stress_kPa": stress["peak"],
        "median_stress_kPa": stress["median"],
        "peak_location_mm": wall.points[wall.lumen[recovery.peak(principal, one.faces)]].mean(0).tolist(),
        "rupture_index": (
            recovery.statistics(index, one.faces) if index is not None and np.isfinite(index[one.faces]).any() else None
        ),
        "distensibility_per_mmHg": (
            float((recovery.loaded_diameter[one.widest] / one.diameter) ** 2 - 1) / rise if rise else None
        ),
    }
