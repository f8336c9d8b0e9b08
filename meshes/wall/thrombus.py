"""Thrombus and calcification inside a wall.

The whole sac is filled with cells, and those in the blood are removed. A cell that the lumen's surface passes through
stays, with the share of it that is solid. Blood is a fluid under the same pressure, so such a cell carries just that
share of the shear. Thrombus can thus taper to nothing with no thin cell.
"""

from dataclasses import replace

import igl
import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from nnmat.errors import InputError, place
from nnmat.meshes import cells as topology
from nnmat.meshes.io.source import Sac
from nnmat.meshes.surface.triangles import Surface, groups, ring
from nnmat.meshes.wall.filling import filling
from nnmat.meshes.wall.wall import Thrombus, Wall

CELL_SIZE = 3.0  # of the tetrahedra, in sizes of the wall's cells: thrombus is soft, and its stress is smooth
THINNEST = 0.3  # mm: two surfaces of one scan that lie closer than this are the same surface
LEAST_SHARE = 0.25  # of a cell: with less, it is blood. That moves the lumen by under a tenth of a millimetre.
LEAST_QUALITY = 0.05  # a worse cell is left to the blood as well, whose pressure it would pass on anyway
OUTSIDE = (2.0, 0.03)  # a lumen may stray this many mm outside the outer surface, with this share of its area
END_PLANE = 0.1  # of an end's radius
_SIGNS = np.array([(x, y, z) for z in (-1, 1) for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1))])
_SAMPLES = ((1 + (np.indices((4, 4, 4)).reshape(3, -1).T[:, None] / 2 - 0.75) * _SIGNS) / 2).prod(-1)  # (64, 8)


def sealed(surface: Surface) -> Surface:
    """A closed surface whose lids lie a radius beyond the openings, so that no lid is near a cell."""
    for _ in range(len(surface.loops)):
        loop = next(loop for loop in surface.loops)
        _, normal, radius = ring(surface.points[loop])
        outer = len(surface.points) + np.arange(len(loop))
        band = np.column_stack([np.roll(loop, -1), loop, outer, np.roll(outer, -1)])
        points = np.vstack([surface.points, surface.points[loop] - radius * normal])
        surface = Surface(points, np.vstack([surface.triangles, topology.triangulated(band)])).capped([outer])
    return surface


def signed_distance(closed: Surface, points: np.ndarray) -> np.ndarray:
    """Negative inside a closed surface."""
    inside = np.abs(igl.fast_winding_number(closed.points, closed.triangles, np.ascontiguousarray(points))) > 0.5
    return np.where(inside, -1, 1) * topology.length(closed.closest(points)[1] - points)


def check_nested(lumen: Surface, outer: Surface) -> None:
    """Refuse a lumen that leaves the outer surface: that part of it would get no wall."""
    beyond = signed_distance(outer, lumen.points)
    if np.average(beyond > OUTSIDE[0], weights=lumen.vertex_areas) > OUTSIDE[1]:
        raise InputError(
            f"the lumen leaves the outer surface near {place(lumen.points[beyond.argmax()].round())} mm; "
            "--outer must enclose all of it, in the same axes"
        )


