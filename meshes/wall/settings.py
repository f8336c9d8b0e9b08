"""The options of meshing, checked and in mm."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np

from nnmat import units
from nnmat.errors import InputError
from nnmat.meshes.coordinates.axes import AxisNames
from nnmat.meshes.io.source import Selection
from nnmat.meshes.surface.ends import EndChoices
from nnmat.meshes.wall.extrusion import layer_depths
from nnmat.units import Quantity

DEFAULT_THICKNESS = 2.0
DEFAULT_LAYERS = 2

Field = Callable[[np.ndarray], np.ndarray]
"""A function of points (n, 3) in mm."""


class MeshOptions(TypedDict, total=False):
    """The keywords of `nnmat.mesh`, which describes them."""

    thickness: Quantity | Field | None
    size: Quantity | None
    unit: str | None
    layers: int | Sequence[float] | None
    label: int | str | None
    box: Sequence[float] | None
    end: Sequence[Sequence[float]] | None
    not_end: Sequence[Sequence[float]] | None
    largest_piece: bool
    circumferential: str | None
    axial: str | None
    fibres: Sequence[str] | None
    thrombus: int | str | None
    calcification: int | str | None
    ignore: int | str | None
    outer: str | Path | None
    outer_includes_wall: bool


def _points(given: Sequence[Sequence[float]] | None, option: str) -> np.ndarray:
    points = np.array([] if given is None else given, dtype=float, ndmin=2)
    if points.size and (points.shape[1:] != (3,) or not np.isfinite(points).all()):
        raise InputError(f"{option} takes points of three coordinates, in mm")
    return points.reshape(-1, 3)


@dataclass(frozen=True, eq=False)
class MeshSettings:
    """`thickness` is a length, the name of a field, or a function. `depths` are those of the sheets of nodes."""

    thickness: float | str | Field
    size: float | None
    unit: str | None
    depths: np.ndarray
    box: Sequence[float] | None
    selection: Selection
    ends: EndChoices
    axes: AxisNames
    outer_includes_wall: bool
    for_lumens: list[str] = field(default_factory=list)
    """The options given that only a lumen takes, not a wall mesh."""

    @staticmethod
    def parse(**options: Unpack[MeshOptions]) -> MeshSettings:
        """Check the keywords of `nnmat.mesh`."""
        if unknown := set(options) - set(MeshOptions.__annotations__):
            raise InputError(
                f"{min(unknown)} is no option; those of meshing are {', '.join(MeshOptions.__annotations__)}"
            )
        thickness, size, layers, box = (
            options.get("thickness"),
            options.get("size"),
            options.get("layers"),
            options.get("box"),
        )
        if isinstance(thickness, str) and thickness.startswith("field:"):
            thickness = thickness.removeprefix("field:")
        elif not callable(thickness):
            thickness = units.parse(DEFAULT_THICKNESS if thickness is None else thickness, units.LENGTH, "--thickness")
        if box is not None and not (len(box) == 6 and all(box[i] < box[i + 1] for i in (0, 2, 4))):
            raise InputError("--box takes x0 x1 y0 y1 z0 z1, each lower bound below its upper bound")
        scale = units.factor(options.get("unit") or "mm", units.LENGTH, "--unit")
        for_lumens = ("thickness", "size", "layers", "box", "end", "not_end")
        return MeshSettings(
            thickness,
            None if size is None else units.parse(size, units.LENGTH, "--size"),
            options.get("unit"),
            layer_depths(DEFAULT_LAYERS if layers is None else layers),
            box,
            Selection(
                options.get("label"),
                scale,
                options.get("largest_piece", False),
                options.get("thrombus"),
                options.get("calcification"),
                options.get("ignore"),
                Path(outer) if (outer := options.get("outer")) else None,
            ),
            EndChoices(_points(options.get("end"), "--end"), _points(options.get("not_end"), "--not-end")),
            AxisNames(options.get("circumferential"), options.get("axial"), tuple(options.get("fibres") or ())),
            options.get("outer_includes_wall", False),
            [name.replace("_", "-") for name in for_lumens if options.get(name) is not None],
        )
