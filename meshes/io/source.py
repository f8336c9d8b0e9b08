"""What a geometry file holds, and how blocks of any cells become one surface or one solid."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import igl
import numpy as np

from nnmat.errors import InputError, listed, place
from nnmat.meshes import cells as topology
from nnmat.meshes.surface.triangles import Surface, groups
from nnmat.options import Settings

MAX_CELLS = 6_000_000
COINCIDENT = 1e-7  # of the mesh's extent: the rounding of single precision
TAG_FIELDS = ("region", "gmsh:physical", "cell_tags", "material")
MARKS = ("thrombus", "calcification", "solid_share")  # fields that make tissue
OWN = "file_"  # the prefix of their namesakes
ORIENTATION = ("orientation_1", "orientation_2", "orientation_3")  # the local axes of an Abaqus section
SURFACES = {"lumen", "outer", "end"}  # the marks of nodes in a wall that nnmat wrote
# Each kind of cell: its dimension, its corners, and VTK's number for it.
KINDS = {
    "vertex": (0, 1, 1),
    "line": (1, 2, 3),
    "triangle": (2, 3, 5),
    "quadrilateral": (2, 4, 9),
    "tetrahedron": (3, 4, 10),
    "hexahedron": (3, 8, 12),
    "wedge": (3, 6, 13),
    "pyramid": (3, 5, 14),
}

Fields = dict[str, np.ndarray]


class Block(NamedTuple):
    """Cells (n, nodes) of one of `KINDS`, with their corners first, and their fields."""

    kind: str
    cells: np.ndarray
    fields: Fields


class Content(NamedTuple):
    """All that a reader found."""

    points: np.ndarray
    blocks: list[Block]
    point_data: Fields
    frame: str | None = None


class Grid(NamedTuple):
    """An image's size, the matrix (4, 4) from its indices to space, and the suffix of its kind of file."""

    shape: tuple[int, ...]
    affine: np.ndarray
    suffix: str


class Sac(NamedTuple):
    """What lies inside a surface that surrounds thrombus, in mm: the lumen, and the voxels that are calcified."""

    lumen: Surface
    drawn: bool = False
    """Whether the lumen is a mask's surface, which needs no cleaning."""
    calcified: np.ndarray = np.zeros((0, 3))
    voxel_volume: float = 0.0


@dataclass(frozen=True, eq=False)
class Source:
    """Points, cells of 3, 4 or 8 nodes, and fields. `voxel` is a segmentation's resolution.

    A surface that is `filled` is the skin of a solid mesh with no hollow.
    """

    points: np.ndarray
    cells: np.ndarray
    point_data: Fields = field(default_factory=dict)
    cell_data: Fields = field(default_factory=dict)
    voxel: float = 0.0
    filled: bool = False
    sac: Sac | None = None
    frame: str | None = None
    """LPS or RAS, if the file says which way the patient lies."""
    grid: Grid | None = None


def turned(frame: str | None, into: str | None) -> np.ndarray:
    """The signs that take points from one frame into another. A file that states none is taken as it is."""
    return np.array([-1.0, -1, 1] if frame and into and frame != into else [1.0, 1, 1])


def words(labels: int | str | None) -> list[str]:
    """Labels that are separated by commas."""
    return [] if labels is None else [word.strip() for word in str(labels).split(",")]


def rows_of(labels: np.ndarray, wanted: np.ndarray, what: str) -> np.ndarray:
    """Where each of the wanted numbers stands among a file's own labels."""
    order = np.argsort(labels)
    rows = order[np.minimum(np.searchsorted(labels, wanted, sorter=order), len(labels) - 1)] if len(labels) else wanted
    if not len(labels) or (labels[rows] != wanted).any():
        missing = np.setdiff1d(wanted, labels)[0]
        raise InputError(f"{what} {missing} is used but not defined; the file may be truncated")
    return rows


def _numeric(fields: Fields) -> Fields:
    arrays = {name: np.asarray(values) for name, values in fields.items() if not name.startswith("vtk")}
    return {k: v[:, 0] if v.shape[1:] == (1,) else v for k, v in arrays.items() if v.dtype.kind in "biuf"}


def _joined(blocks: Sequence[Block]) -> Fields:
    """The fields of several blocks, one after the other. A block that lacks one gets zeros."""
    known = {name: values for block in blocks for name, values in _numeric(block.fields).items()}
    return {
        name: np.concatenate(
            [_numeric(b.fields).get(name, np.zeros_like(like, shape=(len(b.cells), *like.shape[1:]))) for b in blocks]
        )
        for name, like in known.items()
    }


def _rows(block: Block, rows: np.ndarray) -> Block:
    return Block(block.kind, block.cells[rows], {name: values[rows] for name, values in block.fields.items()})


def _corners(block: Block) -> Block:
    return block._replace(cells=block.cells[:, : KINDS[block.kind][1]].astype(np.int64))


def _welded(points: np.ndarray, blocks: list[Block], notes: list[str]) -> list[Block]:
    """Pieces, as a parallel run or an assembly writes them, joined at their coincident nodes."""
    pairs = np.vstack([topology.half_edges(block.cells) for block in blocks])
    if not np.ptp(groups(len(points), pairs)[pairs[:, 0]]):
        return blocks
    used = np.unique(pairs)
    _, first, index = igl.remove_duplicate_vertices(
        points[used], COINCIDENT * float(np.ptp(points[used], axis=0).max())
    )
    target = np.arange(len(points))
    target[used] = used[first[index]]
    if len(first) < len(used):
        notes.append(f"Joined the file's pieces at {len(used) - len(first):,} coincident nodes.")
    return [block._replace(cells=target[block.cells]) for block in blocks]


