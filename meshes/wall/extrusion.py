"""A wall of hexahedra, grown outward from the quadrilaterals of a lumen."""

from collections.abc import Sequence
from typing import Any

import igl
import numpy as np
from scipy import sparse

from nnmat.errors import InputError, place
from nnmat.meshes import cells
from nnmat.meshes.surface.triangles import Surface, solver
from nnmat.meshes.wall.untangling import untangled
from nnmat.meshes.wall.wall import Wall

THIN = 0.1  # of the thickness asked for: a smaller loss is within any scan's error
THINNEST = 0.3  # the same: less is no wall
# Columns lean where the wall is thicker than this share of a hollow's radius. The tension that makes them lean is in
# squared thicknesses, and is that at which the cells of a U-turn keep about a third of their width.
TIGHT, TENSION = 0.4, 12.0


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


def _offsets(lumen: Surface, normals: np.ndarray, thickness: np.ndarray) -> np.ndarray:
    """Vectors to the outer surface. In a tight hollow they lean out of it, where the normals would cross.

    They are the smoothest that keep the thickness along the normals. That is a smooth problem, so cell size hardly
    matters.
    """
    offset, count = normals * thickness[:, None], len(normals)
    tight = np.clip(lumen.concavity(normals) * thickness - TIGHT, 0, 1.5)
    if not tight.any():
        return offset
    slope, mass = igl.grad(lumen.points, lumen.triangles), lumen.vertex_areas / thickness**2

    def tension(weights: np.ndarray | float) -> sparse.csc_array:
        return slope.T @ sparse.diags_array(np.tile(lumen.areas * weights, 3)) @ slope

    tight = solver(sparse.diags_array(mass) + tension(1.0))(mass * tight)
    # Far from any hollow there is nothing to solve.
    taut = sparse.kron(
        tension(TENSION * np.maximum(cells.centres(tight, lumen.triangles) - 1e-3, 0)), sparse.eye_array(3), "csr"
    )
    first = cells.perpendicular(normals)
    along = sparse.bsr_array(
        (np.stack([first, np.cross(normals, first)], 2), np.arange(count), np.arange(count + 1))
    ).tocsr()
    lean = solver(sparse.diags_array(mass.repeat(2)) + along.T @ taut @ along)(along.T @ (taut @ offset.ravel()))
    return offset - (along @ lean).reshape(-1, 3)


def fitted(
    shape: Surface, points: np.ndarray, quads: np.ndarray, thickness: np.ndarray, notes: list[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The points of some quadrilaterals on a lumen, vectors to the outside, and the places where no wall fits."""
    normals = cells.unit(shape.interpolate(shape.normals, points))
    offset = _offsets(Surface(points, cells.triangulated(quads)), normals, thickness)
    nodes, stuck = untangled(np.vstack([points, points + offset]), quads, normals)
    points, offset = nodes[: len(points)], nodes[len(points) :] - nodes[: len(points)]
    kept = np.vecdot(offset, normals) / thickness
    if kept.min() < 1 - THIN:
        where = place(points[kept.argmin()].round() + 0)
        notes.append(f"Thinned the wall by {1 - kept.min():.0%} at {where}, so that it fits a fold.")
    return points, offset, np.vstack([stuck, points[kept < THINNEST]])
