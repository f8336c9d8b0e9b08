"""Running the verification cases, and reporting them."""

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path

from mpi4py import MPI

import nnmat
from nnmat.errors import InputError, NNMatError
from nnmat.io import page
from nnmat.io.output import write_json
from nnmat.io.plots import Plot
from nnmat.io.writer import writing
from nnmat.laws.law import LAWS
from nnmat.materials.files import DEFAULT_MATERIAL, MaterialLike, load_material
from nnmat.materials.material import Material
from nnmat.verification.cases import ascending, exact, imaged, learned, published, thrombus, vessels
from nnmat.verification.cases.check import Check
from nnmat.verification.references import febio
from nnmat.workers import side_by_side

GOH = "goh:c10=30kPa,k1=250kPa,k2=12,angle=38,kappa=0.2"
FOUR_FIBER = "four-fiber:c10=30kPa,k1=200kPa,k2=8,angle=42,k1_circ=90kPa,k2_circ=3,k1_axial=50kPa,k2_axial=5"
PUBLIC = {"arch": "arch.vtp", "aneurysm": "aaa_capped.stl"}

Cases = dict[str, Callable[..., Iterator[Check]]]
_twins, _wall_of = cache(vessels.hgo_twins), cache(nnmat.mesh)


def _in_both_engines(cases: Cases) -> Cases:
    def by_ufl(case: Callable[..., Iterator[Check]]) -> Iterator[Check]:
        return (replace(check, case=f"UFL engine, {check.case}") for check in case(engine="ufl"))

    return cases | {f"UFL engine, {name}": partial(by_ufl, case) for name, case in cases.items()}


def _own_cases(material: Material, quick: bool) -> Cases:
    """The cases that hold for any material."""
    name = material.law.name
    # A rabbit's carotid stretches far more than a human aorta: stay within this material's own data.
    axial = 1 + ((material.provenance.stretch_range or [[1, 1.3]] * 2)[1][1] - 1) / 2
    cases: Cases = {
        f"patches, {name}": partial(exact.patches, material, ("hexahedra",) if quick else ("hexahedra", "tetrahedra")),
        f"tube, {name}": partial(exact.tube, f"tube, {name}", [(0.39, material)], [axial]),
    }
    if not quick:
        cases[f"manufactured solution, {name}"] = partial(exact.convergence, material)
    return cases


def _cases(material: Material | None, quick: bool, real: dict[str, Path]) -> Cases:
    if material:
        slow: Cases = {"prestress": partial(imaged.any_material, material), "ranks": partial(vessels.ranks, material)}
        own = _own_cases(material, quick)
        return own if quick else _in_both_engines(own) | slow
    hgo = load_material(vessels.REFERENCE_HGO)
    default = load_material(DEFAULT_MATERIAL)
    cases = _own_cases(default, quick)
    cases |= {
        "patches, hgo": partial(exact.patches, hgo),
        "manufactured solution, hgo": partial(exact.convergence, hgo, (4, 8) if quick else (4, 8, 16)),
        "carotid": exact.carotid,
        "opened carotid": partial(exact.carotid, 160),
        "Lame": imaged.lame,
        "plate": exact.bending,
        "brain": learned.brain_block,
    }
    ranks: Cases = {"ranks": partial(vessels.ranks, default)}
    if quick:
        return cases | ranks | _in_both_engines({name: cases[name] for name in ("carotid", "Lame")})
    cases |= {
        "patches, goh": partial(exact.patches, load_material(GOH)),
        "patches, four-fiber": partial(exact.patches, load_material(FOUR_FIBER)),
        "patches, mooney-rivlin": partial(exact.patches, load_material("mooney-rivlin:c10=40kPa,c01=25kPa")),
        "patches, yeoh": partial(exact.patches, load_material("yeoh:c10=60kPa,c20=-20kPa,c30=300kPa")),
        "prestretch": partial(ascending.pulled_tube, hgo, 1.15, 0.0),
        "end motion": partial(ascending.pulled_tube, default, 1.0, 0.08),
        "prestretch and end motion": partial(ascending.pulled_tube, default, 1.1, 0.05),
        "dispersed strip": partial(exact.strip, 0.226, 2.778),
        "aligned strip": partial(exact.strip, 0, 4.909),
    }
    cases = _in_both_engines(cases) | ranks
    for law, tetrahedral in product((hgo, default), (False, True)):
        cases[f"engines, {law.law.name}, {tetrahedral}"] = partial(vessels.engines, law, tetrahedral=tetrahedral)
    cases |= {
        "gripped strip": published.gripped_strip,
        "carotid's prestrain": published.opened_carotid,
        "Land's beam": published.land_beam,
        "Land's ventricle": published.land_ventricle,
        "quadratic cells": published.quadratic_convergence,
        "learned dispersion": learned.dispersed_fibres,
        "CalculiX": vessels.against_calculix,
        "learned tube": lambda: vessels.against_hgo("tube", nnmat.tube(), _twins(), "0"),
        "learned aneurysm": lambda: vessels.against_hgo("aneurysm", nnmat.aneurysm(), _twins(), "0"),
        "prestress": partial(imaged.any_material, hgo),
        "bowing": imaged.bowing,
        "torus": ascending.torus,
        "two layers": imaged.two_layers,
        "thrombus": partial(imaged.around_thrombus, hgo),
        "sac": thrombus.imaged,
        "sac, CalculiX": thrombus.against_calculix,
        "thin aneurysm": partial(vessels.stiff_bulk, hgo),
    }
    if febio.available():
        cases |= {"FEBio": vessels.against_febio, "sac, FEBio": thrombus.against_febio}
    if "arch" in real:
        cases["learned arch"] = lambda: vessels.against_hgo("real arch", _wall_of(real["arch"]), _twins(), "80 mmHg")

    def known_truth(name: str, tissue: Material) -> Iterator[Check]:
        return imaged.known_truth(f"a real {name}, {tissue.law.name}", _wall_of(real[name]), [(1.0, tissue)])

    for name, tissue in product(real, (hgo, default)):
        cases[f"known truth, {name}, {tissue.law.name}"] = partial(known_truth, name, tissue)
    return cases


