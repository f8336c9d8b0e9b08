"""A user's own wall mesh: finding its lumen, its outer surface and its ends."""

from dataclasses import replace

import igl
import numpy as np
from scipy import sparse

from nnmat.errors import InputError
from nnmat.meshes import cells as topology
from nnmat.meshes.cells import length
from nnmat.meshes.io.source import SURFACES, Source
from nnmat.meshes.surface.triangles import Surface, creases, groups
from nnmat.meshes.wall.wall import Wall, face_axes

LUMEN, OUTER, END = range(3)
_OPPOSITE_FACE = np.array([1, 0, 4, 5, 2, 3])
# For each corner of each face of a hexahedron, its neighbour on the opposite face.
_ABOVE = np.array([[min(set(topology.CORNERS[8][a]) - set(face)) for a in face] for face in topology.CELL_FACES[8]])
_MIRRORED = {4: [0, 2, 1, 3], 8: [4, 5, 6, 7, 0, 1, 2, 3]}


def _sides(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Each boundary face's side. Creases part two large sheets; what touches both of them is an end."""
    pairs, angles = creases(points, faces)
    areas = length(topology.area_vectors(points, faces))
    for crease in (40, 30, 55, 20, 70):
        patch = groups(len(faces), pairs[angles < crease])
        shares = np.bincount(patch, areas, minlength=2) / areas.sum()
        sheets = np.argsort(-shares)[:2]
        volumes = [Surface.of(points, faces[patch == s]).volume if shares[s] > 0.2 else 0 for s in sheets]
        if shares[sheets].sum() > 0.7 and min(volumes) < 0 < max(volumes):
            break
    else:
        raise InputError(
            "no lumen, outer surface and ends were found; give a hollow wall with open ends, or a lumen's surface"
        )
    side = np.select([patch == sheets[np.argmin(volumes)], patch == sheets[np.argmax(volumes)]], [LUMEN, OUTER], END)
    island = groups(len(faces), pairs[(side[pairs] == END).all(1)])
    touches = np.zeros((len(faces), 3), dtype=bool)
    touches[island[pairs], side[pairs[:, ::-1]]] = True
    lone = (side == END) & ~touches[island, :2].all(1)
    return np.where(lone, touches[island, OUTER], side)


def stack_steps(cells: np.ndarray, lumen: np.ndarray, first: np.ndarray) -> list[tuple[np.ndarray, ...]]:
    """Walk from each lumen face through opposite faces. Each step gives its columns, its cells, and the nodes at
    which it enters and leaves them, with each of the latter above the one of the former."""
    faces = cells[:, topology.CELL_FACES[8]]
    twin = topology.twins(faces.reshape(-1, 4))
    entry = 6 * first + (np.sort(faces[first], -1) == np.sort(lumen, -1)[:, None]).all(-1).argmax(1)
    rows, steps = np.arange(len(lumen)), list[tuple[np.ndarray, ...]]()
    while len(rows):
        cell, side = np.divmod(entry, 6)
        steps.append((rows, cell, faces[cell, side], cells[cell[:, None], _ABOVE[side]]))
        beyond = twin[6 * cell + _OPPOSITE_FACE[side]]
        rows, entry = rows[beyond >= 0], beyond[beyond >= 0]
    return steps


def _tetrahedral_columns(
    points: np.ndarray, cells: np.ndarray, lumen: np.ndarray, first: np.ndarray, outer: Surface
) -> sparse.csr_array:
    """Sample lines from seven places on each lumen face to the outer surface."""
    places = np.vstack([np.full(3, 1 / 3), (1 + 6 * np.eye(3)) / 9, (4 - 3 * np.eye(3)) / 9])
    starts = (places @ points[lumen]).reshape(-1, 3)
    samples = starts[:, None] + (np.arange(12)[:, None] + 0.5) / 12 * (outer.closest(starts)[1] - starts)[:, None]
    tree = igl.AABB()
    tree.init(points, cells)
    found = igl.in_element(points, cells, samples.reshape(-1, 3), tree)
    rows = np.repeat(np.arange(len(lumen)), len(found) // len(lumen))
    found = np.where(found < 0, first[rows], found)
    return sparse.csr_array((np.ones(len(rows)), (rows, found)), shape=(len(lumen), len(cells)))


def _wall(points: np.ndarray, cells: np.ndarray, faces: np.ndarray, owners: np.ndarray, side: np.ndarray) -> Wall:
    """The wall whose boundary faces, of the cells `owners`, lie on these sides."""
    rim = np.unique(faces[side == END])
    end = groups(len(points), topology.half_edges(faces[side == END]))[rim]
    ends = [rim[end == label] for label in np.unique(end)]
    lumen = np.ascontiguousarray(faces[side == LUMEN, ::-1])
    first = owners[side == LUMEN]
    outer = faces[side == OUTER]
    axes = face_axes(points, lumen)
    if cells.shape[1] == 8:
        steps = stack_steps(cells, lumen, first)
        rows, visited, bottoms, tops = map(np.concatenate, zip(*steps))
        heights = length(topology.centres(points, tops) - topology.centres(points, bottoms))
        columns = sparse.csr_array((heights, (rows, visited)), shape=(len(lumen), len(cells)))
    if cells.shape[1] == 8 and len(steps) * len(lumen) == len(np.unique(visited)) == len(visited) == len(cells):
        # The cells stand in equal stacks, so nothing need be searched for.
        shares, order = heights.reshape(len(steps), -1) / columns.sum(1), np.argsort(visited)
        depth, foot, roots = (shares.cumsum(0) - shares / 2).ravel()[order], rows[order], points.copy()
        for _, _, bottom, top in steps:
            roots[top] = roots[bottom]
        rise = topology.centres(points, steps[-1][3]) - topology.centres(points, lumen)
        thickness = np.vecdot(rise, topology.unit(topology.area_vectors(points, lumen)))
    else:
        inside, outside = (Surface.of(points, sheet) for sheet in (lumen, outer))
        centres, feet = topology.centres(points, cells), topology.centres(points, lumen)
        triangle, nearest = inside.closest(centres)
        below, above = length(centres - nearest), length(centres - outside.closest(centres)[1])
        depth, foot, roots = below / (below + above), triangle % len(lumen), inside.closest(points)[1]
        thickness = length(feet - outside.closest(feet)[1])
        columns = columns if cells.shape[1] == 8 else _tetrahedral_columns(points, cells, lumen, first, outside)
    return Wall(
        points=points,
        cells=cells,
        lumen=lumen,
        lumen_cells=first,
        outer=outer,
        ends=ends,
        axes=axes[foot],
        depth=depth,
        foot=foot,
        thickness=thickness,
        columns=sparse.csr_array(columns / columns.sum(1)[:, None]),
        roots=roots,
    )


def upright(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The cells, each with a positive volume."""
    cells = np.where(topology.volumes(points, cells)[:, None] < 0, cells[:, _MIRRORED[cells.shape[1]]], cells)
    if inverted := (topology.quality(points, cells) <= 0).sum():
        raise InputError(f"{inverted} cell(s) are flat or inverted; repair the mesh")
    return cells


def solid_wall(source: Source, notes: list[str]) -> Wall:
    """The wall on the source's own cells. One that nnmat wrote keeps its marked surfaces."""
    points, cells = source.points, upright(source.points, source.cells)
    if groups(len(points), topology.half_edges(cells)).max() > 0:
        raise InputError("the mesh is in separate pieces; merge their coincident nodes, or keep one piece")
    faces, owners = topology.boundary_faces(cells)
    if set(source.point_data) >= SURFACES:
        marked = [source.point_data[name][faces].all(1) for name in ("lumen", "outer")]
        side = np.select(marked, [LUMEN, OUTER], END)
    else:
        side = _sides(points, faces)
    wall = _wall(points, cells, faces, owners, side)
    notes.append(f"Solved on the file's own cells, with {len(wall.ends)} ends.")
    fields = {name: values[cells].mean(1) for name, values in source.point_data.items() if values.ndim == 1}
    fields |= {name: values for name, values in source.cell_data.items() if values.ndim == 1}
    return replace(wall, fields={k: v for k, v in fields.items() if k not in SURFACES})
