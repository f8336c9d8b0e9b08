"""A lab's files and folders to `Tests`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from nnmat import units
from nnmat.errors import InputError
from nnmat.trainer import headers
from nnmat.trainer.datasets import mouse_cohort
from nnmat.trainer.headers import Column, understand
from nnmat.trainer.measures import AXES, WORDS, Record, convert
from nnmat.trainer.tables import SUFFIXES, Row, Table, is_number, numbers, read_tables
from nnmat.trainer.tissue import Tests, joined, listed
from nnmat.units import Quantity
from nnmat.writing import FORMULA_STARTS


@dataclass(frozen=True)
class _Options:
    columns: list[str] | None
    stress_unit: str | None
    measures: dict[str, str | None]
    dimensions: dict[tuple[str, str], Any]
    stress_needed: bool


def _text(cell: Any) -> str:
    text = f"{cell:.15g}" if isinstance(cell, float) else str(cell)
    return text[1:] if text[:1] == "'" and text[1:].startswith(FORMULA_STARTS) else text


def _split(table: Table, given: list[str] | None) -> tuple[list[str], list[Row]]:
    """The column names, and the rows below them."""
    if given:
        for i, name in enumerate(given):
            if name not in ("", "-", "skip") and not understand(name):
                raise InputError(f'--columns: "{name}" (column {i + 1}) is unknown; write - to skip a column')
        counts = [sum(map(is_number, cells)) for _, cells in table.rows]
        start = next((i for i, count in enumerate(counts) if count >= 2), len(counts))
        if start < len(counts) and any(cell != "" for cell in table.rows[start][1][len(given) :]):
            width = len(table.rows[start][1])
            raise InputError(
                f"{table.place} has {width} columns, but --columns names {len(given)}; write - to skip one"
            )
        return given, table.rows[start:]
    scores = [
        sum(bool(understand(cell)) for cell in cells if isinstance(cell, str) and not is_number(cell))
        for _, cells in table.rows[:100]
    ]
    if max(scores, default=0) < 2:
        return [], table.rows
    start = scores.index(max(scores))
    names = [_text(cell) for cell in table.rows[start][1]]
    rows = table.rows[start + 1 :]
    if rows and not any(map(is_number, rows[0][1])):
        below = [f"{name} ({unit.strip('()[]')})" if unit else name for name, unit in zip(names, rows[0][1])]
        if any((column := understand(name)) and column.unit for name in set(below) - set(names)):
            return below + names[len(below) :], rows[1:]
    return names, rows


def _resolved(place: str, column: Column, others: list[Column], options: _Options) -> tuple[Column, float]:
    """The column with its measure settled, and the factor to the project's unit."""
    quantity, unit = column.quantity, column.unit
    if quantity in options.measures:
        choices = headers.STRESSES if quantity == "stress" else headers.STRAINS
        symbol = re.match(r"\W*([eE])[\W_]?(\d\d|xx|yy|xy|yx)", column.name)
        green = symbol and (symbol[1] == "E" or any(other.quantity == "pk2" for other in others))
        measure = options.measures[quantity] or ("green" if green else None)
        if measure is None or measure not in choices:
            raise InputError(
                f'{place}: column "{column.name}" does not say which {quantity} it is; '
                f"pass --{quantity}-measure with one of {', '.join(choices)}"
            )
        quantity = measure
    known = headers.QUANTITIES[quantity][1]
    if quantity in headers.STRESSES:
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
    return np.array(
        [spellings.setdefault(normalize("NFKC", text := _text(cells[index])).casefold(), text) for _, cells in rows]
    )


def _last_loading(curves: np.ndarray, protocol: np.ndarray, cycle: np.ndarray) -> np.ndarray:
    """Of a CellScale export, the rows of each protocol's last stretch, preconditioning aside."""
    loading = np.char.endswith(np.char.lower(cycle), "-stretch") & ~np.char.startswith(
        np.char.lower(protocol), "precon"
    )
    runs = np.cumsum(np.append(0, (cycle[1:] != cycle[:-1]) | (curves[1:] != curves[:-1])))
    last = np.full(curves.max() + 1, -1)
    np.maximum.at(last, curves[loading], runs[loading])
    return runs == last[curves]


