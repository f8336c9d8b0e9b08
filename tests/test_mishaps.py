"""Mishaps end with their own message, and lose nothing."""

import os
import subprocess
import sys
from pathlib import Path

import dolfinx
import pytest
from conftest import HGO, ROOT
from petsc4py import PETSc

import nnmat
from nnmat.cli import main
from nnmat.fem_plugin.solver import linear

BIN = Path(sys.executable).parent
SOLVE = f"import nnmat; print(nnmat.wall_stress(nnmat.tube(around=8, along=4), {HGO!r}, imaged_at=0).solution.F.max())"


def python(program, *, ranks=0, **environment):
    launcher = [BIN / "mpiexec", "-n", str(ranks)] if ranks else []
    environment = {name: value for name, value in (os.environ | environment).items() if value is not None}
    return subprocess.run([*launcher, sys.executable, "-c", program], env=environment, capture_output=True, timeout=120)


@pytest.fixture
def wall(tmp_path):
    nnmat.tube(around=12, along=8).write(tmp_path / "w.vtu")
    return str(tmp_path / "w.vtu")


@pytest.mark.parametrize("rank", [0, 1])
def test_an_error_on_one_rank_ends_the_job_with_its_message(rank):
    fault = "from nnmat.fem_plugin.model import body; from nnmat.fem_plugin.solver import ranks; ranks.PATIENCE = 1\n"
    fault += f"if ranks.MPI.COMM_WORLD.rank == {rank}: body.Body.assemble = lambda *_: open('/no/such/disk')\n"
    done = python(fault + SOLVE, ranks=2)
    assert done.returncode and f"rank {rank}: [Errno 2]".encode() in done.stderr


def test_an_error_on_every_rank_is_said_once(tmp_path):
    done = python(f"from nnmat.cli import main; exit(main(['stress', 'no.stl', '-o', '{tmp_path}']))", ranks=2)
    assert done.returncode == 2 and done.stderr.count(b"no such file") == 1


def test_no_home_is_needed():
    done = python(SOLVE, HOME="/proc/nobody", XDG_CACHE_HOME=None)
    assert done.returncode == 0 and float(done.stdout) > 1


def test_a_damaged_cache_is_rebuilt_and_another_host_shares_it(tmp_path):
    first = python(SOLVE, XDG_CACHE_HOME=str(tmp_path)).stdout
    kernels = sorted((tmp_path / "nnmat").iterdir())
    kernels[0].write_bytes(kernels[0].read_bytes()[:5000])
    untouched = kernels[1].stat().st_mtime_ns
    again = python("import platform; platform.node = lambda: 'node17'\n" + SOLVE, XDG_CACHE_HOME=str(tmp_path))
    assert float(again.stdout) == float(first) and sorted((tmp_path / "nnmat").iterdir()) == kernels
    assert kernels[1].stat().st_mtime_ns == untouched


def test_only_our_own_stale_files_are_removed(wall, tmp_path):
    out = tmp_path / "out"
    assert main(["stress", wall, "--unloaded", "-o", str(out)]) == 0
    assert main(["stress", str(out / "unloaded.vtu"), "--imaged-at", "0", "-o", str(out)]) == 0
    assert (out / "unloaded.vtu").exists(), "an input is never removed"
    assert main(["stress", wall, "--unloaded", "-o", str(out)]) == main(["stress", wall, "-o", str(out)]) == 0
    assert not (out / "unloaded.vtu").exists()
    nnmat.tube(around=12, along=8).write(out / "unloaded.vtu")
    assert main(["stress", wall, "-o", str(out)]) == 0 and (out / "unloaded.vtu").exists()


def test_a_patient_who_now_fails_keeps_no_old_report(wall, tmp_path):
    nnmat.wall_stress_table([wall], tmp_path / "out")
    (tmp_path / "out/w/notes.txt").write_text("mine")
    Path(wall).write_text("damaged")
    assert nnmat.wall_stress_table([wall], tmp_path / "out")[0]["status"] == "failed"
    assert [path.name for path in (tmp_path / "out/w").iterdir()] == ["notes.txt"]


