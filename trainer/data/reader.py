"""A lab's files and folders to `Tests`."""

import re
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Unpack
from unicodedata import normalize

import numpy as np

from nnmat import units
from nnmat.errors import InputError, listed, readable
from nnmat.io.groups import plain
from nnmat.io.tables import MISSING, SUFFIXES, Row, Table, is_number, numbers, read_tables, text_of
from nnmat.options import Settings, documented, parse
from nnmat.trainer.data import headers
from nnmat.trainer.data.cohorts import mouse_cohort
from nnmat.trainer.data.headers import Column, understand
from nnmat.trainer.data.layouts import headless, sections
from nnmat.trainer.data.measures import AXES, WORDS, Record, convert
from nnmat.trainer.data.options import ReadOptions
from nnmat.trainer.data.records import elastic_part
from nnmat.trainer.data.tests import Tests, joined


def _symbol(column: Column) -> str | None:
    """The letter of a strain that is named as in E11."""
    found = re.match(r"\W*([eE])[\W_]?(\d\d|xx|yy|xy|yx)", column.name)
    return found[1] if found else None


def _is_simple_shear(columns: list[Column]) -> bool:
    """Without a mode, shear beside normal components is that of a biaxial test."""
    return any(one.quantity == "shear_mode" for one in columns) or not any(one.component in AXES for one in columns)


def _resolved(place: str, column: Column, others: list[Column], options: Settings) -> tuple[Column, float]:
    """The column with its measure settled, and the factor to the project's unit."""
    quantity, unit = column.quantity, column.unit
    if column.component == "12" and quantity in ("strain", "stress") and _is_simple_shear(others):
        column = column._replace(component="")
        quantity = f"shear_{quantity}"
    if quantity == "S":
        # Abaqus's S11 is a Cauchy stress. Only beside a Green strain or F is it surely the second Piola-Kirchhoff one.
        material = any(other.quantity in ("green", "F") or _symbol(other) for other in others)
        quantity = "pk2" if material and not options.measures["stress"] else "stress"
    if quantity in options.measures:
        choices = headers.STRESSES if quantity == "stress" else headers.STRAINS
        green = _symbol(column) == "E" or (_symbol(column) and any(other.quantity in ("pk2", "S") for other in others))
        measure = options.measures[quantity] or ("green" if green else None)
        if measure is None or measure not in choices:
            raise InputError(
                f'{place}: column "{column.name}" does not say which {quantity} it is; '
                f"pass --{quantity}-measure with one of {', '.join(choices)}"
            )
        quantity = measure
    known = headers.QUANTITIES[quantity][1]
    if quantity in (*headers.STRESSES, "shear_stress"):
        unit = unit or options.stress_unit or ""
    if not unit and known and "%" not in known:
        cure = f"name it {column.name}_{list(known)[1]}" + (
            " or pass --stress-unit" if quantity in headers.STRESSES else ""
        )
        raise InputError(f'{place}: column "{column.name}" has no unit; {cure}')
    if unit and not known:
        raise InputError(f'{place}: column "{column.name}" should have no unit; a stretch is 1 at rest')
    scale = units.factor(unit, known, f'{place}, column "{column.name}"') if unit else 1.0
    spelled = next((name for name in known if name.lower() == unit.lower()), unit)
    return column._replace(quantity=quantity, unit=spelled), scale


def _labels(place: str, rows: list[Row], index: int, name: str) -> np.ndarray:
    """A column of names. Spellings that differ only in letter case are one name."""
    spellings: dict[str, str] = {}
    for number, cells in rows:
        if cells[index] == "":
            raise InputError(f'{place}, row {number}: no value in column "{name}"; fill it in or delete the row')
    texts = {cell: text_of(cell) for cell in dict.fromkeys(cells[index] for _, cells in rows)}
    names = {cell: spellings.setdefault(normalize("NFKC", text).casefold(), text) for cell, text in texts.items()}
    return np.array([names[cells[index]] for _, cells in rows])


def _groups(place: str, rows: list[Row], index: int, subjects: np.ndarray) -> dict[str, str]:
    """Each subject's group. It need stand in only one of its rows."""
    groups: dict[str, str] = {}
    for (number, cells), subject in zip(rows, subjects.tolist()):
        name = text_of(cells[index])
        if plain(name) not in MISSING and plain(groups.setdefault(subject, name)) != plain(name):
            raise InputError(f'{place}, row {number}: {subject} is in the groups "{groups[subject]}" and "{name}"')
    return groups


