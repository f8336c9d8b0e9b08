"""Draw the manual's figures, all of synthetic data, into docs/figures."""

import runpy
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import nnmat
from nnmat.verification.references.aneurysms import aneurysm
from nnmat.verification.references.sacs import filled_sac

ROOT = Path(__file__).resolve().parents[1]


def vessels() -> None:
    """A branched aneurysm, a sac with thrombus, and an arch."""
    result = nnmat.wall_stress(aneurysm(2021)[0].save(Path("scan"), 1.0))
    for name in "views", "map", "profile":
        result.figure(name).savefig(f"{name}.png", dpi=120)
    path, options, _ = filled_sac(3000)[0].save(Path(), "labels", 1.0)
    nnmat.wall_stress(path, **options).figure("sac").savefig("sac.png", dpi=120)
    arch = nnmat.wall_stress(nnmat.aneurysm(around=32, along=48), sweep="240 mmHg", strength=(1180, 1210))
    for name in "sweep", "material_1":
        arch.figure(name).savefig(f"{name}.png", dpi=120)


def cohorts() -> None:
    """A study, and a lab's fits."""
    study = nnmat.study(nnmat.synthetic_study("study", 10), "out", size="3mm")
    study.figure("stress_against_diameter").savefig("study.png", dpi=120)
    fits = nnmat.fit_cohort(tests := nnmat.synthetic_cohort(8, seed=3), "human-aorta-synthetic")
    fits.figure("curves").savefig("curves.png", dpi=120)
    fits.figure(tests.subjects[0]).savefig("fit.png", dpi=120)


def subjects() -> None:
    """What each of a subject's three parameters does to a tube."""
    model, pressures = nnmat.load_model("human-aorta-synthetic"), np.linspace(0, 24, 40)
    figure, panels = plt.subplots(1, 3, figsize=(7.3, 2.6), sharey=True, layout="constrained")
    for panel, (name, values) in zip(panels, {"m1": (-1, 0, 1), "m2": (-1, 0, 1), "angle": (30, 38, 46)}.items()):
        for value in values:
            tube = model.material(**{name: value}).pressure_diameter(pressures, inner_diameter=24, thickness=2)
            panel.plot(tube.inner_diameter, pressures, label=f"{name} = {value}")
        panel.set_xlabel("Inner diameter (mm)")
        panel.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, fontsize="small")
    panels[0].set_ylabel("Pressure (kPa)")
    figure.savefig("subjects.png", dpi=120)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for draw in subjects, vessels, cohorts:
            draw()
        for example in "stiffness_map", "growing_aneurysm", "residual_stress":
            runpy.run_path(str(ROOT / f"examples/{example}.py"))
        for picture in Path().glob("*.png"):
            shutil.copy(picture, ROOT / "docs/figures")
