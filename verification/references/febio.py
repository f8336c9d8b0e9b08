"""Running FEBio on an inflation, with three-field hexahedra: the input, the run and the results."""

import os
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nnmat.errors import SolveError
from nnmat.materials.material import BULK_MODULUS
from nnmat.mechanics.response import SLOT
from nnmat.meshes.wall.wall import Wall

PROGRAM = "febio4"
VOLUMETRIC = f"<k>{BULK_MODULUS}</k><pressure_model>2</pressure_model>"  # k / 2 (J - 1)^2, as ours


class Stepping(NamedTuple):
    """The first step as a share of the load, and BFGS's updates between factorisations; 0 is Newton's method."""

    first_step: float = 0.2
    updates: int = 10


def available() -> bool:
    """Whether FEBio is on the PATH."""
    return shutil.which(PROGRAM) is not None


def _joined(values: Iterable[float]) -> str:
    return ",".join(f"{x:.13g}" for x in values)


def _items(tag: str, table: np.ndarray, numbers: np.ndarray | None = None) -> str:
    ids = range(len(table)) if numbers is None else numbers.tolist()
    return "\n".join(f'<{tag} id="{i + 1}">{_joined(row)}</{tag}>' for i, row in zip(ids, table.tolist()))


def deck(
    wall: Wall, hgo: dict[str, float], pressure: float, stepping: Stepping, thrombus: np.ndarray | None = None
) -> str:
    """A wall of hexahedra with clamped ends, in mm and kPa. `thrombus` is each cell's c in c sum(stretch^4 - 1)."""
    fibres = f"<c>{2 * hgo['c10']}</c><k1>{hgo['k1']}</k1><k2>{hgo['k2']}</k2><gamma>{hgo['angle']}</gamma>"
    parts = [("Holzapfel-Gasser-Ogden", fibres + "<kappa>0</kappa>", np.flatnonzero(wall.in_wall))]
    for c in [] if thrombus is None else np.unique(thrombus[~wall.in_wall]):
        parts.append(("Ogden", f"<c1>{16 * c}</c1><m1>4</m1>", np.flatnonzero(~wall.in_wall & (thrombus == c))))
    materials, elements, domains = [], [], []
    for i, (kind, weights, cells) in enumerate(parts, 1):
        materials.append(f'<material id="{i}" name="m{i}" type="{kind}">{weights}{VOLUMETRIC}</material>')
        elements.append(
            f'<Elements type="hex8" name="part{i}">{_items("elem", wall.cells[cells] + 1, cells)}</Elements>'
        )
        domains.append(f'<SolidDomain name="part{i}" mat="m{i}" type="three-field-solid"/>')
    axes = "\n".join(
        f'<elem lid="{i}"><a>{_joined(a)}</a><d>{_joined(d)}</d></elem>'
        for i, (a, d, _) in enumerate(wall.axes[wall.in_wall].mT.tolist(), 1)
    )
    steps = round(1 / stepping.first_step)
    return f"""<?xml version="1.0" encoding="ISO-8859-1"?>
<febio_spec version="4.0">
<Module type="solid"/>
<Control>
<analysis>STATIC</analysis><time_steps>{steps}</time_steps><step_size>{1 / steps!r}</step_size>
<plot_level>PLOT_STEP_FINAL</plot_level><output_level>OUTPUT_FINAL</output_level>
<time_stepper type="default"><max_retries>9</max_retries><opt_iter>50</opt_iter>
<dtmin>1e-4</dtmin><dtmax>1</dtmax></time_stepper>
<solver type="solid"><symmetric_stiffness>symmetric</symmetric_stiffness><linear_solver type="pardiso"/>
<qn_method type="BFGS"><max_ups>{stepping.updates}</max_ups></qn_method></solver>
</Control>
<Material>{"".join(materials)}</Material>
<Mesh>
<Nodes name="all">{_items("node", wall.points)}</Nodes>
{"".join(elements)}
<NodeSet name="ends">{_joined(np.concatenate(wall.ends) + 1)}</NodeSet>
<Surface name="lumen">{_items("quad4", wall.loaded()[0][:, ::-1] + 1)}</Surface>
</Mesh>
<MeshDomains>{"".join(domains)}</MeshDomains>
<MeshData><ElementData type="mat_axis" elem_set="part1">{axes}</ElementData></MeshData>
<Boundary><bc type="zero displacement" node_set="ends"><x_dof>1</x_dof><y_dof>1</y_dof><z_dof>1</z_dof></bc></Boundary>
<Loads><surface_load type="pressure" surface="lumen">
<pressure lc="1">{pressure}</pressure><symmetric_stiffness>1</symmetric_stiffness>
</surface_load></Loads>
<LoadData><load_controller id="1" type="loadcurve">
<points><pt>0,0</pt><pt>1,1</pt></points></load_controller></LoadData>
<Output><logfile>
<node_data data="ux;uy;uz" file="u.txt"/><element_data data="sx;sy;sz;sxy;sxz;syz" file="stress.txt"/>
</logfile></Output>
</febio_spec>
"""


def results(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """The displacement (nodes, 3) and each cell's Cauchy stress (cells, 3, 3) at the full load of job.feb."""
    tables = []
    for file in folder / "u.txt", folder / "stress.txt":
        time, _, *rows = (file.read_text() if file.exists() else "").rpartition("*Time  =")[2].splitlines() or ["0", ""]
        if abs(float(time) - 1) > 1e-6:
            raise SolveError("FEBio did not reach the full load")
        table = np.loadtxt(rows)
        tables.append(table[table[:, 0].argsort(), 1:])
    return tables[0], tables[1][:, np.array(SLOT)]


def run(text: str, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """Solve an input and return its `results`."""
    (folder / "job.feb").write_text(text)
    subprocess.run([PROGRAM, "job.feb"], cwd=folder, env=os.environ | {"OMP_NUM_THREADS": "1"}, capture_output=True)
    return results(folder)
