"""The command line's grammar. An option that is left out is not passed on, so each default stands once, in Python."""

import argparse
from importlib.metadata import version
from typing import Any, NoReturn

from nnmat.errors import InputError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


def _table_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading tests (for what the header does not say)").add_argument
    add("--columns", metavar="NAMES", help="comma-separated names in place of a header; skip for a column to ignore")
    add("--stress-unit", metavar="UNIT", help="Pa, kPa or MPa")
    add("--stress-measure", metavar="NAME", help="cauchy, nominal or pk2")
    add("--strain-measure", metavar="NAME", help="engineering or green")
    add("--thickness", metavar="LENGTH", help="of the unloaded sample, such as 1.5mm")
    add("--width", metavar="LENGTH", nargs="+", help="of the unloaded sample: one, or one along each axis")
    add("--length", metavar="LENGTH", help="of the unloaded strip, between the grips")
    add("--outer-diameter", metavar="LENGTH", help="of the unloaded tube")
    add("--inner-diameter", metavar="LENGTH", help="of the unloaded tube")


def _mesh_options(parser: argparse.ArgumentParser) -> None:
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


def _stress_options(parser: argparse.ArgumentParser) -> None:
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
    add("--strength", nargs="+", metavar="STRESS", help="of the wall: one, or circumferential and axial")
    add("--bulk-modulus", metavar="STRESS", help="default 50MPa")
    add("--unloaded", action="store_true", help="also find the stress-free shape")
    add("--samples", type=int, metavar="N", help="give 90%% intervals from N samples")
    add("--thickness-sd", metavar="LENGTH", help="standard deviation of the thickness, for --samples")
    add("--pressure-sd", metavar="PRESSURE", help="standard deviation of the pressure, for --samples")


def parser() -> argparse.ArgumentParser:
    """The parser of every command."""
    root = _Parser(
        prog="nnmat", description="From tissue tests and a scan to wall stress. A research tool, not a medical device."
    )
    root.add_argument("--version", action="version", version=version("nnmat"))
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, output: str, **positional: Any) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=purpose, description=purpose, argument_default=argparse.SUPPRESS)
        for key, (count, words) in positional.items():
            sub.add_argument(key, nargs=count, metavar=key.upper(), help=words)
        sub.add_argument("-o", "--output", required=True, metavar=output)
        return sub

    tests = ("+", "CSV, TSV, XLSX or XLS files, or folders")
    material = (None, "a file, a shipped model or inline")
    geometry = "a lumen surface, a segmentation or a wall mesh"
    model = "a file, mouse-aorta, human-aorta-synthetic or abdominal-aneurysm-synthetic"
    command("demo", "run the whole job on synthetic data", "DIR")

    train = command("train", "learn a class of tissue from a cohort's tests", "MODEL.json", tests=tests)
    evaluate = command("evaluate", "score laws on subjects and protocols that they have not seen", "DIR", tests=tests)
    evaluate.add_argument(
        "--laws", help="default nnmat,nnmat-refined,paper,hgo,goh,four-fiber; or other laws, or LAW.py"
    )
    evaluate.add_argument(
        "--test-subjects", metavar="NAMES", help="a fixed test set, comma-separated, in place of five folds"
    )
    for sub in train, evaluate:
        sub.add_argument("--seed", type=int, metavar="N", help="default 0")
        sub.add_argument(
            "--parameters", type=int, metavar="N", help="of a subject, the fibre angle included (default 3)"
        )

    fit = command("fit", "fit one subject's parameters to its tests", "MATERIAL.json", tests=tests)
    fit.add_argument(
        "--model", required=True, help=f"{model}; hgo, goh, four-fiber, neo-hooke, mooney-rivlin or yeoh; or LAW.py"
    )
    fit.add_argument("--refine", action="store_true", help="free the energy's weights too, shrunk toward the class")
    predict = command(
        "predict", "a material's stress at the stretches of some tests", "OUT.csv", material=material, tests=tests
    )
    predict.add_argument("--band", action="store_true", help="add the half-width of the 90%% band")
    for sub in fit, predict:
        sub.add_argument("--subject", metavar="ID", help="which subject of the tests")
    for sub in train, evaluate, fit, predict:
        _table_options(sub)

    mesh = command("mesh", "mesh a wall and give it axes", "WALL.{vtu,xdmf,inp}", geometry=(None, geometry))
    stress = command("stress", "the wall stress of one vessel or of several", "DIR", geometry=("+", geometry))
    _stress_options(stress)
    scan = "a geometry, or a lumen diameter such as 40mm"
    calibrate = command(
        "calibrate",
        "a patient's parameters from two scans",
        "MATERIAL.json",
        diastole=(None, scan),
        systole=("?", "the same at the higher pressure"),
    )
    calibrate.add_argument("--model", required=True, help=model)
    calibrate.add_argument("--pressures", nargs=2, required=True, metavar="PRESSURE", help="such as 80mmHg 120mmHg")
    calibrate.add_argument(
        "--diameter-sd", metavar="LENGTH", help="error of the change in diameter (default 0.05mm; 0.1mm for diameters)"
    )
    calibrate.add_argument("--distensibility", help="of the area, such as 2e-3/mmHg, in place of the second diameter")
    calibrate.add_argument(
        "--pulse-wave-velocity", metavar="SPEED", help="such as 8m/s, in place of the second diameter"
    )
    for sub in mesh, stress, calibrate:
        _mesh_options(sub)

    export = command("export", "write a material for another solver", "FILE", material=material)
    export.add_argument("--to", required=True, choices=["ufl", "umat"])
    verify = command("verify", "check the solver against independent solutions", "DIR")
    verify.add_argument("--material", help="run the cases that take any material on this one")
    verify.add_argument("--quick", action="store_true", help="only the cases that take seconds")
    verify.add_argument("--arch", metavar="FILE", help="a real lumen surface, for the case that needs one")
    return root
