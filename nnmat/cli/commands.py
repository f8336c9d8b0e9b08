"""The nnmat command. Each subcommand is a thin call to the Python function of the same purpose."""

import gc
import logging
import math
import os
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any, TextIO

import nnmat
from nnmat.cli.options import parser
from nnmat.errors import InputError, NNMatError, exit_code, readable
from nnmat.io.output import write_csv
from nnmat.io.writer import INPUTS, check, writing_file
from nnmat.options import declared
from nnmat.patients.options import RESULT_FILES, stress_keywords
from nnmat.trainer.data.options import ReadOptions
from nnmat.units import MMHG

SILENCE = 4.0  # seconds
# The files that each command writes into its folder, whatever the input. Any others are checked as they are written.
FOLDERS = {
    "demo": (),
    "evaluate": ("report.html", "scores.json", "details.json", "subjects.csv"),
    "fit": ("report.html", "table.csv", "groups.csv", "curves.csv"),
    "stress": RESULT_FILES,
    "study": (),
    "verify": ("report.html", "results.json"),
}


def _rank() -> str | None:
    """This process's rank, if an MPI launcher started it. Asking MPI would load it for every command."""
    return os.environ.get("PMI_RANK", os.environ.get("PMIX_RANK"))


def _say(message: object, file: TextIO | None = None) -> None:
    """Print once, however many MPI ranks there are, and whatever the terminal can show."""
    if _rank() in (None, "0"):
        encoding = (file or sys.stdout).encoding or "utf-8"
        try:
            print(readable(str(message)).encode(encoding, "backslashreplace").decode(encoding), file=file, flush=True)
        except BrokenPipeError:  # the reader has left, as `head` does, but the files are still wanted
            os.dup2(os.open(os.devnull, os.O_WRONLY), (file or sys.stdout).fileno())


class _Progress(logging.Handler):
    """Shows the next step of the work whenever nothing has been shown for a while."""

    def __init__(self) -> None:
        super().__init__()
        self._started = self._shown = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno > logging.INFO:
            _say(record.getMessage())
        elif (now := time.monotonic()) - self._shown > SILENCE:
            self._shown = now
            _say(f"[{now - self._started:.0f} s] {record.getMessage()}")


def _read(paths: list[str], options: dict[str, Any], **fixed: Any) -> Any:
    """Read tests, and take the reader's options out of `options`."""
    names = [name for name in declared(ReadOptions) if name in options]
    tests = nnmat.read_tests(*paths, **{name: options.pop(name) for name in names}, **fixed)
    INPUTS.get().extend(tests.files)
    origin = ", synthetic" if tests.synthetic else ""
    _say("\n".join([*tests.notes, f"{len(tests)} points of {len(tests.subjects)} subject(s){origin}"]))
    return tests


def _save_with_plot(fitted: Any, tests: Any, output: Path) -> None:
    plot = output.with_name(output.name.removesuffix(".json") + ".png")
    with writing_file(output) as aside:
        fitted.save(aside)
        nnmat.plot_fit(fitted, tests, aside.with_name(plot.name))
    _say(f"Wrote {output} and {plot}")


def _demo(output: Path) -> None:
    _say(f"Report: {nnmat.demo(output, log=_say).resolve()}")


def _train(output: Path, tests: list[str], **options: Any) -> None:
    cohort = _read(tests, options)
    model = nnmat.train(cohort, progress=True, **options)
    _say(model.material())
    _save_with_plot(model, cohort, output)


def _fit(output: Path, tests: list[str], model: str, subject: str | None = None, **options: Any) -> int:
    given = _read(tests, options)
    if not _is_for_a_cohort(output):
        if extra := set(options) - {"refine"}:
            raise InputError(f"--{min(extra).replace('_', '-')} is for a cohort's table; give -o a folder")
        material = nnmat.fit(own := given.one(subject), model, **options)
        _say(material)
        if len(own.protocols) == 1:
            _say(f"The best next protocol is: {nnmat.next_protocol(material, own)[0]}.")
        _save_with_plot(material, own, output)
        return int(not material.converged)
    fitted = nnmat.fit_cohort(given if subject is None else given.one(subject), model, progress=True, **options)
    report = fitted.write(output)
    _say(
        f"Fitted {len(fitted.materials)} of {len(fitted.rows)} subjects\nTable: {output / 'table.csv'}\nReport: "
        f"{report}"
    )
    return int(sum(one.converged for one in fitted.materials.values()) < len(fitted.rows))


def _is_for_a_cohort(output: Path) -> bool:
    """A name with no suffix is a folder."""
    return output.is_dir() or not (output.suffix or output.exists())


def _inflate(output: Path, material: str, tube: list[str], pressures: Sequence[str] = (), **options: Any) -> None:
    law, listed = nnmat.load_material(material), pressures or [f"{mmHg} mmHg" for mmHg in range(0, 201, 5)]
    curve = law.pressure_diameter(listed, inner_diameter=tube[0], thickness=tube[1], **options)
    header = ["pressure_mmHg", *map("_".join, zip(curve._fields, ("kPa", "mm", "mm", "kPa", "kPa", "ratio", "mN")))]
    origin = {"origin": "synthetic"} if law.provenance.synthetic else {}
    write_csv(output, [*header, *origin], ([row[0] / MMHG, *row, *origin.values()] for row in zip(*curve)))
    lost = [f"The tube balloons before {p / MMHG:.4g} mmHg." for p, d in zip(*curve[:2]) if math.isnan(d)]
    _say("\n".join([*law.remarks, *lost[:1], f"Wrote {output}"]))


