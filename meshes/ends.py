"""Finding a closed lumen's ends, and opening them."""

from typing import NamedTuple

import numpy as np

from nnmat.errors import InputError
from nnmat.meshes import cells
from nnmat.meshes.cleaning import cleaned, largest_piece
from nnmat.meshes.remeshing import cut
from nnmat.meshes.surface import Surface, creases, groups, ring

CREASE = 30.0  # degrees
SLIVER = 0.15  # a triangle's height over its longest side


def _slivers_side_by_side(surface: Surface, pairs: np.ndarray) -> np.ndarray:
    """Which pairs of triangles are slivers on one long edge. In a cap on a rough rim, they meet at any angle."""
    first, second = surface.triangles[pairs].swapaxes(0, 1)
    apex = (first[:, :, None] != second[:, None]).all(2).argmax(1)
    a, b = (surface.points[first[np.arange(len(first)), apex - shift]] for shift in (1, 2))
    return 2 * surface.areas[pairs].max(1) < SLIVER * cells.length(a - b) ** 2


def without_flat_caps(surface: Surface, face_ids: np.ndarray | None, notes: list[str]) -> Surface:
    """Remove the caps: round, flat patches that a crease or a change of face id sets off from the wall."""
    pairs, angles = creases(surface.points, surface.triangles)
    joined = (angles < CREASE) | _slivers_side_by_side(surface, pairs)
    if face_ids is not None:
        joined &= face_ids[pairs[:, 0]] == face_ids[pairs[:, 1]]
    patch = groups(len(surface.triangles), pairs[joined])
    area = np.bincount(patch, surface.areas)
    projected = cells.length(cells.sum_at(patch[:, None], surface.area_vectors, len(area)))
    sizable = (area > np.pi * (0.08 * surface.radius) ** 2) & (np.bincount(patch) >= 4)
    caps = []
    for label in np.flatnonzero(sizable & (projected > 0.7 * area)):
        piece = surface.only(patch == label)
        rings = sorted((ring(piece.points[loop]) for loop in piece.loops), key=lambda r: -r[2])
        centre, normal, radius = rings[0]
        # A crumpled cap has too much area, but still lies near its plane.
        if projected[label] < 0.97 * area[label] and (piece.points @ normal).std() > 0.04 * radius:
            continue
        outline = cells.length(np.diff(piece.points[piece.border], axis=1)).sum()
        # On a rough, rounded tip a small facet can pass for a cap, but its rim is not as sharp.
        rim = angles[(patch[pairs] == label).sum(1) == 1]
        if radius < 0.4 * surface.radius and face_ids is None and not (len(rim) >= 6 and np.median(rim) > 2 * CREASE):
            continue
        # A cap lies across a tube, so the wall falls away behind it. Beside a facet or a bump of noise it does not.
        own = np.isin(np.arange(len(surface.points)), surface.triangles[patch == label])
        reach = max(radius, 1.01 * surface.lengths[own[surface.edges].sum(1) == 1].max(initial=0))
        distance = surface.distance_from(np.flatnonzero(own), limit=reach)
        beyond = np.isfinite(distance) & ~own
        if not ((centre - surface.points[beyond]) @ normal).sum() > 0.4 * distance[beyond].sum():
            continue
        if len(rings) > 1 and rings[1][2] > 0.5 * radius:
            raise InputError("this is the skin of a wall, inside and outside; give the lumen alone, or the volume mesh")
        if outline < 1.35 * 2 * np.pi * radius:
            caps.append(label)
    if not caps:
        return surface
    if area[caps].sum() > 0.6 * area.sum():
        raise InputError("the surface is mostly flat, so it is not a vessel")
    opened = cleaned(largest_piece(surface.only(~np.isin(patch, caps))), notes, may_cross=False)
    notes.append(f"Opened {len(opened.loops) - len(surface.loops)} flat cap(s).")
    return opened


class _Tip(NamedTuple):
    vertex: int
    distance: np.ndarray
    depth: float
    radius: float
    run: float
    """For how many radii the tube goes on behind the tip."""


def _is_one_ring(surface: Surface, band: np.ndarray) -> bool:
    """Whether the chosen vertices form one fairly flat ring."""
    if band.sum() < 6:
        return False
    piece = groups(len(band), surface.edges[band[surface.edges].all(1)])[band]
    variances = np.linalg.eigvalsh(np.cov(surface.points[band].T))
    return bool(np.bincount(piece).max() > 0.9 * band.sum() and (band.sum() < 100 or variances[0] < 0.3 * variances[1]))


def _probe(surface: Surface, vertex: int, reach: float) -> _Tip | None:
    """Follow the girth of the rings around a vertex. Behind an end it stays even; a dome narrows or flares."""
    distance = surface.distance_from(vertex, limit=reach)
    near = np.flatnonzero(np.isfinite(distance))
    near = near[np.argsort(distance[near])]
    depths, area = distance[near], np.cumsum(surface.vertex_areas[near])
    spacing = np.sqrt(area[-1] / len(area))
    grid = np.arange(2 * spacing, depths[-1], spacing / 2)
    band = np.maximum(spacing, 0.1 * grid)
    radii = (np.interp(grid + band, depths, area) - np.interp(grid - band, depths, area)) / (4 * np.pi * band)
    past = np.flatnonzero(grid >= 2.0 * radii)
    if not len(past):
        return None
    depth, radius = grid[past[0]], radii[past[0]]
    ratio = np.append(radii[past[0] :] / radius, 0)
    run = np.argmax((ratio < 0.72) | (ratio > 1.5)) * spacing / 2 / radius
    # A sphere's girth has fallen a good deal half a radius on, although it is not yet out of those bounds.
    rounding_off = ratio[min(int(radius / spacing), len(ratio) - 1)] < 0.85
    # Past a dome's neck the girth may be even too, but as two rings that part along the vessel.
    for behind in np.arange(0, min(run, 2.01), 0.5):
        if not _is_one_ring(surface, np.abs(distance - depth - behind * radius) < 1.5 * spacing):
            run = max(0.0, behind - 0.5)
            break
    return _Tip(vertex, distance, depth, radius, 0.0 if rounding_off and run < 2 else run)