def _checked(material: Material | None, quick: bool, real: dict[str, Path], name: str) -> list[Check]:
    try:
        return list(_cases(material, quick, real)[name]())
    except NNMatError as error:
        return [Check(f"{name} did not run: {error}", "none", math.nan, math.nan, math.nan, 0.0)]


def _write(folder: Path, checks: list[Check], remarks: list[str]) -> None:
    def finite(value: object) -> object:
        return None if isinstance(value, float) and not math.isfinite(value) else value

    names = ("case", "error", "tolerance", "passed", "reference", "expected", "result")
    write_json(folder / "results.json", [{name: finite(getattr(check, name)) for name in names} for check in checks])
    rows = [
        [
            c.case,
            c.reference,
            c.expected,
            c.result,
            f"{c.error:.2g}",
            f"{c.tolerance:g}",
            "passed" if c.passed else "FAILED",
        ]
        for c in checks
    ]
    panels = [check.plot.panel(check.case) for check in checks if check.plot]
    figures = [page.image(Plot([[panel]], "", 260)) for panel in panels]
    failed = [f"Failed: {check.case}" for check in checks if not check.passed]
    header = ["Case", "Reference", "Expected", "Result", "Error", "Tolerance", ""]
    sections = {
        "": [
            page.text(f"{len(checks) - len(failed)} of {len(checks)} checks passed."),
            *page.warnings(*failed, *remarks),
        ],
        "Checks": [page.text("Errors are relative, except those of an order."), page.table(header, rows, ".5g")],
        "Plots": [page.text("Lines are the reference, and dots are nnmat."), *figures],
    }
    page.write_page(folder / "report.html", "Verification of nnmat", sections)


def verify(
    folder: str | Path,
    *,
    material: MaterialLike | None = None,
    quick: bool = False,
    arch: str | Path | None = None,
    jobs: int | None = None,
    log: Callable[[str], None] = lambda line: None,
) -> list[Check]:
    """Run the cases, write results.json and report.html, and return the checks.

    With `material`, run on it the cases that hold for any material. `arch` is a real lumen surface; by
    default it is geometry/arch.vtp under the folder that NNMAT_DATA names, if it is there.
    Unless `quick`, `jobs` cases run at a time: by default one for each core.
    """
    if MPI.COMM_WORLD.size > 1:
        raise InputError("run verify without mpiexec; it starts the ranks that it needs")
    own = None if material is None else load_material(material)
    if own and own.law is not LAWS.get(own.law.name):
        raise InputError(f"the references have no closed form for {own.law.name}, a sparse law or one of your own")
    public = Path(os.environ.get("NNMAT_DATA", "../shared/data")) / "geometry"
    real = {name: public / file for name, file in PUBLIC.items() if (public / file).is_file()}
    real |= {"arch": Path(arch)} if arch else {}
    remarks = list(own.remarks) if own else [f"The nnmat cases use {DEFAULT_MATERIAL}, which rests on synthetic data."]
    if len(real) < len(PUBLIC) and not (quick or own):
        remarks.append("Cases on real vessels were left out; set NNMAT_DATA, or give a lumen surface with --arch.")
    if not (febio.available() or quick or own):
        remarks.append(f"The cases against FEBio were left out, as {febio.PROGRAM} is not on the PATH.")
    works = [partial(_checked, own, quick, real, name) for name in _cases(own, quick, real)]
    ended = (
        enumerate(w() for w in works) if quick or jobs == 1 else ((i, f.result()) for i, f in side_by_side(works, jobs))
    )
    found = {}
    for i, found[i] in ended:
        log("\n".join(map(str, found[i])))
    checks = [check for i in sorted(found) for check in found[i]]
    log("\n".join(remarks))
    with writing(Path(folder), "verify") as aside:
        _write(aside, checks, remarks)
    return checks
