"""Studies on public data, which give the manual's tables. Each yields the lines of its table."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import meshio
import numpy as np
from scipy.spatial.transform import Rotation
from scipy.stats import wilcoxon

import nnmat
from nnmat.materials.files import DEFAULT_MATERIAL
from nnmat.meshes.io.geometry import read_source
from nnmat.meshes.options import mesh_settings
from nnmat.trainer.evaluate.scores import Evaluation
from nnmat.verification.cases.vessels import REFERENCE_HGO
from nnmat.verification.references.aneurysms import Aneurysm, aneurysm
from nnmat.verification.references.sacs import drawn_into, filled_sac
from nnmat.workers import side_by_side

LEARNED = ("nnmat-refined", "nnmat", "nnmat-affine", "four-fiber-prior", "goh-prior")
HALF_SIZES = {"arch.vtp": 1.0, "aaa_capped.stl": 0.71, "bifurcation_open.stl": 0.45}  # mm, of each default


def _paired(runs: Sequence[Evaluation]) -> Iterator[str]:
    """Refined NNMat against its fair rival, on each subject's held_out score averaged over the seeds."""
    names = [name for name, one in runs[0].outcomes["nnmat"].items() if "held_out" in one.scores]
    plain, ours, theirs = (
        np.mean([[run.outcomes[law][name].scores["held_out"] for name in names] for run in runs], axis=0)
        for law in ("nnmat", "nnmat-refined", "four-fiber-prior")
    )
    p = wilcoxon(ours - theirs).pvalue
    yield f"  refined beats four-fiber-prior on {(ours > theirs).sum()} of {len(names)}, p = {p:.2g}"
    first = np.isin(names, runs[0].folds[0])
    means = ", ".join(f"{scores[first].mean():.4f}" for scores in (plain, ours, theirs))
    yield f"  held_out of the {first.sum()} subjects in seed 0's first fold, plain, refined and rival: {means}"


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
            if laws is LEARNED:
                yield from _paired(runs)
        if ceilings := list(details[0]["ceilings"].values()):
            yield f"  ceiling of {len(ceilings)} subjects: mean {np.mean(ceilings):.4f}, least {min(ceilings):.3f}"
    sample = nnmat.read_tests(data / "biaxial/aorta_one_sample.csv")
    for refine in False, True:
        r2 = nnmat.fit(sample, DEFAULT_MATERIAL, refine=refine).r2
        yield f"{DEFAULT_MATERIAL} fitted to {sample.source}, refine={refine}: R2 {r2:.4f}"


def _posed(path: Path, seed: int, folder: Path) -> Path:
    """A surface file, turned, moved and renumbered at random."""
    source, random = read_source(path, mesh_settings({}), []), np.random.default_rng(seed)
    order = random.permutation(len(source.points))
    points = Rotation.random(rng=random).apply(source.points[order]) + random.normal(0, 100, 3)
    triangles = random.permutation(np.argsort(order)[source.cells])
    meshio.write(folder / "posed.stl", meshio.Mesh(points, [("triangle", triangles)]), binary=True)
    return folder / "posed.stl"


def geometries(data: Path, folder: Path) -> Iterator[str]:
    """Every public geometry with default options, and how the stress moves with the mesh and the pose."""
    p99 = {}
    for path in sorted([*(data / "geometry").iterdir(), *(data / "aneurysms").iterdir()]):
        start = time.perf_counter()
        result = nnmat.wall_stress(path, unit={"cm": "cm", "m": "m"}.get(path.stem.rpartition("_")[2]))
        result.write(folder)
        mesh, p99[path] = result.summary["mesh"], result.summary["p99_stress_kPa"]
        yield (
            f"{path.name}: {mesh['unknowns']:,} unknowns, {mesh['ends']} ends, p99 {p99[path]:.0f} kPa, "
            f"equilibrium error {result.summary['equilibrium_error']:.1%}, {time.perf_counter() - start:.0f} s"
        )
    for name, half_size in HALF_SIZES.items():
        path = data / "geometry" / name
        finer = nnmat.wall_stress(path, size=half_size).summary["p99_stress_kPa"]
        posed = [nnmat.wall_stress(_posed(path, seed, folder)).summary["p99_stress_kPa"] for seed in range(4)]
        changes = np.abs(np.array([finer, *posed]) / p99[path] - 1)
        yield f"{path.name}: p99 moves {changes[0]:.1%} at half the size, and up to {changes[1:].max():.1%} in 4 poses"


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


def halved_with_thrombus(folder: Path, seeds: Sequence[int]) -> Iterator[str]:
    """How the 99th percentile moves when wall and thrombus get cells of half the size."""
    for seed in seeds:
        sac, form, slices = filled_sac(seed)
        path, options, _ = sac.save(folder, form, slices)
        coarse = nnmat.wall_stress(path, **options)
        size = np.sqrt(coarse.wall.areas.mean()) / np.sqrt(nnmat.mesh(path, size=2.0, **options).areas.mean())
        fine = nnmat.wall_stress(path, size=float(size), **options)
        before, after = (result.summary["p99_stress_kPa"] for result in (coarse, fine))
        counts = f"{len(coarse.wall.lumen):,} to {len(fine.wall.lumen):,} faces"
        yield f"{seed} {sac.outer.kind}: p99 moves {after / before - 1:+.1%} from {counts}"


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
