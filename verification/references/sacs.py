"""Synthetic aneurysms with thrombus: a lumen is drawn inside a generated or a real outer surface."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import meshio
import numpy as np

import nnmat
from nnmat.meshes.cells import length
from nnmat.meshes.coordinates.centreline import centreline
from nnmat.meshes.wall.wall import Wall
from nnmat.verification.references.aneurysms import Aneurysm, aneurysm, saved_mask

FORMS = ("labels", "masks", "surfaces")


class FilledSac(NamedTuple):
    """An aneurysm, and a narrower one for its lumen, which may lean out until it meets the wall."""

    outer: Aneurysm
    lumen: Aneurysm

    def save(self, folder: Path, form: str, slices: float) -> tuple[Path, dict[str, Any], float]:
        """Write one of `FORMS`, and return the file, the options that read it, and the thrombus's volume in ml."""
        grid = self.outer.sampled((0.8, 0.8, slices or 1.0))
        grid["lumen"] = np.maximum(grid["level"], self.lumen.level(np.array(grid.points)))
        whole, blood = grid["level"] < 0, grid["lumen"] < 0
        volume = float((whole & ~blood).sum() * np.prod(grid.spacing)) / 1e3
        if form == "labels":
            return saved_mask(grid, 2 * whole - blood, folder / "labels.nrrd"), {"label": 1, "thrombus": 2}, volume
        if form == "masks":
            outer = saved_mask(grid, whole, folder / "outer.nrrd")
            return saved_mask(grid, blood, folder / "lumen.nrrd"), {"outer": outer}, volume
        for name in "lumen", "level":
            grid.contour([0.0], scalars=name).save(folder / f"{name}.stl")
        return folder / "lumen.stl", {"outer": folder / "level.stl"}, volume


def filled_sac(seed: int) -> tuple[FilledSac, str, float]:
    """A random aneurysm with thrombus, the form to save it in, and the slice thickness, which is 0 for surfaces."""
    (outer, slices), uniform = aneurysm(seed), np.random.default_rng([seed, 1]).uniform
    lumen = replace(outer, bulge=outer.bulge * uniform(0.1, 0.7), lean=uniform(-1, 1), oval=0.0, dent=0 * outer.dent)
    if outer.sac:
        lumen = replace(lumen, sac=(outer.sac[0], outer.sac[1] * uniform(0.6, 0.9)) if uniform() < 0.5 else None)
    return FilledSac(outer, lumen), FORMS[int(uniform(0, 2))] if slices else "surfaces", slices


def drawn_into(wall: Wall, folder: Path) -> tuple[Path, dict[str, Any]]:
    """Take a real lumen as the outer surface, and draw one inside that is 40% narrower at the widest place."""
    line = centreline(outer := wall.lumen_surface())
    widest = int(np.where(line.closed, line.diameter, 0).argmax())
    arms = outer.points - line.outlines[widest].mean(0)
    nearest = line.points[length(outer.points[:, None] - line.points).argmin(1)]
    share = 0.4 * np.clip(3 - 2.5 * length(arms) / line.diameter[widest] * 1.3, 0, 1)
    inward = np.column_stack([outer.averaged(part, 20) for part in share * (nearest - outer.points).T])
    for name, points in ("outer", outer.points), ("lumen", outer.points + inward):
        meshio.write(folder / f"{name}.stl", meshio.Mesh(points, [("triangle", outer.triangles)]), binary=True)
    return folder / "lumen.stl", {"outer": folder / "outer.stl"}


def small_sac(folder: Path, share: float = 0.3, form: str = "surfaces", **options: Any) -> Wall:
    """A coarse fusiform aneurysm whose eccentric lumen has this share of its bulge."""
    outer = aneurysm(6)[0]
    path, reading, _ = FilledSac(outer, replace(outer, bulge=share * outer.bulge, lean=outer.lean / share**2)).save(
        folder, form, 1.0
    )
    return nnmat.mesh(path, size=3.0, **reading, **options)
