"""A wall that came meshed, with each cell cut in eight."""

from dataclasses import replace

import numpy as np

from nnmat.meshes import cells as topology
from nnmat.meshes.io.source import Source
from nnmat.meshes.io.writers import cell_fields, node_marks
from nnmat.meshes.options import mesh_settings
from nnmat.meshes.wall.mesher import wall_of
from nnmat.meshes.wall.wall import Wall

_BOX = np.array([(x, y, z) for z in (0, 1) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))])
# Each node of each child, as the set of the parent's corners whose centre it is (children, nodes, corners).
_CHILDREN = {
    8: (np.abs((_BOX[:, None] + _BOX)[:, :, None] / 2 - _BOX) < 1).all(-1),
    4: np.array(
        [
            [[str(corner) in node for corner in range(4)] for node in child.split()]
            for child in ("0 01 02 03", "01 1 12 13", "02 12 2 23", "03 13 23 3")
            + ("02 13 01 12", "02 13 12 23", "02 13 23 03", "02 13 03 01")
        ]
    ),
}


def subdivided(wall: Wall) -> Wall:
    """The same shape, fields and axes on cells of half the size."""
    corners = wall.cells.shape[1]
    sets = np.sort(np.where(_CHILDREN[corners], wall.cells[:, None, None], -1), axis=-1).reshape(-1, corners)
    sets, cells = np.unique(sets, axis=0, return_inverse=True)
    members = np.where(sets < 0, sets[:, -1:], sets)
    points = np.average(wall.points[members], 1, np.repeat(sets[..., None] >= 0, 3, axis=2))
    marks = {name: topology.across(np.minimum, values[members]) for name, values in node_marks(wall).items()}
    fields = {name: np.repeat(values, 8, axis=0) for name, values in cell_fields(wall).items()}
    source = Source(points, cells.reshape(-1, corners), marks, fields)
    finer = wall_of(source, mesh_settings({"unit": "mm"}), wall.source, [])
    note = "Cut each cell in eight, as the given ones were too large for the stress to be in equilibrium."
    kept = {name: finer.fields[name] for name in wall.fields}
    return replace(
        finer,
        fields=kept,
        files=wall.files,
        inlet=wall.inlet,
        frame=wall.frame,
        grid=wall.grid,
        notes=[*wall.notes, note],
    )
