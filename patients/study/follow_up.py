"""Several scans of one patient: laying them on one map, and their growth."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.spatial import KDTree

from nnmat.io.mpl import drawn
from nnmat.io.plots import DIVERGING, Plot, Scale, round_ticks
from nnmat.meshes.coordinates.chart import wrapped
from nnmat.patients.analysis.result import Result
from nnmat.patients.report.figures import map_panel, painted
from nnmat.patients.results.fields import WallFields
from nnmat.patients.results.registry import FIELDS
from nnmat.patients.results.statistics import quantile

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STEP, RAYS = 2.0, 72  # mm along the vessel and directions around it, at which two scans are matched
OVERLAP = 0.7  # of the shorter scan, at least: any two short pieces of a tube match
# Of the smaller radius: the root-mean-square gap that two scans of one vessel may leave. A tube that widens by a
# third, all along its length, is at the limit.
MISMATCH = 0.35
GROWTH = ("diameter_growth_mm_per_year", "volume_growth_ml_per_year", "stress_growth_kPa_per_year")


def _nearest(fields: WallFields, distance: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """The main vessel's faces at some places on its map."""

    def rolled(distance: np.ndarray, angle: np.ndarray) -> np.ndarray:
        around = np.median(fields.diameter) / 2 * np.exp(1j * np.radians(angle))
        return np.stack(np.broadcast_arrays(distance, around.real, around.imag), axis=-1)

    main, where = np.flatnonzero(fields.branch == 0), fields.coordinates
    return main[KDTree(rolled(where.distance[main], where.angle[main])).query(rolled(distance, angle))[1]]


def _rings(fields: WallFields) -> np.ndarray:
    """Points (rings, rays, 3) of the wall, at even steps of both coordinates from zero."""
    distance = np.arange(0, fields.stations[-1] + fields.stations[0], STEP)[:, None]
    return fields.points[fields.faces].mean(1)[_nearest(fields, distance, 360 / RAYS * np.arange(RAYS))]


