"""A wall of hexahedra, grown outward from the quadrilaterals of a lumen."""

from collections.abc import Sequence
from typing import Any

import igl
import numpy as np
from scipy import sparse

from nnmat.errors import InputError, place
from nnmat.meshes import cells
from nnmat.meshes.surface.triangles import Surface, solver
from nnmat.meshes.wall.wall import Wall

LEAST_QUALITY = 0.1
THIN = 0.1  # of the thickness asked for: a smaller loss is within any scan's error
PUSHES = 6  # in a crotch, a push from one side leads toward the other
ATTEMPTS = 300
THINNEST = 0.3  # of the thickness, in a throat so narrow that rounding would close it
TAUTNESS = 2.0  # of the outer surface across a tight corner, in squared thicknesses
FILLING = 1.7  # how strongly such a corner is filled, which offsets the thinning that tautness causes


def layer_depths(layers: int | Sequence[float]) -> np.ndarray:
    """The depths, from 0 to 1, of the node sheets: for a number of equal layers, or for their shares."""
    shares = np.ones(max(0, min(layers, 99))) if isinstance(layers, int) else np.array(layers, dtype=float)
    if not (1 <= len(shares) <= 32 and np.all(shares > 0)):
        raise InputError("the wall needs from 1 to 32 layers of cells, each with a positive share")
    return np.append(0, np.cumsum(shares)) / shares.sum()


def stacked(sheets: np.ndarray, quads: np.ndarray, axes: np.ndarray, **details: Any) -> Wall:
    """The wall between sheets of nodes (layers + 1, n, 3) that share one mesh of quadrilaterals.

    Cells are numbered layer by layer, and `axes` has a row for each.
    """
    layers, count = len(sheets) - 1, sheets.shape[1]
    loops = Surface(sheets[0], cells.triangulated(quads)).loops
    steps = np.diff(sheets[:, quads].mean(2), axis=0)
    heights = cells.length(steps)
    shares = heights / heights.sum(0)
    foot = np.tile(np.arange(len(quads)), layers)
    return Wall(
        points=sheets.reshape(-1, 3),
        cells=np.vstack([np.hstack([quads + k * count, quads + (k + 1) * count]) for k in range(layers)]),
        lumen=quads,
        lumen_cells=np.arange(len(quads)),
        outer=quads + layers * count,
        ends=[(loop + count * np.arange(layers + 1)[:, None]).ravel() for loop in loops],
        axes=axes,
        depth=(shares.cumsum(0) - shares / 2).ravel(),
        foot=foot,
        thickness=(steps.sum(0) * cells.unit(cells.area_vectors(sheets[0], quads))).sum(1),
        columns=sparse.csr_array((shares.ravel(), (foot, np.arange(len(foot))))),
        roots=np.tile(sheets[0], (layers + 1, 1)),
        **details,
    )


def _bridged(lumen: Surface, normals: np.ndarray, thickness: np.ndarray) -> np.ndarray:
    """Offsets along the normals, except in concave corners, across which the outer surface is drawn taut.

    That fills a crotch, as two walls do where they merge. It is a smooth problem, so cell size hardly matters.
    """
    sides, turns = (np.diff(x[lumen.edges], axis=1)[:, 0] for x in (lumen.points, normals))
    concavity = np.zeros(len(normals))
    np.maximum.at(concavity, lumen.edges.ravel(), np.repeat(-(sides * turns).sum(1) / lumen.lengths**2, 2))
    tight = np.clip(concavity * thickness - 0.4, 0, 1.5)
    offset = normals * thickness[:, None]
    if not tight.any():
        return offset
    slope = igl.grad(lumen.points, lumen.triangles)
    mass = sparse.diags_array(lumen.vertex_areas / thickness**2)

    def tension(weights: np.ndarray | float) -> sparse.csc_array:
        return slope.T @ sparse.diags_array(np.tile(lumen.areas * weights, 3)) @ slope

    tight = solver(mass + tension(0.25))(mass @ tight)
    taut = tension(TAUTNESS * np.maximum(tight, 0)[lumen.triangles].mean(1))
    bend = normals * (normals * (taut @ lumen.points)).sum(1, keepdims=True)
    offset = offset - solver(mass + taut)(taut @ offset + FILLING * bend)
    # Tautness also strangles the root of a thin branch, so what lies too near the lumen is pushed out again.
    near = np.flatnonzero(cells.length(offset - normals * thickness[:, None]) > THIN / 10 * thickness)
    for _ in range(PUSHES):
        away = (outer := (lumen.points + offset)[near]) - lumen.closest(outer)[1]
        offset[near] += cells.unit(away) * np.maximum(thickness[near] - cells.length(away), 0)[:, None]
    return offset


def _grown(
    points: np.ndarray, quads: np.ndarray, normals: np.ndarray, thickness: np.ndarray, *, thin: bool
) -> tuple[np.ndarray, ...]:
    """The lumen's points, vectors from them to the outer surface, and a node of each cell that stays inverted."""
    count = len(points)
    hexahedra = np.hstack([quads, quads + len(points)])
    lumen = Surface(points, cells.triangulated(quads))
    offset = _bridged(lumen, normals, thickness)
    points, thinnest, thickness = points.copy(), THINNEST * thickness, thickness.copy()
    suspects = np.arange(len(quads))
    inner = ~np.isin(np.arange(count), lumen.border)
    for attempt in range(ATTEMPTS):
        bad = suspects[cells.quality(np.vstack([points, points + offset]), hexahedra[suspects]) < LEAST_QUALITY]
        if not len(bad):
            break
        # Inverted cells are evened out. Where that does not do, the fold under them is rounded until the wall fits.
        near = np.isin(np.arange(count), quads[bad])
        for _ in range(1 + attempt // 40):
            near[quads[near[quads].any(1)]] = True
        around = quads[suspects := np.flatnonzero(near[quads].any(1))]
        if attempt >= 5 and thin:
            offset[near] *= 0.95
            thickness[near] = np.maximum(0.95 * thickness[near], thinnest[near])
        elif attempt >= 5:
            points[near & inner] = cells.mean_at(around, cells.centres(points, around), count)[near & inner]
        upright = cells.vertex_normals(points, around)[near]
        even = cells.mean_at(around, cells.centres(offset, around), count)[near]
        offset[near] = even + upright * np.maximum(thickness[near] - np.vecdot(even, upright), 0)[:, None]
    return points, offset, quads[bad, 0]


def fitted(
    shape: Surface, points: np.ndarray, quads: np.ndarray, thickness: np.ndarray, notes: list[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The points of some quadrilaterals on a lumen, rounded where a fold is too tight, and vectors to the outside.

    The third array has the places where no wall fits.
    """
    normals = cells.unit(shape.interpolate(shape.normals, points))
    moved, offset, stuck = _grown(points, quads, normals, thickness, thin=False)
    if len(stuck):
        notes.append(f"Thinned the wall near {place(points[stuck[0]].round() + 0)} mm, where no rounding lets it fit.")
        moved, offset, stuck = _grown(points, quads, normals, thickness, thin=True)
    if len(rounded := moved[(moved != points).any(1)]):
        gaps = cells.length(shape.closest(rounded)[1] - rounded)
        where = place(rounded[gaps.argmax()].round() + 0)
        notes.append(f"Rounded folds so that the wall keeps its thickness, by up to {gaps.max():.2g} mm at {where}.")
    return moved, offset, points[stuck]
