"""From a machine's whole record to the part that an elastic law describes: the last loading, up to any tear."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.ndimage import maximum_filter1d

from nnmat.errors import InputError, listed
from nnmat.trainer.data.tests import Tests

TURN = 0.3  # of the whole travel: a shorter way back is noise or slip, and no unloading
SAMPLED = 5  # points, below which a way back is a jump to the next test
ALIKE = 0.998  # the cosine between two loadings that repeat each other; ratios of 1:1 and 1:0.75 have 0.99
# A tear is a lasting fall of the stress to this share, from at least the second share of its peak.
TORN, LOADED = 0.8, 0.4
OFFSET = 0.02  # of the peak stress: a smaller one at rest changes a fit by less than the load cell's own error


def _turns(travel: np.ndarray) -> list[int]:
    """The first point, and then each peak and trough in turn."""
    turns, best, way = [0], 0, 1
    least, values = TURN * np.ptp(travel), travel.tolist()
    for i, value in enumerate(values):
        if way * (value - values[best]) > 0 or (way < 0 and value == values[best]):
            best = i
        elif way * (values[best] - value) > least:
            turns, best, way = [*turns, best], i, -way
    return [*turns, best]


def _last_loading(strains: np.ndarray) -> np.ndarray:
    """Which points are in no unloading, and in no loading that a later one repeats."""
    travel, keep = np.linalg.norm(strains - strains[0], axis=1), np.ones(len(strains), dtype=bool)
    if np.median(np.linalg.norm(np.diff(strains, axis=0), axis=1)) > np.ptp(travel) / SAMPLED:
        return keep  # the rows are in no order of time
    runs = list(pairwise(_turns(travel)))
    ways = np.array([strains[stop] - strains[start] for start, stop in runs[::2]])
    sizes = np.linalg.norm(ways, axis=1)
    for i, ((start, _), (peak, stop)) in enumerate(zip(runs[::2], runs[1::2])):
        if stop - peak >= SAMPLED:
            later = (ways[i + 1 :] @ ways[i] > ALIKE * sizes[i + 1 :] * sizes[i]) & (sizes[i + 1 :] > 0.8 * sizes[i])
            keep[start if later.any() else peak + 1 : stop if i + 1 < len(ways) else None] = False
    return keep


def _tear(strains: np.ndarray, stress: np.ndarray) -> int | None:
    """The last point before the stress falls though the strain goes on."""
    size, highest = np.linalg.norm(strains, axis=1), np.maximum.accumulate(stress)
    peak = np.maximum.accumulate(np.where(stress == highest, np.arange(len(stress)), 0))
    lasting = maximum_filter1d(stress, 3, origin=-1, mode="nearest") < TORN * highest
    onward = (size > size[peak]) & (size[peak] >= np.maximum.accumulate(size)[peak] * 0.95) & (peak >= SAMPLED)
    falls = np.flatnonzero(lasting & onward & (highest > LOADED * stress.max()))
    return int(peak[falls[0]]) if len(falls) else None


def _offset(curve: Tests) -> np.ndarray:
    """The stresses (3,) with which a curve begins at rest, where they are more than its noise."""
    stress = np.nan_to_num(curve.cauchy)
    noise = np.median(np.abs(np.diff(stress, 2, axis=0)), axis=0)
    large = np.abs(stress[0]) > np.maximum(OFFSET * np.abs(stress).max(), 3 * noise)
    return stress[0] * large * (np.abs(curve.strains[0]).max() < 1e-6)


def elastic_part(tests: Tests, tare: bool | None, measured: bool) -> Tests:
    """The tests as a law can fit them, with notes. Those that were not `measured` keep every row."""
    names, curves = np.unique(
        np.where(tests.subject == tests.protocol, "", tests.subject + ", ") + tests.protocol, return_inverse=True
    )
    planar = [bool(re.search(r"(?i)pure[\W_]*shear|planar[\W_]*tension", name)) for name in names]
    held = np.array(planar)[curves] & np.isnan(tests.F).any((1, 2))
    tests = replace(tests, F=np.where(held[:, None, None], np.nan_to_num(tests.F, nan=1.0), tests.F))
    notes = ["Held the width of pure shear at a stretch of 1."] if held.any() else []
    keep, cauchy, strengths, cycled = np.ones(len(tests), dtype=bool), tests.cauchy.copy(), dict[str, float](), []
    for name, rows in zip(names, np.split(np.argsort(curves, kind="stable"), np.cumsum(np.bincount(curves)))):
        if not measured or len(rows) <= SAMPLED or len(set((curve := tests[rows]).mode)) > 1:
            continue
        if (offset := _offset(curve)).any():
            share = np.abs(offset).max() / np.nanmax(np.abs(curve.cauchy))
            words = f"{name}: an offset of {max(offset, key=abs):.3g} kPa at rest, {share:.0%} of the peak"
            if tare:
                cauchy[rows] -= offset * np.exp(curve.strains * (1, 1, 0))  # the force is what stays constant
                notes.append(f"{words}, was subtracted.")
            elif tare is None and (curve.mode.any() or np.isnan(curve.F).any()):
                raise InputError(
                    f"{words}; if the load cell was not tared, pass --tare; if it is a preload, give the unloaded "
                    "length; or pass --tare no to fit it as it is"
                )
            else:
                notes.append(f"{words}, was kept; --tare subtracts it.")
        keep[rows] = last = _last_loading(curve.strains)
        cycled += [] if last.all() else [name]
        rows, stress = rows[last], np.nan_to_num(np.abs(cauchy[rows[last]])).max(1)
        if (tear := _tear(curve.strains[last], stress)) is not None:
            keep[rows[tear + 1 :]] = False
            strengths[curve.subjects[0]] = min(float(stress.max()), strengths.get(curve.subjects[0], np.inf))
            notes.append(
                f"{name}: tore, at a strength of {stress.max():.3g} kPa (Cauchy); took the points before that."
            )
    notes += [f"Took the last loading, without unloading and earlier cycles, of {listed(cycled)}."] if cycled else []
    return replace(tests, cauchy=cauchy, notes=(*tests.notes, *notes), strengths=strengths)[keep]
