import tracemalloc

import numpy as np
import openpyxl
import pytest

import nnmat

HEADER = ["subject", "protocol", "stretch_1", "stretch_2", "cauchy_1_kPa", "cauchy_2_kPa"]
STRETCH = np.array([[1.0, 1.0], [1.1, 1.05], [1.25, 1.125]])
CAUCHY = np.array([[0.0, 0.0], [22.5, 10.25], [1250.5, 60.0]])
ROWS = [["a", "equi", *map(str, row)] for row in np.hstack([STRETCH, CAUCHY])]
CLEAN = "\n".join(",".join(row) for row in [HEADER, *ROWS]) + "\n"


def read(tmp_path, content, name="tests.csv", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return nnmat.read_tests(tmp_path / name, **options)


def table(header, *columns):
    return header + "\n" + "\n".join(",".join(map(str, row)) for row in np.hstack(columns))


def assert_sample(tests):
    assert tests.stretches == pytest.approx(STRETCH)
    assert tests.cauchy[:, :2] == pytest.approx(CAUCHY)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1250", "1.250"),
        CLEAN.replace("1250.5", '"1,250.5"'),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", "  "),
        CLEAN.replace(",", " , ").replace("\n", "\r\n"),
        CLEAN.upper(),
        CLEAN.encode("utf-8-sig"),
        "Biaxial tests, März\n,,,\n\n".encode("cp1252") + CLEAN.replace("\n", "\n,,,,,\n").encode(),
        "# " + CLEAN + "End of export\n",
        CLEAN.replace("_kPa", "").replace("cauchy_2\n", "cauchy_2\n,,-,-,kPa,kPa\n"),
        CLEAN.replace("cauchy_1_kPa", "Circumferential Cauchy stress [kPa]").replace("stretch_2", "Stretch Y"),
    ],
)
def test_a_table_as_users_save_it_reads_like_the_clean_one(content, tmp_path):
    assert_sample(read(tmp_path, content))


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (table("E11,E22,S11_MPa,S22_MPa", (STRETCH**2 - 1) / 2, CAUCHY / STRETCH**2 / 1e3), {}),
        (table("eng strain 1 (%),eng strain 2 (%),P11 (Pa),P22 (Pa)", 100 * STRETCH - 100, 1e3 * CAUCHY / STRETCH), {}),
        (
            table("strain_1,strain_2,stress_1,stress_2", STRETCH - 1, CAUCHY / STRETCH),
            {"strain_measure": "engineering", "stress_measure": "nominal", "stress_unit": "kPa"},
        ),
        (table("", STRETCH, CAUCHY, CAUCHY), {"columns": "F11,F22,cauchy_1_kPa,cauchy_2_kPa,skip,skip"}),
        (
            table(
                "disp_x_mm,disp_y_mm,force_x_N,force_y_N", (STRETCH - 1) * (10, 20), CAUCHY / STRETCH * (40, 20) / 1e3
            ),
            {"thickness": "2mm", "width": ("1cm", "2cm")},
        ),
    ],
)
def test_every_measure_gives_the_same_cauchy_stress(content, options, tmp_path):
    assert_sample(read(tmp_path, content, **options))


def test_a_tube_test_gives_wall_means(tmp_path):
    # Unloaded radii 3 and 5; at axial stretch 16 / 11 they become 5 and 6, which keeps the volume.
    content = table("pressure_kPa,diameter_mm,force_mN,axial_stretch", np.array([[10, 12, 100, 16 / 11]]))
    tests = read(tmp_path, content, thickness="2mm", outer_diameter="10mm")
    assert tests.stretches[0] == pytest.approx([5.5 / 4, 16 / 11])
    assert tests.cauchy[0, :2] == pytest.approx([50, (100 + 250 * np.pi) / (11 * np.pi)])


