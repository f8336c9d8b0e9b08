"""Any geometry that users bring, to a wall."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np

from nnmat import progress, units
from nnmat.errors import InputError, place, readable
from nnmat.meshes import cells
from nnmat.meshes.coordinates.aneurysms import suspected
from nnmat.meshes.coordinates.axes import with_file_axes
from nnmat.meshes.io.geometry import files_of, read_source
from nnmat.meshes.io.source import MARKS, OWN, SURFACES, Fields, Source, members, of_the_lumen
from nnmat.meshes.options import FOR_LUMENS, MeshOptions, mesh_settings
from nnmat.meshes.surface import lumen
from nnmat.meshes.surface.caps import without_flat_caps
from nnmat.meshes.surface.ends import EndChoices
from nnmat.meshes.surface.fillets import filleted
from nnmat.meshes.surface.repair import cleaned
from nnmat.meshes.surface.solid import voxels_of
from nnmat.meshes.surface.triangles import Surface
from nnmat.meshes.wall.extrusion import fitted, stacked
from nnmat.meshes.wall.solids import solid_wall, upright
from nnmat.meshes.wall.thrombus import check_nested, sealed, signed_distance, with_cells, with_thrombus
from nnmat.meshes.wall.wall import Wall, face_axes
from nnmat.options import Settings, documented

# The mean radius, in mm, of a human aorta with its branches or a giant sac, and of any animal's.
HUMAN_RADIUS = (3.0, 60.0)
ANY_RADIUS = (0.1, 60.0)
# The radius to which folds are rounded, in wall thicknesses, and that for a second try where no wall fits them.
FILLETS = (1.0, 1.6)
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


def _grown_wall(source: Source, settings: Settings, notes: list[str]) -> Wall:
    """The wall on a lumen or, with all that lies inside it, on the outer surface of a thrombus."""
    sample, thickness, depths = _sampler(source), settings.thickness, settings.depths
    choices = EndChoices(*(np.reshape(points or [], (-1, 3)) for points in (settings.end, settings.not_end)))
    fields = source.point_data | source.cell_data
    names = [name for name, values in fields.items() if values.ndim == 1]
    if isinstance(thickness, str) and thickness not in names:
        raise InputError(f'no scalar field "{thickness}" for the thickness; it has {", ".join(names) or "none"}')
    progress.step("Cleaning and smoothing the surface")
    surface, drawn, check = Surface(source.points, source.cells), True, partial(_check_size, unit=settings.unit)
    voxel = source.voxel
    if not voxel and (voxels := voxels_of(surface)):
        from nnmat.meshes.surface.masks import mask_surface  # ITK is slow to load

        check(surface.rough_radius)
        notes.append("The surface is the steps of a mask's voxels, so it was read as that mask.")
        mask = mask_surface(*voxels, copy.replace(settings, scale=1.0), notes)
        surface, voxel = Surface(mask.points, mask.cells), mask.voxel
    elif not voxel:
        surface, drawn = cleaned(surface, notes, check, settings.largest_piece)
    rings = surface.rings
    came_open = sum(radius > MAIN_END * surface.radius for *_, radius in rings) >= 2
    surface = surface.capped([loop for loop, (at, _, r) in zip(surface.loops, rings) if choices.rejects(at, r)])
    if not drawn:
        face_ids = sample("ModelFaceID", surface.points[surface.triangles].mean(1)) if "ModelFaceID" in names else None
        surface = without_flat_caps(surface, face_ids, choices, notes)
    _check_size(surface.radius, settings.unit)
    shape = lumen.smooth_lumen(surface, voxel, settings.box, choices, notes, came_open=came_open)
    # The steps of voxels add area, and so make the vessel seem narrower than it is.
    scale = lumen.relative_size(shape.radius if voxel else surface.radius)
    size = settings.size or lumen.default_size(shape, scale)
    progress.step("Meshing the wall")

    def thickness_at(points: np.ndarray) -> np.ndarray:
        if isinstance(thickness, str):
            wall = sample(thickness, points) * settings.scale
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
        channel, drawn = (
            cleaned(sac.lumen, inside, check, settings.largest_piece) if not sac.drawn else (sac.lumen, True)
        )
        channel = channel if drawn else without_flat_caps(channel, None, choices, [])
        notes += of_the_lumen(inside)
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
    growth = 1.0 if settings.size else lumen.default_growth(shape, size)
    growths = np.where(suspected(shape), 1.0, growth) if growth > 1 else growth
    for fillet in FILLETS:
        rounded = filleted(shape, fillet * thickness_at(shape.points), changes := list[str]())
        points, quads = lumen.quadrilaterals(rounded, size, growths, scale, settings.finer)
        points, offset, stuck = fitted(rounded, points, quads, thickness_at(points), changes)
        if not len(stuck):
            break
    else:
        raise InputError(
            f"no wall fits the sharp fold near {place(stuck[0])} mm; part or merge vessels that just touch there"
        )
    notes += changes
    refined = f", and refined {len(settings.finer)} time(s) where the stress needed it" if settings.finer else ""
    larger = f" and {growth * size:.2g} mm outside aneurysms" if growth > 1 else ""
    notes.append(f"Meshed with cells of up to about {size:.2g} mm{larger}, in {len(depths) - 1} layers{refined}.")
    foot, centres = np.tile(np.arange(len(quads)), len(depths) - 1), points[quads].mean(1)
    scalars = {name: sample(name, centres)[foot] for name in names}
    wall = stacked(
        points + depths[:, None, None] * offset, quads, face_axes(points, quads)[foot], fields=scalars, grown=True
    )
    vectors = {name: sample(name, centres)[foot] for name, values in fields.items() if values.shape[1:] == (3,)}
    wall = with_file_axes(wall, vectors, settings, notes)
    return with_thrombus(wall, sac, outer, inset, size, notes) if sac else wall


def _cell_vectors(source: Source) -> Fields:
    """A solid's vector fields by cell. An axis has no sign, so those at a cell's nodes are turned alike first."""
    at_nodes = {name: values[source.cells] for name, values in source.point_data.items() if values.shape[1:] == (3,)}
    means = {name: (v * np.where(v @ v[:, 0, :, None] < 0, -1, 1)).mean(1) for name, v in at_nodes.items()}
    return means | {name: values for name, values in source.cell_data.items() if values.shape[1:] == (3,)}


def _own_wall(source: Source, settings: Settings, notes: list[str]) -> Wall:
    """The wall of a solid. Cells that are named as thrombus, or that nnmat marked so, lie inside it."""
    fields = {name: v for name, v in source.cell_data.items() if v.ndim == 1}
    named = {"thrombus": settings.thrombus, "calcification": settings.calcification}
    marks = {
        name: np.zeros(len(source.cells), bool)
        | (fields.get(name, 0) != 0 if label is None else members(fields, label, f"--{name}"))
        for name, label in named.items()
    }
    # Calcification may lie within the wall too, and is then a part of it.
    fields |= {name: marks[name].astype(np.int8) for name, label in named.items() if label is not None}
    inside, used = marks["thrombus"], np.unique(source.cells[~marks["thrombus"]])
    if inside.all():
        raise InputError("all of its cells are thrombus; give the wall around it too, or the two surfaces")
    order = np.append(used, np.setdiff1d(np.arange(len(source.points)), used))
    points, cells = source.points[order], np.argsort(order)[source.cells]
    point_data = {name: values[used] for name, values in source.point_data.items()}
    cell_data = {name: values[~inside] for name, values in (source.cell_data | fields).items()}
    bare = Source(points[: len(used)], cells[~inside], point_data, cell_data)
    wall = with_file_axes(solid_wall(bare, notes), _cell_vectors(bare), settings, notes)
    _check_size(wall.lumen_surface().radius, settings.unit)
    if not inside.any():
        return wall
    return with_cells(
        wall, points, upright(points, cells[inside]), {name: v[inside] for name, v in fields.items()}, None
    )


def _without_chance_marks(source: Source, notes: list[str]) -> Source:
    """A field makes tissue only if it is a set of a solid's cells. Any other of such a name gets a prefix."""
    solid = source.cells.shape[1] > 3
    sets = [name for name in MARKS[:2] if solid and np.isin(source.cell_data.get(name, 2), (0, 1)).all()]
    notes += [f'Took the cells of the set "{name}" as {name}.' for name in sets if source.cell_data[name].any()]
    # nnmat wrote such a file.
    ours = solid and (set(source.point_data) >= SURFACES or "nnmat_axes_1" in source.cell_data)
    honoured = MARKS if ours else sets

    def renamed(fields: Fields, kept: Sequence[str]) -> Fields:
        chance = [name for name in MARKS if name in fields and name not in kept]
        notes.extend(f'The field "{name}" changes no material; to use it, pass --region or --vary.' for name in chance)
        return {OWN + name if name in chance else name: values for name, values in fields.items()}

    return replace(source, point_data=renamed(source.point_data, ()), cell_data=renamed(source.cell_data, honoured))