def _read_table(table: Table, names: list[str], rows: list[Row], default: dict[str, str], options: _Options) -> Tests:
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
    data = []
    for number, cells in rows:
        filled = [cell for cell in cells if cell != ""]
        remark = (len(filled) == 1 or str(cells[0]).startswith("# ")) and not is_number(filled[0])
        if remark or [_text(cell).lower() for cell in cells[:width]] == [name.lower() for name in names[:width]]:
            left_out.append(f"row {number} (text)")
        elif sum(cell != "" for cell in cells[len(names) :]) and is_number(filled[-1]):
            raise InputError(f"{place}, row {number}: more values than columns; quote or replace decimal commas")
        else:
            data.append((number, cells + [""] * (len(names) - len(cells))))
    if not data:
        raise InputError(f"{place}: no rows of data below the header")

    labels = {name: np.full(len(data), value) for name, value in default.items()}
    labels |= {q: _labels(place, data, i, c.name) for (q, _), (i, c, _) in columns.items() if q in headers.TEXT}
    numeric = {key: value for key, value in columns.items() if key[0] not in headers.TEXT}
    parsed = numbers(place, data, {index: column.name for index, column, _ in numeric.values()})
    values = {key: parsed[index] * scale for key, (index, _, scale) in numeric.items()}
    curves = np.unique(labels["subject"] + "\n" + labels["protocol"], return_inverse=True)[1]

    dimensions, understood = dict(options.dimensions), []
    if not any(key[0] == "width" for key in (*dimensions, *values)):
        _, first, subject = np.unique(labels["subject"], return_index=True, return_inverse=True)
        for key in [key for key in values if key[0] == "size"]:
            dimensions["width", key[1]] = values[key][first][subject]
            understood.append(f"the first {columns[key][1].name} as unloaded")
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
    F, cauchy = convert(record, stress_needed=options.stress_needed)
    understood[:0] = [
        f"{c.name} as {WORDS.get(c.quantity, c.quantity)} {c.component}".rstrip() + (f" [{c.unit}]" if c.unit else "")
        for c in (columns[key][1] for key in record.used)
    ]
    taken = {columns[key][0] for key in columns if key in record.used or key[0] in headers.TEXT}
    if unused := [name for i, name in enumerate(names) if i not in taken and name not in ("", "-", "skip")]:
        left_out.insert(0, f"the columns {', '.join(unused)}")
    note = f"{place}: read {', '.join(understood)}" + (f"; left out {listed(left_out)}" if left_out else "")
    marks = {*labels["subject"].tolist(), *labels.get("origin", ())}
    synthetic = any("synthetic" in mark.lower() for mark in marks)
    by_file = ("subject", "") not in columns
    return Tests(
        labels["subject"][keep], labels["protocol"][keep], F, cauchy, table.path.name, synthetic, (note,), by_file
    )


def _read_file(path: Path, subject: str | None, options: _Options) -> Tests:
    if path.suffix.lower() == ".mat":
        return mouse_cohort(path)
    tables = [table for table in read_tables(path) if table.rows]
    parts, notes = [], []
    for table in tables:
        names, rows = _split(table, options.columns)
        if names and (rows or len(tables) == 1):
            protocol = path.stem
            if len(tables) > 1:
                protocol = table.sheet if subject is None else f"{path.stem}/{table.sheet}"
            parts.append(
                _read_table(table, names, rows, {"subject": subject or path.stem, "protocol": protocol}, options)
            )
        elif sum(sum(map(is_number, cells)) >= 2 for _, cells in rows) >= 5 or len(tables) == 1:
            raise InputError(
                f"{table.place}: no header names its columns; add one, such as "
                "stretch_1,stretch_2,cauchy_1_kPa,cauchy_2_kPa, or pass the names with --columns"
            )
        else:
            notes.append(f"{table.place}: left out, as it holds no test")
    if not parts:
        raise InputError(f"{path}: it holds no tests")
    tests = joined(parts)
    return replace(tests, notes=tests.notes + tuple(notes), named_by_file=tests.named_by_file and not subject)


def _read_folder(folder: Path, options: _Options) -> Tests:
    entries = [path for path in sorted(folder.iterdir()) if not path.name.startswith((".", "~$"))]
    wanted = [path for path in entries if path.is_dir() or path.suffix.lower() in SUFFIXES]
    if not wanted:
        raise InputError(f"{folder}: no {', '.join(SUFFIXES)} file in this folder")
    name = folder.resolve().name
    tests = joined([_read_folder(p, options) if p.is_dir() else _read_file(p, name, options) for p in wanted])
    skipped = tuple(f"{path}: left out, as it is not a table" for path in entries if path not in wanted)
    return replace(tests, source=name, notes=tests.notes + skipped)


def read_tests(
    *paths: str | Path,
    columns: str | Sequence[str] | None = None,
    stress_unit: str | None = None,
    stress_measure: str | None = None,
    strain_measure: str | None = None,
    thickness: Quantity | None = None,
    width: Quantity | Sequence[Quantity] | None = None,
    outer_diameter: Quantity | None = None,
    inner_diameter: Quantity | None = None,
    stress_needed: bool = True,
) -> Tests:
    """Read CSV, TSV, XLSX and XLS files, and folders of them. `Tests.notes` says what was understood.

    `columns` names the columns in place of a header. The unit and the measures apply to columns whose
    names give none. The dimensions are the unloaded sample's; `width` is one value, or one for each axis.
    """
    if not paths:
        raise InputError("no files of tests were given")
    stated = {
        ("thickness", ""): thickness,
        ("outer_diameter", ""): outer_diameter,
        ("inner_diameter", ""): inner_diameter,
    }
    widths = [] if width is None else [width] if isinstance(width, str | float | int) else list(width)
    if len(widths) > 2:
        raise InputError("--width takes one length, or one for each of the two axes")
    stated |= {("width", axis): value for axis, value in zip(AXES, widths * 2)}
    dimensions = {key: units.parse(value, units.LENGTH, key[0]) for key, value in stated.items() if value is not None}
    names = [name.strip() for name in (columns.split(",") if isinstance(columns, str) else columns or [])]
    measures = {
        "stress": stress_measure and stress_measure.lower(),
        "strain": strain_measure and strain_measure.lower(),
    }
    options = _Options(names or None, stress_unit, measures, dimensions, stress_needed)
    files = [Path(path) for path in paths]
    # Files of one name in different folders are different subjects.
    clash = len({path.stem for path in files}) < len({path.resolve() for path in files})
    return joined(
        [
            _read_folder(path, options) if path.is_dir() else _read_file(path, str(path) if clash else None, options)
            for path in files
        ]
    )
