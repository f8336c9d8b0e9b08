"""Text files and workbooks as rows of cells, and cells as numbers."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nnmat.errors import InputError, reading
from nnmat.io.output import FORMULA_STARTS

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls")
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "-", "\N{EN DASH}", "\N{EM DASH}", "?")  # in any case
MAX_BYTES = 100e6

Row = tuple[int, list[Any]]
"""A row's number as the user sees it, and its cells: stripped text, or numbers from a workbook."""

_EXPONENT = r"(?:[eE][-+]?\d+)?"
_SIMPLE = re.compile(r"[-+.\deE\n]*")
_STYLES = {
    decimal: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} '\u00a0\u202f]\d{{3}})+)"
        rf"(?:[{decimal}]\d*)?|[{decimal}]\d+){_EXPONENT}"
    )
    for decimal, group in (".,", ",.")
}


class _Percent(float):
    """The number that a workbook's cell shows before its percent sign."""


@dataclass(frozen=True)
class Table:
    """The non-empty rows of a text file or of one sheet."""

    path: Path
    sheet: str
    rows: list[Row]

    @property
    def place(self) -> str:
        """The table's name in a message."""
        return f'{self.path}, sheet "{self.sheet}"' if self.sheet else str(self.path)

    def under(self, header: int, are_units: Callable[[list[str], list[str]], bool]) -> tuple[list[str], list[Row]]:
        """The names in one of the rows, and the rows below it.

        A row right below that `are_units(names, cells)` goes into the names, in brackets.
        """
        names, rows = list(map(text_of, self.rows[header][1])), self.rows[header + 1 :]
        below = [text_of(cell).strip("()[] ") for cell in rows[0][1]] if rows else []
        pairs = zip(names, below + [""] * len(names))
        joined = [
            name if unit in ("", "-", *re.split(r"[\s_()\[\]]", name)[1:]) else f"{name} ({unit})"
            for name, unit in pairs
        ]
        return (joined, rows[1:]) if rows and are_units(joined, below) else (names, rows)


def text_of(cell: Any) -> str:
    """A cell as the user sees it."""
    text = f"{cell:.15g}" if isinstance(cell, float) else str(cell).removesuffix(" 00:00:00")
    return text[1:] if text[:1] == "'" and text[1:].startswith(FORMULA_STARTS) else text


def _table(path: Path, sheet: str, rows: Any) -> Table:
    def clean(cell: Any) -> Any:
        return cell if type(cell) in (int, float, _Percent) else str("" if cell is None else cell).strip()

    cleaned = ((number, [clean(cell) for cell in row]) for number, row in enumerate(rows, 1))
    return Table(path, sheet, [row for row in cleaned if any(cell != "" for cell in row[1])])


def _shown(value: Any, style: str | None) -> Any:
    """A workbook's cell that is formatted as a percentage holds a hundredth of what it shows."""
    scaled = type(value) in (int, float) and style and "%" in re.sub(r'"[^"]*"|\\.', "", style)
    return _Percent(100 * value) if scaled else value


def _text_rows(path: Path) -> Any:
    from charset_normalizer import from_bytes

    text = str(from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best() or "")
    lines = [line for line in text.splitlines() if line.strip()]
    sample = lines[:: max(1, len(lines) // 200)]
    # A comma comes last, because the other separators are used with decimal commas.
    for separator in "\t;|,":
        if 2 * sum(separator in line for line in sample) > len(sample):
            return csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    return (line.lstrip("# ").split() for line in text.splitlines())


def read_tables(path: Path) -> list[Table]:
    """Every sheet of a workbook, or the one table of a text file."""
    with reading(path, "a CSV, TSV, XLSX or XLS table"):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"larger than {MAX_BYTES / 1e6:.0f} MB; keep only the rows that are needed")
        if path.suffix.lower() == ".xlsx":
            import openpyxl

            book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # some programs record too small a range, which would lose rows
            return [
                _table(path, s.title, ([_shown(c.value, c.number_format) for c in r] for r in s.rows))
                for s in book.worksheets
            ]
        if path.suffix.lower() == ".xls":
            import xlrd

            old = xlrd.open_workbook(file_contents=path.read_bytes(), logfile=io.StringIO(), formatting_info=True)
            formats = [getattr(old.format_map.get(style.format_key), "format_str", "") for style in old.xf_list]

            def shown(cell: Any) -> Any:
                style = "" if cell.xf_index is None else formats[cell.xf_index]
                if cell.ctype == xlrd.XL_CELL_DATE:
                    return xlrd.xldate_as_datetime(cell.value, old.datemode)
                return "#ERROR" if cell.ctype == xlrd.XL_CELL_ERROR else _shown(cell.value, style)

            return [_table(path, sheet.name, (map(shown, row) for row in sheet.get_rows())) for sheet in old.sheets()]
        return [_table(path, "", _text_rows(path))]


def _plain(cell: str) -> str:
    return cell.replace("\N{MINUS SIGN}", "-").removeprefix("'").removesuffix("%").rstrip()


def is_number(cell: Any) -> bool:
    """Whether a cell is a number, with either decimal mark."""
    return not isinstance(cell, str) or any(style.fullmatch(_plain(cell)) for style in _STYLES.values())


def numbers(place: str, rows: Sequence[Row], columns: dict[int, str]) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """The given columns (index: name) as numbers, NaN where empty, and which of them have a percent sign."""
    try:
        return {index: (_simple([cells[index] for _, cells in rows]), np.zeros(len(rows), bool)) for index in columns}
    except TypeError, ValueError:
        values = _styled(place, rows, columns)

    def percent(cell: Any) -> bool:
        return isinstance(cell, _Percent) or (isinstance(cell, str) and cell.endswith("%"))

    return {index: (values[index], np.array([percent(cells[index]) for _, cells in rows])) for index in columns}


def _simple(texts: list[str]) -> np.ndarray:
    """Text as a machine writes it, which is what large tables hold."""
    if not _SIMPLE.fullmatch("\n".join(texts)):
        raise ValueError
    return np.array([float(text or "nan") for text in texts])


def _styled(place: str, rows: Sequence[Row], columns: dict[int, str]) -> dict[int, np.ndarray]:
    """Numbers in any style. A table uses one decimal mark."""

    def texts() -> Iterator[tuple[int, int, str]]:
        cells = ((number, index, row[index]) for number, row in rows for index in columns)
        return ((number, index, _plain(cell)) for number, index, cell in cells if isinstance(cell, str) and cell)

    misfit = {mark: next((t for t in texts() if not style.fullmatch(t[2])), None) for mark, style in _STYLES.items()}
    marks = [mark for mark in _STYLES if misfit[mark] is None]
    if not marks:
        for number, index, text in texts():
            if not is_number(text):
                raise InputError(f'{place}, row {number}: "{text}" in column "{columns[index]}" is not a number')
        examples = " but ".join(f'row {t[0]} has "{t[2]}"' for t in misfit.values() if t)
        raise InputError(f"{place}: {examples}; use one decimal mark throughout")
    if len(marks) == 2:
        marks = [mark for mark in marks if any(mark in t[2] for t in texts())] or ["."]
        if len(marks) == 2:
            raise InputError(f"{place}: cannot tell whether . or , is the decimal mark; remove thousands separators")
    table = str.maketrans({**dict.fromkeys(".,' \u00a0\u202f"), marks[0]: "."})

    def value(cell: Any) -> float:
        return float(_plain(cell).translate(table) or "nan") if isinstance(cell, str) else cell

    return {index: np.array([value(cells[index]) for _, cells in rows], dtype=float) for index in columns}
