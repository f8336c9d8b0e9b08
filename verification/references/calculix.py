"""Running CalculiX on an inflation with the HGO law: the deck, the run and the results."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from nnmat.errors import InputError, SolveError
from nnmat.materials.material import BULK_MODULUS
from nnmat.mechanics.response import SLOT
from nnmat.meshes.io.abaqus_writer import numbered, sides
from nnmat.meshes.wall.wall import Wall

PRINTED = "*NODE PRINT, NSET=NODES, FREQUENCY=1000\nU\n*EL PRINT, ELSET=WALL, GLOBAL=YES, FREQUENCY=1000\nS"


def program(name: str) -> str:
    """The path of a program of this environment."""
    found = shutil.which(name, path=os.pathsep.join([f"{sys.prefix}/bin", *os.get_exec_path()]))
    if found is None:
        raise InputError(f"{name} was not found; install calculix and mpich from conda-forge")
    return found


def _thrombus(wall: Wall, element: str, c10: float, bulk: float) -> list[str]:
    """Neo-Hookean cells, with a material for each share of a cell that is solid."""
    count = int(wall.in_wall.sum())
    lines = [f"*ELEMENT, TYPE={element}, ELSET=EALL", *numbered(wall.cells[count:] + 1, count + 1)]
    shares = np.where(wall.in_wall, 0, wall.fields["solid_share"])
    for i, share in enumerate(np.unique(shares)[1:]):
        lines += [f"*ELSET, ELSET=SHARE{i}", *map(str, np.flatnonzero(shares == share) + 1)]
        lines += [f"*MATERIAL, NAME=SOFT{i}\n*HYPERELASTIC, NEO HOOKE\n{share * c10}, {2 / bulk}"]
        lines += [f"*SOLID SECTION, ELSET=SHARE{i}, MATERIAL=SOFT{i}"]
    return lines


def deck(
    wall: Wall,
    hgo: dict[str, float],
    pressure: float,
    element: str,
    increment: float,
    thrombus: float = 0.0,
    bulk: float = BULK_MODULUS,
) -> str:
    """A grown wall with clamped ends, in mm and kPa, loaded in fixed increments.

    With thrombus, whose c10 is `thrombus`, CalculiX adapts the increments.
    """
    faces, owners = wall.loaded()

    # Rounded down, because CalculiX stops if the squares add up to more than 1.
    cos, sin = (np.trunc(f(np.radians(hgo["angle"])) * 1e12) / 1e12 for f in (np.cos, np.sin))
    lines = [
        "*NODE, NSET=NODES",
        *numbered(wall.points),
        f"*ELEMENT, TYPE={element}, ELSET=WALL",
        *numbered(wall.cells[wall.in_wall] + 1),
        "*ELSET, ELSET=EALL\nWALL",
        *(_thrombus(wall, element, thrombus, bulk) if wall.thrombus else []),
        "*DISTRIBUTION, NAME=AXES\n, 1, 0, 0, 0, 1, 0",
        *numbered(np.hstack([wall.axes[..., 0], wall.axes[..., 1]])),
        "*ORIENTATION, NAME=WALL\nAXES",
        "*MATERIAL, NAME=ELASTIC_FIBER\n*USER MATERIAL, CONSTANTS=10",
        f"{hgo['c10']}, {2 / bulk}, {cos}, {sin}, {hgo['k1']}, {hgo['k2']}, {cos}, {-sin}",
        f"{hgo['k1']}, {hgo['k2']}",
        "*SOLID SECTION, ELSET=WALL, MATERIAL=ELASTIC_FIBER, ORIENTATION=WALL",
        "*BOUNDARY",
        *(f"{node + 1}, 1, 3" for node in np.concatenate(wall.ends)),
        f"*STEP, NLGEOM, INC=1000\n*STATIC{'' if wall.thrombus else ', DIRECT'}\n{increment}, 1",
        "*DLOAD",
        *(f"{cell + 1}, P{side}, {pressure}" for cell, side in zip(owners, sides(wall, faces, owners))),
        PRINTED,
        "*END STEP",
    ]
    return "\n".join(lines) + "\n"


def results(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """The displacement (nodes, 3) and each wall cell's mean Cauchy stress (cells, 3, 3) at the full load of job.inp."""
    blocks = (folder / "job.dat").read_text().split(" for set ")
    if len(blocks) < 3 or float(blocks[-1].split()[3]) != 1:
        raise SolveError("CalculiX did not reach the full load")
    u, stress = (
        np.loadtxt([line for line in block.splitlines()[1:] if line.lstrip()[:1].isdigit()], usecols=range(columns))
        for block, columns in zip(blocks[-2:], (4, 8))
    )
    return u[:, 1:], stress[:, 2:].reshape(int(stress[-1, 0]), -1, 6).mean(1)[:, np.array(SLOT)]


def run(text: str, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """Solve a deck and return its `results`."""
    (folder / "job.inp").write_text(text)
    subprocess.run([program("ccx"), "job"], cwd=folder, capture_output=True)
    return results(folder)
