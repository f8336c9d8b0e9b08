"""Scans at their worst: damaged surfaces, and the largest inputs. Each study yields the lines of its table."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import nibabel
import numpy as np

import nnmat
from nnmat.meshes.io.geometry import read_source
from nnmat.meshes.options import mesh_settings
from nnmat.meshes.surface.triangles import Surface
from nnmat.verification.benchmarks.timing import CLI, run, save_lumen
from nnmat.verification.references.damage import KINDS, save_damaged
from nnmat.workers import side_by_side

SAME = 0.02


def unit_of(path: Path) -> str:
    """The public geometries' names end in their unit, unless that is mm."""
    return {"cm": "cm", "m": "m"}.get(path.stem.rpartition("_")[2], "mm")


def _solved(path: Path, seed: int | None, folder: Path) -> tuple[str, int, float]:
    """What was done to a surface or why it was refused, its ends, and its 99th percentile."""
    source = read_source(path, settings := mesh_settings({"unit": unit_of(path)}), [])
    kinds = [] if seed is None else [KINDS[i] for i in np.sort(np.random.default_rng(seed).permutation(len(KINDS))[:2])]
    surface, words = Surface(source.points * settings.scale, source.cells), ", ".join(one.__name__ for one in kinds)
    try:
        result = nnmat.wall_stress(save_damaged(surface, kinds, seed or 0, folder / f"{path.stem}{seed}.stl"))
    except nnmat.NNMatError as error:
        return f"{words}; refused: {error}", 0, np.nan
    return words, len(result.wall.ends), result.p99_stress_kPa


def damaged(data: Path, folder: Path, count: int = 100) -> Iterator[str]:
    """The public surfaces, each time with two kinds of damage, against the clean file."""
    paths = sorted(
        p for part in ("geometry", "aneurysms") for p in (data / part).iterdir() if p.suffix in (".stl", ".vtp")
    )
    clean = {i: done.result() for i, done in side_by_side([partial(_solved, p, None, folder) for p in paths], None)}
    right = 0
    for seed, done in side_by_side([partial(_solved, paths[i % len(paths)], i, folder) for i in range(count)], None):
        (words, ends, stress), (_, true_ends, true_stress) = done.result(), clean[seed % len(paths)]
        right += (good := ends == true_ends and abs(stress / true_stress - 1) < SAME)
        figures = f"{ends} of {true_ends} ends, p99 {stress / true_stress - 1:+.1%}"
        yield f"{seed} {paths[seed % len(paths)].name}: {'right' if good else 'WRONG'}, {figures}; {words}"
    yield f"{right} of {count} right"


def large(folder: Path) -> Iterator[str]:
    """A synthetic sac as five million triangles, in a whole body with a hundred labels, and with two stray voxels."""
    count = save_lumen(1292, folder / "dense.stl")
    yield f"{count:,} triangles: {run(*CLI, 'stress', folder / 'dense.stl', '-o', folder / 'out')}"
    body = np.zeros((512, 512, 1500), np.uint8, order="F")
    x, y, z = np.ogrid[-40:40, -40:40, -90:90]
    body[216:296, 216:296, 600:780] = 0.8 * np.hypot(x, y) < 11 + 14 * np.exp(-((z / 28) ** 2))

    def solved() -> str:
        nibabel.Nifti1Image(body, np.diag([0.8, 0.8, 0.8, 1])).to_filename(path := folder / "body.nii.gz")
        return str(run(*CLI, "stress", path, "--label", "1", "-o", folder / "out"))

    yield f"512 x 512 x 1,500 voxels: {solved()}"
    body[0, 0, 0] = body[-1, -1, -1] = 1
    yield f"With two stray voxels: {solved()}"
    for label in range(2, 101):
        body[300:500, 100:400, 15 * label - 15 : 15 * label] = label
    yield f"With a hundred labels: {solved()}"
