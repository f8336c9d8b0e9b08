"""Which scans of a study are one patient's, which enter each comparison, and why the others do not."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from nnmat.io import page
from nnmat.io.groups import grouped, plain

# Over less than a month, the error of two segmentations is a rate of many millimetres a year.
SHORTEST = timedelta(days=30)
FAILED, FIRST_FAILED, UNDATED = "the scan failed", "the patient's first scan failed", "it has no date"
LATER, NO_GROUP, NO_ANEURYSM = "a patient counts once, by the first scan", "it has no group", "no aneurysm was found"
UNMATCHED, ALONE = "the patient's scans do not match", "the patient has no second scan that is solved and dated"
TOO_CLOSE, UNMEASURED = "the patient's scans are under a month apart", "the aneurysm lies outside an earlier scan"


class Entry(NamedTuple):
    """What decides the place of a row."""

    patient: str
    date: datetime | None
    group: str
    solved: bool
    aneurysm: bool


@dataclass
class Account:
    """The reasons why a row is not in the groups, nor in their comparison of aneurysms, nor in a rate of growth.

    `patient` is the row of the patient's first scan.
    """

    patient: int = 0
    group: str = ""
    groups: str = ""
    aneurysms: str = ""
    growth: str = ""
    flags: list[str] = field(default_factory=list)


def _patient(entries: Sequence[Entry], rows: list[int], accounts: list[Account], matches: bool) -> list[int]:
    """Fill in one patient's accounts, and return the scans to follow, in their order."""
    dated = sorted((i for i in rows if entries[i].date), key=lambda i: entries[i].date or 0)
    first, named = (dated or rows)[0], grouped([entries[i].group for i in rows])
    group = next(iter(named if len(named) == 1 else grouped([entries[first].group])), "")
    series = [i for i in dated or rows if entries[i].solved]
    days = [day for i in series if (day := entries[i].date)]
    growth = (
        UNMATCHED if not matches else ALONE if len(days) < 2 else TOO_CLOSE if days[-1] - days[0] < SHORTEST else ""
    )
    spellings = dict.fromkeys(entries[i].patient for i in rows)
    flags = {
        "The scans do not match, so they get no rate of growth.": not matches,
        f"The names {' and '.join(spellings)} were taken as one patient's.": len(spellings) > 1,
        "The scans are in several groups, and the first one's counts.": len(named) > 1,
        "A scan has no date, so the earliest that has one counts as the first.": 0 < len(dated) < len(rows),
        "The scans have no dates, so they were taken in the table's order.": not dated and len(rows) > 1,
    }
    for i in rows:
        own, entry = accounts[i], entries[i]
        reasons = {
            FAILED: not entry.solved,
            UNDATED: dated and not entry.date,
            FIRST_FAILED: not entries[first].solved,
            LATER: i != first,
            NO_GROUP: not group,
        }
        own.patient, own.group = first, group
        own.groups = next((reason for reason, holds in reasons.items() if holds), "")
        own.aneurysms = own.groups or ("" if entry.aneurysm else NO_ANEURYSM)
        own.growth = FAILED if not entry.solved else UNDATED if len(rows) > 1 and not entry.date else growth
        own.flags += [flag for flag, holds in flags.items() if holds]
    return series if matches else []


def accounted(entries: Sequence[Entry], match: Callable[[list[int]], bool]) -> tuple[list[Account], list[list[int]]]:
    """Each row's account, and each patient's scans to follow. `match` tells whether solved scans are of one vessel.

    Names that differ only in their case are one patient's if the scans match, and else different patients'.
    """
    accounts, series = [Account() for _ in entries], []
    patients: dict[str, list[int]] = {}
    for i, entry in enumerate(entries):
        patients.setdefault(plain(entry.patient), []).append(i)

    def matching(rows: list[int]) -> bool:
        return len(solved := [i for i in rows if entries[i].solved]) < 2 or match(solved)

    for rows in patients.values():
        spellings = dict.fromkeys(entries[i].patient for i in rows)
        if (matches := matching(rows)) or len(spellings) == 1:
            series.append(_patient(entries, rows, accounts, matches))
            continue
        for i in rows:
            accounts[i].flags.append(
                f"The scans of {' and '.join(spellings)} do not match, so they are not one patient's."
            )
        for own in ([i for i in rows if entries[i].patient == name] for name in spellings):
            series.append(_patient(entries, own, accounts, matching(own)))
    return accounts, series


def account_row(account: Account) -> dict[str, Any]:
    """Its columns of accounting.csv."""
    row: dict[str, Any] = {"group": account.group}
    for name in "groups", "aneurysms", "growth":
        row |= {f"in_{name}": not getattr(account, name), f"{name}_reason": getattr(account, name)}
    return row | {"flag": " ".join(account.flags)}


def flow(accounts: Sequence[Account], *, groups: bool, growth: bool) -> page.Block:
    """A flow chart for each comparison: the scans that are left at each step, and why the others went."""

    def chart(*steps: tuple[str, Callable[[Account], str]]) -> list[tuple[str, list[str]]]:
        left, boxes = list(accounts), []
        for words, reason in (
            ("came in", lambda _: ""),
            ("solved", lambda a: FAILED if a.growth == FAILED else ""),
            *steps,
        ):
            gone, left = Counter(filter(None, map(reason, left))), [one for one in left if not reason(one)]
            counts = f"{len(left)} scan(s) of {len({one.patient for one in left})} patient(s) {words}"
            boxes.append((counts, [f"{count} left out: {why}" for why, count in gone.items()]))
        return boxes

    in_groups = (
        ("entered the groups", lambda a: a.groups),
        ("entered the comparison of aneurysms", lambda a: a.aneurysms),
    )
    charts = [chart(*in_groups)] if groups else []
    charts += [chart(("gave a rate of growth", lambda a: a.growth))] if growth else []
    return page.Block("flow", charts or [chart()])


def flags_of(rows: Sequence[dict[str, Any]]) -> list[str]:
    """The flags in the rows of accounting.csv, each once and with its patient."""
    return list(dict.fromkeys(f"{row['patient']}: {row['flag']}" for row in rows if row["flag"]))