def _tips(surface: Surface) -> list[_Tip]:
    """The extremities of the surface, farthest first."""
    centre = cells.length(surface.points - surface.centre).argmax()
    first = surface.distance_from(surface.border[:, 0] if len(surface.border) else centre)
    peaks: list[int] = []
    for distance in [first] if len(surface.border) else [first, surface.distance_from(first.argmax())]:
        highest = distance.copy()
        for _ in range(3):
            np.maximum.at(highest, surface.triangles.ravel(), np.repeat(highest[surface.triangles].max(1), 3))
        found = np.flatnonzero(highest == distance)
        peaks += found[np.argsort(-distance[found])].tolist()
    tips, seen = [], np.zeros(len(first), dtype=bool)
    for vertex in peaks[:300]:
        if not seen[vertex] and (tip := _probe(surface, vertex, 12 * surface.radius)):
            seen |= tip.distance < (tip.depth + 2 * tip.radius if tip.run >= 2 else min(tip.depth, 2 * surface.radius))
            tips.append(tip)
    return tips


def _flat_face(surface: Surface, tip: _Tip) -> np.ndarray | None:
    """The normal of a broad, flat face at the tip, as where a vessel leaves the image. Domes and tubes have none."""
    near = np.flatnonzero(tip.distance < tip.depth)
    normals, areas = surface.normals[near], surface.vertex_areas[near]
    alike = normals[:: 1 + len(near) // 100] @ normals.T > np.cos(np.radians(12))
    face = alike[(alike @ areas).argmax()]
    if face.sum() < 10 or areas[face].sum() < 0.25 * np.pi * tip.radius**2:
        return None
    thickness, width, _ = np.sqrt(np.abs(np.linalg.eigvalsh(np.cov(surface.points[near[face]].T))))
    normal = cells.unit(areas[face] @ normals[face])
    return normal if width > 0.22 * tip.radius and thickness < 0.02 * tip.radius else None


def _flat_level(surface: Surface, tip: _Tip, normal: np.ndarray) -> np.ndarray:
    """A function that is negative on a flat face and its rounded edge."""
    near, height = tip.distance < 1.5 * tip.depth, surface.points @ normal
    face = near & (surface.normals @ normal > 0.97)
    return np.where(near, np.median(height[face]) - 0.25 * tip.radius - height, tip.radius)


def _level(surface: Surface, tip: _Tip) -> np.ndarray:
    """A function that is negative on the tip, up to a plane across the tube."""
    behind = (tip.distance - tip.depth) / tip.radius
    tube, first = ((behind > -0.2) & (behind < stop) for stop in (min(tip.run, 1.5), 0.2))
    weighted = surface.normals[tube] * np.sqrt(surface.vertex_areas[tube, None])
    axis = np.linalg.eigh(weighted.T @ weighted)[1][:, 0]  # the direction that no normal of a tube has
    centre = np.average(surface.points[first], axis=0, weights=surface.vertex_areas[first])
    axis *= np.sign((centre - surface.points[tip.vertex]) @ axis)
    level = (surface.points - centre) @ axis
    blunt = (behind < 0) & (surface.normals @ axis < -0.8)
    return np.where(behind < 2, level - max(0, level[blunt].max(initial=-np.inf) + 0.15 * tip.radius), tip.radius)


def wide_openings(surface: Surface) -> int:
    """How many openings could be ends of the main vessel."""
    return sum(ring(surface.points[loop])[2] > 0.4 * surface.radius for loop in surface.loops)


def without_rounded_ends(surface: Surface, notes: list[str], *, came_closed: bool) -> Surface:
    """Cut the remaining ends off an evenly meshed surface. A dome stays.

    A file that `came_closed` may have ends besides its clean caps. One that came open is taken as it is.
    """
    wide = wide_openings(surface)
    tips = _tips(surface) if came_closed or wide < 2 else []
    levels: list[np.ndarray] = []
    for tip in sorted(tips, key=lambda tip: -tip.run):
        if any(level[tip.vertex] < 0 for level in levels):
            continue
        # A short stub may be an end or a dome. It is taken as an end only where the main vessel would lack one.
        if tip.run < 2 and (normal := _flat_face(surface, tip)) is not None:
            level = _flat_level(surface, tip, normal)
        elif tip.run >= (1.5 if wide >= 2 else 0.5):
            level = _level(surface, tip)
        else:
            continue
        # The plane may graze a branch nearby: only the part that holds the tip goes.
        part = groups(len(level), surface.edges[(level[surface.edges] < 0).all(1)])
        levels.append(np.where(part == part[np.where(level < 0, tip.distance, np.inf).argmin()], level, np.abs(level)))
        wide += tip.radius > 0.6 * surface.radius
    if levels:
        divided, keep = cut(surface, np.min(levels, axis=0))
        opened = largest_piece(divided.only(keep))
        notes.append(f"Cut off {len(opened.loops) - len(surface.loops)} closed end(s).")
        surface = opened
    if len(surface.loops) < 2:
        raise InputError("no two ends of a tube were found, so it is not a vessel; if it is, cut its ends open")
    return surface
