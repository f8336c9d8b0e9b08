"""The main job from end to end, on synthetic data."""

from collections.abc import Callable
from pathlib import Path

import nnmat
from nnmat.io.writer import writing


def demo(folder: str | Path, *, log: Callable[[str], None] = lambda line: None) -> Path:
    """Generate a cohort, train on it, fit a new subject and solve an aneurysm. Return the report's path."""
    wall_stress = nnmat.wall_stress  # without dolfinx, fail before the work
    with writing(Path(folder), "demo") as aside:
        nnmat.synthetic_cohort(20, seed=1).write(aside / "synthetic_cohort.csv")
        nnmat.synthetic_cohort(1, seed=2).write(aside / "synthetic_patient.csv")

        log("Training on 20 synthetic subjects")
        model = nnmat.train(nnmat.read_tests(aside / "synthetic_cohort.csv"), progress=True)
        model.save(aside / "model.json")

        tests = nnmat.read_tests(aside / "synthetic_patient.csv")
        material = model.fit(tests)
        material.save(aside / "material.json")
        nnmat.plot_fit(material, tests, aside / "material.png")
    log(f"A new subject: {material}\nSolving a synthetic aneurysm")

    result = wall_stress(nnmat.aneurysm(), material, pressure="120 mmHg", imaged_at="80 mmHg")
    log(str(result))
    return result.write(folder)
