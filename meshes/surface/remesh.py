"""Isotropic remeshing by splitting, collapsing and flipping edges.

Each pass changes, all at once, a set of edges that do not touch each other, so it needs no loop over edges.
"""

import igl
import numpy as np

from nnmat.meshes import cells
from nnmat.meshes.cells import across, centres, length, unit
from nnmat.meshes.surface.triangles import Surface


def split(surface: Surface, chosen: np.ndarray, share: np.ndarray | float = 0.5) -> Surface:
    """Put a new vertex on the chosen edges (indices into `surface.edges`), that share of the way along each."""
    ends = surface.points[surface.edges[chosen]]
    points = np.vstack([surface.points, ends[:, 0] + np.reshape(share, (-1, 1)) * (ends[:, 1] - ends[:, 0])])
    inserted = np.full(len(surface.twins) + 1, -1)
    halves = surface.edge_ids[chosen]
    inserted[halves] = inserted[surface.twins[halves]] = len(surface.points) + np.arange(len(chosen))
    triangles = surface.triangles
    middle = inserted[:-1].reshape(-1, 3)
    done = []
    while len(triangles):
        whole = across(np.logical_and, middle < 0)
        done.append(triangles[whole])
        triangles, middle = triangles[~whole], middle[~whole]
        sides = length(points[np.roll(triangles, -1, axis=1)] - points[triangles])
        turn = (np.where(middle < 0, -1, sides).argmax(1)[:, None] + np.arange(3)) % 3
        (a, b, c), (ab, bc, ca) = (np.take_along_axis(x, turn, 1).T for x in (triangles, middle))
        none = np.full(len(a), -1)
        triangles = np.vstack([np.column_stack([a, ab, c]), np.column_stack([ab, b, c])])
        middle = np.vstack([np.column_stack([none, none, ca]), np.column_stack([none, bc, none])])
    return Surface(points, np.vstack(done))


def cut(surface: Surface, level: np.ndarray) -> tuple[Surface, np.ndarray]:
    """Add edges along the line where vertex values are zero. Also return which triangles are on its positive side."""
    a, b = level[surface.edges].T
    crossing = np.flatnonzero((a > 0) != (b > 0))
    divided = split(surface, crossing, np.clip(a[crossing] / (a - b)[crossing], 0.01, 0.99))
    return divided, np.append(level > 0, np.zeros(len(crossing), bool))[divided.triangles].any(1)


def _apart(members: np.ndarray, count: int, surface: Surface | None = None) -> np.ndarray:
    """Indices of rows of vertices, earlier rows first, that share no vertex and, given a surface, no edge."""
    chosen, left = [], np.arange(len(members))

    def least(rows: np.ndarray) -> np.ndarray:
        best = np.full(count, len(members))
        np.minimum.at(best, members[rows].ravel(), np.repeat(rows, members.shape[1]))
        if surface is not None:
            np.minimum.at(best, surface.triangles.ravel(), np.repeat(across(np.minimum, best[surface.triangles]), 3))
        return across(np.minimum, best[members[left]])

    for _ in range(3):
        chosen.append(left[least(left) == left])
        left = left[least(chosen[-1]) == len(members)]
    return np.concatenate(chosen)


def _scrambled(places: np.ndarray, shape: Surface, salt: int) -> np.ndarray:
    """Numbers from 0 to 1 that look random, but depend on neither the numbering nor the pose of the shape."""
    return (1 + np.sin(length(places - shape.centre) / shape.radius * (90 + 7 * (salt % 11)) + salt)) / 2


def _collapse(surface: Surface, size: np.ndarray, shape: Surface, salt: int) -> tuple[Surface, np.ndarray]:
    """Merge the ends of short edges, where that keeps the surface a manifold and folds nothing."""
    points, count = surface.points, len(surface.points)
    on_border = np.isin(np.arange(count), surface.border)
    inner = surface.twins[surface.edge_ids] >= 0
    ratio = surface.lengths / centres(size, surface.edges)
    short = np.flatnonzero((ratio < 0.75) & ~(inner & across(np.logical_and, on_border[surface.edges])))
    short = short[np.argsort(ratio[short] * (1 + _scrambled(centres(points, surface.edges[short]), shape, salt)))]
    short = short[_apart(surface.edges[short], count, surface)]
    a, b = surface.edges[short].T
    allowed = np.diff(surface.graph[a].multiply(surface.graph[b]).indptr) == 1 + inner[short]
    a, b = a[allowed], b[allowed]

    share = 0.5 + 0.5 * (on_border[b].astype(int) - on_border[a])
    moved = points.copy()
    target = np.arange(count)
    owner = np.full(count, -1)
    moved[a] = points[a] + share[:, None] * (points[b] - points[a])
    target[b], owner[a], owner[b] = a, np.arange(len(a)), np.arange(len(a))
    before = surface.triangles[across(np.add, (owner >= 0).astype(np.int8)[surface.triangles]) == 1]
    after = target[before]
    outward = unit(centres(surface.normals, before))
    facing, was = (np.vecdot(unit(cells.area_vectors(*mesh)), outward) for mesh in ((moved, after), (points, before)))
    longest, longest_before = (
        across(np.maximum, length(x - np.roll(x, 1, axis=1))) for x in (moved[after], points[before])
    )
    bad = (facing < np.minimum(was, 0.6)) | (longest > np.maximum(1.5 * centres(size, after), longest_before))
    undo = owner[before[bad]].max(1)
    moved[a[undo]], target[b[undo]] = points[a[undo]], b[undo]
    triangles = target[surface.triangles]
    triangles = triangles[across(np.logical_and, triangles != np.roll(triangles, 1, axis=1))]
    merged = cells.mean_at(target[:, None], size[:, None], count)
    kept, triangles = cells.compact(np.hstack([moved, merged]), triangles)
    return Surface(np.ascontiguousarray(kept[:, :3]), triangles), kept[:, 3]