def _predict(
    output: Path, material: str, tests: list[str], subject: str | None = None, band: bool = False, **options: Any
) -> None:
    law = nnmat.load_material(material)
    given = _read(tests, options, stress_needed=False)
    given = given if subject is None else given.one(subject)
    widths = list(nnmat.predictive_band(law, given).T) if band else []
    nnmat.predict(law, given).write(output, {f"band_{i}_kPa": width for i, width in zip((1, 2, "shear"), widths)})
    for name, own in given.by_subject().items():
        if (abs(own.cauchy) > 0).any():
            _say(f"{name}: R2 = {nnmat.r_squared(law, own):.4f}")
    _say("\n".join([*law.remarks, f"Wrote {output}"]))


def _evaluate(output: Path, tests: list[str], **options: Any) -> None:
    evaluation = nnmat.evaluate(_read(tests, options), progress=True, **options)
    _say(f"{evaluation}\nReport: {evaluation.write(output)}")


def _mesh(output: Path, geometry: str, **options: Any) -> None:
    wall = nnmat.mesh(geometry, **options)
    wall.write(output)
    _say("\n".join([*wall.notes, f"Wrote {output}: {len(wall.cells):,} cells, {len(wall.ends)} ends"]))


def _stress(output: Path, geometry: list[str], jobs: int | None = None, **options: Any) -> int:
    if len(geometry) == 1:
        result = nnmat.wall_stress(geometry[0], **stress_keywords(options))
        _say(f"{result}\nReport: {result.write(output)}")
        return 0
    return _study(output, geometry, jobs=jobs, **options)


def _study(output: Path, patients: str | list[str], **options: Any) -> int:
    rows = nnmat.study(patients, output, log=_say, **stress_keywords(options)).rows
    return int(any(row["status"] == "failed" for row in rows))


def _calibrate(output: Path, **options: Any) -> None:
    material = nnmat.calibrate(options.pop("diastole"), options.pop("systole", None), **options)
    material.save(output)
    _say(f"{material}\nWrote {output}")


def _export(output: Path, material: str, **options: Any) -> None:
    law = nnmat.load_material(material)
    nnmat.export(law, output, **options)
    _say("\n".join([*law.remarks, f"Wrote {output}"]))


def _job(output: Path, geometry: str, **options: Any) -> None:
    nnmat.write_job(geometry, output, **options)
    _say(f"Wrote {output} and {output.with_suffix('.f')}")


def _verify(output: Path, **options: Any) -> int:
    checks = nnmat.verify(output, log=_say, **options)
    failed = sum(not check.passed for check in checks)
    _say(f"{len(checks) - failed} passed, {failed} failed\nReport: {output / 'report.html'}")
    return int(failed > 0)


def _files(value: object) -> list[Path]:
    """The files that arguments name."""
    if isinstance(value, list):
        return [file for one in value for file in _files(one)]
    return [Path(value)] if isinstance(value, str) and os.path.isfile(value) else []


def _check_output(command: str, output: Path, options: dict[str, Any]) -> None:
    """Refuse, before the work, an output that cannot or must not be written."""
    folder = command in FOLDERS and (command != "fit" or _is_for_a_cohort(output))
    if output.exists() and output.is_dir() != folder:
        raise InputError(f"-o {output} is a {'file' if folder else 'folder'}; name a {'folder' if folder else 'file'}")
    if not folder:
        check(output.parent, output.name, [output.name])
    elif len(options.get("geometry", ())) < 2:
        check(output, command, FOLDERS[command])


def _in_step(command: str) -> AbstractContextManager[None]:
    """Under an MPI launcher, an error on one rank must not leave the others waiting."""
    if command not in ("stress", "study", "demo") or _rank() is None:
        return nullcontext()
    ranks = import_module("nnmat.fem_plugin.solver.ranks")
    return ranks.together(ranks.MPI.COMM_WORLD)


def program() -> int:
    """`main`, as a process of its own. The libraries' objects live to its end, so collecting them only costs time."""
    gc.set_threshold(200_000)
    os.environ["PETSC_OPTIONS"] = f"{os.environ.get('PETSC_OPTIONS', '')} -no_signal_handler"  # it aborts on SIGPIPE
    if _rank() is not None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python cannot interrupt a rank that waits inside MPI
    logging.getLogger("nnmat").addHandler(_Progress())
    logging.getLogger("nnmat").setLevel(logging.INFO)
    code = main()
    if "torch" in sys.modules:  # its import leaves our frames in a cycle, and libigl would report their trees as leaks
        gc.collect()
    gc.freeze()
    return code


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The exit code is 2 for bad input, and 1 for a solve or a check that failed."""
    try:
        options = vars(parser().parse_args(arguments))
        sys.argv[:] = map(readable, sys.argv)  # dolfinx hands these to C++ as it loads
        command, output = options.pop("command"), Path(options.pop("output"))
        options |= {
            name: readable(options[name])
            for name in ("subject", "test_subjects", "group", "label", "thrombus", "calcification", "ignore")
            if name in options
        }
        with _in_step(command), INPUTS.set(_files([*options.values()])):
            _check_output(command, output, options)
            return globals()[f"_{command}"](output, **options) or 0
    except (NNMatError, OSError, MemoryError) as error:
        memory = "out of memory; use larger cells with --size, less data, or more memory"
        _say(f"nnmat: {memory if isinstance(error, MemoryError) else error}", sys.stderr)
        return exit_code(error)
    except KeyboardInterrupt:
        return 130
