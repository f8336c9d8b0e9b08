"""The whole analysis in one call: geometry and material in, wall stress out."""

from dataclasses import replace
from pathlib import Path
from typing import Unpack

from mpi4py import MPI

from nnmat.errors import InputError, SolveError
from nnmat.fem_plugin.model.case import Case, assign
from nnmat.fem_plugin.model.settings import Materials, StressOptions, StressSettings
from nnmat.fem_plugin.post.recovery import Recovery
from nnmat.fem_plugin.post.result import Result
from nnmat.fem_plugin.prestress.inflation import Solution, inflate
from nnmat.fem_plugin.prestress.unloaded import unload
from nnmat.fem_plugin.solver.libraries import check_libraries
from nnmat.fem_plugin.solver.ranks import on_root, together
from nnmat.fem_plugin.studies.sampling import intervals
from nnmat.fem_plugin.studies.sweep import curve, figures
from nnmat.meshes.wall.layers import with_interfaces
from nnmat.meshes.wall.mesher import meshed
from nnmat.meshes.wall.wall import Wall


def analyse(geometry: str | Path | Wall, settings: StressSettings, comm: MPI.Comm) -> Result:
    """Mesh on one rank, and solve on all."""
    check_libraries()
    if isinstance(geometry, Wall) and settings.mesh_options:
        raise InputError(f"{settings.mesh_options[0]} is no option for a wall that is already meshed")
    with together(comm):
        wall = geometry if isinstance(geometry, Wall) else on_root(comm, lambda: meshed(Path(geometry), settings.mesh))
        wall, settings = with_interfaces(wall, settings.interfaces), settings.for_wall(wall)
        wall = wall if settings.inlet is None else replace(wall, inlet=settings.inlet)
        segments, swept = settings.segments.of(wall), {}
        parts = assign(wall, settings.layers, settings.regions, settings.vary, settings.inclusions)
        case = Case(wall, parts, settings.loading, tuple(settings.interfaces) or (0.5,), settings.engine)

        def visit(pressure: float, solution: Solution) -> None:
            swept[pressure] = figures(Recovery(case, solution, settings.strength, settings.patient))

        try:
            solution = inflate(case, comm, sweep=settings.sweep, visit=visit)
        except SolveError as error:
            raise SolveError(f"{wall.source}: {error}") from error
        recovery = Recovery(case, solution, settings.strength, settings.patient, segments)
        uncertainty = intervals(recovery, settings.sampling, comm) if settings.sampling else None
        result = Result(recovery, comm, uncertainty=uncertainty, sweep=curve(swept, settings.sweep))
        try:
            return replace(result, unloaded=unload(case, comm)) if settings.unloaded else result
        except SolveError as error:
            return replace(result, unloaded=str(error))


def wall_stress(
    geometry: str | Path | Wall,
    material: Materials | None = None,
    *,
    comm: MPI.Comm = MPI.COMM_WORLD,
    **options: Unpack[StressOptions],
) -> Result:
    """The wall stress at `pressure` (120 mmHg) of a vessel that was imaged under `imaged_at` (80 mmHg; 0 if unloaded).

    `material` is one material, or (share of the thickness, material) for each layer from the lumen outward.
    `regions` gives tagged cells materials of their own, and `vary` makes subject parameters fields.
    `ends` are "clamped" or "sliding", `support` is the stiffness of the tissue around, and `bulk_modulus` is 50 MPa.
    `strength` is one stress, or a circumferential, an axial and perhaps a shear one, which give the Tsai-Hill index.
    `segments` names stretches of the vessel, each by two distances from the `inlet` or by two points, and
    `segment_labels` is a mask of further ones. `prestretch` is the axial stretch in the image. `end_motion` moves the
    inlet, or `moving_end`, by a length outward or by a vector. `sweep` is a highest pressure, or a list of them.
    `unloaded` also seeks the stress-free shape.
    `samples` carries the uncertainty of the material, `thickness_sd` and `pressure_sd` to intervals.
    The default material is human-aorta-synthetic, which `age` moves to that age's stiffness; with thrombus it is
    abdominal-aneurysm-synthetic. `thrombus_material` and `calcification_material` replace the published ones, and
    with `porous_thrombus` the pressure acts on the wall. `sex`, `family_history` and `normal_diameter` give the
    strength for the rupture index.
    `engine="ufl"` has dolfinx assemble the weak form. A material may then be any function (F, circumferential, axial)
    that gives a UFL energy, or an exported module. `terms(domain, u, v)` adds to the residual and `bcs(domain)` lists
    boundary conditions; both act from the image on, and `ends="free"` leaves the ends to them.
    Other options are those of `nnmat.mesh`. Under MPI, call it on every rank.
    """
    return analyse(geometry, StressSettings.parse(material, **options), comm)
