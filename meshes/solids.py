"""A user's own wall mesh: finding its lumen, its outer surface and its ends."""

from dataclasses import replace

import numpy as np

from nnmat.errors import InputError
from nnmat.material import orthonormal_axes
from nnmat.meshes import cells as topology
from nnmat.meshes.sources import Source
from nnmat.meshes.surface import Surface, creases, groups
from nnmat.meshes.wall import Wall, build_wall

LUMEN, OUTER, END = range(3)
_MIRRORED = {4: [0, 2, 1, 3], 8: [4, 5, 6, 7, 0, 1, 2, 3]}


def _sides(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Each boundary face's side. Creases part two large sheets; what touches both of them is an end."""
    pairs, angles = creases(points, faces)
    areas = topology.length(topology.area_vectors(points, faces))
    for crease in (40, 30, 55, 20, 70):
        patch = groups(len(faces), pairs[angles < crease])
        shares = np.bincount(patch, areas, minlength=2) / areas.sum()
        sheets = np.argsort(-shares)[:2]
        volumes = [
            Surface(*topology.compact(points, topology.triangulated(faces[patch == s]))).volume
            if shares[s] > 0.2
            else 0
            for s in sheets
        ]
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


def solid_wall(source: Source, notes: list[str]) -> Wall:
    """The wall on the source's own cells. One that nnmat wrote keeps its marked surfaces and its axes."""
    points, cells = source.points, source.cells
    cells = np.where(topology.volumes(points, cells)[:, None] < 0, cells[:, _MIRRORED[cells.shape[1]]], cells)
    if inverted := (topology.quality(points, cells) <= 0).sum():
        raise InputError(f"{inverted} cell(s) are flat or inverted; repair the mesh")
    if groups(len(points), topology.half_edges(cells)).max() > 0:
        raise InputError("the mesh is in separate pieces; merge their coincident nodes, or keep one piece")
    faces, owners = topology.boundary_faces(cells)
    if {"lumen", "outer", "end"} <= set(source.point_data):
        marked = [source.point_data[name][faces].all(1) for name in ("lumen", "outer")]
        side = np.select(marked, [LUMEN, OUTER], END)
    else:
        side = _sides(points, faces)
    rim = np.unique(faces[side == END])
    end = groups(len(points), topology.half_edges(faces[side == END]))[rim]
    ends = [rim[end == label] for label in np.unique(end)]
    notes.append(f"Solved on the file's own cells, with {len(ends)} ends.")
    lumen = np.ascontiguousarray(faces[side == LUMEN, ::-1])
    wall = build_wall(points, cells, lumen, owners[side == LUMEN], faces[side == OUTER], ends)
    if {"circumferential", "axial"} <= set(source.cell_data):
        notes.append("Took the wall's axes from the file.")
        wall = replace(wall, axes=orthonormal_axes(source.cell_data["circumferential"], source.cell_data["axial"]))
    fields = {name: values[cells].mean(1) for name, values in source.point_data.items() if values.ndim == 1}
    fields |= {name: values for name, values in source.cell_data.items() if values.ndim == 1}
    return replace(wall, fields={k: v for k, v in fields.items() if k not in ("lumen", "outer", "end")})
