"""Any geometry that users bring, to a wall."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np

from nnmat import progress, units
from nnmat.errors import InputError, readable
from nnmat.meshes import cells
from nnmat.meshes.coordinates.axes import with_file_axes
from nnmat.meshes.io.geometry import read_source
from nnmat.meshes.io.source import Fields, Source, members, of_the_lumen
from nnmat.meshes.surface import lumen
from nnmat.meshes.surface.caps import without_cap_leftovers, without_flat_caps
from nnmat.meshes.surface.repair import cleaned
from nnmat.meshes.surface.triangles import Surface
from nnmat.meshes.wall.extrusion import fitted, stacked
from nnmat.meshes.wall.settings import MeshOptions, MeshSettings
from nnmat.meshes.wall.solids import solid_wall, upright
from nnmat.meshes.wall.thrombus import check_nested, sealed, signed_distance, with_cells, with_thrombus
from nnmat.meshes.wall.wall import Wall, face_axes

# The mean radius, in mm, of a human aorta with its branches or a giant sac, and of any animal's.
HUMAN_RADIUS = (3.0, 60.0)
ANY_RADIUS = (0.1, 60.0)
MAIN_END = 0.4  # of the mean radius: a narrower opening is a branch's


def _check_size(radius: float, unit: str | None) -> None:
    low, high = HUMAN_RADIUS if unit is None else ANY_RADIUS
    if low <= radius <= high:
        return
    in_file = radius / units.factor(unit or "mm", units.LENGTH, "--unit")
    likely = [name for name, size in units.LENGTH.items() if HUMAN_RADIUS[0] <= in_file * size <= HUMAN_RADIUS[1]]
    cure = f"the file is probably in {likely[0]}: pass --unit {likely[0]}" if likely else "state its unit with --unit"
    animals = "; for a small animal, pass --unit mm and --thickness" if ANY_RADIUS[0] < in_file < low else ""
    raise InputError(
        f"read in {unit or 'mm'}, the vessel is {2 * radius:.3g} mm wide, which no human aorta is; {cure}{animals}"
    )


def _sampler(source: Source) -> Callable[[str, np.ndarray], np.ndarray]:
    """A function that gives a surface file's field at its nearest points. Tags and axes are not interpolated."""
    surface = Surface(source.points, source.cells)

    def sample(name: str, points: np.ndarray) -> np.ndarray:
        if name in source.cell_data:
            return source.cell_data[name][surface.closest(points)[0]]
        if source.point_data[name].dtype.kind == "f" and source.point_data[name].ndim == 1:
            return surface.interpolate(source.point_data[name], points)
        corners = surface.triangles[surface.closest(points)[0]]
        nearest = cells.length(surface.points[corners] - points[:, None]).argmin(1)
        return source.point_data[name][corners[np.arange(len(points)), nearest]]

    return sample


def _grown_wall(source: Source, settings: MeshSettings, notes: list[str]) -> Wall:
    """The wall on a lumen or, with all that lies inside it, on the outer surface of a thrombus."""
    sample, thickness, choices, depths = _sampler(source), settings.thickness, settings.ends, settings.depths
    fields = source.point_data | source.cell_data
    names = [name for name, values in fields.items() if values.ndim == 1]
    if isinstance(thickness, str) and thickness not in names:
        raise InputError(f'no scalar field "{thickness}" for the thickness; it has {", ".join(names) or "none"}')
    progress.step("Cleaning and smoothing the surface")
    surface = Surface(source.points, source.cells)
    surface = cleaned(surface, notes, may_cross=not source.voxel, largest_only=settings.selection.largest_piece)
    rings = surface.rings
    came_open = sum(radius > MAIN_END * surface.radius for *_, radius in rings) >= 2
    surface = surface.capped([loop for loop, (at, _, r) in zip(surface.loops, rings) if choices.rejects(at, r)])
    if not source.voxel:
        face_ids = sample("ModelFaceID", surface.points[surface.triangles].mean(1)) if "ModelFaceID" in names else None
        surface = without_cap_leftovers(without_flat_caps(surface, face_ids, choices, notes), notes)
    _check_size(surface.radius, settings.unit)
    shape = lumen.smooth_lumen(surface, source.voxel, settings.box, choices, notes, came_open=came_open)
    # The steps of voxels add area, and so make the vessel seem narrower than it is.
    scale = lumen.relative_size(shape.radius if source.voxel else surface.radius)
    size = settings.size or lumen.default_size(shape, scale)
    progress.step("Meshing the wall")

    def thickness_at(points: np.ndarray) -> np.ndarray:
        if isinstance(thickness, str):
            wall = sample(thickness, points) * settings.selection.scale
        else:
            wall = np.broadcast_to(thickness(points) if callable(thickness) else thickness, len(points))
        if not np.all((wall > 0.005 * surface.radius) & (wall < surface.radius)):
            raise InputError(
                f"a wall of {wall.min():.3g} to {wall.max():.3g} mm does not suit a lumen {2 * surface.radius:.3g} mm "
                "wide; check --thickness and --unit"
            )
        return wall

    sac, inset = source.sac, 0.0
    if sac:
        inside: list[str] = []
        channel = cleaned(sac.lumen, inside, may_cross=False, largest_only=settings.selection.largest_piece)
        notes += of_the_lumen(inside)
        if not source.voxel:
            channel = without_flat_caps(channel, None, choices, [])
        sac, outer = sac._replace(lumen=sealed(channel)), sealed(surface)
        check_nested(channel, outer)
        if settings.outer_includes_wall:
            # Where the lumen comes closer than the wall is thick, the wall lies on the lumen.
            inset = float(np.median(full := thickness_at(shape.points)))
            room = shape.averaged(np.clip(signed_distance(sac.lumen, shape.points), 0, full), 8)
            shape = Surface(shape.points - room[:, None] * shape.normals, shape.triangles)
        notes.append(
            "Took the outer surface to include the wall."
            if settings.outer_includes_wall
            else "Grew the wall outside the outer surface; if that includes the wall, pass --outer-includes-wall."
        )
    points, quads, offset = fitted(shape, size, scale, thickness_at, notes)
    notes.append(f"Meshed with cells of up to about {size:.2g} mm, in {len(depths) - 1} layers.")
    foot, centres = np.tile(np.arange(len(quads)), len(depths) - 1), points[quads].mean(1)
    scalars = {name: sample(name, centres)[foot] for name in names}
    wall = stacked(points + depths[:, None, None] * offset, quads, face_axes(points, quads)[foot], fields=scalars)
    vectors = {name: sample(name, centres)[foot] for name, values in fields.items() if values.shape[1:] == (3,)}
    wall = with_file_axes(wall, vectors, settings.axes, notes)
    return with_thrombus(wall, sac, outer, inset, size, notes) if sac else wall


