"""The options of an analysis as users type them, on the command line or in a study's table."""

import argparse
import runpy
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from nnmat.errors import InputError, readable, reading


class Parser(argparse.ArgumentParser):
    """Raises its errors."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


def mesh_options(parser: argparse.ArgumentParser) -> None:
    """Add those of `nnmat.mesh`."""
    add = parser.add_argument_group("meshing").add_argument
    add("--thickness", metavar="LENGTH", help="of the wall (default 2mm), or field:NAME for a field of the file")
    add("--size", metavar="LENGTH", help="of the cells (default 2mm, less in narrow or short vessels)")
    add("--unit", help="of the file's lengths: um, mm (default), cm or m")
    add("--layers", type=int, metavar="N", help="cells through the wall (default 2)")
    add("--label", help="the lumen's label or segment in a segmentation; tags or sets of a mesh, comma-separated")
    add("--thrombus", metavar="LABEL", help="its label or segment in a segmentation, or its tag or set in a mesh")
    add("--calcification", metavar="LABEL", help="likewise")
    add("--ignore", metavar="LABEL", help="labels around the lumen that are to be left out, comma-separated")
    add("--outer", metavar="FILE", help="a second surface or mask, around lumen and thrombus")
    add("--outer-includes-wall", action="store_true", help="by default the wall is grown outside the outer surface")
    add("--circumferential", metavar="FIELD", help="the file's own field of circumferential directions")
    add("--axial", metavar="FIELD", help="the file's own field of axial directions")
    add("--fibres", nargs=2, metavar="FIELD", help="the file's own fields of two fibre families, which give the axes")
    add("--box", type=float, nargs=6, metavar=("X0", "X1", "Y0", "Y1", "Z0", "Z1"), help="region of interest, in mm")
    point: dict[str, Any] = {"type": float, "nargs": 3, "action": "append", "metavar": ("X", "Y", "Z")}
    add("--end", **point, help="a point, in mm, near a closed tip that is an end of the vessel; may be repeated")
    add("--not-end", **point, help="a point, in mm, near a tip or an opening that is no end; may be repeated")
    add("--largest-piece", action="store_true", help="leave out all but the largest of several large pieces")


def stress_options(parser: argparse.ArgumentParser) -> None:
    """Add those of `nnmat.wall_stress`, apart from meshing."""
    add = parser.add_argument
    pairs: dict[str, Any] = {"nargs": 2, "action": "append"}
    materials = parser.add_mutually_exclusive_group().add_argument
    materials(
        "--material",
        help="a file, a shipped model (default human-aorta-synthetic, or abdominal-aneurysm-synthetic with thrombus) "
        "or hgo:c10=60kPa,...",
    )
    materials(
        "--layer", **pairs, metavar=("SHARE", "MATERIAL"), help="a layer of the wall; repeat from the lumen outward"
    )
    materials("--energy", metavar="MODULE.py", help="run this Python file, and solve with its UFL strain_energy")
    add("--engine", choices=["kernel", "ufl"], help="compiled kernels (default), or UFL forms that dolfinx assembles")
    add("--thrombus-material", metavar="MATERIAL", help="default thrombus")
    add("--calcification-material", metavar="MATERIAL", help="default calcification")
    add("--porous-thrombus", action="store_true", help="the blood's pressure passes through the thrombus to the wall")
    add("--age", type=float, metavar="YEARS", help="moves the default material to that age's stiffness")
    add("--sex", help="female or male, for the wall's strength")
    add("--family-history", nargs="?", const="yes", metavar="yes|no", help="of abdominal aneurysm, for the strength")
    add("--normal-diameter", metavar="LENGTH", help="of the healthy infrarenal aorta, for the strength (default 22mm)")
    add("--region", **pairs, metavar=("TAG", "MATERIAL"), help="a material for a tag, a set's name or FIELD=VALUE")
    add("--vary", **pairs, metavar=("PARAMETER", "FIELD"), help="take a subject parameter from a field of the file")
    add("--pressure", help="at which to give the stress (default 120mmHg)")
    add("--imaged-at", metavar="PRESSURE", help="in the geometry as given (default 80mmHg; 0 if unloaded)")
    add("--ends", choices=["clamped", "sliding"], help="default clamped")
    add("--support", metavar="STIFFNESS", help="of the tissue around, such as 0.5kPa/mm (default none)")
    add("--strength", nargs="+", metavar="STRESS", help="of the wall: one, or circumferential, axial and shear")
    add("--prestretch", type=float, metavar="RATIO", help="the wall's axial stretch in the image (default 1)")
    add("--end-motion", nargs="+", metavar="LENGTH", help="of one end with the pulse: outward, or along x, y and z")
    add("--moving-end", nargs="+", type=float, metavar="N", help="its number, or a point near it (default the inlet)")
    add("--sweep", nargs="+", metavar="PRESSURE", help="also solve in steps up to this pressure, or at each of several")
    add("--inlet", type=float, nargs=3, metavar=("X", "Y", "Z"), help="a point near the end where distances start")
    add(
        "--segment",
        nargs="+",
        action="append",
        metavar=("NAME", "BOUND"),
        help="a stretch to report, between two distances (20mm 60mm) or two points (X Y Z X Y Z); may be repeated",
    )
    add("--segment-labels", metavar="FILE", help="a segmentation whose labels are stretches to report")
    add("--bulk-modulus", metavar="STRESS", help="default 50MPa")
    add("--unloaded", action="store_true", help="also find the stress-free shape")
    add("--samples", type=int, metavar="N", help="give 90%% intervals from N samples")
    add("--thickness-sd", metavar="LENGTH", help="standard deviation of the thickness, for --samples")
    add("--pressure-sd", metavar="PRESSURE", help="standard deviation of the pressure, for --samples")


def stress_keywords(parsed: dict[str, Any]) -> dict[str, Any]:
    """The keywords of `nnmat.wall_stress`, from parsed options."""
    options = dict(parsed)
    for typed, keyword in ("region", "regions"), ("vary", "vary"):
        options |= {keyword: dict(options.pop(typed))} if typed in options else {}
    for name, *bounds in options.pop("segment", ()):
        if name in options.setdefault("segments", {}):
            raise InputError(f'--segment "{name}" is given twice')
        options["segments"][name] = [bounds[:3], bounds[3:]] if len(bounds) == 6 else bounds
    if "layer" in options:
        options["material"] = options.pop("layer")
    if "energy" in options:
        with reading(path := Path(options.pop("energy")), "a Python file"):
            options["material"] = module = ModuleType(readable(path.name))
            vars(module).update(runpy.run_path(str(path), run_name=module.__name__))
    return options
