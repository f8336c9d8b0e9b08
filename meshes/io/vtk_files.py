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
    content = np.memmap(path, mode="r")
    ends = b"endsolid" in content[-1000:].tobytes().lower()
    if len(content) < 84 + 50 * int.from_bytes(content[80:84].tobytes(), "little") and not ends:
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
    frame = next((str(word) for word in data.field_data.get("SPACE", []) if word in ("LPS", "RAS")), None)
    data = data.combine() if isinstance(data, pyvista.MultiBlock) else data
    # The legacy reader only warns of a file that ends early.
    if caught.error_events or (caught.events and path.suffix.lower() == ".vtk") or not data.n_cells:
        raise InputError("no cells can be read from it; it or a piece may be truncated, so copy or export it again")
    if isinstance(data, pyvista.ImageData):
        raise InputError("it is an image, not a mesh; save a segmentation as NRRD or NIfTI")
    if isinstance(data, pyvista.PolyData) and not data.is_all_triangles:
        data = data.triangulate(pass_verts=False, pass_lines=False)
    if isinstance(data, pyvista.PolyData) and data.n_cells and "vtkGhostType" not in data.cell_data:
        block = Block("triangle", np.array(data.regular_faces), {k: np.array(v) for k, v in data.cell_data.items()})
        return Content(np.array(data.points), [block], {k: np.array(v) for k, v in data.point_data.items()}, frame)
    grid = data.cast_to_unstructured_grid()
    if "vtkGhostType" in grid.cell_data:
        grid = grid.extract_cells(grid.cell_data["vtkGhostType"] & 1 == 0)
    return Content(
        np.array(grid.points), _blocks(grid), {name: np.array(v) for name, v in grid.point_data.items()}, frame
    )


def read_ply(path: Path) -> Content:
    """By trimesh, which takes any properties. VTK's reader crashes on a truncated file."""
    from trimesh.exchange.ply import load_ply
    from trimesh.geometry import triangulate_quads

    with path.open("rb") as file:
        mesh = load_ply(file, fix_texture=False, skip_materials=True)
    raw, faces = mesh["metadata"]["_ply_raw"], triangulate_quads(mesh.get("faces", []))
    if len(faces) < raw.get("face", {"length": 0})["length"]:
        raise InputError("the file is truncated; copy or export it again")
    own = [name for name in raw["vertex"]["properties"] if name not in ("x", "y", "z")]
    fields = {name: np.ravel(raw["vertex"]["data"][name]) for name in own}
    return Content(mesh["vertices"], [Block("triangle", faces.reshape(-1, 3), {})], fields)
