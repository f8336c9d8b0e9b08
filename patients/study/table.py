"""A study's table of scans, as people save it."""

import argparse
import difflib
import os
import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from dateutil import parser as dates

from nnmat import units
from nnmat.errors import InputError, listed, readable
from nnmat.io.groups import plain
from nnmat.io.tables import MISSING, Table, read_tables, text_of
from nnmat.options import Parser, add_options, declared, yes_or_no
from nnmat.patients.options import MATERIALS, PROTOCOLS, SITES, StressOptions, stress_keywords

MAX_SCANS = 20_000
OWN = {"patient": "patient", "patientid": "patient", "geometry": "geometry", "date": "date", "scandate": "date"}
MEASURED = ("LENGTH", "PRESSURE", "STRESS", "STIFFNESS", "BOUND")  # the kinds of value that take the header's unit
ALIKE = 0.85  # of their letters: a name this close to an option's is a slip of the hand
# A column with one of these words was probably meant as the option. Were it only carried, defaults would be solved.
HINTS = {"pressure": "pressure|systolic|sbp", "imaged_at": "diastolic|dbp", "thickness": "thickness"}
# Options whose names a table often has for other things. A column in which no cell looks like this is only carried.
COMMON = {"site": f"^({'|'.join(SITES)})$", "protocol": "|".join(PROTOCOLS), "aneurysm": r"\d.*\s-?\d"}
_UNITS = "|".join(map(re.escape, [*units.SUPPORT, *units.STRESS, *units.LENGTH, "\u00b5m"]))
_BARE = re.compile(r"[-+]?[\d.]+(?:[eE][-+]?\d+)?")


@dataclass(frozen=True, eq=False)
class Scan:
    """`options` are keywords of `wall_stress`. `cells` holds the row's columns as they were typed, by their names.

    `defaults` are the columns of options whose cell holds no value.
    """

    patient: str
    geometry: Path
    options: dict[str, Any]
    place: str
    cells: dict[str, Any] = field(default_factory=dict)
    date: datetime | None = None
    defaults: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        """The patient, with the date if there is one."""
        return f"{self.patient}, {self.date.date()}" if self.date else self.patient

    @property
    def remark(self) -> str:
        """Which defaults stand in for missing values."""
        return f"Not in the study's table, and so by default: {', '.join(self.defaults)}." if self.defaults else ""


class _Column(NamedTuple):
    """`key` is an option's name, one of `OWN`, or empty for a column that is only carried."""

    name: str
    key: str
    unit: str


def compact(name: str) -> str:
    """A column's name without its case and its separators."""
    return re.sub(r"[\W_]", "", name.casefold())


def _grammar() -> tuple[Parser, dict[str, argparse.Action]]:
    parser = Parser(prog="nnmat stress", argument_default=argparse.SUPPRESS, add_help=False)
    add_options(parser.add_mutually_exclusive_group(), MATERIALS)
    add_options(parser, declared(StressOptions))
    return parser, {action.dest: action for action in parser._actions}


def _columns(header: Sequence[Any], options: Sequence[str], given: Mapping[str, Any]) -> list[_Column]:
    known, columns = {compact(name): name for name in options} | OWN, []
    for name in map(str, header):
        found = re.fullmatch(rf"(?i)(.+?)(?:\s*[(\[](.*)[)\]]|(?:[\s_,/]+|\s+in\s+)({_UNITS}|years?))", name)
        stem, unit = (found[1], found[2] or found[3] or "") if found and compact(name) not in known else (name, "")
        if compact(stem) == "energy":
            raise InputError('a table runs no Python file, so it takes no column "energy"; pass --energy for all')
        columns.append(_Column(name, known.get(compact(stem), ""), unit.replace(" ", "")))
        if (
            not columns[-1].key
            and len(stem) > 5
            and (alike := difflib.get_close_matches(compact(stem), known, 1, ALIKE))
        ):
            raise InputError(f'the column "{name}" looks like {known[alike[0]]}; name it so, or less like it')
    keys = [column.key for column in columns]
    if twice := [name for name, count in Counter(c.key or c.name for c in columns).items() if name and count > 1]:
        raise InputError(f'two columns are "{twice[0]}"; keep one')
    for option, words in HINTS.items():
        meant = [c.name for c in columns if not c.key and re.search(words, c.name.casefold())]
        if meant and option not in (*keys, *given):
            raise InputError(
                f'the column "{meant[0]}" would only be carried through; name it {option} to solve with it, '
                f"or pass --{option.replace('_', '-')} for all"
            )
    return columns


