"""Geometry files as arrays: a surface of triangles, or a solid of tetrahedra or hexahedra."""

import contextlib
import io
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from nnmat.errors import InputError, reading
from nnmat.meshes import cells as topology

SURFACES = (".stl", ".vtp", ".ply", ".obj")
MASKS = (".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd")
SOLIDS = {".vtu": "vtu", ".msh": "gmsh", ".xdmf": "xdmf", ".inp": "abaqus"}
MAX_BYTES = 2e9
MAX_CELLS = 5_000_000
_CORNERS = {"tetra": 4, "tetra10": 4, "hexahedron": 8, "hexahedron20": 8, "hexahedron27": 8}


@dataclass(frozen=True, eq=False)
class Source:
    """A file's points, its cells of 3, 4 or 8 nodes, and its fields. `voxel` is a segmentation's resolution."""

    points: np.ndarray
    cells: np.ndarray
    point_data: dict[str, np.ndarray] = field(default_factory=dict)
    cell_data: dict[str, np.ndarray] = field(default_factory=dict)
    voxel: float = 0.0


@dataclass(frozen=True)
class Selection:
    """What to take from a file: a segmentation's label, the file's unit in mm, and whether only its largest piece."""

    label: int | None = None
    scale: float = 1.0
    largest_piece: bool = False


def _numeric(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    arrays = {name: np.array(values) for name, values in arrays.items() if not name.startswith("vtk")}
    return {k: v[:, 0] if v.shape[1:] == (1,) else v for k, v in arrays.items() if v.dtype.kind in "biuf"}


def _refuse_truncated_stl(path: Path) -> None:
    """VTK would return the triangles that are there, without a word."""
    content = path.read_bytes()
    if len(content) < 84 + 50 * int.from_bytes(content[80:84], "little") and b"endsolid" not in content[-1000:].lower():
        raise InputError("the file is truncated, or is no STL; copy or export it again")


def _ply(path: Path) -> Source:
    """By meshio, because VTK's reader crashes on a truncated file."""
    import meshio

    mesh = meshio.ply.read(path)
    fans = [block.data[:, [0, i, i + 1]] for block in mesh.cells for i in range(1, block.data.shape[1] - 1)]
    return Source(np.array(mesh.points, float), np.vstack(fans).astype(np.int64), _numeric(mesh.point_data))


def _surface(path: Path) -> Source:
    import pyvista

    if path.suffix.lower() == ".ply":
        return _ply(path)
    if path.suffix.lower() == ".stl":
        _refuse_truncated_stl(path)
    with (
        warnings.catch_warnings(),
        pyvista.vtk_verbosity("off"),
        pyvista.VtkErrorCatcher(send_to_logging=False) as caught,
    ):
        warnings.simplefilter("ignore")  # the error below says it once
        data = pyvista.read(path)
    if caught.error_events or not data.n_cells:
        raise InputError("no surface can be read from it; it may be truncated, so copy or export it again")
    data = data.extract_surface(algorithm=None).triangulate(pass_verts=False, pass_lines=False)
    triangles = data.regular_faces.astype(np.int64).reshape(-1, 3)
    return Source(
        np.array(data.points, float), triangles, _numeric(dict(data.point_data)), _numeric(dict(data.cell_data))
    )


def _solid(path: Path) -> Source:
    import meshio

    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        mesh = getattr(meshio, SOLIDS[path.suffix.lower()]).read(path)
    blocks = [i for i, block in enumerate(mesh.cells) if block.dim == 3]
    if not blocks and path.suffix.lower() == ".vtu":
        return _surface(path)
    kinds = {mesh.cells[i].type for i in blocks}
    if len(corners := {_CORNERS.get(kind, 0) for kind in kinds}) != 1 or not (count := corners.pop()):
        raise InputError(
            f"its volume cells are {', '.join(sorted(kinds)) or 'missing'}; use only tetrahedra or only hexahedra"
        )
    cells = np.vstack([mesh.cells[i].data[:, :count] for i in blocks]).astype(np.int64)
    cell_data = {name: np.concatenate([values[i] for i in blocks]) for name, values in mesh.cell_data.items()}
    starts = np.cumsum([0] + [len(mesh.cells[i]) for i in blocks])
    for name, members in mesh.cell_sets.items():
        if not name.startswith("gmsh:") and len(members) == len(mesh.cells):
            rows = [
                start + np.asarray(members[i], dtype=int) for start, i in zip(starts, blocks) if members[i] is not None
            ]
            cell_data[name] = np.isin(np.arange(len(cells)), np.concatenate([[], *rows])).astype(np.int32)
    used = np.unique(cells)
    point_data = {name: values[used] for name, values in _numeric(mesh.point_data).items()}
    return Source(*topology.compact(np.array(mesh.points, float), cells), point_data, _numeric(cell_data))


def read_source(path: Path, selection: Selection, notes: list[str]) -> Source:
    """Read any supported geometry, in the file's own unit."""
    name = path.name.lower()
    with reading(path, "a geometry"):
        if not name.endswith((*SURFACES, *MASKS, *SOLIDS)):
            raise InputError(f"not a known kind of geometry; use one of {', '.join((*SURFACES, *MASKS, *SOLIDS))}")
        if not 0 < path.stat().st_size <= MAX_BYTES:
            raise InputError(f"the file is empty, or larger than {MAX_BYTES / 1e9:.0f} GB")
        if name.endswith(MASKS):
            from nnmat.meshes.masks import read_mask

            surface, voxel = read_mask(path, selection, notes)
            source = Source(surface.points, surface.triangles, voxel=voxel)
        elif selection.label is not None:
            raise InputError("--label is for segmentations, and this is none")
        else:
            source = _surface(path) if name.endswith(SURFACES) else _solid(path)
        if not 0 < len(source.cells) <= MAX_CELLS:
            raise InputError(f"it has {len(source.cells):,} cells; from 1 to {MAX_CELLS:,} are accepted")
        if not np.isfinite(source.points).all() or source.cells.min() < 0 or source.cells.max() >= len(source.points):
            raise InputError("it has points that are missing or not finite; export it again")
        return source