def _distinct(block: Block) -> Block:
    """Without the cells that stand twice, as ghosts or members of two groups do."""
    return _rows(block, np.sort(np.unique(np.sort(block.cells, axis=1), axis=0, return_index=True)[1]))


def members(fields: Fields, labels: int | str, option: str) -> np.ndarray:
    """Which cells have one of some tags, or lie in one of some sets."""
    tags, chosen = next((fields[name] for name in TAG_FIELDS if name in fields), np.zeros(0)), []
    for word in words(labels):
        named = [values != 0 for name, values in fields.items() if name.casefold() == word.casefold()]
        if not (named or (word.isdigit() and int(word) in tags)):
            known = [*(f"{tag:g}" for tag in np.unique(tags)), *(name for name in fields if name not in TAG_FIELDS)]
            raise InputError(f'{option}: no tag or set "{word}"; it has {listed(known) or "none"}')
        chosen.append(named[0] if named else tags == int(word))
    return np.any(chosen, axis=0)


def _labelled(blocks: list[Block], label: int | str) -> list[Block]:
    parts = np.split(members(_joined(blocks), label, "--label"), np.cumsum([len(block.cells) for block in blocks])[:-1])
    return [_rows(block, rows) for block, rows in zip(blocks, parts) if rows.any()]


def _skin(points: np.ndarray, solids: list[Block]) -> np.ndarray:
    """The triangles that bound a solid of any cells."""
    if len(solids) == 1 and solids[0].kind in ("tetrahedron", "hexahedron"):
        return topology.triangulated(topology.boundary_faces(solids[0].cells)[0])
    import pyvista

    grid = pyvista.UnstructuredGrid({KINDS[block.kind][2]: block.cells for block in solids}, points)
    skin = grid.extract_surface(algorithm=None)
    return np.array(skin["vtkOriginalPointIds"])[skin.triangulate().regular_faces]


def _solid(points: np.ndarray, solids: list[Block], point_data: Fields, settings: Settings, notes: list[str]) -> Source:
    fields, skin = _joined(solids), _skin(points, solids)
    # A wall has a hole through it, so Euler's characteristic of its skin is not a sphere's.
    if len(np.unique(skin)) - len(skin) / 2 == 2:
        parts = [
            name
            for name, v in fields.items()
            if v.ndim == 1 and np.ptp(v) and (name in TAG_FIELDS or v.dtype == np.int8)
        ]
        if parts and settings.label is None:
            raise InputError(
                f"it is a filled mesh in several parts ({listed(parts)}); choose the blood or the wall with --label"
            )
        notes.append("The mesh is filled, so it was taken as the blood, and its skin as the lumen.")
        return Source(points, skin, point_data, filled=True)
    if [block.kind for block in solids] not in (["tetrahedron"], ["hexahedron"]):
        counts = ", ".join(f"{len(block.cells):,} {block.kind}" for block in solids)
        raise InputError(f"its volume cells are {counts}; a wall needs only tetrahedra or only hexahedra")
    return Source(points, solids[0].cells, point_data, fields)


def assembled(content: Content, settings: Settings, notes: list[str]) -> Source:
    """The solid that a file holds or, with none, its surface. Faces and lines may only mark that solid."""
    points, found = np.array(content.points, dtype=float), [block for block in content.blocks if len(block.cells)]
    if not 0 < (count := sum(len(block.cells) for block in found)) <= MAX_CELLS:
        raise InputError(f"it has {count:,} cells; from 1 to {MAX_CELLS:,} are accepted")
    if not np.isfinite(points).all() or any(b.cells.min() < 0 or b.cells.max() >= len(points) for b in found):
        raise InputError("it has points that are missing or not finite; export it again")
    if (dimension := max(KINDS[block.kind][0] for block in found)) < 2:
        raise InputError("it holds only points or lines; give a surface or a volume mesh")
    if any(block.cells.shape[1] > KINDS[block.kind][1] for block in found if KINDS[block.kind][0] == dimension):
        notes.append("Took the corners of the file's cells of higher order, so curved edges became straight.")
    by_kind = [[_corners(block) for block in found if block.kind == kind] for kind in KINDS]
    blocks = [Block(same[0].kind, np.vstack([b.cells for b in same]), _joined(same)) for same in by_kind if same]
    main = [block for block in blocks if KINDS[block.kind][0] == dimension]
    point_data = _numeric(content.point_data)
    if dimension == 3:
        used = np.unique(np.concatenate([block.cells.ravel() for block in main]))
        for block in blocks:
            if 0 < KINDS[block.kind][0] < 3 and len(apart := np.setdiff1d(block.cells, used)):
                raise InputError(
                    f"{block.kind} cells near {place(points[apart[0]])} lie outside its volume cells; "
                    "shells and beams cannot be solved, so export the wall alone"
                )
    main = main if settings.label is None else _labelled(main, settings.label)
    if dimension == 3:
        source = _solid(
            points, [_distinct(block) for block in _welded(points, main, notes)], point_data, settings, notes
        )
    else:
        halves = [
            Block("triangle", cells, block.fields)
            for block in main
            for cells in topology.triangulated(block.cells).reshape(-1, len(block.cells), 3)
        ]
        source = Source(points, np.vstack([block.cells for block in halves]), point_data, _joined(halves))
    used = np.bincount(source.cells.ravel(), minlength=len(points)) > 0
    points, cells = topology.compact(points, source.cells)
    return replace(source, points=points, cells=cells, point_data={name: v[used] for name, v in point_data.items()})


def of_the_lumen(notes: list[str]) -> list[str]:
    """Notes on a lumen inside thrombus, told apart from those on the surface that carries the wall."""
    return [f"In the lumen: {note[0].lower()}{note[1:]}" for note in notes]
