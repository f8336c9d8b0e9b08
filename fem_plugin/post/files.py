"""A result's folder: what nnmat wrote there is replaced as a whole, and a user's own files stay."""

import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

FIGURES = "figures/*.svg"
# The files of a result, each with words that tell it from a user's file of that name.
FILES = {
    "wall.vtu": b'Name="wall_mean_principal_kPa"',
    "unloaded.vtu": b'Name="thickness_mm"',
    "surface.npz": b"needs_support.npy",
    FIGURES: b"<desc>Made by nnmat</desc>",
    "report.html": b"Made by nnmat",
    "summary.json": b'"p99_stress_kPa"',
}


def _remove(folder: Path, pattern: str, but: Collection[Path] = ()) -> None:
    for file in folder.glob(pattern):
        if file.is_file() and file.resolve() not in map(Path.resolve, but) and FILES[pattern] in file.read_bytes():
            file.unlink()


def remove_figures(folder: Path) -> None:
    """Remove the figures of an earlier run, and their folder if nothing else is in it."""
    _remove(folder, FIGURES)
    with suppress(OSError):
        (folder / "figures").rmdir()


def remove_results(folder: Path, *, but: Collection[Path] = ()) -> None:
    """Remove what an earlier run wrote into a folder, and nothing else."""
    summary = folder / "summary.json"
    had_unloaded = summary.is_file() and b'"return_error_mm"' in summary.read_bytes()
    for name in "summary.json", "report.html", "surface.npz", "wall.vtu", *["unloaded.vtu"] * had_unloaded:
        _remove(folder, name, but)
    remove_figures(folder)


@contextmanager
def results_in(folder: Path, *, but: Path) -> Iterator[Path]:
    """A folder aside, whose files replace the earlier result on success. The summary goes first and comes last."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as name:
        yield (aside := Path(name))
        remove_results(folder, but=[but])
        (folder / "figures").mkdir(exist_ok=True)
        for file in [file for pattern in FILES for file in aside.glob(pattern)]:
            file.replace(folder / file.relative_to(aside))
