"""The whole analysis in one call: geometry and material in, wall stress out."""

import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from mpi4py import MPI

from nnmat import progress
from nnmat.errors import InputError, SolveError, place
from nnmat.fem_plugin.model.case import Case, assign
from nnmat.fem_plugin.prestress.inflation import inflate
from nnmat.fem_plugin.prestress.solution import Solution
from nnmat.fem_plugin.prestress.unloaded import unload
from nnmat.fem_plugin.solver.libraries import check_libraries
from nnmat.fem_plugin.solver.ranks import on_root, together
from nnmat.meshes.coordinates.aneurysms import Aneurysm, found_in, stated
from nnmat.meshes.coordinates.segments import between, labelled
from nnmat.meshes.options import MeshOptions
from nnmat.meshes.surface.lumen import Finer
from nnmat.meshes.wall.extrusion import layer_depths
from nnmat.meshes.wall.layers import with_interfaces
from nnmat.meshes.wall.mesher import meshed
from nnmat.meshes.wall.subdivision import subdivided
from nnmat.meshes.wall.wall import Wall
from nnmat.options import Settings, declared, documented
from nnmat.patients.analysis.result import Result
from nnmat.patients.analysis.sampling import intervals
from nnmat.patients.analysis.settings import sheets, stress_settings
from nnmat.patients.analysis.sweep import curve, figures, pressures
from nnmat.patients.analysis.tissue import default_part
from nnmat.patients.options import Materials, StressOptions
from nnmat.patients.results.equilibrium import Imbalance
from nnmat.patients.results.recovery import Recovery, measures

# Equilibrium errors: cells shrink until the first, and beyond the second is no result.
RESOLVED, UNRESOLVED = 0.02, 0.05
COARSE = 0.03  # a smaller error comes from too few cells through the wall, and a larger one from too few along it too
# The spread of stress through the wall, over its mean, at an aneurysm's hot spots. Two layers of cells are too soft in
# bending, which raises the 99th percentile by 2% at a spread of 0.35, and by 8% at 0.75.
BENT = 0.55
REFINEMENTS = 2
MOST_REFINED = 500_000  # unknowns: a result on more is kept with a warning, as the next solve would take minutes
MOST_SUBDIVIDED = 100_000  # cells: eight times as many would take minutes and many GB


def case_of(wall: Wall, settings: Settings) -> tuple[Case, list[Aneurysm]]:
    """A wall with its materials, and its aneurysms."""
    if settings.porous_thrombus and not wall.thrombus:
        raise InputError("--porous-thrombus needs thrombus; give it with --thrombus or --outer")
    wall, tissues = with_interfaces(wall, settings.interfaces), settings.tissues
    if settings.inlet:
        wall.end_near(settings.inlet, "--inlet")
        wall = replace(wall, inlet=settings.inlet)
    if settings.age:
        from nnmat.patients.analysis.calibration import at_age  # SciPy's optimisers are slow to load

        tissues = [(1.0, at_age(settings.age))]
    found = found_in(wall, settings.site)
    graded = partial(default_part, wall, aneurysms=found if settings.by_default else [])
    case = Case(wall, assign(wall, tissues, settings.regions, settings.vary, settings.inclusions, graded), settings)
    return case, [stated(wall, settings.aneurysm, found, settings.site)] if settings.aneurysm else found


def _solved(wall: Wall, settings: Settings, comm: MPI.Comm) -> tuple[Recovery, dict[float, Any]]:
    """A wall's fields, and the figures at each pressure of its sweep."""
    (case, aneurysms), swept = case_of(wall, settings), {}
    segments = labelled(case.wall, settings) if settings.segment_labels else {}
    segments |= {name: between(case.wall, pair, f'segment "{name}"') for name, pair in settings.segments.items()}

    def visit(pressure: float, solution: Solution) -> None:
        swept[pressure] = figures(Recovery(case, solution, aneurysms))

    try:
        return Recovery(case, inflate(case, comm, sweep=pressures(settings), visit=visit), aneurysms, segments), swept
    except SolveError as error:
        raise SolveError(f"{wall.source}: {error}") from error


def _bending(recovery: Recovery) -> float:
    """See `BENT`. The hot spots are the 2% of the first aneurysm with the highest stress."""
    if not recovery.aneurysms:
        return 0.0
    wall, solution, mean = recovery.wall, recovery.solution, recovery.stress["principal"]
    cells, faces = measures(solution.cauchy, solution.F)["principal"], recovery.chosen(recovery.aneurysms[0].faces)
    spread = np.sqrt(wall.columns @ (cells - (wall.columns @ cells)[wall.foot]) ** 2)
    hot = faces & (mean >= np.quantile(mean[faces], 0.98))
    return float(spread[hot] @ wall.areas[hot] / (abs(mean[hot]) @ wall.areas[hot] + 1e-300))


