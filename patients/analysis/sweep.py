"""A sweep of pressures: the pressure-diameter curve, and the pressure at which the wall's strength is reached."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnmat.options import Settings
from nnmat.patients.results.recovery import Recovery
from nnmat.units import MMHG

STEP = 20 * MMHG  # stress is so nearly linear in pressure that a chord this long misses it by under 0.1%


def pressures(settings: Settings) -> list[float]:
    """Those that are listed or, for a single one, steps from the imaged pressure to it."""
    listed, start = list(settings.sweep), settings.imaged_at
    if len(listed) == 1:
        step = np.copysign(STEP, listed[0] - start)
        listed += np.arange(start, listed[0] - 0.01 * step, step).tolist()
    return sorted(set(listed))


def figures(recovery: Recovery) -> dict[str, Any]:
    """One point of the sweep. The diameter is that of the aneurysm's widest section, or else of the vessel's."""
    line, stress = recovery.centreline, recovery.statistics(principal := recovery.stress["principal"])
    sac = next(iter(recovery.aneurysms), None)
    widest = sac.widest if sac and not sac.branch else (line.diameter * (line.closed + 1e-6)).argmax()
    return {
        "diameter_mm": float(recovery.loaded_diameter[widest]),
        "aneurysm_p99_stress_kPa": sac and recovery.statistics(principal, sac.faces)["p99"],
        "p99_stress_kPa": stress["p99"],
        "peak_stress_kPa": stress["peak"],
        "criteria": {name: recovery.statistics(values) for name, values in recovery.criteria.items()},
    }


def _crossing(pressure: np.ndarray, index: Sequence[float]) -> float | None:
    """Where an index first reaches 1. Below the first pressure, it is taken in proportion to the pressure."""
    pressure, values = np.append(0, pressure), np.append(0, index)
    first = int(np.argmax(values >= 1))
    return float(np.interp(1, values[first - 1 : first + 1], pressure[first - 1 : first + 1])) if first else None


def curve(points: dict[float, dict[str, Any]], asked: Sequence[float]) -> dict[str, Any] | None:
    """The sweep in summary.json, from the `figures` at each pressure in kPa that has an equilibrium."""
    if not asked:
        return None
    mmHg, rows = np.array(sorted(points)) / MMHG, [points[pressure] for pressure in sorted(points)]
    criteria = {
        name: {level: [row["criteria"][name][level] for row in rows] for level in ("p99", "peak")}
        for name in (rows[0]["criteria"] if rows else ())
    }
    return {
        "pressure_mmHg": mmHg.round(9).tolist(),
        **{
            key: [row[key] for row in rows]
            for key in ("diameter_mm", "p99_stress_kPa", "peak_stress_kPa", "aneurysm_p99_stress_kPa")
        },
        "criteria": criteria,
        "failure_pressure_mmHg": {
            name: {level: _crossing(mmHg, index) for level, index in levels.items()}
            for name, levels in criteria.items()
        },
        "no_equilibrium_mmHg": [round(pressure / MMHG, 9) for pressure in asked if pressure not in points],
    }