def test_sheets_are_protocols_and_folders_are_subjects(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this sample"])
    for name in "ab":
        sheet = book.create_sheet(name)
        for row in [HEADER[2:], *np.hstack([STRETCH, CAUCHY]).tolist()]:
            sheet.append(row)
    for subject in ("p1", "p2"):
        (tmp_path / subject).mkdir()
        book.save(tmp_path / subject / "tests.xlsx")
    tests = nnmat.read_tests(tmp_path)
    assert (tests.subjects, tests.protocols) == (["p1", "p2"], ["tests/a", "tests/b"])
    assert_sample(tests[-3:])
    assert any("left out" in note for note in tests.notes)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("10.25", ""), 'row 3: no value in column "cauchy_2_kPa"'),
        (CLEAN.replace("10.25", "n/a"), 'row 3: "n/a"'),
        (CLEAN.replace("1.05", "-1.05"), "row 3: .*not positive"),
        (CLEAN.replace("10.25", "10,25"), "row 3: more values than columns"),
        (CLEAN.replace("10.25", '"10,25"'), "one decimal mark"),
        (CLEAN.replace("_1_kPa", "_1"), '"cauchy_1" has no unit'),
        (CLEAN.replace("_1_kPa", "_1 (psi)"), '"psi" is not a unit'),
        (CLEAN.replace("cauchy", "stress"), "--stress-measure"),
        (CLEAN.replace("stretch", "strain"), "--strain-measure"),
        (CLEAN.replace("stretch_2", "lambda_1"), "ambiguous"),
        (CLEAN.replace("stretch_2", "other"), "a stress but no stretch"),
        (CLEAN.partition("\n")[2], "no header"),
        ("", "no tests"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(content, message, tmp_path):
    with pytest.raises(nnmat.InputError, match=f"tests.csv.*{message}"):
        read(tmp_path, content)


def test_a_name_that_looks_like_a_formula_stays_text(tmp_path):
    read(tmp_path, CLEAN.replace("\na,", "\n=1+1,")).write(tmp_path / "out.csv")
    assert "\n'=1+1," in (tmp_path / "out.csv").read_text()
    assert nnmat.read_tests(tmp_path / "out.csv").subjects == ["=1+1"]


def test_the_xls_files_give_the_published_table(data):
    columns = "P11,P22,skip,skip,F11,F12,F21,F22" + ",skip" * 8
    raw = nnmat.read_tests(data / "lab_files/aorta_one_sample", columns=columns, stress_unit="kPa")
    plain = nnmat.read_tests(data / "biaxial/aorta_one_sample.csv")
    assert raw.stretches == pytest.approx(plain.stretches, rel=1e-5)
    assert raw.cauchy[:, :2] == pytest.approx(plain.cauchy[:, :2], rel=1e-5)
    assert (len(raw.subjects), len(raw.protocols)) == (1, 5)


def test_the_matlab_file_gives_the_mouse_table(data):
    raw = nnmat.mouse_cohort(data / "lab_files/mouse_aorta.mat")
    plain = nnmat.read_tests(data / "biaxial/mouse_aorta.csv")
    assert (raw.subject == plain.subject).all() and (raw.protocol == plain.protocol).all()
    assert raw.cauchy[:, :2] == pytest.approx(plain.cauchy[:, :2], rel=1e-5)
    assert raw.stretches == pytest.approx(plain.stretches, rel=1e-5)


def test_the_download_accepts_only_the_published_file(data, tmp_path, monkeypatch):
    import pooch

    def serve(content):
        fetch = lambda url, target, _: open(target, "wb").write(content)  # noqa: E731, SIM115
        monkeypatch.setattr(pooch.core, "choose_downloader", lambda *_, **__: fetch)

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    serve(b"something else")
    with pytest.raises(nnmat.InputError, match="cannot download"):
        nnmat.mouse_cohort()
    serve((data / "lab_files/mouse_aorta.mat").read_bytes())
    assert len(nnmat.mouse_cohort().subjects) == 33


def test_a_cellscale_export_gives_each_last_loading(data):
    tests = nnmat.read_tests(data / "lab_files/cellscale.csv", thickness="1mm")
    assert tests.protocols == ["Equibiaxial", "OffX1", "OffY1", "OffX2", "OffY2"]
    for name in tests.protocols:
        curve = tests[tests.protocol == name]
        assert 45 < len(curve) < 55 and curve.cauchy[-1, 0] > 10 * curve.cauchy[0, 0]


def test_a_header_behind_a_hash_is_read(data):
    tests = nnmat.read_tests(data / "lab_files/comment_header_nominal.csv", stress_unit="MPa")
    raw = np.loadtxt(data / "lab_files/comment_header_nominal.csv", delimiter=",")
    assert tests.cauchy[:, :2] == pytest.approx(1e3 * raw[:, [0, 2]] * raw[:, [1, 3]])


def workbook(path, rows, percent=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for column, style in percent:
        for cell in book.active[column][1:]:
            cell.number_format = style
    book.save(path)
    return path


@pytest.mark.parametrize("unit", [" (%)", ""])
def test_a_percentage_is_read_as_it_is_shown(unit, tmp_path):
    header = [f"eng strain 1{unit}", "eng strain 2 (%)", *HEADER[4:]]
    rows = np.hstack([(STRETCH - 1) * (1, 100), CAUCHY]).tolist()
    assert_sample(nnmat.read_tests(workbook(tmp_path / "t.xlsx", [header, *rows], [("A", "0.0%"), ("B", '0.0"%"')])))
    typed = [f"{100 * a:g}%;{b:g} %;{c};{d}".replace(".", ",") for a, b, c, d in rows]
    assert_sample(read(tmp_path, "\n".join([";".join(header), *typed])))
    with pytest.raises(nnmat.InputError, match='"cauchy_1_kPa" is in percent'):
        nnmat.read_tests(workbook(tmp_path / "t.xlsx", [header, *rows], [("C", "0%")]))


@pytest.mark.parametrize("gap", [[], [None]])
def test_protocols_side_by_side_keep_their_titles_and_their_own_lengths(gap, tmp_path):
    rows = np.hstack([STRETCH, CAUCHY]).tolist()
    lines = [["short", None, None, None, *gap, None, "long"], HEADER[2:] + gap + HEADER[2:]]
    lines += [left + gap + right for left, right in zip([*rows[:2], [None] * 4], rows)]
    tests = nnmat.read_tests(workbook(tmp_path / "t.xlsx", lines))
    assert tests.protocol.tolist() == ["short"] * 2 + ["long"] * 3
    assert_sample(tests[2:])


@pytest.mark.parametrize(("name", "value"), [("radius_external_mm", 6), ("Inner radius (mm)", 5), ("radius_mm", 6)])
def test_a_radius_serves_for_a_diameter(name, value, tmp_path):
    content = table(f"pressure_kPa,{name},force_mN,axial_stretch", np.array([[10, value, 100, 16 / 11]]))
    assert read(tmp_path, content, thickness="2mm", outer_diameter="10mm").cauchy[0, 0] == pytest.approx(50)


@pytest.mark.parametrize(
    ("column", "start", "options"),
    [
        ("displacement", 0, {"length": 30, "width": 5}),
        ("displacement", 0, {"width": (30, 5)}),
        ("Position", 152.5, {"length": 30, "width": 5}),
        ("length", 30, {"width": 5}),
    ],
)
def test_a_strip_has_a_length_and_a_width(column, start, options, tmp_path):
    content = table(f"{column}_mm,force_N", np.array([[start, 0], [start + 9, 2]]))
    tests = read(tmp_path, content, thickness=2, **options)
    assert (tests.F[1, 0, 0], tests.cauchy[1, 0]) == pytest.approx((1.3, 260))


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        ("displacement", {"width": 5}, "--length"),
        ("displacement", {"length": 30}, "--width"),
        ("length", {}, "--width"),
    ],
)
def test_neither_size_of_a_strip_is_taken_for_the_other(column, options, message, tmp_path):
    with pytest.raises(nnmat.InputError, match=message):
        read(tmp_path, table(f"{column}_mm,force_N", np.array([[1, 0], [9, 2]])), thickness=2, **options)