def _cell_vectors(source: Source) -> Fields:
    """A solid's vector fields by cell. An axis has no sign, so those at a cell's nodes are turned alike first."""
    at_nodes = {name: values[source.cells] for name, values in source.point_data.items() if values.shape[1:] == (3,)}
    means = {name: (v * np.where(v @ v[:, 0, :, None] < 0, -1, 1)).mean(1) for name, v in at_nodes.items()}
    return means | {name: values for name, values in source.cell_data.items() if values.shape[1:] == (3,)}


def _own_wall(source: Source, settings: MeshSettings, notes: list[str]) -> Wall:
    """The wall of a solid. Cells that are named as thrombus, or that nnmat marked so, lie inside it."""
    selection, fields = settings.selection, {name: v for name, v in source.cell_data.items() if v.ndim == 1}
    named = {"thrombus": selection.thrombus, "calcification": selection.calcification}
    marks = {
        name: np.zeros(len(source.cells), bool)
        | (fields.get(name, 0) != 0 if label is None else members(fields, label, f"--{name}"))
        for name, label in named.items()
    }
    # Calcification may lie within the wall too, and is then a part of it.
    fields |= {name: marked.astype(np.int8) for name, marked in marks.items() if marked.any()}
    inside, used = marks["thrombus"], np.unique(source.cells[~marks["thrombus"]])
    if inside.all():
        raise InputError("all of its cells are thrombus; give the wall around it too, or the two surfaces")
    order = np.append(used, np.setdiff1d(np.arange(len(source.points)), used))
    points, cells = source.points[order], np.argsort(order)[source.cells]
    point_data = {name: values[used] for name, values in source.point_data.items()}
    cell_data = {name: values[~inside] for name, values in (source.cell_data | fields).items()}
    bare = Source(points[: len(used)], cells[~inside], point_data, cell_data)
    wall = with_file_axes(solid_wall(bare, notes), _cell_vectors(bare), settings.axes, notes)
    _check_size(wall.lumen_surface().radius, settings.unit)
    if not inside.any():
        return wall
    return with_cells(
        wall, points, upright(points, cells[inside]), {name: v[inside] for name, v in fields.items()}, None
    )


def wall_of(source: Source, settings: MeshSettings, name: str, notes: list[str]) -> Wall:
    """The wall of a surface or a solid, which has this name in messages."""
    selection = settings.selection
    source = replace(source, points=source.points * selection.scale, voxel=source.voxel * selection.scale)
    try:
        if settings.outer_includes_wall and not source.sac:
            raise InputError("--outer-includes-wall needs --outer, or a segmentation with --thrombus")
        if source.cells.shape[1] == 3:
            if not source.sac and (selection.thrombus or selection.calcification) is not None:
                raise InputError("a surface has no labels; give the surface around the thrombus with --outer")
            wall = _grown_wall(source, settings, notes)
        elif settings.for_lumens:
            raise InputError(f"a wall mesh is solved on its own cells, so --{settings.for_lumens[0]} does not apply")
        else:
            wall = _own_wall(source, settings, notes)
    except InputError as error:
        filled = "it has no lumen inside, so it was taken as the blood, but " * source.filled
        raise InputError(f"{name}: {filled}{error}") from error
    return replace(wall, source=readable(Path(name).name), notes=notes)


def meshed(path: Path, settings: MeshSettings) -> Wall:
    """The wall of a file."""
    notes: list[str] = []
    return wall_of(read_source(path, settings.selection, notes), settings, str(path), notes)


def mesh(geometry: str | Path, **options: Unpack[MeshOptions]) -> Wall:
    """The wall of a lumen surface, a segmentation, a mesh of the blood or a wall mesh.

    `unit` is that of the file's lengths. `label` is a segmentation's label or segment, or a mesh's tag or set.
    `thickness` (2 mm by default) is a length, "field:NAME" for a field of the file in the file's unit, or a
    function of points. `size` is that of the cells. `layers` (2 by default) counts the cells through the wall, or
    lists their shares. `box` is a region of interest in mm: (x0, x1, y0, y1, z0, z1). `end` and `not_end` list
    points in mm near tips that are ends of the vessel, and near tips or openings that are not. A wall mesh takes
    none of those six. `largest_piece` leaves out all but the largest of several large, separate pieces.
    `circumferential` and `axial` name the file's own fields of axes, or `fibres` those of its two fibre families.
    `thrombus` and `calcification` are their labels or a mesh's tags, and `ignore` lists labels to leave out. Or
    `outer` is a second surface or mask, around lumen and thrombus. The wall grows outside that outer surface,
    unless `outer_includes_wall`.
    """
    return meshed(Path(geometry), MeshSettings.parse(**options))
