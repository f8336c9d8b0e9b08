import csv
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from conftest import HGO
from shapes import open_tube, save

import nnmat
from nnmat.cli import main
from nnmat.io.groups import compared, grouped
from nnmat.patients.study.study import _settings
from nnmat.patients.study.table import read_scans

BIN = Path(sys.executable).parent
CLEAN = [
    ["patient", "geometry", "pressure", "thickness", "strength", "sex", "date", "site"],
    ["A 1", "scans/a.stl", "130 mmHg", "1.5mm", "900kPa 700kPa", "female", "2020-03-28", "Basel"],
    ["A 1", "scans/b.stl", "", "2mm", "", "male", "2021-04-02", ""],
]
SAVED = {
    "german.csv": "Studie;;\n\nPatient;Geometry;Pressure [mmHg];Thickness (cm);Strength_kPa;SEX;Scan date;site\n"
    "A 1;scans\\a.stl;130;0,15;900 700;F;28.03.2020;Basel\n;;;\nA 1;scans/b.stl;NA;2 mm;;m;02.04.2021\n",
    "american.tsv": "\ufeffPatient ID\tgeometry\tpressure in mmHg\tthickness_mm\tstrength\tsex\tdate\tsite\r\n"
    "A 1\tscans/a.stl\t130\t1.5\t0.9 MPa, 700 kPa\tFemale\t3/28/2020\tBasel\r\nA "
    "1\tscans/b.stl\t\t2\t\tM\t4/2/2021\t\r\n",
}