def wall_of(source: Source, settings: Settings, name: str, notes: list[str]) -> Wall:
    """The wall of a surface or a solid, which has this name in messages."""
    source = replace(source, points=source.points * settings.scale, voxel=source.voxel * settings.scale)
    source = _without_chance_marks(source, notes)
    try:
        if settings.outer_includes_wall and not source.sac:
            raise InputError("--outer-includes-wall needs --outer, or a segmentation with --thrombus")
        if source.cells.shape[1] == 3:
            if not source.sac and (settings.thrombus or settings.calcification) is not None:
                raise InputError("a surface has no labels; give the surface around the thrombus with --outer")
            wall = _grown_wall(source, settings, notes)
        elif extra := [name.replace("_", "-") for name in settings.given if name in FOR_LUMENS]:
            raise InputError(f"a wall mesh is solved on its own cells, so --{extra[0]} does not apply")
        else:
            wall = _own_wall(source, settings, notes)
    except InputError as error:
        filled = "it has no lumen inside, so it was taken as the blood, but " if source.filled else ""
        raise InputError(f"{name}: {filled}{error}") from error
    return replace(wall, source=readable(Path(name).absolute().name), notes=notes, frame=source.frame, grid=source.grid)


def meshed(path: Path, settings: Settings) -> Wall:
    """The wall of a file."""
    notes: list[str] = []
    wall = wall_of(read_source(path, settings, notes), settings, str(path), notes)
    return replace(wall, files=tuple(file.absolute() for given in (path, settings.outer) for file in files_of(given)))


@documented(MeshOptions)
def mesh(geometry: str | Path, **options: Unpack[MeshOptions]) -> Wall:
    """The wall of a lumen surface, a segmentation, a mesh of the blood or a wall mesh.

    A thickness may also be a function of points (n, 3) in mm.
    """
    settings = mesh_settings(options)
    wall = meshed(Path(geometry), settings)
    return replace(wall, notes=wall.notes + settings.remarks)
