"""A synthetic study: generated aneurysms, some with thrombus and some scanned twice, and their table."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from nnmat.io.output import write_rows
from nnmat.io.writer import writing
from nnmat.verification.references.aneurysms import aneurysm
from nnmat.verification.references.sacs import filled_sac

GROWTH = 1.15  # of the bulge, between the two scans of a patient


def synthetic_study(folder: str | Path, patients: int = 30, *, seed: int = 0) -> Path:
    """Write synthetic scans and patients.csv, and return its path. Every fifth has thrombus, or a second scan."""
    with writing(Path(folder), "synthetic-study") as aside:
        _write(aside, patients, seed)
    return Path(folder) / "patients.csv"


def _write(folder: Path, patients: int, seed: int) -> None:
    random, rows = np.random.default_rng(seed), []
    (folder / "scans").mkdir()
    for i in range(patients):
        name, shape_seed = f"synthetic-{i + 1:02}", 1000 * seed + i
        row = {
            "patient": name,
            "geometry": "",
            "date": f"{random.integers(2018, 2023)}-{random.integers(1, 13):02}-15",
            "group": ("repaired", "watched")[i % 2],
            "pressure (mmHg)": random.integers(110, 160),
            "imaged_at (mmHg)": random.integers(70, 95),
            "thickness (mm)": round(random.uniform(1.7, 2.3), 1),
            "age": random.integers(55, 86),
            "sex": random.choice(["female", "male"]),
            "family_history": random.choice(["yes", "no"]),
        }
        if i % 5 == 2:
            (own := folder / "scans" / name).mkdir(exist_ok=True)
            sac, form, slices = filled_sac(shape_seed)
            path, options, _ = sac.save(own, form, slices)
            cells = {k: v.relative_to(folder).as_posix() if isinstance(v, Path) else v for k, v in options.items()}
            rows.append(row | cells | {"geometry": path.relative_to(folder).as_posix()})
            continue
        shape, slices = aneurysm(shape_seed)
        later = f"{int(str(row['date'])[:4]) + 2}{str(row['date'])[4:]}"
        for date, scale in [(row["date"], 1.0), (later, GROWTH)][: 1 + (i % 5 == 0)]:
            grown = replace(shape, bulge=scale * shape.bulge, sac=shape.sac and (shape.sac[0], scale * shape.sac[1]))
            path = grown.save(folder / "scans" / f"{name}_{date}", slices)
            rows.append(row | {"date": date, "geometry": path.relative_to(folder).as_posix()})
    write_rows(folder / "patients.csv", rows)
