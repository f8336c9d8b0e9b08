"""Several geometries, one table."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from mpi4py import MPI

import nnmat
from nnmat import fem_plugin, meshes
from nnmat.errors import InputError
from nnmat.fem_plugin.model.case import UflEnergy
from nnmat.fem_plugin.model.settings import Materials, StressOptions, StressSettings
from nnmat.fem_plugin.post.result import remove_results
from nnmat.fem_plugin.solver.libraries import check_libraries
from nnmat.fem_plugin.solver.ranks import on_root
from nnmat.fem_plugin.studies.analysis import analyse
from nnmat.io.materials import record
from nnmat.io.output import check_writable, write_csv
from nnmat.meshes.io.geometry import files_of

COLUMNS = (
    "p99_stress_kPa",
    "peak_stress_kPa",
    "median_stress_kPa",
    "max_diameter_mm",
    "max_outer_diameter_mm",
    "thrombus_volume_ml",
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


def _key(settings: StressSettings, options: Mapping[str, object]) -> str | None:
    """All that a result rests on besides its geometry, the solver's own code included.

    None if an option is a function or the like: nothing tells whether it has changed.
    """
    folders = [Path(package.__path__[0]) for package in (nnmat, meshes, fem_plugin)]
    code = hashlib.sha256(
        b"".join(
            file.read_bytes() for folder in folders for file in sorted([*folder.rglob("*.py"), *folder.rglob("*.json")])
        )
    )
    tissues = [*settings.layers, *settings.regions.items(), *settings.inclusions.items()]
    if settings.mesh.selection.outer or any(isinstance(one, UflEnergy) for _, one in tissues):
        return None
    materials = [(key, record(one)) for key, one in tissues if not isinstance(one, UflEnergy)]
    others = sorted(
        (name, value)
        for name, value in options.items()
        if name not in ("regions", "thrombus_material", "calcification_material")
    )
    try:
        return json.dumps([code.hexdigest(), materials, settings.by_default, others], default=lambda x: x.tolist())
    except AttributeError:
        return None


def _digest(path: Path, key: str) -> str:
    """Of the settings, the geometry, and every file that it refers to."""
    digest = hashlib.sha256(key.encode())
    for file in files_of(path):
        digest.update(file.read_bytes())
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
    material: Materials | None = None,
    *,
    log: Callable[[str], None] = lambda line: None,
    comm: MPI.Comm = MPI.COMM_WORLD,
    **options: Unpack[StressOptions],
) -> list[dict[str, Any]]:
    """Run `wall_stress` on each geometry, into a folder of its own, and write and return the rows of table.csv.

    A geometry that fails gets its message in the table. One whose inputs have not changed is not redone,
    unless an option is a function.
    """
    paths = [Path(geometry) for geometry in geometries]
    folder = Path(folder)
    settings = StressSettings.parse(material, **options)
    if settings.mesh.selection.outer and len(paths) > 1:
        raise InputError("--outer is the surface around one lumen; solve each such patient alone")
    check_libraries()
    on_root(comm, partial(check_writable, folder))
    key = _key(settings, options)
    rows = []
    for path, name in zip(paths, _folder_names(paths)):
        try:
            digest = key and on_root(comm, partial(_digest, path, key))
            summary = on_root(comm, partial(_finished, folder / name, digest)) if digest else None
            status = "unchanged"
            if summary is None:
                result = analyse(path, settings, comm)
                result.summary["inputs_sha256"] = digest
                result.write(folder / name)
                summary, status = result.summary, "solved"
            message = " ".join(summary["warnings"])
        except Exception as error:  # whatever is wrong with one patient, the others go on
            on_root(comm, partial(remove_results, folder / name, but=path))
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