def _file(folder: Path, name: str, *, always: bool) -> str:
    """A path beside the table. A material's name stays, unless such a file lies there."""
    path = folder / os.path.expanduser(name.strip('"').replace("\\", "/"))
    return str(path) if always or os.path.isfile(path) or path.suffix.lower() == ".json" else name


def _value(word: str, kind: str, action: argparse.Action, column: _Column, folder: Path) -> str:
    if kind in ("FILE", "MATERIAL"):
        return _file(folder, word, always=kind != "MATERIAL")
    if kind in (*MEASURED, "SHARE", "RATIO") or action.type:
        if re.match(r"[1-9]\d{0,2},\d{3}(?![\d,])", word):
            raise InputError(f'"{word}" in column "{column.name}" is ambiguous; remove the thousands separator')
        word = word.replace(",", ".").replace("\N{MINUS SIGN}", "-")
        if kind in MEASURED:
            return word + column.unit if _BARE.fullmatch(word) else word
        if kind == "X" and column.unit.lower() not in ("", "mm"):
            raise InputError(f'the column "{column.name}" holds coordinates, which must be in mm')
    return word.casefold() if action.choices else word


def _arguments(text: str, action: argparse.Action, column: _Column, folder: Path) -> list[str]:
    """A cell as the command line would have it. Semicolons part the repeats of an option."""
    flag = action.option_strings[0]
    if action.nargs == 0:
        return [flag] if yes_or_no(text, column.name) else []
    kinds = [action.metavar or action.dest.upper()] if not isinstance(action.metavar, tuple) else [*action.metavar]
    if action.nargs in (None, "?"):
        return [f"{flag}={_value(text, kinds[0], action, column, folder)}"]
    arguments = []
    for repeat in filter(str.strip, text.split(";")):
        joined = re.sub(rf"(?i)(?<=\d)\s+(?=(?:{_UNITS})\b)", "", repeat.replace("\\", "/"))
        words = [word.rstrip(",") for word in shlex.split(joined)]
        kinds += kinds[-1:] * len(words)
        arguments += [flag, *(_value(word, kind, action, column, folder) for word, kind in zip(words, kinds))]
    return arguments


def _dates(texts: list[str], place: str) -> list[datetime | None]:
    """A table has one order of day and month. Where that cannot be told, it is not guessed."""
    numeric = [found for text in texts if (found := re.match(r"(\d\d?)([/.-])(\d\d?)\2\d", text))]
    day_first = any(int(found[1]) > 12 or found[2] == "." for found in numeric)
    month_first = any(int(found[3]) > 12 for found in numeric)
    if day_first == month_first and (unclear := [found.string for found in numeric if int(found[1]) != int(found[3])]):
        raise InputError(f'{place}: cannot tell the day from the month in "{unclear[0]}"; write dates as 2024-03-28')

    def date(text: str) -> datetime:
        try:
            order = {"dayfirst": day_first and not re.match(r"\d{4}", text), "ignoretz": True}
            one, other = (dates.parse(text, default=datetime(year, 7, 15), **order) for year in (1, 2))
            if one == other:  # so it has a year
                return one
        except ValueError, OverflowError:
            pass
        raise InputError(f'{place}: "{text}" is not a date; write it as 2024-03-28')

    return [date(text) if text else None for text in texts]