def _flip(surface: Surface, shape: Surface, salt: int, *, by_valence: bool) -> Surface:
    """Flip edges toward six neighbours a vertex, or toward the Delaunay triangulation."""
    points, count = surface.points, len(surface.points)
    first = surface.edge_ids[surface.twins[surface.edge_ids] >= 0]
    second = surface.twins[first]
    opposite = np.roll(surface.triangles, 1, axis=1).ravel()
    quads = np.column_stack([surface.half_edges[first], opposite[first], opposite[second]])
    if by_valence:
        excess = np.diff(surface.graph.indptr) - 6 + 2 * np.isin(np.arange(count), surface.border)
        wanted = excess[quads] @ np.array([1, 1, -1, -1]) > 2
    else:
        A, B, C, D = (points[corner] for corner in quads.T)
        wanted = (unit(A - C) * unit(B - C)).sum(1) + (unit(A - D) * unit(B - D)).sum(1) < -0.05
    rows = np.flatnonzero(wanted)
    if not len(rows):
        return surface
    new = quads[rows][:, [[0, 3, 2], [3, 1, 2]]]
    facing = np.einsum("fti,fi->ft", unit(cells.area_vectors(points, new)), unit(surface.normals[quads[rows]].sum(1)))
    rows = rows[(facing.min(1) > 0.7) & (surface.graph[quads[rows, 2], quads[rows, 3]] == 0)]
    rows = rows[np.argsort(_scrambled(points[quads[rows, :2]].mean(1), shape, salt))]
    rows = rows[_apart(quads[rows], count)]
    triangles = surface.triangles.copy()
    triangles[first[rows] // 3], triangles[second[rows] // 3] = (quads[rows][:, [0, 3, 2]], quads[rows][:, [3, 1, 2]])
    return Surface(points, triangles)


def projected(points: np.ndarray, border: np.ndarray, shape: Surface) -> np.ndarray:
    """The nearest points of a shape; for the vertices `border`, of its boundary."""
    result = shape.closest(points)[1]
    if len(border):
        result[border] = igl.point_mesh_squared_distance(points[border], shape.points, shape.border)[2]
    return result


def _relax(surface: Surface, size: np.ndarray, shape: Surface) -> Surface:
    """Move vertices along the shape toward the middle of their neighbours."""
    points = surface.points
    triangles = surface.triangles
    border = surface.border
    weight = (surface.areas / centres(size, triangles) ** 3 + 1e-300)[:, None]
    sums = cells.sum_at(triangles, np.hstack([weight * centres(points, triangles), weight]), len(points))
    shift = sums[:, :3] / sums[:, 3:] - points
    shift -= (shift * surface.normals).sum(1, keepdims=True) * surface.normals
    shift[border[:, 0]] = (cells.mean_at(border, points[border].mean(1), len(points)) - points)[border[:, 0]]
    return surface.moved(projected(points + shift, border[:, 0], shape))


def remesh(shape: Surface, sizes: np.ndarray, rounds: int) -> Surface:
    """Near-equilateral triangles on a shape, with edges as long as `sizes` says at the shape's vertices."""
    surface, size, uniform = shape, sizes, np.ptp(sizes) == 0
    for turn in range(rounds):
        for _ in range(12):
            long = np.flatnonzero(surface.lengths > 1.42 * centres(size, surface.edges))
            if not len(long):
                break
            size = np.append(size, size[surface.edges[long]].mean(1))
            surface = _flip(split(surface, long), shape, turn, by_valence=False)
        for salt in range(80):
            count = len(size)
            surface, size = _collapse(surface, size, shape, 100 * turn + salt)
            if len(size) > 0.98 * count and (salt > 1 or len(size) == count):
                break
        for salt in range(2):
            surface = _flip(surface, shape, salt, by_valence=0 < turn < rounds - 1)
            surface = _relax(surface, size, shape)
        size = size if uniform else shape.interpolate(sizes, surface.points)
    return surface


def quadrangulate(surface: Surface, shape: Surface) -> tuple[np.ndarray, np.ndarray]:
    """Three quadrilaterals for each triangle, which straddle the shape."""
    points, six = cells.quadratic(surface.points, surface.triangles)
    seven = np.column_stack([six, len(points) + np.arange(len(six))])
    quads = seven[:, [[0, 3, 6, 5], [1, 4, 6, 3], [2, 5, 6, 4]]].reshape(-1, 4)
    edges = cells.half_edges(quads)
    points = np.vstack([points, surface.points[surface.triangles].mean(1)])
    placed = projected(points, edges[cells.twins(edges) < 0, 0], shape)
    # Where the shape is too rough for these cells, projection spoils them: go back toward the flat triangle.
    for _ in range(8):
        corners = placed[quads]
        turns = np.cross(unit(np.roll(corners, -1, axis=1) - corners), unit(np.roll(corners, 1, axis=1) - corners))
        bad = quads[(turns * unit(cells.area_vectors(points, quads))[:, None]).sum(2).min(1) < 0.25]
        placed[bad] = (placed[bad] + points[bad]) / 2
    # A chord cuts inside its arc. Lifted by half the gap, it strays least, and keeps most of the lumen's width.
    middles = centres(placed, quads)
    gaps = cells.mean_at(quads, shape.closest(middles)[1] - middles, len(placed))
    return placed + gaps / 2, quads