def test_a_column_that_only_sounds_like_a_length_is_left_out(tmp_path):
    assert_sample(read(tmp_path, CLEAN.replace("protocol", "position")))


def test_a_header_that_is_not_understood_is_called_that(tmp_path):
    with pytest.raises(nnmat.InputError, match='header\'s "Weg", "Kraft" is not understood'):
        read(tmp_path, "Probe 7\nWeg,Kraft\n0,0\n1,2\n")


def test_a_biotester_folder_is_read_as_the_machine_leaves_it(tmp_path):
    for name in "Sample1", "Sample2":
        for folder in "Logs", "Tracking":
            (tmp_path / name / folder).mkdir(parents=True)
        rows = [f"Equi,1-Stretch,{5000 * s},{5000 * s},{f},{f}" for s, f in ((1, 0), (1.2, 50))]
        files = {
            f"{name}Data.csv": "\n".join(["SetName,Cycle,XSize_um,YSize_um,XForce_mN,YForce_mN", *rows]),
            f"{name}.tst": "settings",
            f"{name}.000010.3.jpg": "",
            f"{name}Points.csv": "Time,Point1X,Point1Y\n0,1,2\n",
            "Logs/log.txt": "Test started\n",
        }
        for file, text in files.items():
            (tmp_path / name / file).write_text(text)
    tests = nnmat.read_tests(tmp_path, thickness="1mm")
    assert tests.subjects == ["Sample1", "Sample2"] and tests.cauchy[1, :2] == pytest.approx([12, 12])


def test_a_fit_to_densely_sampled_curves_needs_little_memory(patient):
    dense = patient[np.repeat(np.arange(len(patient)), 1000)]
    tracemalloc.start()
    material = nnmat.fit(dense, "human-aorta-synthetic")
    nnmat.predictive_band(material, dense[:30000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert material.parameters == pytest.approx(nnmat.fit(patient, "human-aorta-synthetic").parameters, abs=0.05)
