"""VTK's own formats, and the surface formats that it reads well."""

import warnings
from pathlib import Path

import numpy as np
import pyvista

from nnmat.errors import InputError
from nnmat.meshes.io.source import Block, Content

# A word in the name of VTK's type of cell, at any order, and our kind. The first that matches counts.
_KINDS = {
    "TETRA": "tetrahedron",
    "HEXAHEDRON": "hexahedron",
    "VOXEL": "hexahedron",
    "WEDGE": "wedge",
    "PYRAMID": "pyramid",
    "TRIANGLE": "triangle",
    "EDGE": "line",
    "CURVE": "line",
    "QUAD": "quadrilateral",
    "LINE": "line",
    "VERTEX": "vertex",
}
_VOXEL = [0, 1, 3, 2, 4, 5, 7, 6]


def _refuse_truncated_stl(path: Path) -> None:
    """VTK would return the triangles that are there, without a word."""
    content = path.read_bytes()
    if len(content) < 84 + 50 * int.from_bytes(content[80:84], "little") and b"endsolid" not in content[-1000:].lower():
        raise InputError("the file is truncated, or is no STL; copy or export it again")


def _blocks(grid: pyvista.UnstructuredGrid) -> list[Block]:
    offsets = pyvista.convert_array(grid.GetCells().GetOffsetsArray())
    blocks, sizes = [], np.diff(offsets)
    for size, number in zip(*np.divmod(np.unique(256 * sizes + grid.celltypes), 256)):  # a type is one byte
        name, rows = pyvista.CellType(number).name, np.flatnonzero((grid.celltypes == number) & (sizes == size))
        kind = next((kind for word, kind in _KINDS.items() if word in name.replace("QUADRATIC", "")), None)
        if kind is None or name == "TRIANGLE_STRIP":
            raise InputError(f"its {name.lower()} cells cannot be used; convert them to tetrahedra or triangles")
        cells = grid.cell_connectivity[offsets[rows, None] + (_VOXEL if name == "VOXEL" else np.arange(size))]
        blocks.append(Block(kind, cells, {key: np.array(values)[rows] for key, values in grid.cell_data.items()}))
    return blocks


def read_vtk(path: Path) -> Content:
    """Every piece of a file, without the ghosts of a parallel run. Of a series in time, the first step."""
    if path.suffix.lower() == ".stl":
        _refuse_truncated_stl(path)
    with (
        warnings.catch_warnings(),
        pyvista.vtk_verbosity("off"),
        pyvista.VtkErrorCatcher(send_to_logging=False) as caught,
    ):
        warnings.simplefilter("ignore")  # the error below says it once
        data = pyvista.read(path)
    data = data.combine() if isinstance(data, pyvista.MultiBlock) else data
    # The legacy reader only warns of a file that ends early.
    if caught.error_events or (caught.events and path.suffix.lower() == ".vtk") or not data.n_cells:
        raise InputError("no cells can be read from it; it or a piece may be truncated, so copy or export it again")
    if isinstance(data, pyvista.ImageData):
        raise InputError("it is an image, not a mesh; save a segmentation as NRRD or NIfTI")
    if isinstance(data, pyvista.PolyData) and not data.is_all_triangles:
        data = data.triangulate(pass_verts=False, pass_lines=False)
    grid = data.cast_to_unstructured_grid()
    if "vtkGhostType" in grid.cell_data:
        grid = grid.extract_cells(grid.cell_data["vtkGhostType"] & 1 == 0)
    return Content(np.array(grid.points), _blocks(grid), {name: np.array(v) for name, v in grid.point_data.items()})


def read_ply(path: Path) -> Content:
    """By meshio, because VTK's reader crashes on a truncated file."""
    import meshio

    mesh = meshio.ply.read(path)
    fans = [block.data[:, [0, i, i + 1]] for block in mesh.cells for i in range(1, block.data.shape[1] - 1)]
    return Content(mesh.points, [Block("triangle", cells, {}) for cells in fans], mesh.point_data)
