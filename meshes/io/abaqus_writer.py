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
    yield f"*{keyword}, {keyword}={name}"
    yield from (", ".join(map(str, rows[i : i + 16] + 1)) for i in range(0, len(rows), 16))


def _sets(wall: Wall) -> dict[str, np.ndarray]:
    """By names that Abaqus takes: they begin with a letter, and differ in more than case."""
    sets = {"wall": wall.in_wall} | {f"region_{tag}": wall.cell_tags == tag for tag in np.unique(wall.cell_tags)}
    for name, members in wall.sets.items():
        name = re.sub(r"^(?![a-z])", "set_", re.sub(r"[^a-z0-9_-]", "_", name.lower()))[:70]
        while not np.array_equal(sets.setdefault(name, members), members) or name == "all_cells":
            name += "_"
    return {name: members for name, members in sets.items() if name != "all_cells"}


def model_lines(wall: Wall, element: str, *, oriented: bool = True) -> Iterator[str]:
    """Nodes, elements, sets, surfaces and the orientation wall_axes. C3D10 gives tetrahedra a node on each edge."""
    points, cells, (faces, owners, tags) = wall.points, wall.cells, wall.tagged_faces()
    side = sides(wall, faces, owners)
    if element.startswith("C3D10"):
        points, cells, faces = topology.quadratic(points, cells, faces)
    frame = f" SPACE={wall.frame}." if wall.frame else ""
    yield f"** A wall in mm, from nnmat.{frame} Its local axes are 1 circumferential, 2 axial and 3 radial."
    yield from ("*NODE, NSET=nodes", *numbered(points))
    yield from (f"*ELEMENT, TYPE={element}, ELSET=all_cells", *numbered(cells + 1))
    for name, members in _sets(wall).items():
        yield from _listing("ELSET", name, np.flatnonzero(members))
    if shares := [name for name in ("solid_share", "calcification") if name in wall.fields]:
        yield "*DISTRIBUTION TABLE, NAME=nnmat_share\nRATIO"
    for name in shares:
        yield f"*DISTRIBUTION, NAME={name}, LOCATION=ELEMENT, TABLE=nnmat_share\n, 0"
        yield from numbered(wall.fields[name][:, None])
    for name, tag in wall.face_tags.items():
        yield from _listing("NSET", name, np.unique(faces[tags == tag]))
        yield f"*SURFACE, NAME={name}, TYPE=ELEMENT"
        yield from (f"{cell + 1}, S{number}" for cell, number in zip(owners[tags == tag], side[tags == tag]))
    if oriented:
        yield "*DISTRIBUTION TABLE, NAME=nnmat_table\nCOORD3D, COORD3D"
        yield "*DISTRIBUTION, NAME=nnmat_axes, LOCATION=ELEMENT, TABLE=nnmat_table\n, 1, 0, 0, 0, 1, 0"
        yield from numbered(np.hstack([wall.axes[..., 0], wall.axes[..., 1]]))
        yield "*ORIENTATION, NAME=wall_axes, SYSTEM=RECTANGULAR\nnnmat_axes\n3, 0."
