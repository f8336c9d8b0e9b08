"""A study: many scans, each with its own options, solved side by side."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from mpi4py import MPI
from mpi4py.futures import MPICommExecutor

from nnmat.errors import InputError, readable
from nnmat.fem_plugin.model.settings import Materials, StressOptions, StressSettings
from nnmat.fem_plugin.post.files import remove_results
from nnmat.fem_plugin.solver.libraries import check_libraries
from nnmat.fem_plugin.solver.ranks import on_root
from nnmat.fem_plugin.studies.analysis import analyse
from nnmat.fem_plugin.studies.index import FILES, Study, summarised
from nnmat.fem_plugin.studies.patients import Scan, compact, read_scans
from nnmat.fem_plugin.studies.resuming import digest, finished
from nnmat.fem_plugin.studies.rows import Outcome
from nnmat.io.groups import MAX_GROUPS, grouped
from nnmat.io.output import check_writable, file_names
from nnmat.meshes.io.geometry import SUFFIXES
from nnmat.workers import Worker, side_by_side

Log = Callable[[str], None]
SHOWN_FAULTS = 20


_OF_THIS_RANK = Worker()


def _on_this_rank(work: bytes) -> None:
    _OF_THIS_RANK(work)


def _settings(scan: Scan) -> StressSettings:
    options = dict(scan.options)
    return StressSettings.parse(options.pop("material", None), **options)


def _solve(scan: Scan, folder: Path, inputs: str | None) -> None:
    result = analyse(scan.geometry, _settings(scan), MPI.COMM_SELF)
    result.summary["inputs_sha256"] = inputs
    result.write(folder)


def _stem(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def _file_names(paths: list[Path]) -> list[str]:
    """The files' stems; where two agree, with as much of the path as tells them apart."""
    if twice := [path for path, count in Counter(path.resolve() for path in paths).items() if count > 1]:
        raise InputError(f"{twice[0]} is given twice")
    names = list(map(_stem, paths))
    for depth in range(1, 1 + max(len(path.resolve().parts) for path in paths)):
        counts = Counter(name.casefold() for name in names)
        names = [
            n if counts[n.casefold()] == 1 else "_".join(p.resolve().parts[1:][-depth:]) for n, p in zip(names, paths)
        ]
    return names


def _folder_names(scans: list[Scan]) -> list[str]:
    """The patient's name, and for one of several scans its date or its file."""
    counts = Counter(scan.patient.casefold() for scan in scans)
    names = [
        scan.patient
        + f"_{scan.date.date() if scan.date else _stem(scan.geometry)}" * (counts[scan.patient.casefold()] > 1)
        for scan in scans
    ]
    return file_names(names, taken=(*FILES, "figures"))


def _run(scans: list[Scan], folders: list[Path], jobs: int | None, log: Log, comm: MPI.Comm) -> list[Outcome]:
    """Solve what is not solved yet. Only the first rank learns the outcomes."""
    check_libraries()
    on_root(comm, partial(check_writable, folders[0].parent))
    digests = on_root(comm, lambda: [digest(scan.geometry, _settings(scan), scan.options) for scan in scans])
    outcomes: dict[int, Outcome] = {}

    def ended(i: int, failure: str | None, *, kept: bool = False) -> None:
        if failure is not None:
            remove_results(folders[i], but=[scan.geometry for scan in scans])
        summary = None if failure else finished(folders[i], digests[i])
        outcomes[i] = Outcome(
            scans[i], folders[i], summary, failure or " ".join((summary or {}).get("warnings", ())), kept
        )
        found = f"99th-percentile stress {summary['p99_stress_kPa']:.4g} kPa" if summary else f"failed: {failure}"
        log(f"[{len(outcomes)}/{len(scans)}] {folders[i].name}: {found}{', unchanged' * kept}")

    for i in range(len(scans)) if comm.rank == 0 else ():
        if digests[i] and finished(folders[i], digests[i]):
            ended(i, None, kept=True)
    # Thrombus takes longest. With that first, no core waits long for another at the end.
    left = [i for i in range(len(scans)) if i not in outcomes]
    left.sort(key=lambda i: not (scans[i].options.get("thrombus") or scans[i].options.get("outer")))
    works = [partial(_solve, scans[i], folders[i], digests[i]) for i in left]
    with MPICommExecutor(comm) if comm.size > 1 else nullcontext() as ranks:
        elsewhere = [lambda work: ranks.submit(_on_this_rank, work).result()] * (comm.size - 1)  # type: ignore[union-attr]
        for k, future in side_by_side(works, 1 if elsewhere else jobs, elsewhere) if comm.rank == 0 else ():
            error = future.exception()  # whatever is wrong with one patient, the others go on
            ended(left[k], None if error is None else str(error) or type(error).__name__)
    _OF_THIS_RANK.close()
    return [outcomes[i] for i in sorted(outcomes)]


