"""The whole analysis in one call: geometry and material in, wall stress out."""

from dataclasses import replace
from pathlib import Path
from typing import Unpack

from mpi4py import MPI

from nnmat.errors import InputError, SolveError
from nnmat.fem_plugin.model.case import Case, assign
from nnmat.fem_plugin.prestress.inflation import Solution, inflate
from nnmat.fem_plugin.prestress.unloaded import unload
from nnmat.fem_plugin.solver.libraries import check_libraries
from nnmat.fem_plugin.solver.ranks import on_root, together
from nnmat.materials.files import ABDOMINAL_MATERIAL, load_material
from nnmat.meshes.coordinates.segments import between, labelled
from nnmat.meshes.options import MeshOptions
from nnmat.meshes.wall.layers import with_interfaces
from nnmat.meshes.wall.mesher import meshed
from nnmat.meshes.wall.wall import Wall
from nnmat.options import Settings, declared, documented
from nnmat.patients.analysis.result import Result
from nnmat.patients.analysis.sampling import intervals
from nnmat.patients.analysis.settings import stress_settings
from nnmat.patients.analysis.sweep import curve, figures, pressures
from nnmat.patients.options import Materials, StressOptions
from nnmat.patients.results.recovery import Recovery


def case_of(wall: Wall, settings: Settings) -> Case:
    """With the default material that thrombus or an age brings."""
    if settings.porous_thrombus and not wall.thrombus:
        raise InputError("--porous-thrombus needs thrombus; give it with --thrombus or --outer")
    wall, tissues = with_interfaces(wall, settings.interfaces), settings.tissues
    if settings.inlet:
        wall.end_near(settings.inlet, "--inlet")
        wall = replace(wall, inlet=settings.inlet)
    if wall.thrombus and settings.by_default:
        note = "--age does not enter: no published stiffness of abdominal aneurysms by age was found."
        tissues = [(1.0, replace(load_material(ABDOMINAL_MATERIAL), notes=[note] if settings.age else []))]
    elif settings.age:
        from nnmat.patients.analysis.calibration import at_age  # SciPy's optimisers are slow to load

        tissues = [(1.0, at_age(settings.age))]
    return Case(wall, assign(wall, tissues, settings.regions, settings.vary, settings.inclusions), settings)


def analyse(geometry: str | Path | Wall, settings: Settings, comm: MPI.Comm) -> Result:
    """Mesh on one rank, and solve on all."""
    check_libraries()
    if isinstance(geometry, Wall) and (extra := [name for name in settings.given if name in declared(MeshOptions)]):
        raise InputError(f"{extra[0]} is no option for a wall that is already meshed")
    with together(comm):
        wall = geometry if isinstance(geometry, Wall) else on_root(comm, lambda: meshed(Path(geometry), settings))
        case, swept = case_of(wall, settings), {}
        segments = labelled(case.wall, settings.segment_labels, settings.scale) if settings.segment_labels else {}
        segments |= {name: between(case.wall, pair, f'segment "{name}"') for name, pair in settings.segments.items()}

        def visit(pressure: float, solution: Solution) -> None:
            swept[pressure] = figures(Recovery(case, solution))

        try:
            solution = inflate(case, comm, sweep=pressures(settings), visit=visit)
        except SolveError as error:
            raise SolveError(f"{wall.source}: {error}") from error
        recovery = Recovery(case, solution, segments)
        uncertainty = intervals(recovery, comm) if settings.samples else None
        result = Result(recovery, uncertainty, curve(swept, pressures(settings)), None, comm)
        try:
            return replace(result, unloaded=unload(case, comm)) if settings.unloaded else result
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
    default it is human-aorta-synthetic or, with thrombus, abdominal-aneurysm-synthetic. It may also be an exported
    module, or any function (F, circumferential, axial) that gives a UFL energy. A thickness or a varying parameter
    may be a function of points (n, 3).
    """
    return analyse(geometry, stress_settings(material, options), comm)
