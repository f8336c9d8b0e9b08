"""What lies behind each closed tip of a lumen: a tube, a flat cut, or a sac.

The evidence is the skeleton that leads away from the tip, and its radii. Lengths count in radii of the tip's own ball.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.ndimage import minimum_filter1d

from nnmat.meshes.cells import length, unit
from nnmat.meshes.surface.skeleton import Path, Skeleton
from nnmat.meshes.surface.triangles import Surface

CORNER = 0.35  # the slope of the radius above which a path is still leaving a corner: 0.7 for a right angle
# A tube ends where it opens into something this much wider within two radii, or narrows to a neck.
OPENS, NECK = 1.3, 0.8
LONG_TUBE = 4.0  # no sac is even for so long: an oval of 3 to 1 reaches about 3.5
# A limb that is even for the first length is no dome, which reaches under 1. At the side of a vessel, where sacs
# grow, it takes the second.
STUB, SIDE_STUB = 1.2, 2.5
SLENDER = (0.45, 5.0)  # a limb under this share of the mean radius, and so many mm, is a tube however uneven it is
# A stub swells no more than noise does, and its tip is about as deep as a hemisphere. An oval of 2 to 1 fails both.
BULGE, TAPER = 0.9, 1.25
PEER = (0.6, 1.6)  # the radii of a vessel that rivals the tip's own as the trunk
# Of a flat face: the share of the section behind it that it covers (a dome's top covers a quarter), and the
# flare of the wall behind it, as radius gained over depth.
FLAT_SHARE, STEEP = 0.55, 0.45
MOST_TIPS = 100  # a surface with more extremities is noise; the farthest come first


@dataclass(frozen=True)
class Face:
    """A flat face: its outward normal, its plane's height, its centre, its radius, and if a tube lies behind it."""

    normal: np.ndarray
    height: float
    centre: np.ndarray
    radius: float
    steep: bool


@dataclass(frozen=True)
class Tip:
    """A vertex, the ball behind it, and the `axis` along which the vessel points out through it.

    `run` is the length of the even tube behind the ball. `opens` says that it then opens into something wider,
    `bulges` that it is wider than its own neck, `aside` that it sits at the side of a vessel, and `lateral`
    that this vessel is about as wide as the tip itself. `course` is the axis farther back, clear of any corner.
    """

    vertex: int
    centre: np.ndarray
    radius: float
    axis: np.ndarray
    run: float
    opens: bool
    bulges: bool
    aside: bool
    lateral: bool
    face: Face | None
    course: np.ndarray

    @property
    def is_end(self) -> bool:
        """Whether the tip can be nothing but a vessel's end."""
        return (self.face is not None and self.face.steep) or (self.run >= LONG_TUBE and not self.lateral)

    @property
    def is_stub(self) -> bool:
        """Whether it is a short, even branch of something wider."""
        return self.run >= (SIDE_STUB if self.aside else STUB) and self.opens and not (self.bulges or self.lateral)

    @property
    def could_be_end(self) -> bool:
        """Whether it would do as the end that a vessel lacks."""
        return self.face is not None or (not self.lateral and (self.run >= STUB or (self.opens and self.run > 0)))


def extremities(surface: Surface) -> np.ndarray:
    """The vertices that lie farther than all around them from the openings, or from either far end."""
    start = surface.border[:, 0] if len(surface.border) else length(surface.points - surface.centre).argmax()
    first = surface.distance_from(start)
    found: list[int] = []
    seen = np.zeros(len(first), dtype=bool)
    for distance in first, surface.distance_from(first.argmax()):
        highest = distance.copy()
        for _ in range(3):
            np.maximum.at(highest, surface.triangles.ravel(), np.repeat(highest[surface.triangles].max(1), 3))
        peaks = np.setdiff1d(np.flatnonzero(highest == distance), surface.border)
        for vertex in peaks[np.argsort(-distance[peaks])]:
            if not seen[vertex] and len(found) < MOST_TIPS:
                seen |= np.isfinite(surface.distance_from(vertex, limit=0.7 * surface.calibre[vertex]))
                found.append(vertex)
    return np.array(found, dtype=int)