def _header(path: Path) -> tuple[Table, int]:
    """The one sheet that has the header, and its place among the rows."""
    found = [
        (table, rows[0])
        for table in read_tables(path)
        if (rows := [i for i, (_, cells) in enumerate(table.rows) if "geometry" in (compact(str(c)) for c in cells)])
    ]
    if len(found) != 1:
        cause = f"{len(found)} sheets have" if found else "no row has"
        raise InputError(f"{path}: {cause} the column geometry; give one table, with the columns patient and geometry")
    return found[0]


def read_scans(path: Path, defaults: Mapping[str, Any], notes: list[str]) -> tuple[list[Scan], list[str]]:
    """The rows that could be read, each with `defaults` where it is silent, and what is wrong with the others."""
    (table, start), (parser, actions) = _header(path), _grammar()
    header, rows = table.under(start, lambda _, cells: all(re.fullmatch(rf"(?i)|-|{_UNITS}|years?", c) for c in cells))
    try:
        columns = _columns(header, [*actions], defaults)
        for i, column in enumerate(columns):
            texts = [text_of(cells[i]) for _, cells in rows if i < len(cells)]
            if column.key in COMMON and not any(re.search(COMMON[column.key], text.casefold()) for text in texts):
                columns[i] = column._replace(key="")
        if "patient" not in (column.key for column in columns) or not 0 < len(rows) <= MAX_SCANS:
            raise InputError(f"a study needs the columns patient and geometry, and from 1 to {MAX_SCANS:,} rows")
    except InputError as error:
        raise InputError(f"{table.place}: {error}") from error
    for words, chosen in ("Options", lambda key: key in actions), ("Carried through", lambda key: not key):
        if names := [c.name for c in columns if c.name and chosen(c.key)]:
            notes.append(f"{words}: {listed(names, 30)}.")

    def scan(cells: list[Any], place: str) -> tuple[Scan, str]:
        named, arguments, own = {}, [], dict.fromkeys(OWN.values(), "")
        missing = []
        if any(cell != "" for i, cell in enumerate(cells) if i >= len(columns)):
            raise InputError("it has more cells than the header; put quotes around a cell that holds the separator")
        for i, (column, cell) in enumerate(zip(columns, [*cells, *[""] * len(columns)]), 1):
            text = text_of(cell)
            if column.name or text:
                named[column.key if column.key in own else column.name or f"column {i}"] = text
            if column.key in own:
                own[column.key] = "" if column.key == "date" and text.casefold() in MISSING else text
            elif column.key and text.casefold() not in MISSING:
                arguments += _arguments(text, actions[column.key], column, path.parent)
            elif column.key and actions[column.key].nargs != 0 and actions[column.key].metavar not in ("FILE", "LABEL"):
                missing.append(column.key)
        if not (own["patient"] and own["geometry"]):
            raise InputError("it needs a patient and a geometry")
        options = {**defaults, **stress_keywords(vars(parser.parse_args(arguments)))}
        if options.get("material") is not None:
            options.pop("age", None)  # a patient's own material has its stiffness, and the age is then only carried
        patient = unicodedata.normalize("NFC", own["patient"])
        geometry = Path(_file(path.parent, own["geometry"], always=True))
        return Scan(patient, geometry, options, place, named, defaults=tuple(missing)), own["date"]

    read, faults = [], []
    for number, cells in rows:
        try:
            read.append(scan(cells, place := f"{readable(table.place)}, row {number}"))
        except ValueError as error:
            faults.append(f"{place}: {error}")
    # Dates must be clear only where a patient has several scans.
    days: list[datetime | None] = [None] * len(read)
    with suppress(*[InputError] if len({plain(one.patient) for one, _ in read}) == len(read) else ()):
        days = _dates([text for _, text in read], table.place)
    return [replace(one, date=day) for (one, _), day in zip(read, days)], faults
