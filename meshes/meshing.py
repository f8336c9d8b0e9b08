"""Any geometry that users bring, to a wall."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from nnmat import units
from nnmat.errors import InputError
from nnmat.meshes import cells, lumen
from nnmat.meshes.caps import without_cap_leftovers, without_flat_caps
from nnmat.meshes.cleaning import cleaned
from nnmat.meshes.ends import EndChoices
from nnmat.meshes.extrusion import fitted, layer_depths, stacked
from nnmat.meshes.solids import solid_wall
from nnmat.meshes.sources import Selection, Source, read_source
from nnmat.meshes.surface import Surface, ring
from nnmat.meshes.wall import Wall, face_axes
from nnmat.units import Quantity

DEFAULT_THICKNESS = 2.0
# The mean radius, in mm, of a human aorta with its branches or a giant sac, and of any animal's.
HUMAN_RADIUS = (3.0, 60.0)
ANY_RADIUS = (0.1, 60.0)
MAIN_END = 0.4  # of the mean radius: a narrower opening is a branch's

Field = Callable[[np.ndarray], np.ndarray]
"""A function of points (n, 3) in mm."""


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
    """A function that gives a surface file's field at the surface's nearest points. Tags are not interpolated."""
    surface = Surface(source.points, source.cells)

    def sample(name: str, points: np.ndarray) -> np.ndarray:
        if name in source.cell_data:
            return source.cell_data[name][surface.closest(points)[0]]
        if source.point_data[name].dtype.kind == "f":
            return surface.interpolate(source.point_data[name], points)
        corners = surface.triangles[surface.closest(points)[0]]
        nearest = cells.length(surface.points[corners] - points[:, None]).argmin(1)
        return source.point_data[name][corners[np.arange(len(points)), nearest]]

    return sample


def _grown_wall(
    source: Source,
    thickness: float | str | Field,
    size: float | None,
    depths: np.ndarray,
    unit: str | None,
    box: Sequence[float] | None,
    choices: EndChoices,
    largest_piece: bool,
    notes: list[str],
) -> Wall:
    sample = _sampler(source)
    names = [name for name, values in (source.point_data | source.cell_data).items() if values.ndim == 1]
    if isinstance(thickness, str) and thickness not in names:
        raise InputError(f'no scalar field "{thickness}" for the thickness; it has {", ".join(names) or "none"}')
    surface = cleaned(
        Surface(source.points, source.cells), notes, may_cross=not source.voxel, largest_only=largest_piece
    )
    rings = [ring(surface.points[loop]) for loop in surface.loops]
    came_open = sum(radius > MAIN_END * surface.radius for *_, radius in rings) >= 2
    surface = surface.capped([loop for loop, (at, _, r) in zip(surface.loops, rings) if choices.rejects(at, r)])
    face_ids = sample("ModelFaceID", surface.points[surface.triangles].mean(1)) if "ModelFaceID" in names else None
    if not source.voxel:
        surface = without_cap_leftovers(without_flat_caps(surface, face_ids, choices, notes), notes)
    _check_size(surface.radius, unit)
    scale = lumen.relative_size(surface.radius)
    shape = lumen.smooth_lumen(surface, source.voxel, box, choices, notes, came_open=came_open)
    size = size or lumen.default_size(shape, scale)

    def thickness_at(points: np.ndarray) -> np.ndarray:
        if isinstance(thickness, str):
            wall = sample(thickness, points) * units.factor(unit or "mm", units.LENGTH, "--unit")
        else:
            wall = np.broadcast_to(thickness(points) if callable(thickness) else thickness, len(points))
        if not np.all((wall > 0.005 * surface.radius) & (wall < surface.radius)):
            raise InputError(
                f"a wall of {wall.min():.3g} to {wall.max():.3g} mm does not suit a lumen {2 * surface.radius:.3g} mm "
                "wide; check --thickness and --unit"
            )
        return wall

    points, quads, offset = fitted(shape, size, scale, thickness_at, notes)
    notes.append(f"Meshed with cells of up to about {size:.2g} mm, in {len(depths) - 1} layers.")
    fields = {name: np.tile(sample(name, points[quads].mean(1)), len(depths) - 1) for name in names}
    axes = np.tile(face_axes(points, quads), (len(depths) - 1, 1, 1))
    return stacked(points + depths[:, None, None] * offset, quads, axes, fields=fields)


def _points(given: Sequence[Sequence[float]] | None, option: str) -> np.ndarray:
    points = np.array([] if given is None else given, dtype=float, ndmin=2)
    if points.size and (points.shape[1:] != (3,) or not np.isfinite(points).all()):
        raise InputError(f"{option} takes points of three coordinates, in mm")
    return points.reshape(-1, 3)


def mesh(
    geometry: str | Path,
    *,
    thickness: Quantity | Field | None = None,
    size: Quantity | None = None,
    unit: str | None = None,
    layers: int | Sequence[float] | None = None,
    label: int | None = None,
    box: Sequence[float] | None = None,
    end: Sequence[Sequence[float]] | None = None,
    not_end: Sequence[Sequence[float]] | None = None,
    largest_piece: bool = False,
) -> Wall:
    """The wall of a lumen surface, a segmentation or a wall mesh.

    `thickness` (2 mm by default) is a length, "field:NAME" for a field of the file in the file's unit, or a
    function of points. `layers` (2 by default) counts the cells through the wall, or lists their shares.
    `box` is a region of interest in mm: (x0, x1, y0, y1, z0, z1). `end` and `not_end` list points in mm near tips
    that are ends of the vessel, and near tips or openings that are not. A wall mesh takes none of these, nor `size`.
    `largest_piece` leaves out all but the largest of several large, separate pieces.
    """
    path, notes = Path(geometry), list[str]()
    scale = units.factor(unit or "mm", units.LENGTH, "--unit")
    options = {"thickness": thickness, "size": size, "layers": layers, "box": box, "end": end, "not-end": not_end}
    if isinstance(thickness, str) and thickness.startswith("field:"):
        thickness = thickness.removeprefix("field:")
    elif not callable(thickness):
        thickness = units.parse(DEFAULT_THICKNESS if thickness is None else thickness, units.LENGTH, "--thickness")
    cell_size = None if size is None else units.parse(size, units.LENGTH, "--size")
    depths = layer_depths(2 if layers is None else layers)
    if box is not None and not (len(box) == 6 and all(box[i] < box[i + 1] for i in (0, 2, 4))):
        raise InputError("--box takes x0 x1 y0 y1 z0 z1, each lower bound below its upper bound")
    choices = EndChoices(_points(end, "--end"), _points(not_end, "--not-end"))
    source = read_source(path, Selection(label, scale, largest_piece), notes)
    source = replace(source, points=source.points * scale, voxel=source.voxel * scale)
    try:
        if source.cells.shape[1] == 3:
            wall = _grown_wall(source, thickness, cell_size, depths, unit, box, choices, largest_piece, notes)
        elif given := [name for name, value in options.items() if value is not None]:
            raise InputError(f"a wall mesh is solved on its own cells, so --{given[0]} does not apply")
        else:
            wall = solid_wall(source, notes)
            _check_size(wall.lumen_surface().radius, unit)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return replace(wall, source=path.name, notes=notes)
