"""The command line's grammar. An option that is left out is not passed on, so each default stands once, in Python."""

import argparse
from importlib.metadata import version
from typing import Any

from nnmat.meshes.options import MeshOptions
from nnmat.options import Parser, add_options, declared
from nnmat.patients.options import ENERGY, MATERIALS, StressOptions
from nnmat.trainer.data.options import ReadOptions


def parser() -> argparse.ArgumentParser:
    """The parser of every command."""
    root = Parser(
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
        "--laws",
        help="by commas: nnmat, paper, cann-invariant, cann-stretch, any expert law or LAW.py, and those with -prior",
    )
    evaluate.add_argument(
        "--test-subjects", metavar="NAMES", help="a fixed test set, comma-separated, in place of five folds"
    )
    train.add_argument("--law", help="learn the cohort's prior for an expert law or LAW.py, in place of an NNMat class")
    for sub in train, evaluate:
        sub.add_argument("--seed", type=int, metavar="N", help="default 0")
        sub.add_argument(
            "--parameters", type=int, metavar="N", help="of a subject, the fibre angle included (default 3)"
        )

    fit = command(
        "fit", "fit one subject's parameters, or every subject's into a folder", "MATERIAL.json|DIR", tests=tests
    )
    fit.add_argument(
        "--model", required=True, help=f"{model}; nnmat for one specimen alone; a law such as goh or ogden; or LAW.py"
    )
    fit.add_argument(
        "--refine",
        action=argparse.BooleanOptionalAction,
        help="let the weights depart from the class's (default: as far as the tests show)",
    )
    whole = fit.add_argument_group("a whole cohort").add_argument
    whole("--at-stress", metavar="STRESS", help="equibiaxial, at which to take the measures (default 100kPa)")
    whole("--at-pressure", metavar="PRESSURE", help="take them at this pressure in a --tube instead")
    whole("--tube", nargs=2, metavar=("DIAMETER", "THICKNESS"), help="its unloaded inner diameter and thickness")
    inflate = command("inflate", "a material's pressure-diameter curve in a tube", "CURVE.csv", material=material)
    inflate.add_argument("--tube", required=True, nargs=2, metavar=("DIAMETER", "THICKNESS"), help="unloaded, inside")
    inflate.add_argument("--pressures", nargs="+", metavar="PRESSURE", help="default 0 to 200mmHg, in steps of 5")
    for add in whole, inflate.add_argument:
        add("--prestretch", type=float, metavar="RATIO", help="the axial stretch at which the tube is held (default 1)")
    predict = command(
        "predict", "a material's stress at the stretches of some tests", "OUT.csv", material=material, tests=tests
    )
    predict.add_argument("--band", action="store_true", help="add the half-width of the 90%% band")
    for sub in fit, predict:
        sub.add_argument("--subject", metavar="ID", help="which subject of the tests")
    for sub in train, evaluate, fit, predict:
        add_options(sub.add_argument_group("reading tests (for what the header does not say)"), declared(ReadOptions))

    mesh = command("mesh", "mesh a wall and give it axes", "WALL.{vtu,xdmf,inp}", geometry=(None, geometry))
    stress = command("stress", "the wall stress of one vessel or of several", "DIR", geometry=("+", geometry))
    table = (None, "a row for each scan: patient, geometry, and any option below; they are the defaults")
    study = command("study", "solve a table of patients, and compare them", "DIR", patients=table)
    study.add_argument("--group", metavar="COLUMN", help="the column of the groups to compare (default group)")
    for sub in stress, study:
        add_options(sub.add_mutually_exclusive_group(), MATERIALS | ENERGY)
        add_options(
            sub, {name: one for name, one in declared(StressOptions).items() if name not in declared(MeshOptions)}
        )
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
    job = command("job", "write a whole job for Abaqus or CalculiX, and its UMAT", "JOB.inp", geometry=(None, geometry))
    job.add_argument("--material", help=f"{material[1]} (default human-aorta-synthetic)")
    job.add_argument("--solver", choices=["abaqus", "calculix"], help="default abaqus")
    add_options(job, {name: declared(StressOptions)[name] for name in ("pressure", "imaged_at")})
    job.add_argument("--stress-unit", metavar="UNIT", help="Pa, kPa or MPa (default)")
    for sub in mesh, stress, study, calibrate, job:
        add_options(sub.add_argument_group("meshing"), declared(MeshOptions))

    export = command("export", "write a material for another solver", "FILE", material=material)
    export.add_argument("--to", required=True, choices=["ufl", "umat"])
    export.add_argument("--stress-unit", metavar="UNIT", help="of a UMAT: Pa, kPa (default) or MPa")
    verify = command("verify", "check the solver against independent solutions", "DIR")
    verify.add_argument("--material", help="run the cases that take any material on this one")
    verify.add_argument("--quick", action="store_true", help="only the cases that take seconds")
    verify.add_argument("--arch", metavar="FILE", help="a real lumen surface, for the case that needs one")
    for sub in stress, study, evaluate, verify:
        sub.add_argument("--jobs", type=int, metavar="N", help="scans, folds or cases at a time (default: one a core)")
    return root
