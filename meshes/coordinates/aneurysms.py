"""Finding aneurysms: the places where a vessel's diameter rises above that of its own necks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from nnmat.meshes import cells as topology
from nnmat.meshes.coordinates.centreline import Centreline, centreline
from nnmat.meshes.coordinates.chart import projected
from nnmat.meshes.coordinates.landmarks import mouths
from nnmat.meshes.coordinates.segments import between, distances
from nnmat.meshes.surface.triangles import Surface
from nnmat.meshes.wall.wall import Wall

# Times the wider neck. Vascular surgeons speak of an aneurysm from 1.5; a study wants to follow it from before that.
DILATED, ANEURYSMAL = 1.3, 1.5
# A small sac at the side adds little area, but it widens the caliper. So does a branch's mouth, where this cannot hold.
BULGING, SACCULAR = 1.06, 1.25
TOO_WIDE = 45.0  # mm: no normal aorta is as wide
# mm. A normal root swells between its necks, and so does a branch behind its mouth, but not to these widths.
LEAST_ASCENDING, NARROWEST = 40.0, 19.0
REACH = 4.0  # of a sac's diameter, within which its necks lie
LEVEL = 0.05  # the slope of the diameter at which a sac's flank has become a neck: twice an aorta's taper
STENOSIS = 0.85  # of the vessel beyond: a narrower place is no normal neck
RIM = 2  # stations at each end, where a rounded cut can pass for a neck
EDGE = 0.05  # of its rise above the neck, at which a sac ends


class _Flank(NamedTuple):
    """Where one side of a sac ends, the neck's diameter there, and whether the scan stops before it levels out."""

    edge: float
    neck: float
    cut: bool


@dataclass(frozen=True, eq=False)
class Aneurysm:
    """The stretch from `start` to `stop` of a `line`: the main one or that to the end numbered `branch`.

    `neck` is the diameter of the normal vessel beside it, upstream if the scan has that. `faces` marks the wall's
    inner faces.
    """

    site: str
    branch: int
    line: Centreline
    start: float
    stop: float
    neck: float
    faces: np.ndarray

    @cached_property
    def stations(self) -> np.ndarray:
        """Its whole sections, or with none its nearest."""
        beyond = np.maximum(np.maximum(self.start - self.line.distance, self.line.distance - self.stop), 0)
        within = np.flatnonzero(beyond == beyond.min())
        return within[self.line.closed[within]] if self.line.closed[within].any() else within

    @cached_property
    def widest(self) -> int:
        """The station with the largest area."""
        return int(self.stations[self.line.diameter[self.stations].argmax()])

    @property
    def diameter(self) -> float:
        """There, by equal area."""
        return float(self.line.diameter[self.widest])

    @property
    def caliper(self) -> float:
        """The largest distance across any of its sections."""
        return float(self.line.caliper(self.stations).max())

    @property
    def volume(self) -> float:
        """Inside the wall, in mm^3. A section counts by how far its own centre advances, which a bend changes."""
        line, distance = self.line, np.linspace(self.start, self.stop, 400)
        advance = np.gradient(line.outlines.mean(1), line.distance, axis=0)
        areas = np.pi / 4 * line.diameter**2 * np.vecdot(advance, topology.unit(np.gradient(line.points, axis=0)))
        return float(np.trapezoid(np.interp(distance, line.distance, areas), distance))


def _flank(distance: np.ndarray, diameter: np.ndarray) -> _Flank:
    """From a profile that starts at a peak."""
    away, peak = np.abs(distance - distance[0]), diameter[0]
    seen = np.logical_and.accumulate((diameter <= peak) & (away <= REACH * peak))
    ahead = np.interp(away + peak / 10, away, diameter)
    level = seen & (diameter <= (peak + diameter[seen].min()) / 2) & (diameter - ahead < LEVEL * peak / 10)
    knee = int(level.argmax()) if level.any() else int(seen.sum()) - 1
    neck = diameter[(away >= away[knee]) & (away <= away[knee] + diameter[knee] / 2)].min()
    beyond = diameter[(away >= away[knee]) & (away <= away[knee] + 1.5 * peak)]
    # The vessel beyond counts where it is level again. Where it goes on into another sac, it says nothing.
    # A scan may stop soon after a stenosis, and then has less to show.
    enough = len(beyond) / 4 if away[-1] > away[knee] + 1.5 * peak else RIM
    if len(even := beyond[np.abs(beyond - beyond[-1]) < EDGE * beyond[-1]]) > enough:
        neck = np.median(even) if neck < STENOSIS * np.median(even) < STENOSIS * peak / BULGING else neck
    falling = np.minimum.accumulate(diameter[: knee + 1])
    edge = np.interp(-(neck + EDGE * (peak - neck)), -falling, distance[: knee + 1])
    return _Flank(float(edge), float(neck), bool(away[-1] - away[knee] < peak / 10))