def _face(surface: Surface, vertex: int, radius: float, depth: float) -> Face | None:
    """The flat face at a tip, if there is one. Its edge is rounded over about this depth."""
    near = np.flatnonzero(np.isfinite(surface.distance_from(vertex, limit=max(depth, radius))))
    normals, areas = surface.normals[near], surface.vertex_areas[near]
    alike = normals[:: 1 + len(near) // 100] @ normals.T > np.cos(np.radians(10))
    face = alike[(alike @ areas).argmax()]
    normal = unit(areas[face] @ normals[face])
    heights = surface.points @ normal
    seed = near[face][np.argsort(heights[near[face]])[face.sum() // 2]]
    parts = [surface.around(seed, heights > heights[seed] - share * depth) for share in (0.25, 1, 2)]
    if heights[parts[0]].max() > heights[seed] + 0.25 * depth or parts[1][surface.border].any():
        return None
    # Seen along the normal, the part above a plane has the area of the section in that plane.
    top, middle, deep = (np.sqrt(abs(surface.vertex_areas[p] @ surface.normals[p] @ normal) / np.pi) for p in parts)
    if top**2 < FLAT_SHARE * middle**2 or top < depth:
        return None
    centre = np.average(surface.points, axis=0, weights=surface.vertex_areas * parts[1])
    return Face(normal, float(heights[seed]), centre, float(middle), bool(abs(deep - middle) < STEEP * depth))


def _past_the_corner(path: Path) -> Path:
    ahead = np.append(path.radii[4:], np.full(min(4, len(path.radii)), path.radii[-1]))
    return path.beyond(int(np.argmax(ahead - path.radii < CORNER * 4 * path.step)))


def _run(path: Path) -> tuple[int, bool]:
    """The station at which the even tube ends, and whether it opens there."""
    window = 2 * path.station(path.radii[0]) + 1
    opens = path.radii > OPENS * minimum_filter1d(path.radii, window, origin=window // 2, mode="nearest")
    stop = int(np.argmax(np.append(opens | (path.radii < NECK * np.maximum.accumulate(path.radii)), True)))
    return min(stop, len(opens) - 1), bool(np.append(opens, False)[stop])


def _passed_by(paths: list[Path], radius: float, widest: float, reaches: tuple[float, ...]) -> bool:
    """Whether two of the paths part, near the tip, to form one fairly straight vessel with the tip at its side."""
    for reach in radius * np.array(reaches):
        ends = [(path, path.station(reach)) for path in paths]
        peers = {tuple(p.centres[i].round(1)): (p, i) for p, i in ends if PEER[0] < p.radii[i] / radius < widest}
        for (one, i), (other, j) in combinations(peers.values(), 2):
            shared = min(i, j) + 1
            fork = np.argmax(np.append(length(one.centres[:shared] - other.centres[:shared]) > 0.3 * radius, True))
            legs, chords = (
                (np.array([i, j]) - fork) * one.step,
                length([one.centres[i], other.centres[j]] - one.centres[0]),
            )
            straight = length(one.centres[i] - other.centres[j]) > 0.8 * legs.sum()
            # A path into a sac soon ends, and is no arm of a vessel.
            arms = (min(len(one.radii), len(other.radii)) - fork) * one.step > 2.5 * radius
            if straight and arms and legs.min() > radius and chords.min() > 0.7 * chords.max():
                return True
    return False


def examined(surface: Surface, skeleton: Skeleton, vertex: int, goals: np.ndarray, rounding: float) -> Tip:
    """The tip at a vertex, judged by the paths from it to other points (n, 3). Edges are rounded over `rounding`."""
    point = surface.points[vertex]
    paths = skeleton.paths(point, goals)
    face = _face(surface, vertex, surface.calibre[vertex], rounding)
    if not paths:
        radius, normal = surface.calibre[vertex], surface.normals[vertex]
        return Tip(vertex, point - radius * normal, radius, normal, 0.0, False, False, False, False, face, normal)
    paths = [_past_the_corner(path) for path in paths]
    path = max(paths, key=lambda one: (_run(one)[0], len(one.radii)))
    (stop, opens), centre, radius = _run(path), path.centres[0], float(path.radii[0])
    even = path.radii[: stop + 1]
    axis = unit(centre - path.centres[min(stop, path.station(1.5 * radius))])
    run = float(path.step * (1 / even[1:]).sum())
    bulges = (even < BULGE * np.maximum.accumulate(even)).any() or length(point - centre) > TAPER * radius
    axis = axis if run >= 0.5 else unit(point - centre)
    thin = np.logical_and.accumulate(path.radii < min(SLENDER[0] * surface.radius, SLENDER[1]))
    if (slender := float(path.step * (1 / path.radii[thin]).sum())) > max(run, LONG_TUBE):
        run, axis = slender, unit(centre - path.centres[path.station(1.5 * radius)])
    aside, lateral = _passed_by(paths, radius, np.inf, (3, 5, 8)), _passed_by(paths, radius, PEER[1], (1.5, 3, 5))
    course = unit(path.centres[path.station(5 * radius)] - path.centres[path.station(10 * radius)])
    return Tip(vertex, centre, radius, axis, run, opens, bool(bulges), aside, lateral, face, course)