def _last_loading(curves: np.ndarray, protocol: np.ndarray, cycle: np.ndarray) -> np.ndarray:
    """Of a CellScale export, the rows of each protocol's last stretch, preconditioning aside."""
    loading = np.char.endswith(np.char.lower(cycle), "-stretch") & ~np.char.startswith(
        np.char.lower(protocol), "precon"
    )
    runs = np.cumsum(np.append(0, (cycle[1:] != cycle[:-1]) | (curves[1:] != curves[:-1])))
    last = np.full(curves.max() + 1, -1)
    np.maximum.at(last, curves[loading], runs[loading])
    return runs == last[curves]


def _read_table(table: Table, names: list[str], rows: list[Row], default: dict[str, str], options: Settings) -> Tests:
    place, left_out = table.place, []
    found = {i: column for i, name in enumerate(names) if (column := understand(name))}
    columns: dict[tuple[str, str], tuple[int, Column, float]] = {}
    for index, column in found.items():
        column, scale = _resolved(place, column, list(found.values()), options)
        if (key := (column.quantity, column.component)) in columns:
            twin = columns[key][1].name
            raise InputError(f'{place}: columns "{twin}" and "{column.name}" are ambiguous; rename or delete one')
        columns[key] = index, column, scale

    width = max((i + 1 for i, name in enumerate(names) if name), default=0)
    data, lowered = [], [name.lower() for name in names[:width]]
    for number, cells in rows:
        filled = [cell for cell in cells if cell != ""]
        remark = (len(filled) == 1 or str(cells[0]).startswith("# ")) and not is_number(filled[0])
        if remark or all(str(cell).lower() == name for cell, name in zip(cells, lowered)):
            left_out.append(f"row {number} (text)")
        elif sum(cell != "" for cell in cells[len(names) :]) and is_number(filled[-1]):
            raise InputError(f"{place}, row {number}: more values than columns; quote or replace decimal commas")
        else:
            cells += [""] * (len(names) - len(cells))
            data.append((number, cells))
    if not data:
        raise InputError(f"{place}: no rows of data below the header")

    labels = {name: np.full(len(data), value) for name, value in default.items()}
    labels |= {q: _labels(place, data, i, c.name) for (q, _), (i, c, _) in columns.items() if q in headers.TEXT}
    numeric = {key: value for key, value in columns.items() if key[0] not in headers.TEXT}
    parsed = numbers(place, data, {index: column.name for index, column, _ in numeric.values()})
    values = {}
    for key, (index, column, scale) in numeric.items():
        shown, percent = parsed[index]
        if percent.any() and key[0] not in (*headers.STRAINS, "stretch", "F", "shear_strain"):
            row = data[percent.argmax()][0]
            raise InputError(f'{place}, row {row}: column "{column.name}" is in percent; format it as a number')
        values[key] = shown * np.where(percent, 0.01, scale)
    curves = np.unique(labels["subject"] + "\n" + labels["protocol"], return_inverse=True)[1]

    dimensions = dict(options.dimensions)
    _, first, subject = np.unique(labels["subject"], return_index=True, return_inverse=True)
    for key in [key for key in values if key[0] in ("size", "position")]:
        dimensions[f"first_{key[0]}", key[1]] = values[key][first][subject]
    keep = np.ones(len(data), dtype=bool)
    if "cycle" in labels and np.char.endswith(np.char.lower(labels["cycle"]), "-stretch").any():
        keep = _last_loading(curves, labels["protocol"], labels["cycle"])
        if not keep.any():
            raise InputError(f"{place}: it holds nothing but preconditioning; export the test's sets as well")
        left_out.append(f"{(~keep).sum()} rows of preconditioning, unloading and earlier cycles")

    record = Record(
        place,
        np.array([number for number, _ in data])[keep],
        {key: value[keep] for key, value in values.items()},
        {key: column.name for key, (_, column, _) in columns.items()},
        curves[keep],
        {key: value[keep] if np.ndim(value) else value for key, value in dimensions.items()},
    )
    for key, value in record.values.items():
        record.refuse(np.isinf(value), f'the value in column "{record.names[key]}" is too large')
    F, cauchy, mode = convert(record, stress_needed=options.stress_needed)
    understood = [
        f"{c.name} as {WORDS.get(c.quantity, c.quantity)} {c.component}".rstrip() + (f" [{c.unit}]" if c.unit else "")
        for c in (columns[key][1] for key in record.used)
    ]
    understood += [f"the first {columns[key][1].name} as unloaded" for key in record.started]
    taken = {columns[key][0] for key in columns if key in record.used or key[0] in headers.TEXT}
    grouping = next(
        (i for i, name in enumerate(names) if name.casefold() == (options.group or "group").casefold()), None
    )
    groups: dict[str, str] = {}
    # A column that nobody asked for, and that varies within a subject, groups something else.
    with suppress(InputError) if options.group is None else nullcontext():
        if grouping is not None:
            groups = _groups(place, data, grouping, labels["subject"])
            taken.add(grouping)
    if unused := [name for i, name in enumerate(names) if i not in taken and name not in ("", "-", "skip")]:
        left_out.insert(0, f"the columns {', '.join(unused)}")
    note = f"{place}: read {', '.join(understood)}" + (f"; left out {listed(left_out)}" if left_out else "")
    marks = {*labels["subject"].tolist(), *labels.get("origin", ())}
    synthetic = any("synthetic" in mark.lower() for mark in marks)
    by_file = ("subject", "") not in columns
    return Tests(
        labels["subject"][keep],
        labels["protocol"][keep],
        F,
        cauchy,
        readable(table.path.name),
        synthetic,
        (note,),
        by_file,
        groups,
        (table.path,),
        mode,
    )