def write(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def understood(path):
    scans, faults = read_scans(path, {}, [])
    assert faults == []
    return [
        (s.patient, s.geometry, s.date, s.cells["site"], own.pressure, own.thickness, own.strength, own.sex)
        for s, own in zip(scans, map(_settings, scans))
    ]


@pytest.fixture
def table(tmp_path):
    """Synthetic tubes. P1 widens by 2 mm in two years."""
    rows = [["patient", "geometry", "pressure (mmHg)", "material", "age", "date", "group", "status"]]
    for i, (name, radius) in enumerate([("P1", 13), ("p1", 12), ("P2", 11), ("=P3", 14), ("../P4", 15), ("P5", 16)]):
        nnmat.tube(radius=radius, length=60, around=24, along=10).write(tmp_path / f"{i}.vtu")
        rows.append([name, f"{i}.vtu", 120 + 5 * i, HGO * (i == 2), 60, f"{2022 - 2 * i}-01-01", "aabbBa"[i], "alive"])
    return write(tmp_path / "patients.csv", rows)


@pytest.mark.parametrize("name", [*SAVED, "book.xlsx"])
def test_a_table_as_people_save_it_reads_as_the_clean_one(name, tmp_path):
    if name in SAVED:
        (tmp_path / name).write_text(SAVED[name], encoding="utf-8")
    else:
        book = openpyxl.Workbook()
        book.active.append(["notes on the study"])
        sheet = book.create_sheet()
        for row in CLEAN:
            sheet.append([np.datetime64(cell).item() if cell[:3] == "202" else cell for cell in row])
        book.save(tmp_path / name)
    assert understood(tmp_path / name) == understood(write(tmp_path / "clean.csv", CLEAN))


@pytest.mark.parametrize(
    ("header", "cells", "words"),
    [
        ("pressure", ["120", "120 mmHg", "fast"], ["row 2", "no unit", "row 4"]),
        ("presure", ["1kPa"] * 3, ["looks like pressure"]),
        ("Systolic BP (mmHg)", ["120"] * 3, ["name it pressure"]),
        ("strength (kPa)", ["1,200", "", ""], ["thousands separator"]),
        ("outer", ["", "none.stl", ""], ["row 3", "none.stl: no such file"]),
        ("material", ["", "", "own.json"], ["row 4", "own.json"]),
        ("date", ["1/2/2020", "3/4/2021", ""], ["day from the month"]),
        ("date", ["2020-01-01", "soon", ""], ["not a date"]),
    ],
)
def test_every_row_is_checked_before_any_is_solved(header, cells, words, tmp_path, capsys):
    save(open_tube(length=30), tmp_path / "t.stl")
    path = write(tmp_path / "p.csv", [["patient", "geometry", header], *(["A", "t.stl", cell] for cell in cells)])
    assert main(["study", str(path), "-o", str(tmp_path / "out")]) == 2
    error = capsys.readouterr().err
    assert all(word in error for word in words) and not (tmp_path / "out").exists()


def test_each_row_has_its_own_result_and_a_patient_a_rate_of_growth(table, tmp_path):
    study = nnmat.study(table, tmp_path / "out", samples=20, pressure_sd="5 mmHg")
    alone = nnmat.wall_stress(tmp_path / "2.vtu", HGO, pressure="130 mmHg").summary
    row = study.rows[2]
    assert row["p99_stress_kPa"] == pytest.approx(alone["p99_stress_kPa"], rel=1e-6)
    assert row["p99_stress_kPa_low"] < row["p99_stress_kPa"] < row["p99_stress_kPa_high"]
    assert (row["status (given)"], row["status"], row["used_pressure_mmHg"]) == ("alive", "solved", pytest.approx(130))
    (growth,) = study.growth
    assert growth["diameter_growth_mm_per_year"] == pytest.approx(1.0, rel=0.01)
    assert growth["volume_growth_ml_per_year"] == pytest.approx(np.pi * (13**2 - 12**2) * 60 / 2e3, rel=0.07)
    stresses = [row["p99_stress_kPa"] for row in study.rows]
    assert growth["stress_growth_kPa_per_year"] == pytest.approx((stresses[0] - stresses[1]) / 2, rel=0.01)
    # A patient counts once, by the first scan.
    a, b = (row for row in study.groups if row["measure"] == "p99_stress_kPa")
    assert (a["n"], b["n"], a["median"]) == (2, 3, pytest.approx((stresses[1] + stresses[5]) / 2))
    assert "'=P3" in (tmp_path / "out/table.csv").read_text() and not (tmp_path / "P4").exists()
    assert study.figure("groups").axes


def test_groups_are_compared_by_ranks():
    """Of the 20 ways to rank three against three, two are this extreme."""
    rows = compared({"x": [1, 2, 3, 7, 8, 9, None]}, grouped(["a", "A", "a", "b", "b", "b", "b"]))
    assert [(row["n"], row["median"], row["p"]) for row in rows] == [
        (3, 2, pytest.approx(0.1)),
        (3, 8, pytest.approx(0.1)),
    ]


def test_a_study_that_is_killed_resumes_to_the_same_table_as_under_mpi(table, tmp_path):
    command = [BIN / "nnmat", "study", table, "-o"]
    subprocess.run([BIN / "mpiexec", "-n", "2", *command, tmp_path / "whole"], check=True, timeout=300)
    running = subprocess.Popen([*command, tmp_path / "out", "--jobs", "1"], start_new_session=True)
    while len(list(tmp_path.glob("out/*/summary.json"))) < 3 and running.poll() is None:
        time.sleep(0.02)
    os.killpg(running.pid, signal.SIGKILL)
    assert running.wait() == -signal.SIGKILL and not (tmp_path / "out/table.csv").exists()
    again = subprocess.run([*command, tmp_path / "out"], check=True, capture_output=True, text=True)
    assert 2 <= again.stdout.count("unchanged") < 6
    assert (tmp_path / "out/table.csv").read_text() == (tmp_path / "whole/table.csv").read_text()


def test_a_patient_whose_process_is_killed_fails_alone(tmp_path):
    paths = [save(open_tube(length=length), tmp_path / f"{length}.stl") for length in (30, 60, 35)]

    def thickness(points):
        if np.ptp(points[:, 2]) > 50:
            os.kill(os.getpid(), signal.SIGKILL)
        return 2.0

    rows = nnmat.wall_stress_table(paths, tmp_path / "out", size="4mm", thickness=thickness, jobs=1)
    assert [row["status"] for row in rows] == ["solved", "failed", "solved"] and "killed" in rows[1]["message"]


def test_units_may_stand_in_a_row_below_the_header(tmp_path):
    (table := tmp_path / "patients.csv").write_text(
        "patient,geometry,pressure,thickness\n,-,[mmHg],cm\nA,a.stl,130,0.2\n"
    )
    (scan,), faults = read_scans(table, {}, [])
    assert not faults and (scan.options["pressure"], scan.options["thickness"]) == ("130mmHg", "0.2cm")
