"""The centreline of the main vessel, and the lumen's cross-sections along it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from nnmat.meshes.cells import along, length, perpendicular, resampled, unit
from nnmat.meshes.surface.triangles import Surface, flow_potential, ring, solver

CORNERS = 96  # of each outline: a circle's diameter is then within 0.04%
STILL = 0.12  # the rise of the main flow's potential over 0.75 radii of the trunk, about the width of a mouth
SAC = (0.95, 3.0)  # no branch is as wide as this share of the vessel's mean radius, and this many times its own end
STIFFNESS = 0.6  # in radii of the normal vessel, the length over which the line is smoothed there
# A section counts less with this power of its width, so the line runs through a sac from neck to neck.
SAC_POWER = 8
SYMMETRIC = 1e-6  # a generated vessel can look the same from both ends, and then starts at its first
EQUAL_ENDS = 0.03  # of their radii: meshing could make either of two such ends the wider


def equivalent_diameter(outlines: np.ndarray) -> np.ndarray:
    """The diameter of the circle with the area of each outline (stations, corners, 3)."""
    arms = outlines - outlines.mean(1, keepdims=True)
    return 2 * np.sqrt(length(np.cross(arms, np.roll(arms, -1, axis=1)).sum(1)) / (2 * np.pi))


@dataclass(frozen=True, eq=False)
class Centreline:
    """Stations (n, 3) from the inlet, and the outline (n, corners, 3) of the lumen across each."""

    points: np.ndarray
    outlines: np.ndarray
    closed: np.ndarray
    """Whether the section stays clear of the main vessel's ends. A branch's mouth is bridged."""
    ends: tuple[int, int]
    """The surface's boundary loops at which the line starts and stops."""
    branches: np.ndarray
    """For each vertex of the surface, the boundary loop of its side branch, or -1."""

    @cached_property
    def distance(self) -> np.ndarray:
        """The distance of each station from the inlet, which lies one spacing before the first, in mm."""
        distance = along(self.points)
        return distance + distance[1]

    @cached_property
    def diameter(self) -> np.ndarray:
        """The lumen's area-equivalent diameter, in mm."""
        return equivalent_diameter(self.outlines)

    def caliper(self, stations: np.ndarray) -> np.ndarray:
        """The largest distance across each of some sections, in mm."""
        return np.array([pdist(outline).max() for outline in self.outlines[stations]])

    def stations(self, points: np.ndarray) -> np.ndarray:
        """The station whose outline is nearest to each point of the lumen, or -1 for a point on a side branch."""
        gap, corner = KDTree(self.outlines.reshape(-1, 3)).query(points)
        return np.where(gap < 0.15 * self.diameter[corner // CORNERS], corner // CORNERS, -1)


def _walked(surface: Surface, points: np.ndarray, normals: np.ndarray, first: np.ndarray) -> list[np.ndarray]:
    """For each plane, the edges that it crosses from a first triangle on, until it comes round or leaves the wall."""
    active, triangle, steps = np.arange(len(points)), first, []
    while len(active):
        above = (
            np.einsum("pci,pi->pc", surface.points[surface.triangles[triangle]] - points[active, None], normals[active])
            > 0
        )
        edge = 3 * triangle + (above & ~np.roll(above, -1, axis=1)).argmax(1)
        steps.append((active, edge))
        triangle = surface.twins[edge] // 3
        going = (triangle >= 0) & (triangle != first[active]) & (len(steps) < len(surface.triangles))
        active, triangle = active[going], triangle[going]
    planes, edges = map(np.concatenate, zip(*steps))
    return np.split(edges[np.argsort(planes, kind="stable")], np.cumsum(np.bincount(planes))[:-1])


def sections(surface: Surface, points: np.ndarray, branches: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The outline in which the plane across each point of a line cuts the lumen, and whether it is a whole one.

    A section that runs out through an opening is not. Where it runs into the vertices marked as `branches`, a
    chord bridges the mouth.
    """
    lidded = surface.capped(surface.loops)
    normals = unit(np.gradient(points, axis=0))
    points = points + 1e-4 * surface.radius * normals  # clear of a structured mesh's rings of nodes
    across = perpendicular(normals)[:, None]
    turn = np.arange(12)[:, None] * np.pi / 6 + 0.1
    rays = np.cos(turn) * across + np.sin(turn) * np.cross(normals[:, None], across)
    hit, reach = (x.reshape(len(points), -1) for x in lidded.cast(np.repeat(points, 12, axis=0), rays.reshape(-1, 3)))
    above = np.einsum("prci,pi->prc", lidded.points[lidded.triangles[hit]] - points[:, None, None], normals) > 0
    reach = np.where(above.any(2) & ~above.all(2), reach, np.inf)
    found = np.flatnonzero(np.isfinite(reach).any(1))
    outlines, closed = np.repeat(points[:, None], CORNERS, axis=1), np.zeros(len(points), dtype=bool)
    aside = np.zeros(len(lidded.points), dtype=bool)
    aside[: len(surface.points)] = False if branches is None else branches
    aside[len(surface.points) :] = [aside[loop].all() for loop in surface.loops]
    walks = _walked(lidded, points[found], normals[found], hit[found, reach[found].argmin(1)]) if len(found) else []
    for station, edges in zip(found, walks):
        ends = lidded.half_edges[edges]
        ends = ends[~aside[ends].all(1)] if (~aside[ends].all(1)).sum() >= 3 else ends
        a, b = lidded.points[ends].swapaxes(0, 1)
        share = ((points[station] - a) @ normals[station] / ((b - a) @ normals[station]))[:, None]
        polygon = a + np.clip(share, 0, 1) * (b - a)
        outlines[station] = resampled(np.vstack([polygon, polygon[:1]]), CORNERS + 1)[:-1]
        closed[station] = ends.max() < len(surface.points)
    return outlines, closed


def _branch(surface: Surface, loop: np.ndarray, potential: np.ndarray) -> np.ndarray:
    """The vertices of the branch that ends in a loop: up to where the main flow stirs, or a sac opens."""
    distance = surface.distance_from(loop)
    order = distance.argsort()
    depths, step = distance[order], 0.3 * surface.radius
    stirred = np.maximum.accumulate(potential[order]) - np.minimum.accumulate(potential[order]) > STILL
    sums = (np.cumsum((surface.vertex_areas * x)[order]) for x in (surface.calibre, 1))
    calibre = np.divide(*(total - np.interp(depths - step, depths, total, left=0) for total in sums))
    return (
        distance
        < depths[np.argmax(stirred | (calibre > max(SAC[0] * surface.radius, SAC[1] * ring(surface.points[loop])[2])))]
    )


def _smoothed(points: np.ndarray, weights: np.ndarray, stiffness: float) -> np.ndarray:
    """The smoothing spline through evenly spaced points, with its `stiffness` as a length in spacings.

    It resists a change of curvature, not curvature itself, and so keeps the radius of an arch up to its ends.
    """
    bending = sparse.diags_array([1.0, -3.0, 3.0, -1.0], offsets=[0, 1, 2, 3], shape=(len(points) - 3, len(points)))
    return solver(sparse.diags_array(weights) + stiffness**6 * bending.T @ bending)(weights[:, None] * points)


def _main_flow(
    surface: Surface, start: ArrayLike | None = None, outlet: int | None = None
) -> tuple[int, int, np.ndarray]:
    """The two main ends, and the potential of a flow between them."""
    centres, _, radii = map(np.array, zip(*surface.rings))
    inlet = int(radii.argmax() if start is None else length(centres - start).argmin())
    reach = surface.distance_from(surface.loops[inlet])
    if outlet is None:
        outlet = int(np.argmax([reach[loop].mean() for loop in surface.loops] * radii**2))
    if start is None and radii[outlet] > (1 - EQUAL_ENDS) * radii[inlet]:
        nearer = np.log(
            surface.vertex_areas @ reach / (surface.vertex_areas @ surface.distance_from(surface.loops[outlet]))
        )
        if nearer > 0 if abs(nearer) > SYMMETRIC else outlet < inlet:
            inlet, outlet = outlet, inlet
    return inlet, outlet, flow_potential(surface, {inlet: -1.0, outlet: 1.0})


def _branches(surface: Surface, inlet: int, outlet: int, potential: np.ndarray) -> np.ndarray:
    """Where two branches share a stem, it goes to the wider."""
    loops = np.full(len(surface.points), -1)
    for i in np.argsort([radius for *_, radius in surface.rings]):
        if i not in (inlet, outlet):
            loops[_branch(surface, surface.loops[i], potential)] = i
    return loops


def branches_of(surface: Surface) -> np.ndarray:
    """Which vertices lie on a side branch."""
    return _branches(surface, *_main_flow(surface)) >= 0


def centreline(
    surface: Surface, start: ArrayLike | None = None, outlet: int | None = None, rounds: int = 3
) -> Centreline:
    """The line from the end nearest to `start`, or the widest, to an `outlet`, or the best by area times distance.

    Of two ends that are equally wide, it starts at the one that is nearer to the bulk of the wall. Each of the
    `rounds` takes the line nearer to the middle of its own sections.
    """
    inlet, outlet, potential = _main_flow(surface, start, outlet)
    first, last = (surface.rings[end][0] for end in (inlet, outlet))

    # A level of the potential is a ring around the main vessel; along a tube it rises by 1 / girth.
    a, b = potential[surface.edges].T
    tail, head = np.moveaxis(surface.points[surface.edges], 1, 0)
    flow, rough = np.abs(b - a), [first]
    for level in np.arange(potential[surface.loops[inlet]].max(), potential[surface.loops[outlet]].min(), 0.05)[1:]:
        crossed = np.flatnonzero((a < level) != (b < level))
        share = ((level - a[crossed]) / (b - a)[crossed])[:, None]
        on_ring = tail[crossed] + share * (head[crossed] - tail[crossed])
        rough.append(np.average(on_ring, axis=0, weights=flow[crossed]))
    points, branches = np.array([*rough, last]), _branches(surface, inlet, outlet, potential)
    count = max(7, round(along(points)[-1] / (surface.radius / 8)))
    spacing, pinned = along(points)[-1] / count, np.isin(np.arange(count), [0, count - 1])
    points = _smoothed(resampled(points, count), np.where(pinned, 100.0, 1.0), STIFFNESS * surface.radius / spacing)
    for _ in range(rounds):
        outlines, closed = sections(surface, points := resampled(points, count), branches >= 0)
        centres, _, radii = map(np.array, zip(*map(ring, outlines)))
        normal = np.quantile(radii[closed], 0.3) if closed.any() else surface.radius
        weights = np.where(closed, np.maximum(radii / normal, 1) ** -SAC_POWER, 0) + 1e-6
        centres = np.where(closed[:, None], centres, points)
        centres[[0, -1]] = first, last
        points = _smoothed(centres, np.where(pinned, 10.0, weights), STIFFNESS * normal / spacing)
    points = resampled(points, count)
    outlines, closed = sections(surface, points, branches >= 0)
    return Centreline(points[1:-1], outlines[1:-1], closed[1:-1], (inlet, outlet), branches)