def _checked(table: Path, defaults: dict[str, Any], notes: list[str]) -> list[Scan]:
    scans, faults = read_scans(table, defaults, notes)
    for scan in scans:
        try:
            for path in filter(None, (scan.geometry, _settings(scan).mesh.selection.outer)):
                if not (path.is_file() and path.name.lower().endswith(SUFFIXES)):
                    cause = "not a known kind of geometry" if path.is_file() else "no such file"
                    raise InputError(f"{path}: {cause}; paths are relative to the table")
        except InputError as error:
            faults.append(f"{scan.place}: {error}")
    if faults:
        more = [f"and {len(faults) - SHOWN_FAULTS} more"] * (len(faults) > SHOWN_FAULTS)
        raise InputError("\n".join([f"nothing was solved; mend {len(faults)} row(s):", *faults[:SHOWN_FAULTS], *more]))
    return scans


def _group_column(scans: list[Scan], name: str | None) -> str | None:
    column = next((column for column in scans[0].cells if compact(column) == compact(name or "group")), None)
    if name and not column:
        raise InputError(f'--group: the table has no column "{name}"')
    if column and len(grouped([scan.cells[column] for scan in scans])) > MAX_GROUPS:
        raise InputError(f'the column "{column}" has more than {MAX_GROUPS} groups; name another with --group')
    return column


def study(
    patients: str | Path,
    folder: str | Path,
    material: Materials | None = None,
    *,
    group: str | None = None,
    jobs: int | None = None,
    log: Log = lambda line: None,
    comm: MPI.Comm = MPI.COMM_WORLD,
    **options: Unpack[StressOptions],
) -> Study:
    """Solve each row of a table of scans, and write table.csv, index.html and their figures.

    The table has the columns patient and geometry, and one for any option of `nnmat stress`. `material` and `options`
    hold where it is silent. Other columns are carried through; `date` gives growth, and `group` groups to compare.
    `jobs` scans are solved at a time: by default one for each core or, under MPI, for each rank. A scan that fails
    gets its message in the table. One whose inputs have not changed is not redone, unless an option is a function.
    """
    table, folder, notes = Path(patients), Path(folder), list[str]()
    if table.resolve() in [(folder / name).resolve() for name in FILES]:
        raise InputError(f"-o {folder} would replace the input {table}; choose another output")
    scans = _checked(table, {**options} | ({} if material is None else {"material": material}), notes)
    column = _group_column(scans, group)
    log(" ".join([f"{len(scans)} scans.", *notes]))
    outcomes = _run(scans, [folder / name for name in _folder_names(scans)], jobs, log, comm)
    return on_root(comm, lambda: summarised(outcomes, folder, f"Study of {readable(table.name)}", column, log))


def wall_stress_table(
    geometries: Sequence[str | Path],
    folder: str | Path,
    material: Materials | None = None,
    *,
    jobs: int | None = None,
    log: Log = lambda line: None,
    comm: MPI.Comm = MPI.COMM_WORLD,
    **options: Unpack[StressOptions],
) -> list[dict[str, Any]]:
    """A `study` of some geometries with the same options. Return the rows of table.csv."""
    paths, folder = [Path(geometry) for geometry in geometries], Path(folder)
    if StressSettings.parse(material, **options).mesh.selection.outer and len(paths) > 1:
        raise InputError("--outer is the surface around one lumen; give each patient's in the table of nnmat study")
    names, given = _file_names(paths), {**options, "material": material}
    scans = [
        Scan(readable(n), p, given, str(p), {"patient": readable(n), "geometry": str(p)}) for n, p in zip(names, paths)
    ]
    outcomes = _run(scans, [folder / name for name in names], jobs, log, comm)
    return on_root(comm, lambda: summarised(outcomes, folder, "Wall stress", None, log, kept="unchanged")).rows
