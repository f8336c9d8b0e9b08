"""A wall of hexahedra, grown outward from the quadrilaterals of a lumen."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnmat.errors import InputError
from nnmat.meshes import cells
from nnmat.meshes.surface import Surface
from nnmat.meshes.wall import Wall, build_wall

LEAST_QUALITY = 0.05


def layer_depths(layers: int | Sequence[float]) -> np.ndarray:
    """The depths, from 0 to 1, of the node sheets: for a number of equal layers, or for their shares."""
    shares = np.ones(max(0, min(layers, 99))) if isinstance(layers, int) else np.array(layers, dtype=float)
    if not (1 <= len(shares) <= 32 and np.all(shares > 0)):
        raise InputError("the wall needs from 1 to 32 layers of cells, each with a positive share")
    return np.append(0, np.cumsum(shares)) / shares.sum()


def stacked(sheets: np.ndarray, quads: np.ndarray, **details: Any) -> Wall:
    """The wall between sheets of nodes (layers + 1, n, 3) that share one mesh of quadrilaterals."""
    layers, count = len(sheets) - 1, sheets.shape[1]
    hexahedra = np.vstack([np.hstack([quads + k * count, quads + (k + 1) * count]) for k in range(layers)])
    loops = Surface(sheets[0], cells.triangulated(quads)).loops
    ends = [(loop + count * np.arange(layers + 1)[:, None]).ravel() for loop in loops]
    lumen_cells, outer = np.arange(len(quads)), quads + layers * count
    roots = np.tile(sheets[0], (layers + 1, 1))
    return build_wall(sheets.reshape(-1, 3), hexahedra, quads, lumen_cells, outer, ends, roots, **details)


def offsets(points: np.ndarray, quads: np.ndarray, normals: np.ndarray, thickness: np.ndarray, notes: list[str]) -> np.ndarray:
    """Vectors from the lumen to the outer surface that invert no cell.

    In a concave corner tighter than the wall is thick, they first fan out, and shorten only if that fails.
    """
    count, hexahedra = len(points), np.hstack([quads, quads + len(points)])
    direction, share, suspects = normals.copy(), np.ones(count), np.arange(len(quads))
    for attempt in range(200):
        lean = np.maximum((direction * normals).sum(1), 0.7)
        offset = direction * (thickness * share / lean)[:, None]
        nodes, corners = np.vstack([points, points + offset]), quads[suspects]
        spread = (cells.area_vectors(points + offset, corners) * cells.area_vectors(points, corners)).sum(1)
        pinched = spread < 0.15 * cells.length(cells.area_vectors(points, corners)) ** 2
        bad = suspects[(cells.quality(nodes, hexahedra[suspects]) < LEAST_QUALITY) | pinched]
        if not len(bad):
            if (thinned := share < 0.9).any():
                notes.append(f"Thinned the wall in tight corners, at {thinned.mean():.2%} of its nodes, to {share.min():.0%} at most.")
            return offset
        near = np.isin(np.arange(count), quads[bad])
        if attempt >= 30:
            share[near] *= 0.93
        near[quads[near[quads].any(1)]] = True
        suspects = np.flatnonzero(near[quads].any(1))
        around = quads[suspects]
        fanned = cells.unit(cells.sum_at(around, direction[around].mean(1), count))
        upright = near & ((fanned * normals).sum(1) > 0.5)
        direction[upright] = fanned[upright]
        if attempt >= 60:
            direction[near] = cells.unit(direction + 0.2 * cells.vertex_normals(points, quads))[near]
    place = ", ".join(f"{x:.4g}" for x in points[quads[bad[0], 0]])
    raise InputError(f"no wall fits the sharp fold near ({place}) mm; smooth the surface there, or try a smaller --size")
