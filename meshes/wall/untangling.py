"""The least movement of a wall's nodes that leaves none of its hexahedra inverted."""

import numpy as np
from scipy import sparse

from nnmat.meshes import cells
from nnmat.meshes.surface.triangles import solver

LEAST_QUALITY, AIM = 0.1, 0.15  # scaled Jacobians: what a corner needs, and what one that moves is taken to
SHORTEST = 0.5  # of the lumen's edge below it: a shorter outer edge counts as that long, so collapsing it gains nothing
# How readily a node gives way, where sliding along the outer surface is 1: by thinning the wall, and on the lumen.
THINNING, LUMEN = 0.1, 0.03
DAMPING = 0.1  # of the diagonal, as neighbouring corners ask for nearly the same
STEPS = 100


def untangled(nodes: np.ndarray, quads: np.ndarray, normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lumen's nodes and then the outer ones (2 n, 3), and the places where a cell stays inverted.

    Each step of Gauss and Newton's method is the shortest that brings the poor corners to `AIM`.
    """
    count, nodes = len(normals), nodes.copy()
    hexahedra = np.hstack([quads, quads + count])
    corners = hexahedra[:, cells.CORNERS[8]].reshape(-1, 4)
    watched = np.flatnonzero(np.repeat(cells.quality(nodes, hexahedra) < LEAST_QUALITY, 8))
    if not len(watched):
        return nodes, nodes[:0]
    below = corners % count
    shortest = SHORTEST * cells.length(nodes[below[:, 1:]] - nodes[below[:, :1]])
    shortest[:, 2] = np.vecdot(nodes[count:] - nodes[:count], normals)[below[:, 0]]
    outer = np.eye(3) - (1 - THINNING) * normals[:, :, None] * normals[:, None]
    blocks = np.vstack([np.broadcast_to(LUMEN * np.eye(3), outer.shape), outer])
    give = sparse.bsr_array((blocks, np.arange(2 * count), np.arange(2 * count + 1))).tocsr()
    for _ in range(STEPS):
        sides = nodes[corners[watched, 1:]] - nodes[corners[watched, :1]]
        lengths = np.maximum(cells.length(sides), shortest[watched])
        slopes = np.cross(sides[:, [1, 2, 0]], sides[:, [2, 0, 1]]) / lengths.prod(1)[:, None, None]
        quality = np.vecdot(sides[:, 0], slopes[:, 0])
        if quality.min() >= LEAST_QUALITY:
            break
        slopes -= ((lengths > shortest[watched]) * np.maximum(quality, 0)[:, None] / lengths**2)[..., None] * sides
        # A shorter column would make an inverted corner less so, but never turn it.
        slopes[:, 2] -= (np.minimum(quality, 0) / np.vecdot(sides[:, 2], sides[:, 2]))[:, None] * sides[:, 2]
        poor = quality < AIM
        rows = np.hstack([-slopes[poor].sum(1, keepdims=True), slopes[poor]])
        columns = 3 * corners[watched[poor], :, None] + np.arange(3)
        J = sparse.csr_array((rows.ravel(), columns.ravel(), 12 * np.arange(len(rows) + 1)), (len(rows), nodes.size))
        A = J @ give @ J.T
        pulls = solver(A + sparse.diags_array(DAMPING * A.diagonal() + 1e-9))(AIM - quality[poor])
        nodes += (step := (give @ (J.T @ pulls)).reshape(-1, 3))
        watched = np.flatnonzero(cells.across(np.logical_or, step.any(1)[corners]))
    return nodes, nodes[quads[~(cells.quality(nodes, hexahedra) >= LEAST_QUALITY), 0]]