def _refined(settings: Settings, imbalance: Imbalance, *, again: bool) -> Settings:
    """With more layers of cells, and smaller cells around the error. For a small one, the layers are tried alone."""
    (errors, centres, radius), settings = imbalance, copy.replace(settings)
    if not (fixed := "layers" in settings.given):
        more = layer_depths(len(settings.depths) + 1)
        settings.depths = sheets(more, settings.interfaces, by_shares=False) if len(settings.interfaces) else more
    if fixed or again or (imbalance.worst or 0) > COARSE:
        # The error falls about as the cells' size to the power 1.5. Aim well below the bound, so as to refine once.
        factors = np.clip((0.6 * RESOLVED / np.array(errors)) ** (2 / 3), 0.6, 1)
        settings.finer = [*settings.finer, [Finer(at, radius, f) for at, f in zip(centres, factors) if f < 0.9]]
    return settings


def _resolved(geometry: str | Path | Wall, settings: Settings, comm: MPI.Comm) -> tuple[Recovery, dict[float, Any]]:
    """Solve, and again with smaller cells where the stress misses equilibrium, or where an aneurysm's wall bends.

    A wall that came meshed keeps its cells unless they give no result.
    """
    wall = geometry if isinstance(geometry, Wall) else on_root(comm, lambda: meshed(Path(geometry), settings))
    grown = wall.grown and not isinstance(geometry, Wall)
    two_layers = "layers" not in settings.given and not len(settings.interfaces)
    for turn in range(REFINEMENTS + 1):
        recovery, swept = _solved(wall, settings, comm)
        imbalance = comm.bcast(recovery.imbalance)
        worst = imbalance.worst or 0.0
        affordable = grown and turn < REFINEMENTS and recovery.solution.unknowns < MOST_REFINED
        bent = affordable and two_layers and not turn and comm.bcast(_bending(recovery)) > BENT
        if worst <= (RESOLVED if affordable else UNRESOLVED) and not bent:
            return recovery, swept
        if turn == REFINEMENTS or (not grown and len(wall.cells) > MOST_SUBDIVIDED):
            break
        progress.step("Refining, as the wall bends or its stress misses equilibrium (by %.1f%%)", 100 * worst)
        settings = _refined(settings, imbalance, again=turn > 0)
        wall = on_root(comm, partial(meshed, Path(str(geometry)), settings) if grown else partial(subdivided, wall))
    where = place(imbalance.centres[int(np.argmax(imbalance.errors))].round() + 0)
    raise SolveError(f"{wall.source}: the stress misses equilibrium by {worst:.0%} near {where} mm; use smaller cells")


def analyse(geometry: str | Path | Wall, settings: Settings, comm: MPI.Comm) -> Result:
    """Mesh on one rank, and solve on all."""
    check_libraries()
    if isinstance(geometry, Wall) and (extra := [name for name in settings.given if name in declared(MeshOptions)]):
        raise InputError(f"{extra[0]} is no option for a wall that is already meshed")
    with together(comm):
        recovery, swept = _resolved(geometry, settings, comm)
        uncertainty = intervals(recovery, comm) if settings.samples else None
        result = Result(recovery, uncertainty, curve(swept, pressures(settings)), None, comm)
        try:
            return replace(result, unloaded=unload(recovery.case, comm)) if settings.unloaded else result
        except SolveError as error:
            return replace(result, unloaded=str(error))


@documented(StressOptions)
def wall_stress(
    geometry: str | Path | Wall,
    material: Materials | None = None,
    *,
    comm: MPI.Comm = MPI.COMM_WORLD,
    **options: Unpack[StressOptions],
) -> Result:
    """The wall stress at `pressure` of a vessel that was imaged under `imaged_at`. Under MPI, call it on every rank.

    `material` is one material, or (share of the thickness, material) for each layer from the lumen outward. By
    default it is human-aorta-synthetic or, with an aneurysm below the arch, abdominal-aneurysm-synthetic. It may
    also be an exported module, or any function (F, circumferential, axial) that gives a UFL energy. A thickness or a
    varying parameter may be a function of points (n, 3).
    """
    return analyse(geometry, stress_settings(material, options), comm)
