"""Where a table's tests are: below which header, and whether several stand side by side."""

from itertools import pairwise
from typing import Any, NamedTuple

from nnmat.errors import InputError, listed
from nnmat.io.tables import Row, Table, is_number, text_of
from nnmat.trainer.data.headers import TEXT, understand

HEADER_ROWS = 100  # the header is sought among the first so many


class Section(NamedTuple):
    """Column names and the rows below them. One of several that stand side by side has a title."""

    names: list[str]
    rows: list[Row]
    title: str = ""


def _first_numbers(rows: list[Row]) -> int:
    return next((i for i, (_, cells) in enumerate(rows) if sum(map(is_number, cells)) >= 2), len(rows))


def _named(table: Table, given: list[str]) -> Section:
    for i, name in enumerate(given):
        if name not in ("", "-", "skip") and not understand(name):
            raise InputError(f'--columns: "{name}" (column {i + 1}) is unknown; write - to skip a column')
    rows = table.rows[_first_numbers(table.rows) :]
    if rows and any(cell != "" for cell in rows[0][1][len(given) :]):
        raise InputError(
            f"{table.place} has {len(rows[0][1])} columns, but --columns names {len(given)}; write - to skip one"
        )
    return Section(given, rows)


def _side_by_side(whole: Section, above: list[Any]) -> list[Section]:
    """Split a header that repeats one group of columns. Columns that stand once, as a subject's, serve every group."""
    keys = {i: column[1:3] for i, name in enumerate(whole.names) if (column := understand(name))}
    places = [[i for i in keys if keys[i] == key] for key in dict.fromkeys(keys.values())]
    groups = [list(group) for group in zip(*(found for found in places if len(found) > 1))]
    shared = [found[0] for found in places if len(found) == 1]
    apart = all(max(left) < min(right) for left, right in pairwise(groups))
    if len(groups) < 2 or len(groups) * len(groups[0]) + len(shared) != len(keys) or not apart:
        return [whole]
    if len(groups[0]) < 2:
        return [whole]  # one column twice is no second test, and is refused as ambiguous
    sections, starts = [], [0, *(max(group) + 1 for group in groups)]
    for number, group in enumerate(groups, 1):
        title = next((text_of(cell) for cell in above[starts[number - 1] : starts[number]] if cell != ""), "")
        measured = [i for i in group if keys[i][0] not in TEXT]
        padded = ((row, cells + [""] * (len(whole.names) - len(cells))) for row, cells in whole.rows)
        rows = [
            (row, [cells[i] for i in shared + group]) for row, cells in padded if any(cells[i] != "" for i in measured)
        ]
        sections.append(Section([whole.names[i] for i in shared + group], rows, title))
    if len({section.title for section in sections} - {""}) < len(sections):
        return [section._replace(title=f"{section.title} {i}".strip()) for i, section in enumerate(sections, 1)]
    return sections


def _are_units(names: list[str], cells: list[str]) -> bool:
    known = (understand(name) for name, cell in zip(names, cells) if cell and cell in name)
    return not any(map(is_number, cells)) and any(column and column.unit for column in known)


def sections(table: Table, given: list[str] | None) -> list[Section]:
    """A table's tests, under the `given` column names or its own. None if no header is understood."""
    if given:
        return [_named(table, given)]
    scores = [
        sum(bool(understand(cell)) for cell in cells if isinstance(cell, str) and not is_number(cell))
        for _, cells in table.rows[:HEADER_ROWS]
    ]
    if max(scores, default=0) < 2:
        return []
    start = scores.index(max(scores))
    names, rows = table.under(start, _are_units)
    return _side_by_side(Section(names, rows), table.rows[start - 1][1] if start else [])


def headless(table: Table) -> InputError:
    """Why a table has no sections."""
    cure = "such as stretch_1,stretch_2,cauchy_1_kPa,cauchy_2_kPa, or pass the names with --columns"
    above = table.rows[: min(_first_numbers(table.rows), HEADER_ROWS)]
    names = max(([text_of(cell) for cell in cells if cell != ""] for _, cells in above), key=len, default=[])
    if len(names) < 2:
        return InputError(f"{table.place}: no header names its columns; add one, {cure}")
    unknown = listed([f'"{name}"' for name in names if not understand(name)])
    return InputError(f"{table.place}: the header's {unknown} is not understood; use names {cure}")
