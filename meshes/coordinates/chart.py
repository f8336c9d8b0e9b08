"""Coordinates on the wall: the distance along the centreline, the angle around it, and the branch."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree

from nnmat.meshes.cells import length, perpendicular, unit
from nnmat.meshes.coordinates.centreline import CORNERS, Centreline
from nnmat.meshes.surface.triangles import Surface, solver

# In radii. In a bend of three radii, the line of the outer curve then follows the bend's plane within 1.5 radii,
# and through a gentle S it does not swing round the vessel.
TWIST_STIFFNESS = 0.75
BULGE = 0.1  # the weight of a sac's lean against the curvature: it decides only in a nearly straight vessel
SQUEEZED = 0.05  # of a triangle's area: one with less on the map stands edge-on to it
CURVE = 30.0  # degrees to either side, of the outer and of the inner curve
CURVES = ("outer curve", "inner curve")
ROUNDS = 12


def wrapped(degrees: np.ndarray) -> np.ndarray:
    """Angles from -180 to 180."""
    return (degrees + 180) % 360 - 180


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Of the wall's inner faces. `corners` (faces, corners, 2) holds the distance in mm and the angle in degrees.

    The distance runs along the centreline from the inlet. The angle is 0 on the outer curve, and rises as a screw
    turns that advances from the inlet. `branch` is 0 on the main vessel, and else the number of the branch's end.
    On a branch the distance goes on along its wall, and the angle is that of its mouth.
    """

    corners: np.ndarray
    branch: np.ndarray

    @cached_property
    def distance(self) -> np.ndarray:
        """At each face's centre, in mm."""
        return self.corners[..., 0].mean(1)

    @cached_property
    def angle(self) -> np.ndarray:
        """At each face's centre, from -180 to 180 degrees."""
        return wrapped(self.corners[..., 1].mean(1))

    @property
    def outer_curve(self) -> np.ndarray:
        """The main vessel's faces within 30 degrees of the outer curve."""
        return (self.branch == 0) & (np.abs(self.angle) <= CURVE)

    @property
    def inner_curve(self) -> np.ndarray:
        """Those within 30 degrees of the opposite side."""
        return (self.branch == 0) & (np.abs(self.angle) >= 180 - CURVE)


def _outward(line: Centreline, tangents: np.ndarray) -> np.ndarray:
    """At each station, the direction across the line that points away from its bend, twisting as little as it can."""
    across = [perpendicular(tangents[0])]
    for tangent in tangents[1:]:
        across.append(unit(across[-1] - (across[-1] @ tangent) * tangent))
    frame = np.array(across) + 1j * np.cross(tangents, across)
    radius, step = np.median(line.diameter) / 2, line.distance[1] - line.distance[0]
    lean = (line.outlines.mean(1) - line.points) * line.closed[:, None]
    pull = ((BULGE * lean / radius**2 - np.gradient(tangents, step, axis=0)) * frame).sum(1)
    pull *= (line.diameter / (2 * radius)) ** 2  # the bend of a sac matters more than that of its necks
    # Minimise |pull| (1 - cos(turn - its angle)) + stiffness turn'^2 / 2, by steps that cannot overshoot.
    slope = sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(len(pull) - 1, len(pull)))
    twisting = TWIST_STIFFNESS * radius / step**2 * slope.T @ slope
    solve = solver(twisting + sparse.diags_array(np.abs(pull) + 1e-9))
    turn = np.unwrap(np.arctan2(solve(pull.imag), solve(pull.real)))
    for _ in range(60):
        turn += solve((pull * np.exp(-1j * turn)).imag - twisting @ turn)
    return (frame * np.exp(-1j * turn)[:, None]).real


