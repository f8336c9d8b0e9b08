"""Every command, as a process and as a call, on a small and a ten times larger input."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import nnmat
from nnmat.materials.files import DEFAULT_MATERIAL
from nnmat.verification.benchmarks.timing import CLI, best, run, save_lumen, show, timed


def _both(title: str, call: Callable[[], Any], *arguments: Any) -> None:
    show(f"{title} (s)", run(*CLI, *arguments).seconds, f"{timed(call):.3g} s in Python")


def tissue_commands(folder: Path) -> None:
    """On synthetic cohorts."""
    show("import nnmat (s)", best(sys.executable, "-c", "import nnmat").seconds)
    show("nnmat --help (s)", best(*CLI, "--help").seconds)
    name, table, out = DEFAULT_MATERIAL, folder / "cohort.csv", folder / "out"
    nnmat.train(nnmat.synthetic_cohort(3))  # loads torch
    for count in 8, 80:
        nnmat.synthetic_cohort(count, seed=count).write(table)
        tests = nnmat.read_tests(table)
        one, laws = tests.subjects[0], "nnmat,four-fiber-prior"
        for title, call, line in (
            ("train", partial(nnmat.train, tests), f"train {table} -o {out}.json"),
            (
                "fit one",
                partial(nnmat.fit, tests, name, subject=one),
                f"fit {table} --model {name} --subject {one} -o {out}.json",
            ),
            ("fit all", partial(nnmat.fit_cohort, tests, name), f"fit {table} --model {name} -o {out}{count}"),
            ("predict", partial(nnmat.predict, name, tests), f"predict {name} {table} -o {out}.csv"),
            (
                f"evaluate {laws}",
                partial(nnmat.evaluate, tests, laws=laws),
                f"evaluate {table} --laws {laws} -o {out}scores{count}",
            ),
        ):
            _both(f"{title}, {count} subjects", call, *line.split())
    _both(
        "export", partial(nnmat.export, name, f"{out}.f", to="umat"), "export", name, "--to", "umat", "-o", f"{out}.f"
    )
    curve = partial(nnmat.load_material(name).pressure_diameter, range(41), inner_diameter=24, thickness=2)
    _both("inflate", curve, "inflate", name, "--tube", "24mm", "2mm", "-o", f"{out}.csv")


def vessel_commands(folder: Path) -> None:
    """On one synthetic aneurysm, saved with 50,000 and with 500,000 triangles."""
    path, out = folder / "lumen.stl", folder / "out"
    for around in 130, 410:
        size = f"{save_lumen(around, path):,} triangles"
        _both(f"mesh, {size}", partial(nnmat.mesh, path), "mesh", path, "-o", f"{out}.vtu")
        _both(f"stress, {size}", lambda: nnmat.wall_stress(path).write(out), "stress", path, "-o", out)
    wall = f"{out}.vtu"
    for pressures in 3, 30:
        sweep = [f"{mmHg:.0f}mmHg" for mmHg in np.linspace(90, 300, pressures)]
        call = partial(nnmat.wall_stress, wall, sweep=sweep)
        _both(f"stress --sweep, {pressures} pressures", call, "stress", wall, "--sweep", *sweep, "-o", out)
    _both("job", partial(nnmat.write_job, wall, f"{out}.inp"), "job", wall, "-o", f"{out}.inp")
