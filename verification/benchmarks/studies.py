"""Studies on public data, which give the manual's tables. Each yields the lines of its table."""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyvista

import nnmat
from nnmat.materials.files import DEFAULT_MATERIAL
from nnmat.meshes.coordinates.aneurysms import found_in
from nnmat.patients.analysis.analysis import RESOLVED
from nnmat.patients.options import PROTOCOLS
from nnmat.trainer.evaluate.scores import FOR_ANY
from nnmat.verification.benchmarks.scans import unit_of
from nnmat.verification.cases.vessels import REFERENCE_HGO
from nnmat.verification.references.aneurysms import Aneurysm, aneurysm, normal_aorta
from nnmat.verification.references.sacs import drawn_into, filled_sac
from nnmat.workers import side_by_side

LEARNED = ("nnmat", "nnmat-plain", "nnmat-affine", "four-fiber-prior", "goh-prior", "four-fiber", "goh", "hgo")


def scores(data: Path) -> Iterator[str]:
    """Each law's mean (median) scores on the public tests, and on a synthetic cohort."""
    walls = [nnmat.read_tests(data / "biaxial" / name) for name in ("mouse_aorta.csv", "porcine_skin.csv")]
    others = [nnmat.read_tests(path) for path in sorted((data / "tissues").glob("*.csv"))]
    for tests in *walls, *others, nnmat.synthetic_cohort(seed=11):
        yield f"{tests.source}: fit, held_out, one_protocol, worst held_out, band coverage"
        laws = (
            (*FOR_ANY, "cann-stretch-prior")[: None if len(tests.subjects) > 1 else -1] if tests in others else LEARNED
        )
        details = (run := nnmat.evaluate(tests, laws=laws)).details()
        for law, found in run.scores.items():
            figures = [f"{one['mean']:.4f} ({one['median']:.4f})" for one in found.values()]
            figures += [f"{found['held_out']['min']:.3f}", f"{details['laws'][law]['band_coverage'] or np.nan:.0%}"]
            yield f"  {law:20}{'  '.join(figures)}"
        if ceilings := list(details["ceilings"].values()):
            yield f"  ceiling of {len(ceilings)} subjects: mean {np.mean(ceilings):.4f}, least {min(ceilings):.3f}"
    sample = nnmat.read_tests(data / "biaxial/aorta_one_sample.csv")
    for refine in False, None:
        r2 = nnmat.fit(sample, DEFAULT_MATERIAL, refine=refine).r2
        yield f"{DEFAULT_MATERIAL} fitted to {sample.source}, refine={refine}: R2 {r2:.4f}"


def geometries(data: Path, folder: Path) -> Iterator[str]:
    """Every public geometry with default options."""
    for path in sorted([*(data / "geometry").iterdir(), *(data / "aneurysms").iterdir()]):
        start = time.perf_counter()
        result = nnmat.wall_stress(path, unit=unit_of(path))
        result.write(folder)
        mesh = result.mesh
        yield (
            f"{path.name}: {mesh['unknowns']:,} unknowns, {mesh['ends']} ends, p99 {result.p99_stress_kPa:.0f} kPa, "
            f"in its aneurysms {[round(one['p99_stress_kPa']) for one in result.aneurysms]}, "
            f"equilibrium error {result.summary['equilibrium_error']:.1%}, {time.perf_counter() - start:.0f} s"
        )


def unloaded(data: Path) -> Iterator[str]:
    """The stress by the default route against that from the unloaded shape."""
    for name in "aaa_capped.stl", "arch.vtp":
        for material in DEFAULT_MATERIAL, REFERENCE_HGO:
            summary = nnmat.wall_stress(data / "geometry" / name, material, unloaded=True).summary
            yield f"{name}, {material}: p99 {summary['p99_stress_kPa']:.4g} kPa; unloaded shape {summary['unloaded']}"


def _judged(label: str, path: Path, options: dict[str, Any], truth: Aneurysm, slices: float) -> tuple[str, str]:
    """Whether the result is right, refused or wrong, and a line about it. Anatomy is judged on the outer surface."""
    start = time.perf_counter()
    try:
        result = nnmat.wall_stress(path, **options)
    except nnmat.NNMatError as error:
        return "refused", f"{label}: refused, {error}"
    s = result.summary
    faults = truth.faults(result.wall, s["aneurysms"], slices)
    faults += ["unresolved"] if (result.equilibrium_error or 0) > RESOLVED else []
    words = (
        f"p99 {s['p99_stress_kPa']:.0f} kPa, diameter {s['max_outer_diameter_mm'] / truth.diameter - 1:+.1%}, "
        f"{s['thrombus_volume_ml']:.1f} ml of thrombus, equilibrium error {s['equilibrium_error']:.1%}, "
        f"extent off by {max((truth.miss(result.wall, one) for one in s['aneurysms']), default=np.nan):.1f} mm, "
        f"held {result.solution.held:.1f}, {time.perf_counter() - start:.0f} s"
    )
    outcome = "wrong" if faults else "right"
    return outcome, f"{label}: {outcome}, {'; '.join([words, *faults])}"


