import csv
import unicodedata
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nnmat
from nnmat.patients.study import accounting
from nnmat.patients.study.accounting import Entry, accounted, flow
from nnmat.patients.study.adjusted import adjusted

ZOE = "Zo\u00eb"
ROWS = [
    ["patient", "geometry", "date", "status", "pressure (mmHg)"],
    ["A", "bad.stl", "2020-01-01", "ruptured", 120],
    ["A", "12.vtu", "2021-01-01", "ruptured", 120],
    ["B", "12.vtu", "2020-01-01", "intact", "NA"],
    ["b", "bent.vtu", "2020-01-02", "NA", 120],
    ["C", "12.vtu", "2020-01-01", "-", 120],
    ["C", "bent.vtu", "2022-01-01", "-", 120],
    [ZOE, "12.vtu", "2020-01-01", "ruptured", 120],
    [unicodedata.normalize("NFD", ZOE), "13.vtu", "2022-01-01", "", 120],
    [ZOE, "12.vtu", "", "ruptured", 120],
    ["D", "huge.stl", "2020-01-01", "intact", 120],
]


def run(folder, rows):
    with (folder / "p.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return nnmat.study(folder / "p.csv", folder / "out", group="status", jobs=1, log=(lines := []).append), lines


@pytest.fixture
def scans(tmp_path):
    """Synthetic tubes, a bent vessel, and two files that fail. The huge one takes no room."""
    for radius in 12, 13:
        nnmat.tube(radius=radius, length=90, around=16, along=12).write(tmp_path / f"{radius}.vtu")
    nnmat.aneurysm(radius=12, bulge=0, bend=170, length=110, around=20, along=24).write(tmp_path / "bent.vtu")
    (tmp_path / "bad.stl").write_text("x")
    with (tmp_path / "huge.stl").open("wb") as file:
        file.truncate(10**12)
    return tmp_path


def test_every_row_of_a_ragged_table_has_its_place_or_its_reason(scans):
    study, _ = run(scans, ROWS)
    reasons = [row["groups_reason"] for row in study.accounting]
    a = accounting
    assert reasons == [a.FAILED, a.FIRST_FAILED, "", a.NO_GROUP, a.NO_GROUP, a.LATER, "", a.LATER, a.UNDATED, a.FAILED]
    assert {(row["group"], row["n"]) for row in study.groups} == {("ruptured", 1), ("intact", 1)}
    (growth,) = study.growth
    assert (growth["patient"], growth["scans"]) == (ZOE, 2)
    assert growth["diameter_growth_mm_per_year"] == pytest.approx(1, rel=0.02)
    assert all("do not match" in row["flag"] for row in study.accounting[2:6])
    assert [row["defaults"] for row in study.rows[1:3]] == ["", "pressure"]
    assert {row["thrombus_volume_ml"] for row in study.rows} == {None} and "2 GB" in study.rows[-1]["message"]
    index = study.index.read_text()
    assert "10 scan(s) of 6 patient(s) came in" in index and "default pressure" in index and ">solved<" not in index
    assert len((scans / "out/accounting.csv").read_text().splitlines()) == len(ROWS)


def test_a_damaged_result_is_solved_again_and_a_removed_row_leaves_nothing(scans):
    rows = [ROWS[0], *([name, "12.vtu", "", "intact", 120] for name in "ABC")]
    run(scans, rows)
    (scans / "out/A/surface.npz").write_bytes(b"damaged")
    nnmat.wall_stress(scans / "12.vtu").write(scans / "out/own")
    study, lines = run(scans, rows[:-1])
    assert [row["status"] for row in study.rows] == ["solved"] * 2 and sum("unchanged" in line for line in lines) == 1
    assert not (scans / "out/C").exists() and (scans / "out/own/report.html").is_file()


@given(
    st.lists(
        st.builds(
            Entry,
            st.sampled_from("AaBC"),
            st.sampled_from([None, datetime(2020, 1, 1), datetime(2020, 1, 9), datetime(2023, 1, 1)]),
            st.sampled_from(["x", "X", "y", "", "NA", "-"]),
            st.booleans(),
            st.booleans(),
        ),
        min_size=1,
        max_size=12,
    ),
    st.integers(1, 4),
)
def test_no_row_is_lost_and_no_patient_counts_twice(entries, kinds):
    accounts, series = accounted(entries, lambda rows: len({i % kinds for i in rows}) == 1)
    compared = [i for i, one in enumerate(accounts) if not one.groups]
    assert len({entries[i].patient for i in compared}) == len(compared)
    for i in compared:
        own = [entry.date for entry in entries if entry.patient == entries[i].patient and entry.date]
        assert entries[i].solved and accounts[i].group in "xXy" and entries[i].date == min(own, default=None)
    for i in (i for i, one in enumerate(accounts) if not one.growth):
        (scans,) = (scans for scans in series if i in scans)
        assert len({k % kinds for k in scans}) == 1 and (entries[scans[-1]].date - entries[scans[0]].date).days > 30
    for boxes in flow(accounts, groups=True, growth=True).content:
        left_out = sum(int(reason.split()[0]) for _, reasons in boxes for reason in reasons)
        assert int(boxes[-1][0].split()[0]) + left_out == len(entries)


def test_the_adjusted_difference_and_the_areas_are_those_by_hand():
    """The pooled slope is 50 / 4, which leaves 25 as squares on 3 degrees of freedom. Student's t is then 3.182."""
    rows = [{"d": d, "s": s} for d, s in zip([1, 2, 3, 2, 3, 4], [10, 20, 30, 35, 50, 65])]
    (row,) = adjusted([*rows, {"d": 9, "s": None}], "s", "d", {"a": [0, 1, 2, 6], "b": [3, 4, 5]})
    half = 3.1824 * np.sqrt(25 / 3 * (1 / 3 + 1 / 3 + 1 / 4))
    assert [row[name] for name in ("difference", "low", "high")] == pytest.approx(
        [17.5, 17.5 - half, 17.5 + half], 1e-4
    )
    assert (row["n"], row["auc"], row["diameter_auc"]) == (6, 1, pytest.approx(7 / 9))


def test_groups_that_differ_only_in_diameter_do_not_differ_at_equal_diameter(tmp_path):
    """Synthetic tubes, under pressures that scatter alike in both groups."""
    rows, random = [ROWS[0]], np.random.default_rng(0)
    for i, radius in enumerate(np.linspace(9, 20, 12)):
        nnmat.tube(radius=radius, length=70, around=16, along=8).write(tmp_path / f"{i}.vtu")
        rows.append([i + 1, f"{i}.vtu", "", "wide" if i > 5 else "narrow", round(random.normal(120, 6))])
    study, _ = run(tmp_path, rows)
    plain, at_equal = (
        next(row for row in own if row["measure"] == "p99_stress_kPa") for own in (study.groups, study.adjusted)
    )
    assert plain["p"] < 0.01 and at_equal["p"] > 0.05 and at_equal["low"] < 0 < at_equal["high"]
