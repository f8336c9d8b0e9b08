"""A file's own axes or fibres, in place of the axes that follow the vessel."""

from dataclasses import replace

import numpy as np

from nnmat.errors import InputError, listed
from nnmat.materials.material import orthonormal_axes
from nnmat.meshes.cells import length, unit
from nnmat.meshes.io.source import ORIENTATION
from nnmat.meshes.wall.wall import Wall
from nnmat.options import Settings

# How the names of vector fields begin that are no axes of a material.
NOT_AXES = ("radial", "normal", "displacement", "velocity", "rgb", "orientation_")
# The INP that nnmat writes has its axes in a distribution.
OWN_NAMES = (("circumferential", "axial"), ("nnmat_axes_1", "nnmat_axes_2"))
IN_WALL = 0.5  # the least part of a unit axis that lies in the wall's plane, on average: less is a radial field
THROUGH_WALL = 0.8  # the mean cosine to the wall's normal of a radial axis; a fixed one in a tube has 0.64


def _oriented(wall: Wall, local: np.ndarray, notes: list[str]) -> Wall:
    """The wall with the axes (cells, 3, 3) of an Abaqus orientation, in the cells that have one.

    Solvers number them in any order, so each takes the part of the vessel's axis that it follows best.
    """
    own = length(local[..., 0]) > 0
    likeness = np.abs(wall.axes[own].mT @ local[own]).sum(0) / max(own.sum(), 1)
    if likeness[2].max() < THROUGH_WALL:
        notes.append("The file's orientation is not used, as none of its axes is radial; the axes follow the vessel.")
        return wall
    first, second = sorted({0, 1, 2} - {int(likeness[2].argmax())}, key=lambda i: -likeness[0, i])
    notes.append(f"Took the wall's axes from the file's orientation: {first + 1} circumferential, {second + 1} axial.")
    axes = wall.axes.copy()
    axes[own] = orthonormal_axes(local[own, :, first], local[own, :, second])
    return replace(wall, axes=axes)


def with_file_axes(wall: Wall, vectors: dict[str, np.ndarray], settings: Settings, notes: list[str]) -> Wall:
    """The wall with the axes that the file's vector fields (cells, 3) give. Notes say which fields go unused."""
    known = {name.casefold(): values for name, values in vectors.items()}
    circumferential, axial, fibres = settings.circumferential, settings.axial, settings.fibres or ()
    if not (stated := circumferential or axial or fibres):
        circumferential, axial = next((pair for pair in OWN_NAMES if set(pair) <= set(known)), (None, None))
    used = [name for name in (circumferential, axial, *fibres) if name]
    around, radial = wall.axes[..., 0], wall.axes[..., 2]

    def field(name: str) -> np.ndarray:
        if name.casefold() not in known:
            raise InputError(f'no vector field "{name}"; it has {listed(list(vectors)) or "none"}')
        values = known[name.casefold()]
        if not (length(values) > 0).all() or (stated and length(np.cross(unit(values), radial)).mean() < IN_WALL):
            raise InputError(f'the field "{name}" is zero in places, or points through the wall and not along it')
        return unit(values)

    if fibres:
        # The axes bisect the two families. Fibres have no sign, so the bisector nearer to the circumference is that.
        one, other = map(field, fibres)
        a, b = unit(one + other), unit(one - other)
        first = np.where(np.abs((a * around).sum(1, keepdims=True)) >= np.abs((b * around).sum(1, keepdims=True)), a, b)
        wall = replace(wall, axes=orthonormal_axes(first, np.cross(radial, first)))
    elif used:
        first = field(circumferential) if circumferential else np.cross(field(used[0]), radial)
        wall = replace(wall, axes=orthonormal_axes(first, field(axial) if axial else np.cross(radial, first)))
    elif ORIENTATION[0] in known:
        wall = _oriented(wall, np.stack([known[name] for name in ORIENTATION], axis=-1), notes)
        used = [name for name in vectors if any(np.allclose(unit(vectors[name]), known[one]) for one in ORIENTATION)]
        vectors, used = {name: v for name, v in vectors.items() if name not in used}, []
    if used:
        notes.append(f"Took the wall's axes from the file's {' and '.join(used)}.")
    if unused := [
        name
        for name in vectors
        if name.casefold() not in map(str.casefold, used) and not name.casefold().startswith(NOT_AXES)
    ]:
        notes.append(
            f"The file's vector field(s) {listed(unused)} went unused; "
            "name axes with --circumferential and --axial, or fibres with --fibres."
        )
    return wall
