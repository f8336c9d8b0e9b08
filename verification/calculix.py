"""Running CalculiX on an inflation with the HGO law: the deck, the run and the results."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from nnmat.errors import InputError, SolveError

# The nodes of a 20-node brick, as offsets (around, along, outward) on a grid of twice its resolution.
_SQUARE = [(0, 0), (2, 0), (2, 2), (0, 2)]
_SIDES = [(1, 0), (2, 1), (1, 2), (0, 1)]
BRICK20 = [(*at, k) for places, k in ((_SQUARE, 0), (_SQUARE, 2), (_SIDES, 0), (_SIDES, 2), (_SQUARE, 1)) for at in places]


def program(name: str) -> str:
    """The path of a program of this environment."""
    found = shutil.which(name, path=os.pathsep.join([f"{sys.prefix}/bin", *os.get_exec_path()]))
    if found is None:
        raise InputError(f"{name} was not found; install calculix and mpich from conda-forge")
    return found


def deck(
    points: np.ndarray,
    cells: np.ndarray,
    axes: np.ndarray,
    pressed: np.ndarray,
    clamped: np.ndarray,
    hgo: dict[str, float],
    *,
    pressure: float,
    bulk: float,
    increment: float,
) -> str:
    """C3D8 or C3D20R cells, in mm and kPa, with pressure on face 1 of the `pressed` cells, in fixed increments."""

    def rows(table: np.ndarray, ids: np.ndarray) -> list[str]:
        texts = [[str(i + 1), *(f"{x:.12g}" for x in row)] for i, row in zip(ids, table.tolist())]
        return [",\n".join(", ".join(row[i : i + 15]) for i in range(0, len(row), 15)) for row in texts]

    # Rounded down, because CalculiX stops if the squares add up to more than 1.
    cos, sin = (np.trunc(f(np.radians(hgo["angle"])) * 1e12) / 1e12 for f in (np.cos, np.sin))
    used, everything = np.unique(cells), np.arange(len(cells))
    lines = [
        "*NODE, NSET=NALL",
        *rows(points[used], used),
        f"*ELEMENT, TYPE={'C3D8' if cells.shape[1] == 8 else 'C3D20R'}, ELSET=EALL",
        *rows(cells + 1, everything),
        "*DISTRIBUTION, NAME=AXES",
        ", 1, 0, 0, 0, 1, 0",
        *rows(np.hstack([axes[..., 0], axes[..., 1]]), everything),
        "*ORIENTATION, NAME=WALL\nAXES",
        "*MATERIAL, NAME=ELASTIC_FIBER\n*USER MATERIAL, CONSTANTS=10",
        f"{hgo['c10']}, {2 / bulk}, {cos}, {sin}, {hgo['k1']}, {hgo['k2']}, {cos}, {-sin}\n{hgo['k1']}, {hgo['k2']}",
        "*SOLID SECTION, ELSET=EALL, MATERIAL=ELASTIC_FIBER, ORIENTATION=WALL",
        "*BOUNDARY",
        *(f"{node + 1}, 1, 3" for node in np.intersect1d(clamped, used)),
        f"*STEP, NLGEOM, INC=1000\n*STATIC, DIRECT\n{increment}, 1",
        "*DLOAD",
        *(f"{cell + 1}, P1, {pressure}" for cell in pressed),
        "*NODE PRINT, NSET=NALL, FREQUENCY=1000\nU",
        "*EL PRINT, ELSET=EALL, GLOBAL=YES, FREQUENCY=1000\nS",
        "*END STEP",
    ]
    return "\n".join(lines) + "\n"


def results(folder: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The nodes, their displacements, and the Cauchy stress (cells, 8, 6) at the full load of job.inp."""
    blocks = (folder / "job.dat").read_text().split(" for set ")
    if len(blocks) < 3 or float(blocks[-1].split()[3]) != 1:
        raise SolveError("CalculiX did not reach the full load")
    u, stress = (
        np.loadtxt([line for line in block.splitlines()[1:] if line.lstrip()[:1].isdigit()], usecols=range(columns))
        for block, columns in zip(blocks[-2:], (4, 8))
    )
    return u[:, 0].astype(int) - 1, u[:, 1:], stress[:, 2:].reshape(-1, 8, 6)


def run(text: str, folder: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Solve a deck and return its `results`."""
    (folder / "job.inp").write_text(text)
    subprocess.run([program("ccx"), "job"], cwd=folder, capture_output=True)
    return results(folder)