def test_a_batch_sees_a_change_in_an_included_file(tmp_path):
    (tmp_path / "job.inp").write_text("*INCLUDE, INPUT=mesh.inp\n")
    statuses = []
    for radius in 12, 12, 13:
        nnmat.tube(radius=radius, around=12, along=8).write(tmp_path / "mesh.inp")
        statuses.append(nnmat.wall_stress_table([tmp_path / "job.inp"], tmp_path / "out")[0]["status"])
    assert statuses == ["solved", "unchanged", "solved"]


@pytest.mark.parametrize("output", ["/proc/out", "{wall}/out"])
def test_an_unwritable_output_is_found_before_the_work(output, wall, capsys, monkeypatch):
    monkeypatch.setattr(nnmat, "wall_stress", None, raising=False)
    assert main(["stress", wall, "-o", output.format(wall=wall)]) == 2
    assert "cannot write to" in capsys.readouterr().err


@pytest.mark.parametrize("option", [["--pressure", "120"], ["--size", "2"], ["--samples", "3"], ["--vary", "x", "y"]])
def test_a_bad_option_in_a_batch_is_bad_input(option, wall, tmp_path):
    assert main(["stress", wall, "other.stl", *option, "-o", str(tmp_path / "out")]) == 2
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_names_in_any_encoding_work_in_any_locale(locale, wall, patient, tmp_path):
    latin = Path(wall).rename(tmp_path / os.fsdecode("Müller.vtu".encode("latin-1")))
    patient.write(tests := tmp_path / "Zoë.csv")
    tests.write_text(tests.read_text().replace(patient.subjects[0], "Zoë"), encoding="utf-8")
    environment = os.environ | {"LC_ALL": locale, "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    for command in (
        ["stress", latin, "-o", latin.with_suffix("")],
        ["fit", tests, "--subject", "Zoë", "--model", "hgo", "-o", tmp_path / "Zoë.json"],
    ):
        done = subprocess.run([BIN / "nnmat", *command], env=environment, capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")
    assert "M\\xfcller.vtu" in (latin.with_suffix("") / "report.html").read_text()
    assert "Zoë" in nnmat.load_material(tmp_path / "Zoë.json").provenance.source


def test_a_linear_solver_that_runs_out_of_memory_says_so(monkeypatch):
    configure = linear.LinearSystem._configure

    def starved(system):
        PETSc.Options()[f"nnmat{next(linear._serial) + 1}_mat_mumps_icntl_23"] = 1  # MB
        configure(system)

    monkeypatch.setattr(linear.LinearSystem, "_configure", starved)
    with pytest.raises(nnmat.SetupError, match=r"ran out of memory on .* unknowns") as caught:
        nnmat.wall_stress(nnmat.tube())
    assert "wall" not in str(caught.value)


def test_parmetis_is_not_demanded():
    hidden = """
from nnmat.fem_plugin.solver import linear
linear.has_package, linear.LARGE = lambda name: False, 10
set_up, asked = linear.LinearSystem._configure, set()
def watched(system):
    set_up(system)
    asked.add(system._ksp.getPC().getFactorMatrix().getMumpsIcntl(28))
linear.LinearSystem._configure = watched
"""
    assert python(hidden + SOLVE + "; assert asked == {1}", ranks=2).returncode == 0


def test_an_unsupported_dolfinx_is_named(monkeypatch, wall, capsys):
    monkeypatch.setattr(dolfinx, "__version__", "0.9.0")
    assert main(["stress", wall, "-o", f"{wall}.out"]) == 1
    assert "needs dolfinx 0.11, not 0.9.0" in capsys.readouterr().err


def test_expected_data_that_are_absent_fail_the_tests():
    command = [sys.executable, "-m", "pytest", "-q", ROOT / "tests/test_reading.py", "-k", "behind_a_hash"]
    outcomes = [
        subprocess.run(command, env=os.environ | {"NNMAT_DATA": folder}, capture_output=True).returncode
        for folder in ("/no/such/folder", "none")
    ]
    assert outcomes == [1, 0]
