"""Studies on public data, which give the manual's tables. Each yields the lines of its table."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import nnmat
from nnmat.materials.files import DEFAULT_MATERIAL
from nnmat.verification.cases.vessels import REFERENCE_HGO
from nnmat.verification.references.aneurysms import Aneurysm, aneurysm
from nnmat.verification.references.sacs import drawn_into, filled_sac
from nnmat.workers import side_by_side

LEARNED = ("nnmat-refined", "nnmat", "nnmat-affine", "four-fiber-prior", "goh-prior")


def scores(data: Path) -> Iterator[str]:
    """Each law's mean (median) scores on three cohorts. Learned laws are averaged over three seeds."""
    cohorts = [nnmat.read_tests(data / "biaxial" / name) for name in ("mouse_aorta.csv", "porcine_skin.csv")]
    for cohort in *cohorts, nnmat.synthetic_cohort(seed=11):
        yield f"{cohort.source}: fit, held_out, one_protocol, worst held_out, band coverage"
        for laws, seeds in (LEARNED, 3), (("hgo", "goh", "four-fiber"), 1):
            runs = [nnmat.evaluate(cohort, laws=laws, seed=seed) for seed in range(seeds)]
            details = [run.details() for run in runs]
            for law in laws:
                table = np.mean([[list(score.values()) for score in run.scores[law].values()] for run in runs], axis=0)
                figures = [f"{mean:.4f} ({median:.4f})" for mean, median, _ in table] + [f"{table[1, 2]:.3f}"]
                if law in LEARNED[:2]:
                    figures.append(f"{np.mean([run['laws'][law]['band_coverage'] for run in details]):.1%}")
                yield f"  {law:18}{'  '.join(figures)}"
        if ceilings := list(details[0]["ceilings"].values()):
            yield f"  ceiling of {len(ceilings)} subjects: mean {np.mean(ceilings):.4f}, least {min(ceilings):.3f}"
    sample = nnmat.read_tests(data / "biaxial/aorta_one_sample.csv")
    for refine in False, True:
        r2 = nnmat.fit(sample, DEFAULT_MATERIAL, refine=refine).r2
        yield f"{DEFAULT_MATERIAL} fitted to {sample.source}, refine={refine}: R2 {r2:.4f}"


def geometries(data: Path, folder: Path) -> Iterator[str]:
    """Every public geometry with default options."""
    for path in sorted([*(data / "geometry").iterdir(), *(data / "aneurysms").iterdir()]):
        start = time.perf_counter()
        result = nnmat.wall_stress(path, unit={"cm": "cm", "m": "m"}.get(path.stem.rpartition("_")[2]))
        result.write(folder)
        mesh = result.mesh
        yield (
            f"{path.name}: {mesh['unknowns']:,} unknowns, {mesh['ends']} ends, p99 {result.p99_stress_kPa:.0f} kPa, "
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
    faults = truth.faults(result.wall, s["max_outer_diameter_mm"], slices)
    words = (
        f"p99 {s['p99_stress_kPa']:.0f} kPa, diameter {s['max_outer_diameter_mm'] / truth.diameter - 1:+.1%}, "
        f"{s['thrombus_volume_ml']:.1f} ml of thrombus, equilibrium error {s['equilibrium_error']:.1%}, "
        f"{time.perf_counter() - start:.0f} s"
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
