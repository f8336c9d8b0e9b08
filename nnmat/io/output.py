"""Tables and JSON, with users' text kept as text."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from nnmat.errors import readable
from nnmat.io.writer import write_text

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
LONGEST_NAME = 50  # letters: of four bytes each, they fit any file system


def file_names(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """Users' names in letters that any system takes, with numbers after those that would clash."""
    used, found = set(taken), []
    for given in names:
        name = plain = re.sub(r"[^\w.-]+|^\.", "_", readable(given))[:LONGEST_NAME]
        while name.casefold() in used:
            name = f"{plain}_{int(name[len(plain) + 1 :] or 1) + 1}"
        used.add(name.casefold())
        found.append(name)
    return found


def write_json(path: str | Path, content: Any) -> None:
    """Write strict JSON. Arrays become lists."""
    write_text(path, json.dumps(content, indent=1, allow_nan=False, default=lambda x: x.tolist()) + "\n")


def write_csv(path: str | Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write a table. NaN is left empty; an apostrophe keeps a spreadsheet from running text as a formula."""

    def cell(value: Any) -> Any:
        if isinstance(value, float):
            return "" if math.isnan(value) else f"{value:.10g}"
        return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([cell(value) for value in row] for row in (header, *rows))
    write_text(path, text.getvalue())


def write_rows(path: str | Path, rows: Sequence[Mapping[str, Any]], header: Sequence[str] = ()) -> None:
    """Like `write_csv`, with a column for each key of any row."""
    columns = list(dict.fromkeys([*header, *(name for row in rows for name in row)]))
    write_csv(path, columns, ([row.get(name) for name in columns] for row in rows))