def _snapped(points: np.ndarray, cells: np.ndarray, moving: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """How far each of some nodes can go toward its target, as a share, before a cell is spoiled."""
    shares, shift = moving.astype(float), np.zeros_like(points)
    shift[moving] = targets - points[moving]
    cells = cells[moving[cells].any(1)]
    floor, volumes = np.minimum(topology.quality(points, cells), 0.2), topology.volumes(points, cells)
    for attempt in range(30):
        moved = points + shares[:, None] * shift
        bad = cells[(topology.quality(moved, cells) < floor) | (topology.volumes(moved, cells) < 0.2 * volumes)]
        if not len(bad):
            break
        shares[bad] *= 0.7 * (attempt < 6)
    return shares[:, None] * shift


def _attached(wall: Wall, cells: np.ndarray) -> np.ndarray:
    """Which cells are joined to the wall through faces. Others would swing on an edge."""
    table = topology.CELL_FACES[cells.shape[1]]
    twin = topology.twins(np.vstack([cells[:, table].reshape(-1, table.shape[1]), wall.lumen]))
    pairs = np.minimum(np.column_stack([np.flatnonzero(twin >= 0), twin[twin >= 0]]) // len(table), len(cells))
    label = groups(len(cells) + 1, pairs)
    return label[:-1] == label[-1]


def with_cells(
    wall: Wall, points: np.ndarray, cells: np.ndarray, fields: dict[str, np.ndarray], lumen: Surface | None
) -> Wall:
    """The wall with cells of thrombus inside it. `points` begin with the wall's, and `fields` are the cells' own."""
    used = np.union1d(np.arange(len(wall.points)), cells)
    points, cells = points[used], np.vstack([wall.cells, np.searchsorted(used, cells)])
    count, inside = len(cells) - len(wall.cells), wall.lumen_surface()
    foot = inside.closest(points[cells[len(wall.cells) :]].mean(1))[0] % len(wall.lumen)
    faces, owners = topology.boundary_faces(cells)
    free = (owners >= len(wall.cells)) | (topology.twins(np.vstack([faces, wall.lumen]))[: len(faces)] >= 0)
    ends, normals = [], topology.unit(topology.area_vectors(points, faces))
    for end in wall.ends:
        centre, normal, radius = ring(
            points[
                max((np.unique(wall.lumen)[loop] for loop in inside.loops), key=lambda loop: np.isin(loop, end).sum())
            ]
        )
        arms, rim = points[faces] - centre, points[end] - centre
        level = (np.abs(arms @ normal) < END_PLANE * radius + np.abs(rim @ normal).max()).all(1)
        cut = free & level & (normals @ normal < -0.95) & (topology.length(arms) < topology.length(rim).max()).all(1)
        ends.append(np.union1d(end, faces[cut]))
        free &= ~cut
    wetted = np.ascontiguousarray(faces[free, ::-1])
    names = dict.fromkeys([*wall.fields, *fields])
    solid = fields.get("solid_share", np.ones(count))
    hard = fields.get("calcification", np.zeros(count))
    if lumen is None:
        lumen = Surface.of(points, wetted)
        thickness = topology.length(lumen.closest(centres := points[wall.lumen].mean(1))[1] - centres)
        if "solid_share" in fields and "thrombus_thickness_mm" in wall.fields:  # a result knows the true lumen's
            thickness = wall.fields["thrombus_thickness_mm"][wall.lumen_cells].astype(float)
    else:
        thickness = np.zeros(len(wall.lumen))
    volume, calcium = (np.array([solid - hard, hard]) @ topology.volumes(points, cells[len(wall.cells) :])).tolist()
    joined = {
        name: np.concatenate(
            [
                wall.fields.get(name, np.full(len(wall.cells), int(name == "solid_share"))),
                fields.get(name, np.zeros(count, int)),
            ]
        )
        for name in names
    }
    return replace(
        wall,
        points=points,
        cells=cells,
        ends=ends,
        axes=np.vstack([wall.axes, wall.axes[foot]]),
        depth=np.append(wall.depth, np.zeros(count)),
        foot=np.append(wall.foot, foot),
        columns=sparse.hstack([wall.columns, sparse.csr_array((len(wall.lumen), count))], format="csr"),
        roots=np.vstack([wall.roots, points[len(wall.points) :]]),
        fields=joined | {"thrombus": (np.arange(len(cells)) >= len(wall.cells)).astype(np.int8)},
        thrombus=Thrombus(wetted, owners[free], lumen, thickness, volume, calcium),
    )


def _deposited(points: np.ndarray, cells: np.ndarray, sac: Sac, reach: float) -> np.ndarray:
    """The calcified share of each cell. Each voxel goes to the nearest, so a plaque keeps its volume, however thin."""
    if not (len(sac.calcified) and len(cells)):
        return np.zeros(len(cells))
    samples = (_SAMPLES @ points[cells]).reshape(-1, 3)
    nearest = KDTree(samples, balanced_tree=False).query(sac.calcified, distance_upper_bound=reach)[1] // len(_SAMPLES)
    held = np.bincount(nearest, minlength=len(cells))[: len(cells)] * sac.voxel_volume
    return np.minimum(held / topology.volumes(points, cells), 1)


def with_thrombus(wall: Wall, sac: Sac, outer: Surface, inset: float, size: float, notes: list[str]) -> Wall:
    """Fill a grown wall between itself and the lumen. Its inner surface lies `inset` inside the closed `outer` one."""

    def depths(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distance outside the lumen, and the thickness of the thrombus there."""
        distance = signed_distance(sac.lumen, points)
        return distance, distance - signed_distance(outer, points) - inset

    points, cells = filling(wall, CELL_SIZE * size)
    distance, gap = depths(points)
    level = np.minimum(distance, gap - THINNEST)
    shares = (level[cells] @ _SAMPLES.T > 0).mean(1)
    volume = float(shares @ topology.volumes(points, cells))
    usable = topology.quality(points, cells) > LEAST_QUALITY
    hard = _deposited(points, cells[usable], sac, size) > 0
    cells = cells[usable][(shares[usable] >= LEAST_SHARE) | hard]
    cells = cells[_attached(wall, cells)]
    # The nodes that stand in the blood are drawn toward the lumen's surface, for a smoother mesh.
    moving = np.isin(np.arange(len(points)), cells) & (distance < 0) & (np.arange(len(points)) >= len(wall.points))
    if moving.any():
        points = points + _snapped(points, cells, moving, sac.lumen.closest(points[moving])[1])
        level[moving] = np.minimum(signed_distance(sac.lumen, points[moving]), level[moving].clip(0))
    fields = {"solid_share": np.maximum((level[cells] @ _SAMPLES.T > 0).mean(1), LEAST_SHARE)}
    calcium = float((share := _deposited(points, cells, sac, size)) @ topology.volumes(points, cells))
    if calcium:
        fields = {"solid_share": np.maximum(fields["solid_share"], share), "calcification": share}
        notes.append(f"Gave {calcium / 1e3:.2g} ml of calcification to {np.count_nonzero(share):,} cells, by shares.")
    filled = with_cells(wall, points, cells, fields, sac.lumen)
    assert filled.thrombus
    gap = depths(wall.points[wall.lumen].mean(1))[1]
    notes.append(f"Filled {(volume - calcium) / 1e3:.3g} ml of thrombus with {len(cells):,} cells.")
    thrombus = replace(
        filled.thrombus, thickness=np.where(gap > THINNEST, gap, 0), volume=volume - calcium, inset=inset
    )
    return replace(filled, thrombus=thrombus)
