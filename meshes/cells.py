"""Geometry and topology of linear cells and faces, in VTK's node order."""

from functools import reduce

import numpy as np

# Each cell's faces, with normals that point out of it.
CELL_FACES = {
    4: np.array([(0, 2, 1), (0, 1, 3), (1, 2, 3), (0, 3, 2)]),
    8: np.array([(0, 3, 2, 1), (4, 5, 6, 7), (0, 1, 5, 4), (1, 2, 6, 5), (2, 3, 7, 6), (3, 0, 4, 7)]),
}
# Each corner with its three neighbours, in right-handed order.
CORNERS = {
    4: np.array([(0, 1, 2, 3), (1, 2, 0, 3), (2, 0, 1, 3), (3, 0, 2, 1)]),
    8: np.array(
        [(0, 1, 3, 4), (1, 2, 0, 5), (2, 3, 1, 6), (3, 0, 2, 7), (4, 7, 5, 0), (5, 4, 6, 1), (6, 5, 7, 2), (7, 6, 4, 3)]
    ),
}
# The edges whose midpoints are the further nodes of a quadratic triangle and tetrahedron.
_MIDPOINTS = {3: [(0, 1), (1, 2), (2, 0)], 4: [(0, 1), (1, 2), (2, 0), (0, 3), (1, 3), (2, 3)]}


def across(function: np.ufunc, rows: np.ndarray) -> np.ndarray:
    """Reduce each of many short rows. Column by column is ten times faster than NumPy's own way along the rows."""
    return reduce(function, np.moveaxis(rows, 1, 0))


def centres(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The mean of the points (n, ...) that each row (..., corners) names."""
    return sum(points.take(column, axis=0) for column in np.moveaxis(rows, -1, 0)) / rows.shape[-1]


def length(vectors: np.ndarray) -> np.ndarray:
    """The length along the last axis."""
    return np.sqrt(np.einsum("...i,...i", vectors, vectors))


def unit(vectors: np.ndarray) -> np.ndarray:
    """Unit vectors along the last axis; zero stays zero."""
    return vectors / np.maximum(length(vectors), 1e-300)[..., None]


def perpendicular(vectors: np.ndarray) -> np.ndarray:
    """Some unit vector at right angles to each, along the last axis."""
    return unit(np.cross(vectors, np.eye(3)[np.abs(vectors).argmin(-1)]))


def along(points: np.ndarray) -> np.ndarray:
    """The distance of each point of a line from its first."""
    return np.append(0, np.cumsum(length(np.diff(points, axis=0))))


def resampled(points: np.ndarray, count: int) -> np.ndarray:
    """Evenly spaced points on a line, from its first to its last."""
    distance = along(points)
    return np.column_stack([np.interp(np.linspace(0, distance[-1], count), distance, column) for column in points.T])


def area_vectors(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Area times normal of triangles or quadrilaterals (..., 3)."""
    a, b, c, d = (points.take(faces[..., i], axis=0) for i in (0, 1, 2, -1))
    return np.cross(c - a, d - b) / 2


def sum_at(indices: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` nodes, the sum of values (n, k) of the rows of indices (n, m) that name it."""
    columns = [np.bincount(indices.ravel(), np.repeat(v, indices.shape[1]), count) for v in values.T]
    return np.stack(columns, axis=1)


def mean_at(indices: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Like `sum_at`, but the mean."""
    return sum_at(indices, values, count) / np.maximum(np.bincount(indices.ravel(), minlength=count), 1)[:, None]


def triangulated(faces: np.ndarray) -> np.ndarray:
    """Triangles; triangle i belongs to face i modulo the number of faces."""
    return faces if faces.shape[1] == 3 else np.concatenate([faces[:, :3], faces[:, [0, 2, 3]]])


def half_edges(faces: np.ndarray) -> np.ndarray:
    """The directed edges (faces * corners, 2), face by face."""
    return np.stack([faces, np.roll(faces, -1, axis=1)], axis=-1).reshape(-1, 2)


def twins(rows: np.ndarray) -> np.ndarray:
    """For each row of node numbers, another row with the same nodes, or -1."""
    if rows.shape[1] == 2:
        keys = (across(np.minimum, rows).astype(np.int64) << 32 | across(np.maximum, rows))[None]
    else:
        nodes = np.sort(rows, axis=1).astype(np.int64).T
        keys = np.array([nodes[0] << 32 | nodes[1], nodes[2] << 32 | nodes[-1]])
    order = np.argsort(keys[0]) if len(keys) == 1 else np.lexsort(keys)
    same = np.flatnonzero(~np.diff(keys[:, order]).any(0))
    twin = np.full(len(rows), -1)
    twin[order[same]], twin[order[same + 1]] = order[same + 1], order[same]
    return twin


def boundary_faces(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The faces that belong to one cell only, facing out, and those cells."""
    table = CELL_FACES[cells.shape[1]]
    faces = cells[:, table].reshape(-1, table.shape[1])
    alone = np.flatnonzero(twins(faces) < 0)
    return faces[alone], alone // len(table)


def quality(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Each cell's least scaled Jacobian: 1 for a box, and not positive if the cell is inverted."""
    corner, *others = (points.take(cells[:, column], axis=0) for column in CORNERS[cells.shape[1]].T)
    a, b, c = (unit(other - corner) for other in others)
    return np.einsum("...i,...i", a, np.cross(b, c)).min(1)


def volumes(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Each cell's signed volume."""
    faces = cells[:, CELL_FACES[cells.shape[1]]]
    arms = centres(points, faces) - points[cells[:, :1]]
    return np.einsum("cfi,cfi->c", arms, area_vectors(points, faces)) / 3


def quadratic(points: np.ndarray, *simplices: np.ndarray) -> list[np.ndarray]:
    """The points with the midpoints of all edges appended, then each array of simplices with its midpoints."""
    edges = [np.sort(rows[:, _MIDPOINTS[rows.shape[1]]].astype(np.int64), axis=-1) for rows in simplices]
    keys = [pairs[..., 0] << 32 | pairs[..., 1] for pairs in edges]
    known = np.unique(keys[0])
    middle = (points[known >> 32] + points[known & 0xFFFFFFFF]) / 2
    extended = [np.hstack([rows, len(points) + np.searchsorted(known, key)]) for rows, key in zip(simplices, keys)]
    return [np.vstack([points, middle]), *extended]


def at_corners(cells: np.ndarray, forces: np.ndarray, count: int) -> np.ndarray:
    """Nodal forces on the first `count` nodes. Quadratic tetrahedra hand those of midpoints to their edges' ends."""
    if cells.shape[1] != 10:
        return forces
    middles, first = np.unique(cells[:, 4:], return_index=True)
    return forces[:count] + sum_at(cells[:, _MIDPOINTS[4]].reshape(-1, 2)[first], forces[middles] / 2, count)


def compact(points: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Drop the points that no row names."""
    used = np.zeros(len(points), dtype=bool)
    used[rows] = True
    return points[used], (np.cumsum(used) - 1)[rows]
