"""A study: many scans, each with its own options, solved side by side."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from mpi4py import MPI
from mpi4py.futures import MPICommExecutor

from nnmat.errors import InputError, listed, readable
from nnmat.fem_plugin.solver.libraries import check_libraries
from nnmat.fem_plugin.solver.ranks import on_root
from nnmat.io.groups import MAX_GROUPS, grouped, plain
from nnmat.io.output import file_names
from nnmat.io.writer import check, discard, writing
from nnmat.meshes.io.geometry import files_of, is_geometry
from nnmat.options import Settings
from nnmat.patients.analysis.analysis import analyse
from nnmat.patients.analysis.settings import stress_settings
from nnmat.patients.options import RESULT_FILES, Materials, StressOptions
from nnmat.patients.report.report import Member
from nnmat.patients.study.accounting import flags_of
from nnmat.patients.study.index import FILES, Study, summarised
from nnmat.patients.study.resuming import digest, discard_others, finished
from nnmat.patients.study.rows import Outcome
from nnmat.patients.study.table import Scan, compact, read_scans
from nnmat.workers import Worker, side_by_side

Log = Callable[[str], None]
SHOWN_FAULTS = 20


_OF_THIS_RANK = Worker()


def _on_this_rank(work: bytes) -> None:
    _OF_THIS_RANK(work)


def _settings(scan: Scan) -> Settings:
    options = dict(scan.options)
    return stress_settings(options.pop("material", None), options)


def _solve(scan: Scan, folder: Path, sha256: str | None, inputs: list[Path]) -> None:
    result = analyse(scan.geometry, _settings(scan), MPI.COMM_SELF)
    result.summary["inputs_sha256"] = sha256
    result.write(folder, inputs=inputs, member=Member(scan.title, scan.remark))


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
    counts = Counter(plain(scan.patient) for scan in scans)
    names = [
        f"{scan.patient}_{scan.date.date() if scan.date else _stem(scan.geometry)}"
        if counts[plain(scan.patient)] > 1
        else scan.patient
        for scan in scans
    ]
    return file_names(names, taken=(*FILES, "figures"))


def _prepared(scans: list[Scan], folders: list[Path], table: list[Path]) -> tuple[list[str | None], list[Path]]:
    """Each scan's digest, and the inputs that lie in the output. The earlier tables go, as they will be out of date."""
    settings, top = list(map(_settings, scans)), folders[0].parent
    files = [
        file for scan, own in zip(scans, settings) for path in (scan.geometry, own.outer) for file in files_of(path)
    ]
    inputs = [file.resolve() for file in (*table, *files) if file.resolve().is_relative_to(top.resolve())]
    check(top, "study", FILES, inputs)
    for folder in folders:
        check(folder, "stress", RESULT_FILES, inputs)
    discard(top, "study", inputs)
    discard_others(top, set(folders), inputs)
    return [digest(scan, own) for scan, own in zip(scans, settings)], inputs


def _run(
    scans: list[Scan], folders: list[Path], table: list[Path], jobs: int | None, log: Log, comm: MPI.Comm
) -> list[Outcome]:
    """Solve what is not solved yet. Only the first rank learns the outcomes."""
    check_libraries()
    digests, inputs = on_root(comm, partial(_prepared, scans, folders, table))
    outcomes: dict[int, Outcome] = {}

    def ended(i: int, failure: str | None, *, kept: bool = False) -> None:
        if failure is not None:
            discard(folders[i], "stress", inputs)
        summary = None if failure else finished(folders[i], digests[i])
        outcomes[i] = Outcome(
            scans[i], folders[i], summary, failure or " ".join((summary or {}).get("warnings", ())), kept
        )
        found = f"failed: {failure}"
        if summary:
            whose, lead = ("aneurysm", summary["aneurysms"][0]) if summary["aneurysms"] else ("whole vessel", summary)
            found = f"99th-percentile stress {lead['p99_stress_kPa']:.4g} kPa in the {whose}"
        log(f"[{len(outcomes)}/{len(scans)}] {folders[i].name}: {found}{', unchanged' if kept else ''}")

    for i in range(len(scans)) if comm.rank == 0 else ():
        if digests[i] and finished(folders[i], digests[i]):
            ended(i, None, kept=True)
    # Thrombus takes longest. With that first, no core waits long for another at the end.
    left = [i for i in range(len(scans)) if i not in outcomes]
    left.sort(key=lambda i: not (scans[i].options.get("thrombus") or scans[i].options.get("outer")))
    works = [partial(_solve, scans[i], folders[i], digests[i], inputs) for i in left]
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
            for path in filter(None, (scan.geometry, _settings(scan).outer)):
                if not is_geometry(path):
                    cause = "not a known kind of geometry" if path.exists() else "no such file"
                    raise InputError(f"{path}: {cause}; paths are relative to the table")
        except InputError as error:
            faults.append(f"{scan.place}: {error}")
    if faults:
        more = [f"and {len(faults) - SHOWN_FAULTS} more"] if len(faults) > SHOWN_FAULTS else []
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
    patients: str | Path | Sequence[str | Path],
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
    In place of a table, `patients` may list geometries, which are then named by their files.
    `jobs` scans are solved at a time: by default one for each core or, under MPI, for each rank. A scan that fails
    gets its message in the table. One whose inputs have not changed is not redone, unless an option is a function.
    """
    folder, notes, given = Path(folder), list[str](), {**options} | ({} if material is None else {"material": material})
    if isinstance(patients, str | Path):
        tables, scans = [Path(patients)], _checked(Path(patients), given, notes)
        title, kept, names = f"Study of {readable(tables[0].name)}", "solved", _folder_names(scans)
    else:
        if stress_settings(material, options).outer and len(patients) > 1:
            raise InputError("--outer is the surface around one lumen; give each patient's in the table of nnmat study")
        tables, title, kept, names = [], "Wall stress", "unchanged", _file_names(paths := list(map(Path, patients)))
        cells = [{"patient": readable(name), "geometry": str(path)} for name, path in zip(names, paths)]
        scans = [Scan(own["patient"], path, given, str(path), own) for own, path in zip(cells, paths)]
    column = _group_column(scans, group)
    log(" ".join([f"{len(scans)} scans.", *notes]))
    outcomes = _run(scans, [folder / name for name in names], tables, jobs, log, comm)

    def written() -> Study:
        with writing(folder, "study", tables) as aside:
            found = summarised(outcomes, aside, title, column, kept)
        if failed := [one.scan.patient for one in outcomes if not one.summary]:
            log(f"Failed: {listed(failed)}")
        for flag in flags_of(found.accounting):
            log(flag)
        log(f"Table: {folder / 'table.csv'}\nIndex: {folder / 'index.html'}")
        return replace(found, index=folder / "index.html")

    return on_root(comm, written)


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
    """The rows of a `study` of some geometries."""
    return study(list(geometries), folder, material, jobs=jobs, log=log, comm=comm, **options).rows