def _sacs(line: Centreline, branches: Sequence[tuple[float, float]]) -> Iterator[tuple[float, float, float]]:
    """The start, the stop and the neck of each, widest first. `branches` are (distance, diameter) of side branches."""
    usable = np.flatnonzero(line.closed if line.closed.sum() > 2 else np.ones_like(line.closed))
    usable = usable[RIM:-RIM] if len(usable) > 10 * RIM else usable
    distance, diameter, taken = line.distance[usable], line.diameter[usable], np.zeros(len(usable), dtype=bool)
    padded = np.pad(diameter, 1)
    peaks = np.flatnonzero((diameter >= padded[:-2]) & (diameter >= padded[2:]))
    for i in (i for i in peaks[np.argsort(-diameter[peaks])] if not taken[i]):
        up, down, peak = _flank(distance[i::-1], diameter[i::-1]), _flank(distance[i:], diameter[i:]), diameter[i]
        leaving = [width for at, width in branches if up.edge - peak / 4 < at < down.edge + peak / 4]
        # Past a fork, the normal vessel is all of its branches together.
        narrow, wide = sorted([up.neck, float(np.linalg.norm([down.neck, *leaving]))])
        necks = usable[np.abs(distance - [[up.edge], [down.edge]]).argmin(1)]
        at_the_side = not leaving and line.caliper(usable[[i]])[0] > SACCULAR * line.caliper(necks).max()
        open_ended = peak > ANEURYSMAL * narrow and (up.cut if up.neck > down.neck else down.cut)
        if peak > min(TOO_WIDE, DILATED * wide) or (peak > BULGING * wide and (at_the_side or open_ended)):
            # A side that never narrows is sac up to the scan's end.
            start = up.edge if diameter[: i + 1].min() < peak / BULGING else 0.0
            stop = down.edge if diameter[i:].min() < peak / BULGING else line.distance[0] + line.distance[-1]
            taken |= (distance >= start) & (distance <= stop)
            yield start, stop, up.neck if peak > DILATED * up.neck and (leaving or not up.cut) else min(up.neck, narrow)


def suspected(surface: Surface) -> np.ndarray:
    """The vertices of a lumen that may belong to an aneurysm, by a quick look before it is meshed.

    Those are the trunk's sacs with half a neck's width to spare, and any branch that is wide enough to hold one.
    """
    line = centreline(surface, rounds=0)
    along = line.distance[KDTree(line.outlines.reshape(-1, 3)).query(surface.points)[1] // line.outlines.shape[1]]
    sacs = [(along > start - neck / 2) & (along < stop + neck / 2) for start, stop, neck in _sacs(line, [])]
    wide = 2 * surface.calibre > 0.9 * min(NARROWEST, 2 * surface.radius)
    return np.where(line.branches < 0, np.any([np.zeros_like(wide), *sacs], axis=0), wide)


def _may_bulge(wall: Wall, end: int) -> bool:
    """Whether the girth of a branch, which is its area for each mm of its length, has a peak."""
    own = wall.coordinates.branch == end
    distance, areas = wall.coordinates.distance[own], wall.areas[own]
    rings = int(np.ptp(distance) ** 2 / areas.sum() * 2 * np.pi) + 1  # each about a radius long
    girth = np.histogram(distance, rings, weights=areas)[0][1:-1] * rings / np.ptp(distance)
    least = np.pi * NARROWEST * 0.9  # a ring's mean is under its widest
    return len(girth) > 1 and girth[1:].max() > max(least, DILATED * np.median(girth[-max(1, rings // 5) :]))


def found_in(wall: Wall, site: str | None = None) -> list[Aneurysm]:
    """The aneurysms of the trunk and of its branches, the most dilated first. `site` overrules the landmarks."""
    surface, main, where, found = wall.lumen_surface(), wall.centreline, wall.coordinates, list[Aneurysm]()
    lines = {0: (main, where.branch == 0, where.distance)}
    for loop, end in enumerate(wall.end_numbers.tolist()):
        if (where.branch == end).any() and _may_bulge(wall, end):
            line = centreline(surface, surface.rings[main.ends[0]][0], loop)
            own = (line.branches[topology.compact(wall.points, wall.lumen)[1]] < 0).all(1)
            lines[end] = line, own, projected(line, wall.points[wall.lumen].mean(1))[:, 0]
    for end, (line, own, along) in lines.items():
        branches = [(at, 2 * surface.rings[loop][2]) for loop, at in mouths(surface, line).items()]
        for start, stop, neck in _sacs(line, branches):
            faces = own & (along >= start) & (along <= stop)
            one = Aneurysm("", end, line, start, stop, neck, faces)
            middle = line.points[one.widest]
            if not faces.any() or (end and topology.length(main.points - middle).min() < one.diameter / 2):
                continue  # it lies on the trunk, which this line shares
            place = wall.landmarks.site(line.distance[one.widest], neck)
            place = site or ("branch" if end and place != "iliac" else place)
            human = end or place == "iliac" or main.diameter.max() > NARROWEST
            if one.diameter > (LEAST_ASCENDING if place == "ascending" else NARROWEST if human else 0):
                found.append(Aneurysm(place, end, line, start, stop, neck, faces))
    return sorted(found, key=lambda one: -one.diameter / one.neck)


def stated(
    wall: Wall, bounds: Sequence[float | tuple[float, ...]], found: Sequence[Aneurysm], site: str | None
) -> Aneurysm:
    """The main vessel between two distances or points. One that was `found` there lends it its neck."""
    faces, (start, stop) = between(wall, bounds, "--aneurysm"), distances(wall, bounds, "--aneurysm")
    line, along = wall.centreline, wall.coordinates.distance
    start, stop = max(start, 0.0), min(stop, float(along[faces].max()) + line.distance[0])
    necks = [one.neck for one in found if (one.faces & faces).any()]
    neck = necks[0] if necks else float(np.interp([start, stop], line.distance, line.diameter).min())
    return Aneurysm(site or wall.landmarks.site((start + stop) / 2, neck), 0, line, start, stop, neck, faces)