def _plain(folder: Path, seed: int) -> tuple[str, str]:
    truth, slices = aneurysm(seed)
    return _judged(
        f"{seed} {truth.kind}, {slices:g} mm slices", truth.save(folder / f"{seed}", slices), {}, truth, slices
    )


def _filled(folder: Path, seed: int) -> tuple[str, str]:
    sac, form, slices = filled_sac(seed)
    (folder := folder / f"{seed}").mkdir()
    path, options, volume = sac.save(folder, form, slices)
    return _judged(
        f"{seed} {sac.outer.kind}, {form}, {slices:g} mm slices, {volume:.1f} ml", path, options, sac.outer, slices
    )


def varied(folder: Path, seeds: Sequence[int], *, thrombus: bool = False) -> Iterator[str]:
    """Generated aneurysms with default options: each one's outcome, and how many are right, refused or wrong."""
    outcomes = []
    for _, done in side_by_side([partial(_filled if thrombus else _plain, folder, seed) for seed in seeds], None):
        outcomes.append(done.result()[0])
        yield done.result()[1]
    yield ", ".join(f"{outcomes.count(word)} {word}" for word in ("right", "refused", "wrong"))


def normal(folder: Path) -> Iterator[str]:
    """Twenty aortas with no aneurysm."""
    walls = (nnmat.mesh(normal_aorta(seed, folder / "normal.stl"), size=3.0) for seed in range(20))
    yield f"{sum(bool(found_in(wall)) for wall in walls)} of 20 normal aortas get an aneurysm"


def _changed(path: Path, folder: Path) -> dict[str, tuple[Path, dict[str, Any]]]:
    """A real surface in metres as it is, with cells of half the size, turned, and cut shortly above its aneurysm."""
    wall, scan = nnmat.mesh(path, unit="m"), pyvista.read(path).scale(1e3)
    scan.rotate_vector((1, 2, 3), 70).save(folder / "turned.stl")
    line, half = wall.centreline, np.sqrt(np.quantile(wall.areas, 0.75)) / 2
    cut = int(np.searchsorted(line.distance, found_in(wall)[0].start - 30))
    level = (scan.points - line.points[cut]) @ (line.points[cut + 1] - line.points[cut])
    scan["level"] = level
    scan.clip_scalar(scalars="level", invert=False).extract_largest().save(folder / "cut.stl")
    changed = {name: (folder / f"{name}.stl", {"largest_piece": True}) for name in ("turned", "cut")}
    return {"as it is": (path, {"unit": "m"}), "half the size": (path, {"unit": "m", "size": half}), **changed}


def invariance(data: Path, folder: Path) -> Iterator[str]:
    """How the real aneurysms' figures move with what should not move them."""
    names = "p99_stress_kPa", "peak_stress_kPa", "max_diameter_mm", "caliper_diameter_mm", "neck_diameter_mm"
    for path in sorted((data / "aneurysms").iterdir()):
        for change, (file, options) in _changed(path, folder).items():
            figures: Mapping[str, Any] = nnmat.wall_stress(file, **options).aneurysms[0]
            yield f"{path.name}, {change}: " + ", ".join(f"{name} {figures[name]:.4g}" for name in names)


def protocols(folder: Path) -> Iterator[str]:
    """The rupture index of a generated sac with thrombus, under each protocol and with single changes."""
    path, reading, _ = filled_sac(3000)[0].save(folder, "labels", 1.0)
    changes: list[dict[str, Any]] = [{}, {"thickness": 1.5}, {"porous_thrombus": True}, {"sex": "female"}]
    for options in changes + [{"protocol": name} for name in PROTOCOLS]:
        (sac,) = nnmat.wall_stress(path, **reading, **options).aneurysms
        yield f"{options}: {sac['max_diameter_mm']:.0f} mm, {sac['p99_stress_kPa']:.0f} kPa, {sac['rupture_index']}"


def real_with_thrombus(data: Path, folder: Path) -> Iterator[str]:
    """The public aneurysms around a synthetic lumen."""
    for path in sorted((data / "aneurysms").iterdir()):
        lumen, options = drawn_into(nnmat.mesh(path, unit="m"), folder)
        start, s = time.perf_counter(), nnmat.wall_stress(lumen, **options).summary
        yield (
            f"{path.name} with synthetic thrombus: {s['mesh']['ends']} ends, {s['thrombus_volume_ml']:.0f} ml, "
            f"p99 {s['p99_stress_kPa']:.0f} kPa, equilibrium error {s['equilibrium_error']:.1%}, "
            f"{time.perf_counter() - start:.0f} s"
        )
