"""Removing the flat caps that close a surface file's ends."""

import numpy as np

from nnmat.errors import InputError
from nnmat.meshes import cells
from nnmat.meshes.surface.ends import EndChoices
from nnmat.meshes.surface.repair import largest_piece, sheet
from nnmat.meshes.surface.triangles import Surface, creases, groups

CREASE = 30.0  # degrees
SLIVER = 0.15  # a triangle's height over its longest side


def _slivers_side_by_side(surface: Surface, pairs: np.ndarray) -> np.ndarray:
    """Which pairs of triangles are slivers on one long edge. In a cap on a rough rim, they meet at any angle."""
    first, second = surface.triangles[pairs].swapaxes(0, 1)
    apex = (first[:, :, None] != second[:, None]).all(2).argmax(1)
    a, b = (surface.points[first[np.arange(len(first)), apex - shift]] for shift in (1, 2))
    return 2 * surface.areas[pairs].max(1) < SLIVER * cells.length(a - b) ** 2


def _lies_along_a_tube(surface: Surface, own: np.ndarray, radius: float) -> bool:
    """Whether the vessel goes on to two sides of some vertices, as it does at the facet of a sharp bend."""
    far = ~np.isfinite(surface.distance_from(np.flatnonzero(own), limit=2 * radius))
    areas = np.bincount(groups(len(far), surface.edges[far[surface.edges].all(1)]), surface.vertex_areas * far)
    return bool(np.count_nonzero(areas > np.pi * radius**2) > 1)


def without_flat_caps(surface: Surface, face_ids: np.ndarray | None, choices: EndChoices, notes: list[str]) -> Surface:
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
        rings = sorted(piece.rings, key=lambda r: -r[2])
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
        # A wall's skin is a ring: by Euler's count, it has a handle. A terrace of thick slices has none.
        if len(rings) > 1 and rings[1][2] > 0.5 * radius and 2 * len(surface.points) <= len(surface.triangles):
            raise InputError("this is the skin of a wall, inside and outside; give the lumen alone, or the volume mesh")
        if face_ids is None and _lies_along_a_tube(surface, own, radius):
            continue
        if len(rings) == 1 and outline < 1.35 * 2 * np.pi * radius and not choices.rejects(centre, radius):
            caps.append(label)
    if not caps:
        return surface
    if area[caps].sum() > 0.6 * area.sum():
        raise InputError("the surface is mostly flat, so it is not a vessel")
    if not (opened := sheet(largest_piece(surface.only(~np.isin(patch, caps))))):
        return surface  # a ragged cap is cut off later, as any closed end is
    notes.append(f"Opened {len(opened.loops) - len(surface.loops)} flat cap(s).")
    return opened
