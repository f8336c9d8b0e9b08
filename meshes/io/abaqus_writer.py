"""A wall in Abaqus's input format, which CalculiX reads too."""

import re
from collections.abc import Iterator

import numpy as np

from nnmat.meshes import cells as topology
from nnmat.meshes.wall.wall import Wall


def numbered(table: np.ndarray, first: int = 1) -> Iterator[str]:
    """Data lines. No number has over 20 letters, which is all that CalculiX reads."""
    return (", ".join([str(i), *(f"{x:.13g}" for x in row)]) for i, row in enumerate(table.tolist(), first))


def sides(wall: Wall, faces: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """The number of each face in its cell, from 1. Our order of faces is Abaqus's."""
    own = np.sort(wall.cells[owners][:, topology.CELL_FACES[wall.cells.shape[1]]], axis=2)
    return (own == np.sort(faces, axis=1)[:, None]).all(2).argmax(1) + 1


def _listing(keyword: str, name: str, rows: np.ndarray) -> Iterator[str]:
    yield f"*{keyword}, {keyword}={re.sub(r'[^A-Za-z0-9_-]', '_', name)[:80]}"
    yield from (", ".join(map(str, rows[i : i + 16] + 1)) for i in range(0, len(rows), 16))


def model_lines(wall: Wall, element: str, *, oriented: bool = True) -> Iterator[str]:
    """Nodes, elements, sets, surfaces and the orientation wall_axes. C3D10 gives tetrahedra a node on each edge."""
    points, cells, (faces, owners, tags) = wall.points, wall.cells, wall.tagged_faces()
    side = sides(wall, faces, owners)
    if element.startswith("C3D10"):
        points, cells, faces = topology.quadratic(points, cells, faces)
    yield "** A wall in mm, from nnmat. Its local axes are 1 circumferential, 2 axial and 3 radial."
    yield from ("*NODE, NSET=nodes", *numbered(points))
    yield from (f"*ELEMENT, TYPE={element}, ELSET=wall", *numbered(cells + 1))
    for tag in np.unique(wall.cell_tags):
        yield from _listing("ELSET", f"region_{tag}", np.flatnonzero(wall.cell_tags == tag))
    for name, members in wall.sets.items():
        yield from _listing("ELSET", name, np.flatnonzero(members))
    for name, tag in wall.face_tags.items():
        yield from _listing("NSET", name, np.unique(faces[tags == tag]))
        yield f"*SURFACE, NAME={name}, TYPE=ELEMENT"
        yield from (f"{cell + 1}, S{number}" for cell, number in zip(owners[tags == tag], side[tags == tag]))
    if oriented:
        yield "*DISTRIBUTION TABLE, NAME=nnmat_table\nCOORD3D, COORD3D"
        yield "*DISTRIBUTION, NAME=nnmat_axes, LOCATION=ELEMENT, TABLE=nnmat_table\n, 1, 0, 0, 0, 1, 0"
        yield from numbered(np.hstack([wall.axes[..., 0], wall.axes[..., 1]]))
        yield "*ORIENTATION, NAME=wall_axes, SYSTEM=RECTANGULAR\nnnmat_axes\n3, 0."