def _misfits(fixed: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """The mean squared gap that the best rigid motion leaves between two sets of rings, for each turn of the second."""
    a, b = fixed - fixed.mean((0, 1)), moving - moving.mean((0, 1))
    spectra = np.einsum("rki,rkj->kij", np.fft.rfft(a, axis=1), np.fft.rfft(b, axis=1).conj())
    covariances = np.fft.irfft(spectra, RAYS, axis=0)
    singular = np.linalg.svdvals(covariances)
    singular[:, 2] *= np.sign(np.linalg.det(covariances))
    return ((a**2).sum() + (b**2).sum() - 2 * singular.sum(1)) / (len(a) * RAYS)


def aligned(first: WallFields, later: WallFields) -> tuple[WallFields, bool]:
    """A later scan in the coordinates of the first, and whether they match. It may differ in pose, extent and inlet.

    Its map is slid, turned and perhaps reversed, until the two walls fit best as rigid bodies. The misfit is
    divided by the length that is shared, so that of two equally good fits the longer wins.
    """
    fixed, rings = _rings(first), _rings(later)
    least, misfits = max(2, int(OVERLAP * min(len(fixed), len(rings)))), {}
    for way, shift in product((1, -1), range(least - len(rings), len(fixed) - least + 1)):
        moving, start = rings[::way, way * np.arange(RAYS)], max(shift, 0)
        stop = min(len(fixed), shift + len(rings))
        misfits[way, shift] = _misfits(fixed[start:stop], moving[start - shift : stop - shift]) / (stop - start)
    (way, shift), best = min(misfits.items(), key=lambda item: item[1].min())
    before, here, after = (misfits.get((way, shift + i), best).min() for i in (-1, 0, 1))
    between = (before - after) / (2 * (before - 2 * here + after)) if min(before, after) > here else 0.0
    offset = STEP * (shift + between + (len(rings) - 1) * (way < 0))
    corners = way * later.corners + (offset, 360 / RAYS * best.argmin())
    corners[..., 1] += wrapped(corners[:, :1, 1]) - corners[:, :1, 1]
    by_station = {name: getattr(later, name)[::way] for name in ("diameter", "loaded_diameter", "lumen_diameter")}
    gap = np.sqrt(max(best.min(), 0) * (min(len(fixed), shift + len(rings)) - max(shift, 0)))
    moved = replace(later, corners=corners, stations=(way * later.stations + offset)[::way], **by_station)
    return moved, bool(gap <= MISMATCH * min(first.diameter.mean(), later.diameter.mean()) / 2)


def _shared(scans: Sequence[WallFields]) -> tuple[float, float]:
    return max(scan.stations[0] for scan in scans), min(scan.stations[-1] for scan in scans)


def followed_figures(scans: Sequence[WallFields], summaries: Sequence[dict[str, Any]]) -> tuple[str, np.ndarray]:
    """What is followed through some aligned scans, and its diameter, volume and stress in each (scans, 3).

    That is the first aneurysm of the last scan that has one, or else the vessel that all scans cover. In a scan where
    that aneurysm was not found, the same stretch is measured.
    """
    last = next((scan for scan in reversed(scans) if scan.aneurysms.any()), None)
    low, high = _shared(scans)
    if last:
        extent, aside = last.coordinates.distance[last.aneurysms == 1], last.branch[last.aneurysms == 1].all()
        low, high = max(low, extent.min()), min(high, extent.max())
    rows = []
    for scan, summary in zip(scans, summaries):
        distance, along = scan.coordinates.distance, np.linspace(low, high, 400)
        widths = np.interp(along, scan.stations, scan.diameter)
        within = (distance >= low) & (distance <= high) & ((scan.branch > 0) == bool(last and aside))
        volume, counts = np.trapezoid(np.pi / 4 * widths**2, along) / 1e3, np.bincount(scan.aneurysms[within], None, 2)
        if last and counts[1:].any():
            own = summary["aneurysms"][counts[1:].argmax()]
            rows.append([own["max_diameter_mm"], own["volume_ml"] if aside else volume, own["p99_stress_kPa"]])
        elif last and not aside and (within := within & scan.counted).any():
            rows.append(
                [widths.max() + scan.inset, volume, quantile(scan["principal"][within], scan.areas[within], 0.99)]
            )
        else:
            rows.append([np.nan] * 3 if last else [summary["max_outer_diameter_mm"], volume, summary["p99_stress_kPa"]])
    return "aneurysm" if last else "whole vessel", np.array(rows)


def on_one_map(scans: Sequence[WallFields], titles: Sequence[str], name: str = "principal") -> Plot:
    """The maps of aligned scans on one scale, and the change from the first to the last."""
    first, last = scans[0], scans[-1]
    ends = np.concatenate([scan.scale(name).ticks for scan in scans])
    scale = Scale(FIELDS[name].label, round_ticks(ends.min(), ends.max(), 7))
    panels = [map_panel(scan, painted(scan, scale, scan[name]), scale, scan.peak(name)) for scan in scans]
    where, (low, high) = first.coordinates, _shared([first, last])
    twin = _nearest(last, where.distance, where.angle)
    both = (where.distance >= low) & (where.distance <= high) & first.counted & last.counted[twin]
    change = np.where(both, last[name][twin] - first[name], 0)
    reach = round_ticks(0, np.quantile(np.abs(change), 0.99), 3)
    signed = Scale("Change", np.append(-reach[:0:-1], reach), DIVERGING)
    rgb = np.where(both[:, None], signed.rgb(change), 200)
    panels.append(map_panel(first, rgb, signed, 0))
    panels[-1] = replace(panels[-1], marks=panels[-1].marks[:1])
    limits = np.array([panel.axis(0)[:2] for panel in panels])
    span = limits.min(), limits.max()
    rows = [[replace(p, title=title, x_limits=span)] for p, title in zip(panels, [*titles, "The last less the first"])]
    caption = f"{FIELDS[name].title} of each scan, in the coordinates of the first. Grey is not counted in both."
    return Plot(rows, caption, 215, footnote=first.footnote or last.footnote)


def plot_scans(*scans: Result | str | Path, field: str = "principal") -> Figure:
    """Scans of one patient on the same map, and the change. Each is a result, or the folder that it was written to."""
    first, *rest = (s.fields if isinstance(s, Result) else WallFields.load(Path(s) / "surface.npz") for s in scans)
    matched = [first, *(aligned(first, scan)[0] for scan in rest)]
    return drawn(on_one_map(matched, [scan.source for scan in matched], field))
