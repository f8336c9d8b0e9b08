"""Several geometries, one table."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from mpi4py import MPI

import nnmat
from nnmat import fem_plugin, meshes
from nnmat.errors import InputError
from nnmat.fem_plugin.analysis import wall_stress
from nnmat.fem_plugin.partition import on_root
from nnmat.files import DEFAULT_MATERIAL, load_material, record
from nnmat.writing import write_csv

COLUMNS = (
    "p99_stress_kPa",
    "peak_stress_kPa",
    "median_stress_kPa",
    "max_diameter_mm",
    "max_displacement_mm",
    "distensibility_per_mmHg",
    "share_beyond_data",
    "equilibrium_error",
    "synthetic_material",
)


def _folder_names(paths: list[Path]) -> list[str]:
    """The files' stems; where two agree, with as much of the path as tells them apart."""
    if twice := [path for path, count in Counter(path.resolve() for path in paths).items() if count > 1]:
        raise InputError(f"{twice[0]} is given twice")
    names = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    for depth in range(1, 1 + max(len(path.resolve().parts) for path in paths)):
        counts = Counter(name.casefold() for name in names)
        names = [
            n if counts[n.casefold()] == 1 else "_".join(p.resolve().parts[1:][-depth:]) for n, p in zip(names, paths)
        ]
    return names


def _settings(materials: list[Any], options: dict[str, Any]) -> str | None:
    """All that a result rests on besides its geometry, the solver's own code included.

    None if an option is a function or the like: nothing tells whether it has changed.
    """
    folders = [Path(package.__path__[0]) for package in (nnmat, meshes, fem_plugin)]
    code = hashlib.sha256(b"".join(file.read_bytes() for folder in folders for file in sorted(folder.rglob("*.py"))))
    try:
        return json.dumps([code.hexdigest(), materials, sorted(options.items())], default=lambda x: x.tolist())
    except AttributeError:
        return None


def _digest(path: Path, settings: str) -> str:
    """Of the geometry, with the data file that a header of the same name may point to, and the settings."""
    digest = hashlib.sha256(settings.encode())
    for file in [path, *filter(Path.is_file, map(path.with_suffix, (".h5", ".raw", ".zraw", ".raw.gz")))]:
        digest.update(file.read_bytes() if file.is_file() else b"")
    return digest.hexdigest()


def _finished(folder: Path, digest: str) -> dict[str, Any] | None:
    try:
        summary = json.loads((folder / "summary.json").read_bytes())
    except (OSError, ValueError):
        return None
    whole = (folder / "wall.vtu").exists() and (folder / "report.html").exists()
    return summary if whole and summary.get("inputs_sha256") == digest else None


def wall_stress_table(
    geometries: Sequence[str | Path],
    folder: str | Path,
    material: Any = DEFAULT_MATERIAL,
    *,
    log: Callable[[str], None] = lambda line: None,
    comm: Any = MPI.COMM_WORLD,
    **options: Any,
) -> list[dict[str, Any]]:
    """Run `wall_stress` on each geometry, into a folder of its own, and write and return the rows of table.csv.

    A geometry that fails gets its message in the table. One whose inputs have not changed is not redone,
    unless an option is a function.
    """
    paths = [Path(geometry) for geometry in geometries]
    folder = Path(folder)
    layers = material if isinstance(material, list | tuple) else [(1.0, material)]
    materials = [(key, record(load_material(one))) for key, one in [*layers, *(options.get("regions") or {}).items()]]
    settings = _settings(materials, {key: value for key, value in options.items() if key != "regions"})
    rows = []
    for path, name in zip(paths, _folder_names(paths)):
        try:
            digest = settings and on_root(comm, partial(_digest, path, settings))
            summary = on_root(comm, partial(_finished, folder / name, digest)) if digest else None
            status = "unchanged"
            if summary is None:
                result = wall_stress(path, material, comm=comm, **options)
                result.summary["inputs_sha256"] = digest
                result.write(folder / name)
                summary, status = result.summary, "solved"
            message = " ".join(summary["warnings"])
        except Exception as error:  # whatever is wrong with one patient, the others go on
            summary = {}
            status = "failed"
            message = str(error) or type(error).__name__
        rows.append(
            {
                "geometry": str(path),
                "folder": name,
                "status": status,
                **{c: summary.get(c) for c in COLUMNS},
                "message": message,
            }
        )
        stress = f", 99th-percentile stress {summary['p99_stress_kPa']:.4g} kPa" if summary else ""
        log(f"{path}: {status}{stress}. {message}")
    on_root(comm, lambda: write_csv(folder / "table.csv", list(rows[0]), [list(row.values()) for row in rows]))
    return rows
