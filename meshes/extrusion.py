"""A wall of hexahedra, grown outward from the quadrilaterals of a lumen."""

from collections.abc import Sequence
from typing import Any

import igl
import numpy as np
from scipy import sparse

from nnmat.errors import InputError
from nnmat.meshes import cells
from nnmat.meshes.surface import Surface, solver
from nnmat.meshes.wall import Wall, build_wall

LEAST_QUALITY = 0.1
TAUTNESS = 2.0  # of the outer surface across a tight corner, in squared thicknesses
FILLING = 1.7  # how strongly such a corner is filled, which offsets the thinning that tautness causes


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


def _bridged(lumen: Surface, normals: np.ndarray, thickness: np.ndarray) -> np.ndarray:
    """Offsets along the normals, except in concave corners, across which the outer surface is drawn taut.

    That fills a crotch, as two walls do where they merge. It is a smooth problem, so cell size hardly matters.
    """
    sides, turns = (np.diff(x[lumen.edges], axis=1)[:, 0] for x in (lumen.points, normals))
    concavity = np.zeros(len(normals))
    np.maximum.at(concavity, lumen.edges.ravel(), np.repeat(-(sides * turns).sum(1) / lumen.lengths**2, 2))
    tight, offset = np.clip(concavity * thickness - 0.4, 0, 1.5), normals * thickness[:, None]
    if not tight.any():
        return offset
    slope, mass = igl.grad(lumen.points, lumen.triangles), sparse.diags_array(lumen.vertex_areas / thickness**2)

    def tension(weights: np.ndarray | float) -> sparse.csc_array:
        return slope.T @ sparse.diags_array(np.tile(lumen.areas * weights, 3)) @ slope

    tight = solver(mass + tension(0.25))(mass @ tight)
    taut = tension(TAUTNESS * np.maximum(tight, 0)[lumen.triangles].mean(1))
    bend = normals * (normals * (taut @ lumen.points)).sum(1, keepdims=True)
    return offset - solver(mass + taut)(taut @ offset + FILLING * bend)


def offsets(points: np.ndarray, quads: np.ndarray, normals: np.ndarray, thickness: np.ndarray, notes: list[str]) -> np.ndarray:
    """Vectors from the lumen to the outer surface that invert no cell."""
    count, hexahedra = len(points), np.hstack([quads, quads + len(points)])
    offset = _bridged(Surface(points, cells.triangulated(quads)), normals, thickness)
    upright, suspects = cells.vertex_normals(points, quads), np.arange(len(quads))
    for attempt in range(300):
        bad = suspects[cells.quality(np.vstack([points, points + offset]), hexahedra[suspects]) < LEAST_QUALITY]
        if not len(bad):
            share = (offset * normals).sum(1) / thickness
            if (share < 0.8).any():
                notes.append(f"Thinned the wall in tight corners, at {np.mean(share < 0.8):.2%} of its nodes, to no less than {share.min():.0%}.")
            return offset
        # What is still inverted is evened out, then stood upright and shortened until it fits.
        near = np.isin(np.arange(count), quads[bad])
        if attempt >= 10:
            offset[near] = 0.9 * offset[near] + 0.05 * (cells.length(offset)[:, None] * upright)[near]
        near[quads[near[quads].any(1)]] = True
        suspects = np.flatnonzero(near[quads].any(1))
        if attempt < 100:
            offset[near] = (offset + cells.mean_at(quads[suspects], offset[quads[suspects]].mean(1), count))[near] / 2
    place = ", ".join(f"{x:.4g}" for x in points[quads[bad[0], 0]])
    raise InputError(f"no wall fits the sharp fold near ({place}) mm; smooth the surface there, or try a smaller --size")
