"""No command replaces an input or a user's file, and none leaves a stale one."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import meshio
import pytest
from conftest import HGO
from hypothesis import given, settings
from hypothesis import strategies as st

import nnmat
from nnmat.cli import main
from nnmat.errors import reading

BIN = Path(sys.executable).parent
MODEL = "human-aorta-synthetic"
# Each command, with its input as {} and its output in the current folder, and the kind of that input.
COMMANDS = {
    "train {} -o out.json": "cohort.csv",
    "fit {} --model neo-hooke -o out.json": "patient.csv",
    "fit {} --model neo-hooke -o .": "cohort.csv",
    "evaluate {} --laws neo-hooke -o .": "cohort.csv",
    f"predict {HGO} {{}} -o table.csv": "patient.csv",
    "inflate {} --tube 20mm 2mm -o table.csv": "material.json",
    "export {} --to umat -o out.f": "material.json",
    "mesh {} -o out.xdmf": "wall.vtu",
    "mesh {} -o wall.vtu": "wall.vtu",
    "stress {} -o .": "wall.vtu",
    "study {} -o .": "study.csv",
    "job {} --imaged-at 0 -o out.inp": "wall.vtu",
    "calibrate 30mm 31mm --pressures 80mmHg 120mmHg --model {} -o out.json": "material.json",
    "verify --quick --material {} -o .": "material.json",
    "demo -o .": "material.json",
}
NAMES = "out table subjects groups curves wall unloaded summary results scores material model A/wall materials/a"
OWN = ["out.png", "out.f", "out.h5", "report.html", "index.html", "figures/map.svg", "A/summary.json", "material.png"]


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    nnmat.synthetic_cohort(3, seed=5).write(folder / "cohort.csv")
    nnmat.synthetic_cohort(1, seed=6).write(folder / "patient.csv")
    nnmat.load_material(MODEL).save(folder / "material.json")
    nnmat.tube(around=12, along=8).write(folder / "wall.vtu")
    (folder / "study.csv").write_text(f"patient,geometry\nA,{folder / 'wall.vtu'}\n")
    return folder


@pytest.fixture
def here(inputs, tmp_path, monkeypatch):
    shutil.copytree(inputs, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("command", COMMANDS)
@settings(max_examples=3)
@given(name=st.sampled_from(NAMES.split()), own=st.sets(st.sampled_from(OWN), max_size=3))
def test_no_command_changes_an_input_or_a_users_file(command, inputs, tmp_path_factory, name, own):
    folder, source = tmp_path_factory.mktemp("out"), inputs / COMMANDS[command]
    for path in (given := Path(name + source.suffix)), *own:
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_bytes(source.read_bytes() if path == given else b"mine")
    before, named = files(folder), folder / command.split()[-1]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main(command.format(given).split()) in (0, 2)
    spared = {path: content for path, content in before.items() if path != named or path == folder / given}
    assert spared.items() <= files(folder).items()


@pytest.mark.parametrize(
    ("command", "source", "target"),
    [
        ("evaluate subjects.csv --laws hgo -o .", "cohort.csv", "subjects.csv"),
        ("study mine.csv -o .", "wall.vtu", "A/wall.vtu"),
        ("job wall.vtu --imaged-at 0 -o job.inp", "patient.csv", "job.f"),
        ("fit lab --model hgo -o lab/a.csv", "patient.csv", "lab/a.csv"),
    ],
)
def test_a_file_in_the_way_is_named_and_nothing_is_written(command, source, target, here, capsys):
    Path(target).parent.mkdir(exist_ok=True)
    shutil.copy(source, target)
    Path("mine.csv").write_text("patient,geometry\nA,A/wall.vtu\n")
    before = files(here)
    assert main(command.split()) == 2 and target in capsys.readouterr().err and files(here) == before


def test_a_run_replaces_its_own_files_and_keeps_one_that_was_edited(here):
    for _ in range(2):
        assert main(["job", "wall.vtu", "--imaged-at", "0", "-o", "job.inp"]) == 0
    Path("job.f").write_text("edited")
    assert main(["job", "wall.vtu", "--imaged-at", "0", "-o", "job.inp"]) == 0
    assert [path.read_text() for path in here.glob("job.*.f")] == ["edited"] and "UMAT" in Path("job.f").read_text()


def test_a_result_is_not_written_over_its_own_wall(here):
    nnmat.wall_stress("wall.vtu").write("out")
    with pytest.raises(nnmat.InputError, match="replace the input"):
        nnmat.wall_stress("out/wall.vtu").write("out")


def test_a_smaller_cohort_leaves_no_earlier_subject(here):
    for tests in "cohort.csv", "patient.csv":
        assert main(["fit", tests, "--model", "neo-hooke", "-o", "fits"]) == 0
    assert len(list(here.glob("fits/materials/*"))) == 1


def test_a_result_that_is_solved_again_keeps_none_of_its_fields(here):
    nnmat.wall_stress("wall.vtu", strength=(900, 800), sex="f").write("first")
    for source, folder in ("first/wall.vtu", "again"), ("wall.vtu", "fresh"):
        nnmat.wall_stress(source, HGO).write(folder)
    again, fresh = (meshio.read(f"{folder}/wall.vtu").cell_data for folder in ("again", "fresh"))
    assert set(again) == set(fresh)


def test_a_study_that_is_interrupted_keeps_no_old_table(here):
    nnmat.study("study.csv", "out")

    def log(line):
        if line.startswith("[1/"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        nnmat.study("study.csv", "out", pressure="150 mmHg", log=log)
    assert sorted(path.name for path in (here / "out").iterdir()) == ["A"]


def test_a_saved_material_names_none_of_its_cohort(cohort, patient, tmp_path):
    for i, tests in enumerate(list(cohort.by_subject().values())[:3]):
        tests.write(path := tmp_path / "cohort" / f"Smith{i}.csv")
        path.write_text(path.read_text().replace(tests.subjects[0], f"Smith{i}"))
    model = nnmat.train(nnmat.read_tests(*(tmp_path / "cohort").iterdir()))
    for material in model.fit(patient), model.material():
        material.save(tmp_path / "m.json")
        assert "Smith" not in (tmp_path / "m.json").read_text() and "Smith0" in model.subjects
    assert nnmat.load_model(tmp_path / "m.json").fit(patient).r2 == pytest.approx(model.fit(patient).r2)


def test_a_table_runs_no_python_file(here, capsys):
    Path("law.py").write_text("open('ran', 'w')")
    Path("p.csv").write_text("patient,geometry,Energy\nA,wall.vtu,law.py\n")
    assert main(["study", "p.csv", "-o", "out"]) == 2 and "--energy" in capsys.readouterr().err
    assert not Path("ran").exists()


def test_a_full_disk_names_the_path_and_leaves_the_earlier_file(here):
    def limited():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    Path("out.f").write_text("earlier")
    command = [BIN / "nnmat", "export", "material.json", "--to", "umat", "-o", "out.f"]
    done = subprocess.run(command, preexec_fn=limited, capture_output=True, text=True)
    assert done.returncode == 1 and "cannot write to out.f" in done.stderr and Path("out.f").read_text() == "earlier"


def test_a_lack_of_memory_is_not_blamed_on_the_file(here):
    with pytest.raises(MemoryError), reading(here / "wall.vtu", "a geometry"):
        raise RuntimeError("itk::ERROR: Failed to allocate memory for image.")


def test_a_study_whose_reader_leaves_still_writes_its_table(here):
    done = subprocess.run(
        f"set -o pipefail; {BIN}/nnmat study study.csv -o out | head -1",
        shell=True,
        executable="bash",
        capture_output=True,
    )
    assert (done.returncode, done.stderr) == (0, b"") and Path("out/table.csv").exists()


@pytest.mark.parametrize("program", ["from nnmat.cli import program; program()", "nnmat.wall_stress('big.vtu')"])
def test_ctrl_c_ends_every_rank(program, here):
    nnmat.aneurysm().write("big.vtu")
    watched = "import logging, sys, nnmat; log = logging.getLogger('nnmat'); log.setLevel(20)\n"
    watched += "log.addHandler(logging.FileHandler('steps'))\n"
    command = [BIN / "mpiexec", "-n", "2", sys.executable, "-c", watched + program, "stress", "big.vtu", "-o", "out"]
    running = subprocess.Popen(command, start_new_session=True)
    try:
        while running.poll() is None and not (os.path.exists("steps") and "Solving" in Path("steps").read_text()):
            time.sleep(0.02)
        running.send_signal(signal.SIGINT)
        assert running.wait(30) and not Path("out").exists()
    finally:
        running.kill()
