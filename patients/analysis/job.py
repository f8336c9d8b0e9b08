"""A whole job for Abaqus or CalculiX: a wall with its material, its axes, its held ends and its pressure."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, Unpack

from mpi4py import MPI

from nnmat import units
from nnmat.codegen.export import export, properties
from nnmat.errors import InputError, SolveError
from nnmat.fem_plugin.model.case import Case, whole
from nnmat.fem_plugin.model.loads import LoadOptions
from nnmat.fem_plugin.prestress.unloaded import unload
from nnmat.io.writer import write_text, writing_file
from nnmat.materials.files import DEFAULT_MATERIAL, MaterialLike, load_material
from nnmat.materials.material import SYNTHETIC
from nnmat.meshes.io.abaqus_writer import model_lines
from nnmat.meshes.options import MeshOptions
from nnmat.meshes.wall.mesher import mesh
from nnmat.meshes.wall.wall import Wall
from nnmat.options import parse
from nnmat.units import Quantity

# For hexahedra and for tetrahedra. CalculiX has no hybrid elements, and its incompatible modes lock least.
ELEMENTS = {"abaqus": ("C3D8H", "C3D10H"), "calculix": ("C3D8I", "C3D10")}


def _constants(values: list[str], more: str = "") -> Iterator[str]:
    yield f"*USER MATERIAL, CONSTANTS={len(values)}{more}"
    yield from (", ".join(values[i : i + 8]) for i in range(0, len(values), 8))


def _for_abaqus(values: list[str]) -> Iterator[str]:
    yield "*SOLID SECTION, ELSET=wall, MATERIAL=NNMAT, ORIENTATION=wall_axes\n*MATERIAL, NAME=NNMAT"
    yield from _constants([*values, "1", "1", "2", "1"], ", HYBRID FORMULATION=TOTAL")


def _for_calculix(values: list[str], wall: Wall) -> Iterator[str]:
    """The axes are state variables: under an orientation, CalculiX 2.20 pulls a UMAT's stress back wrongly."""
    yield from ("*MATERIAL, NAME=ABAQUSNL_NNMAT", *_constants([*values, "2"]), "*DEPVAR\n6")
    yield "*SOLID SECTION, ELSET=wall, MATERIAL=ABAQUSNL_NNMAT\n*INITIAL CONDITIONS, TYPE=SOLUTION"
    for cell, axes in enumerate(wall.axes[..., :2].mT.reshape(-1, 6), 1):
        text = ", ".join(f"{x:.10f}" for x in axes)
        yield from (f"{cell}, {point + 1}, {text}" for point in range(wall.cells.shape[1]))


def write_job(
    geometry: str | Path | Wall,
    path: str | Path,
    material: MaterialLike = DEFAULT_MATERIAL,
    *,
    solver: Literal["abaqus", "calculix"] = "abaqus",
    pressure: Quantity | None = None,
    imaged_at: Quantity | None = None,
    stress_unit: str = "MPa",
    **options: Unpack[MeshOptions],
) -> None:
    """Write an input file in mm, and beside it the UMAT, with the suffix .f. The wall's ends are clamped.

    The pressures are as for `wall_stress`. The job starts free of stress, so a wall that was
    imaged under pressure is first taken to its unloaded shape.
    """
    path, material = Path(path), load_material(material)
    if solver not in ELEMENTS or path.suffix.lower() != ".inp":
        raise InputError("a job is for abaqus or calculix, and its file ends in .inp")
    unit = units.factor(stress_unit, units.STRESS, "--stress-unit")
    loading = parse(LoadOptions, {"pressure": pressure, "imaged_at": imaged_at})
    wall = geometry if isinstance(geometry, Wall) else mesh(geometry, **options)
    if wall.thrombus or "calcification" in wall.fields:
        raise InputError("a job has one material; write a wall with thrombus or calcification with nnmat mesh")
    if loading.imaged_at:
        try:
            wall = unload(Case(wall, whole(wall, material), loading), MPI.COMM_SELF).wall
        except SolveError as error:
            raise SolveError(
                f"{wall.source} has no unloaded shape with this material ({error}); with --imaged-at 0 the job "
                "starts from the imaged shape, and overstates the wall's widening"
            ) from error
    abaqus = solver == "abaqus"
    lines = [
        f"** Stress is in {stress_unit}. The UMAT is the .f file of this name.",
        *(f"** {remark}" for remark in (SYNTHETIC,) if material.provenance.synthetic),
        *model_lines(wall, ELEMENTS[solver][wall.cells.shape[1] == 4], oriented=abaqus),
        *(_for_abaqus(properties(material, unit)) if abaqus else _for_calculix(properties(material, unit), wall)),
        "*BOUNDARY",
        *(f"end_{i}, 1, 3" for i in range(1, len(wall.ends) + 1)),
        "*STEP, NLGEOM, INC=1000\n*STATIC\n0.1, 1.",
        f"*DSLOAD\nlumen, P, {loading.pressure / unit:.12g}",
        "*OUTPUT, FIELD, VARIABLE=PRESELECT"
        if abaqus
        else "*NODE FILE, FREQUENCY=1000\nU\n*EL FILE, FREQUENCY=1000\nS",
        "*END STEP",
    ]
    with writing_file(path, wall.files) as aside:
        export(material, umat := aside.with_suffix(".f"), to="umat", stress_unit=stress_unit)
        if not abaqus:
            write_text(
                umat, umat.read_text().replace("include 'aba_param.inc'", "implicit double precision (a-h, o-z)")
            )
        write_text(aside, "\n".join(lines) + "\n")
