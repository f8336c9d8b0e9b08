"""Folds and crotches that are too tight for a wall, rounded as by a ball that rolls over the outside.

Wherever the surface is more concave than the ball, it moves outward at the speed of that excess. The flow stops by
itself, at a shape that hardly depends on the triangles. It only adds to the lumen, so it strangles no branch.
"""

import numpy as np
from scipy import sparse

from nnmat.errors import place
from nnmat.meshes import cells
from nnmat.meshes.surface.triangles import Surface

SETTLED = 0.03  # of the ball's curvature: the excess at which the flow stops
FASTEST = 0.3  # the same: more excess moves a vertex no faster, or it would overtake its neighbours
EVENING = 20  # times the excess nearby, the share of the way that a vertex goes to the middle of its neighbours
REACH = 4  # radii of the ball, within which the surface may move around a fold
STEPS = 400


def filleted(surface: Surface, radius: np.ndarray, notes: list[str]) -> Surface:
    """The surface with no hollow tighter than `radius`, which has a value for each vertex."""
    tight = (surface.concavity() * radius > 1 + SETTLED).nonzero()[0]
    if not len(tight):
        return surface
    near = np.isfinite(surface.distance_from(tight, limit=REACH * radius.max()))
    used, triangles = cells.compact(np.arange(len(near)), surface.triangles[near[surface.triangles].all(1)])
    patch, radius = Surface(surface.points[used], triangles), radius[used]
    corners = sparse.csr_array((np.ones(triangles.size), (triangles.ravel(), np.arange(triangles.size) // 3)))
    mean = sparse.diags_array(1 / (3 * corners.sum(1))) @ corners @ corners.T
    free, judged = np.ones((2, len(used)), dtype=bool)
    free[patch.border], judged[triangles[np.isin(triangles, patch.border).any(1)]] = False, False
    side = np.median(patch.lengths)
    for _ in range(STEPS):
        excess = judged * np.clip(patch.concavity() * radius - 1, 0, FASTEST)
        if excess.max() < SETTLED:
            break
        nearby = excess
        for _ in range(max(1, round((np.median(radius) / side) ** 2))):
            nearby = mean @ nearby
        even = mean @ patch.points - patch.points
        even -= np.minimum(np.vecdot(even, patch.normals), 0)[:, None] * patch.normals
        step = (
            np.minimum(EVENING * nearby, 1)[:, None] * even
            + (side**2 / radius * (mean @ excess))[:, None] * patch.normals
        )
        patch = Surface(patch.points + free[:, None] * step, triangles)
    gaps = cells.length(Surface(surface.points[used], triangles).closest(patch.points)[1] - patch.points)
    if gaps.max() > SETTLED * radius.max():
        where = place(patch.points[gaps.argmax()].round() + 0)
        notes.append(f"Rounded folds so that the wall keeps its thickness, by up to {gaps.max():.2g} mm at {where}.")
    points = surface.points.copy()
    points[used] = patch.points
    return surface.moved(points, "calibre")
