"""The centreline of the main vessel, and the lumen's cross-sections along it."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from nnmat.meshes.cells import length, unit
from nnmat.meshes.surface import Surface, ring
from nnmat.meshes.wall import flow_potential

RAYS = 48


def equivalent_diameter(outlines: np.ndarray) -> np.ndarray:
    """The diameter of the circle with the area of each outline (stations, rays, 3)."""
    arms = outlines - outlines.mean(1, keepdims=True)
    inscribed = RAYS / (2 * np.pi) * np.sin(2 * np.pi / RAYS)
    return 2 * np.sqrt(length(np.cross(arms, np.roll(arms, -1, axis=1)).sum(1)) / (2 * np.pi * inscribed))


@dataclass(frozen=True, eq=False)
class Centreline:
    """Stations (n, 3) from the widest end, and the outline (n, rays, 3) of the lumen across each."""

    points: np.ndarray
    outlines: np.ndarray
    whole: np.ndarray
    """Whether the wall was found all around a station: not so at a branch's mouth or at an oblique end."""

    @property
    def distance(self) -> np.ndarray:
        """The distance of each station along the line, in mm."""
        return np.append(0, np.cumsum(length(np.diff(self.points, axis=0))))

    @property
    def diameter(self) -> np.ndarray:
        """The lumen's area-equivalent diameter, in mm."""
        return equivalent_diameter(self.outlines)

    def stations(self, points: np.ndarray) -> np.ndarray:
        """The nearest station to each point of the lumen, or -1 for a point on a side branch."""
        gap, station = KDTree(self.points).query(points)
        return np.where(gap < 1.2 * length(self.outlines - self.points[:, None]).max(1)[station], station, -1)


def outlines_at(surface: Surface, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lumen's outline across each point of a line, and whether the wall was found all around it."""
    tangent = unit(np.gradient(points, axis=0))
    across = unit(np.cross(tangent, np.eye(3)[np.abs(tangent).argmin(1)]))[:, None]
    turn = np.linspace(0, 2 * np.pi, RAYS, endpoint=False)[:, None]
    rays = np.cos(turn) * across + np.sin(turn) * np.cross(tangent[:, None], across)
    reach = surface.cast(np.repeat(points, RAYS, axis=0), rays.reshape(-1, 3))[1].reshape(-1, RAYS)
    typical = np.quantile(np.minimum(reach, 1e30), 0.5, axis=1, keepdims=True, method="lower")
    typical = np.where(typical < 10 * surface.radius, typical, length(points - surface.closest(points)[1])[:, None])
    found = reach < 1.5 * typical
    return points[:, None] + np.where(found, reach, typical)[..., None] * rays, found.all(1)


def _resampled(points: np.ndarray, spacing: float, blur: float) -> np.ndarray:
    """Evenly spaced points along a smoothed line whose ends stay in place."""
    along = np.append(0, np.cumsum(length(np.diff(points, axis=0))))
    even = np.linspace(0, along[-1], max(5, round(along[-1] / spacing)))
    points = np.column_stack([np.interp(even, along, coordinate) for coordinate in points.T])
    mirrored = np.pad(points, ((12, 12), (0, 0)), mode="reflect", reflect_type="odd")
    return gaussian_filter1d(mirrored, blur, axis=0)[12:-12]


def centreline(surface: Surface) -> Centreline:
    """The line from the widest end to the end that is best by width times distance from it."""
    rings = [ring(surface.points[loop]) for loop in surface.loops]
    inlet = int(np.argmax([radius for _, _, radius in rings]))
    reach = surface.distance_from(surface.loops[inlet])
    outlet = int(np.argmax([reach[loop].mean() * radius for loop, (_, _, radius) in zip(surface.loops, rings)]))
    potential = flow_potential(surface, {inlet: -1.0, outlet: 1.0})
    spacing = surface.radius / 5

    # A level of the potential is a ring around the main vessel; along a tube it rises by 1 / girth.
    first = potential[surface.loops[inlet]].max()
    last = potential[surface.loops[outlet]].min()
    a, b = potential[surface.edges].T
    start, stop = np.moveaxis(surface.points[surface.edges], 1, 0)
    weights, rough = np.abs(b - a), [rings[inlet][0]]
    for level in np.arange(first, last, 0.05)[1:]:
        crossed = np.flatnonzero((a < level) != (b < level))
        share = ((level - a[crossed]) / (b - a)[crossed])[:, None]
        on_ring = start[crossed] + share * (stop[crossed] - start[crossed])
        rough.append(np.average(on_ring, axis=0, weights=weights[crossed]))
    points = _resampled(np.array([*rough, rings[outlet][0]]), spacing, 3)
    for _ in range(4):
        outlines, whole = outlines_at(surface, points)
        points[1:-1] += np.where(whole, 1.0, 0.5)[1:-1, None] * (outlines.mean(1) - points)[1:-1]
        points = _resampled(points, spacing, 1.5)
    return Centreline(points[1:-1], *(part[1:-1] for part in outlines_at(surface, points)))