def _read_file(path: Path, subject: str | None, options: Settings) -> Tests:
    if path.suffix.lower() == ".mat":
        return mouse_cohort(path)
    tables = [table for table in read_tables(path) if table.rows]
    parts, notes, stem = [], [], readable(path.stem)
    for table in tables:
        found = [one for one in sections(table, options.columns) if one.rows or len(tables) == 1]
        for names, rows, title in found:
            own = [stem if subject or (len(tables) == 1 and not title) else "", table.sheet if len(tables) > 1 else ""]
            default = {"subject": readable(subject or stem), "protocol": "/".join(filter(None, [*own, title]))}
            parts.append(_read_table(table, names, rows, default, options))
        if found:
            continue
        if sum(sum(map(is_number, cells)) >= 2 for _, cells in table.rows) >= 5 or len(tables) == 1:
            raise headless(table)
        notes.append(f"{table.place}: left out, as it holds no test")
    if not parts:
        raise InputError(f"{path}: it holds no tests")
    tests = joined(parts)
    return replace(tests, notes=tests.notes + tuple(notes), named_by_file=tests.named_by_file and not subject)


def _entries(folder: Path) -> tuple[list[Path], list[Path]]:
    """A folder's tables and folders of tables, and what else it holds."""
    entries = [path for path in sorted(folder.iterdir()) if not path.name.startswith((".", "~$"))]
    # A BioTester leaves its settings, images, logs and tracked points beside the one table of forces.
    forces = [path for path in entries if path.name.lower().endswith("data.csv")]
    if forces and any(path.suffix.lower() == ".tst" or path.name in ("Logs", "Tracking") for path in entries):
        wanted = forces
    else:
        wanted = [path for path in entries if (_entries(path)[0] if path.is_dir() else path.suffix.lower() in SUFFIXES)]
    return wanted, [path for path in entries if path not in set(wanted)]


def _read_folder(folder: Path, options: Settings) -> Tests:
    wanted, others = _entries(folder)
    if not wanted:
        raise InputError(f"{folder}: no {', '.join(SUFFIXES)} file in this folder")
    name = readable(folder.resolve().name)
    tests = joined([_read_folder(p, options) if p.is_dir() else _read_file(p, name, options) for p in wanted])
    skipped = f"{folder}: left out {listed([path.name for path in others])}, as no table of a test is there"
    return replace(tests, source=name, notes=(*tests.notes, skipped) if others else tests.notes)


@documented(ReadOptions)
def read_tests(*paths: str | Path, stress_needed: bool = True, **given: Unpack[ReadOptions]) -> Tests:
    """Read CSV, TSV, XLSX and XLS files, and folders of them. `Tests.notes` says what was understood."""
    options = parse(ReadOptions, given)
    if not paths or len(options.width) > 2:
        raise InputError("--width takes one length, or one for each axis" if paths else "no files of tests were given")
    stated = {(name, ""): getattr(options, name) for name in ("thickness", "outer_diameter", "inner_diameter")}
    stated |= {("width", axis): one for axis, one in zip(AXES if len(options.width) == 2 else [""], options.width)}
    options.dimensions = {key: one for key, one in (stated | {("gauge_length", ""): options.length}).items() if one}
    options.measures = {"stress": options.stress_measure, "strain": options.strain_measure}
    options.stress_needed = stress_needed
    files = [Path(path) for path in paths]
    # Files of one name in different folders are different subjects.
    clash = len({path.stem for path in files}) < len({path.resolve() for path in files})
    tests = joined(
        [
            _read_folder(path, options) if path.is_dir() else _read_file(path, str(path) if clash else None, options)
            for path in files
        ]
    )
    if options.group and not tests.groups:
        raise InputError(f'--group: {tests.source} has no column "{options.group}" with any value')
    return elastic_part(tests, options.tare, stress_needed)
