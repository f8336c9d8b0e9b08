"""The options of meshing."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypedDict

from nnmat import units
from nnmat.errors import InputError
from nnmat.options import Measure, Option, Settings, existing, parse, point
from nnmat.units import Quantity

if TYPE_CHECKING:
    import numpy as np

type Field = Callable[[np.ndarray], np.ndarray]
"""A function of points (n, 3) in mm."""

FOR_LUMENS = ("thickness", "size", "layers", "box", "end", "not_end")  # a wall mesh takes none of these


class _Thickness(Measure):
    def __call__(self, given: Any, flag: str) -> Any:
        if isinstance(given, str) and given.startswith("field:"):
            return given.removeprefix("field:")
        return given if callable(given) else super().__call__(given, flag)


THICKNESS = _Thickness(units.LENGTH, "mm", usual=(0.02, 5))  # from a mouse's aorta to an inflamed aneurysm


def _box(given: Sequence[float], flag: str) -> list[float]:
    if not (len(given) == 6 and all(given[i] < given[i + 1] for i in (0, 2, 4))):
        raise InputError("--box takes x0 x1 y0 y1 z0 z1, each lower bound below its upper bound")
    return list(map(float, given))


def _points(words: str) -> Option:
    def read(given: Sequence[Any], flag: str) -> list[tuple[float, ...]]:
        return [point(one, flag) for one in (given if all(hasattr(one, "__len__") for one in given) else [given])]

    help_ = f"a point, in mm, near {words}; may be repeated"
    return Option(help_, ("X", "Y", "Z"), read, nargs=3, number=float, repeated=list)


class MeshOptions(TypedDict, total=False):
    """The keywords of `nnmat.mesh`."""

    thickness: Annotated[
        Quantity | Field | None,
        Option("of the wall, or field:NAME for a field of the file, in its unit", "LENGTH", THICKNESS, "2mm"),
    ]
    size: Annotated[
        Quantity | None,
        Option(
            "of the cells (default 2mm; less in narrow or short vessels, more outside aneurysms)",
            "LENGTH",
            Measure(units.LENGTH, "mm"),
        ),
    ]
    unit: Annotated[str | None, Option("of the file's lengths: um, mm (default), cm or m", "UNIT")]
    layers: Annotated[
        int | Sequence[float] | None,
        Option("cells through the wall or, in Python, their shares", "N", default=2, number=int),
    ]
    label: Annotated[
        int | str | None, Option("the lumen's label or segment; a mesh's tags or sets, by commas", "LABEL")
    ]
    thrombus: Annotated[int | str | None, Option("its label or segment, or its tag or set in a mesh", "LABEL")]
    calcification: Annotated[int | str | None, Option("its label or segment, or its tag or set in a mesh", "LABEL")]
    ignore: Annotated[int | str | None, Option("labels around the lumen that are to be left out, by commas", "LABEL")]
    outer: Annotated[str | Path | None, Option("a second surface or mask, around lumen and thrombus", "FILE", existing)]
    outer_includes_wall: Annotated[bool, Option("by default the wall is grown outside the outer surface")]
    circumferential: Annotated[str | None, Option("the file's own field of circumferential directions", "FIELD")]
    axial: Annotated[str | None, Option("the file's own field of axial directions", "FIELD")]
    fibres: Annotated[Sequence[str] | None, Option("the file's own fields of two fibre families", "FIELD", nargs=2)]
    box: Annotated[
        Sequence[float] | None,
        Option("region of interest, in mm", ("X0", "X1", "Y0", "Y1", "Z0", "Z1"), _box, nargs=6, number=float),
    ]
    end: Annotated[Sequence[Sequence[float]] | None, _points("a closed tip that is an end of the vessel")]
    not_end: Annotated[Sequence[Sequence[float]] | None, _points("a tip or an opening that is no end")]
    largest_piece: Annotated[bool, Option("leave out all but the largest of several large pieces")]


def mesh_settings(given: Mapping[str, Any], options: type = MeshOptions) -> Settings:
    """Check options that include those of meshing. `scale` is the file's unit in mm, and `depths` those of nodes.

    `finer` lists where a solve has asked for smaller cells.
    """
    from nnmat.meshes.wall.extrusion import layer_depths

    settings = parse(options, given)
    settings.scale = units.factor(settings.unit or "mm", units.LENGTH, "--unit")
    settings.finer = []
    settings.depths = layer_depths(settings.layers)
    if settings.fibres and (len(settings.fibres) != 2 or settings.circumferential or settings.axial):
        raise InputError("--fibres takes the fields of two families, in place of --circumferential and --axial")
    return settings
