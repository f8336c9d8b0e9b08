"""A wall of hexahedra, grown outward from the quadrilaterals of a lumen."""

from collections.abc import Callable, Sequence
from typing import Any

import igl
import numpy as np
from scipy import sparse

from nnmat.errors import InputError, place
from nnmat.meshes import cells
from nnmat.meshes.surface.lumen import FILLET, filleted, quadrilaterals
from nnmat.meshes.surface.triangles import Surface, solver
from nnmat.meshes.wall.wall import Wall

LEAST_QUALITY = 0.1
PINCHED = 0.38  # of the thickness asked for: a fold that thins the wall further invents a peak of stress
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
    # Tautness would also strangle the root of a thin branch.
    return offset + normals * np.maximum(0.6 * thickness - (offset * normals).sum(1), 0)[:, None]


def _grown(points: np.ndarray, quads: np.ndarray, normals: np.ndarray, thickness: np.ndarray) -> tuple[np.ndarray, ...]:
    """The lumen's points, vectors from them to the outer surface, and a node of each cell that stays inverted."""
    count = len(points)
    hexahedra = np.hstack([quads, quads + len(points)])
    lumen = Surface(points, cells.triangulated(quads))
    offset = _bridged(lumen, normals, thickness)
    points = points.copy()
    suspects = np.arange(len(quads))
    inner = ~np.isin(np.arange(count), lumen.border)
    for attempt in range(150):
        bad = suspects[cells.quality(np.vstack([points, points + offset]), hexahedra[suspects]) < LEAST_QUALITY]
        if not len(bad):
            break
        # Inverted cells are evened out, then stood upright and shortened. Last, the lumen under them is smoothed.
        core = np.isin(np.arange(count), quads[bad])
        near = np.isin(np.arange(count), quads[core[quads].any(1)])
        suspects = np.flatnonzero(near[quads].any(1))
        around = quads[suspects]
        if attempt >= 25:
            moved = (near if attempt >= 60 else core) & inner
            points[moved] = (points + cells.mean_at(around, points[around].mean(1), count))[moved] / 2
        if attempt >= 10:
            upright = cells.vertex_normals(points, around) * cells.length(offset)[:, None]
            offset[core] = (0.8 * offset + 0.15 * upright)[core]
        if attempt < 100:
            offset[near] = (offset + cells.mean_at(around, offset[around].mean(1), count))[near] / 2
    return points, offset, quads[bad, 0]


def fitted(
    shape: Surface, size: float, scale: float, thickness_at: Callable[[np.ndarray], np.ndarray], notes: list[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The lumen's points and quadrilaterals, and vectors to the outer surface.

    A groove so sharp that the wall in it would invert, or be pinched thin, is rounded further until it fits.
    """
    attempts = []
    for widening in (1, 2, 3):
        if widening > 1:
            shape = filleted(shape, widening * FILLET * scale)
        start, quads = quadrilaterals(shape, size, scale)
        thickness = thickness_at(start)
        points, offset, stuck = _grown(start, quads, cells.unit(shape.interpolate(shape.normals, start)), thickness)
        share = (offset * cells.vertex_normals(points, quads)).sum(1) / thickness
        attempts.append((-1 if len(stuck) else share.min(), widening, start, points, quads, offset, share, stuck))
        if attempts[-1][0] > PINCHED:
            break
    _, widening, start, points, quads, offset, share, stuck = max(attempts, key=lambda attempt: attempt[0])
    if len(stuck):
        raise InputError(
            f"no wall fits the sharp fold near {place(points[stuck[0]])} mm; part or merge vessels that just touch "
            "there, or try a smaller --size"
        )
    if widening > 1:
        notes.append(f"Rounded folds further, to {widening * FILLET * scale:.2g} mm, so that the wall fits.")
    if (thinned := share < 0.8).any():
        notes.append(
            f"Thinned the wall in tight corners, at {thinned.mean():.2%} of its nodes, down to {share.min():.0%}."
        )
    if (shift := cells.length(points - start)).any():
        notes.append(
            f"Moved {np.count_nonzero(shift)} nodes of the lumen at sharp features, by up to {shift.max():.2g} mm."
        )
    return points, quads, offset