def projected(line: Centreline, points: np.ndarray) -> np.ndarray:
    """The distance, cosine and sine of the angle (n, 3) of points, in the plane across the line that holds each."""
    stations, tangents = line.distance, unit(np.gradient(line.points, axis=0))
    table = np.hstack([line.points, tangents, _outward(line, tangents)])
    distance = stations[KDTree(line.outlines.reshape(-1, 3)).query(points)[1] // CORNERS]
    for _ in range(8):
        centre, tangent, outward = np.split(np.column_stack([np.interp(distance, stations, c) for c in table.T]), 3, 1)
        ahead = ((points - centre) * tangent).sum(1) + np.clip(distance, stations[0], stations[-1]) - distance
        distance = distance + 0.7 * ahead  # a full step overshoots on the outside of a tight bend
    around = [((points - centre) * way).sum(1) for way in (outward, np.cross(tangent, outward))]
    return np.column_stack([distance, unit(np.column_stack(around))])


def _corners(places: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Distance and angle at each corner. No face is torn at the seam: its angles may pass 180 degrees instead."""
    angle = np.degrees(np.arctan2(places[:, 2], places[:, 1]))[faces]
    return np.stack([places[faces, 0], angle[:, :1] + wrapped(angle - angle[:, :1])], axis=-1)


def map_areas(corners: np.ndarray) -> np.ndarray:
    """Each face's area on the map, in mm times degrees. It is negative where the map folds."""
    a, b = corners[:, 2] - corners[:, 0], corners[:, -1] - corners[:, 1]
    return (a[:, 1] * b[:, 0] - a[:, 0] * b[:, 1]) / 2


def _mean_value_laplacian(surface: Surface) -> sparse.csr_array:
    """Floater's weights are positive, so a vertex that they place lies among its neighbours, and folds nothing."""
    corner, ahead, behind = (np.roll(surface.triangles, -i, axis=1).ravel() for i in range(3))
    a, b = surface.points[ahead] - surface.points[corner], surface.points[behind] - surface.points[corner]
    half_tangent = length(unit(a) - unit(b)) / np.maximum(length(unit(a) + unit(b)), 1e-9)
    entries = np.append(half_tangent / length(a), half_tangent / length(b))
    weights = sparse.csr_array((entries, (np.tile(corner, 2), np.append(ahead, behind))))
    return sparse.csr_array(sparse.diags_array(weights.sum(1)) - weights)


def _unfolded(surface: Surface, places: np.ndarray, line: Centreline) -> np.ndarray:
    """Branches follow their mouths. Where the wall overhangs, its projection folds: it is let go until none is left."""
    triangles, aside = surface.triangles, line.branches >= 0
    main = ~aside[triangles].any(1)
    girth = np.interp(places[triangles, 0].mean(1), line.distance, line.diameter) * np.pi / 360
    bad = main & (map_areas(_corners(places, triangles)) * girth < SQUEEZED * surface.areas)
    if not (aside.any() or bad.any()):
        return places
    laplacian = _mean_value_laplacian(surface)

    def settled(free: np.ndarray, pulls: np.ndarray) -> np.ndarray:
        return splu(sparse.csc_array(laplacian[free][:, free])).solve(-pulls[free])

    if aside.any():
        places[aside] += settled(aside, laplacian @ places)
    free, reach = aside.copy(), 0.1 * surface.radius
    for _ in range(ROUNDS):
        if not bad.any():
            break
        free |= np.isfinite(surface.distance_from(np.unique(triangles[bad]), limit=reach))
        free[np.concatenate([surface.loops[end] for end in line.ends])] = False
        # The angle itself is evened out. Its cosine and sine would fade where a whole ring is free.
        angle, links = np.degrees(np.arctan2(places[:, 2], places[:, 1])), laplacian.tocoo()
        twist = np.bincount(links.row, links.data * wrapped(angle[links.col] - angle[links.row]))
        along, around = settled(free, np.column_stack([laplacian @ places[:, 0], twist])).T
        turn = np.radians(angle[free] + around)
        places[free] = np.column_stack([places[free, 0] + along, np.cos(turn), np.sin(turn)])
        bad, reach = main & (map_areas(_corners(places, triangles)) <= 0), 1.5 * reach
    return places


def coordinates(surface: Surface, faces: np.ndarray, line: Centreline, numbers: np.ndarray) -> Coordinates:
    """Of a lumen's faces, whose boundary loops are the ends with these `numbers`."""
    places, aside = _unfolded(surface, projected(line, surface.points), line), line.branches >= 0
    if aside.any():
        places[:, 0] += surface.distance_from(np.flatnonzero(~aside))
    loop = line.branches[faces].max(1)
    return Coordinates(_corners(places, faces), np.where(loop < 0, 0, numbers[loop]))
