"""What the ascending aorta adds, against known answers: a bend, an axial prestretch, and an end that moves."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from mpi4py import MPI

import nnmat
from nnmat.materials.material import Material
from nnmat.meshes.coordinates.chart import CURVES
from nnmat.units import MMHG
from nnmat.verification.cases.check import Check, compared, tissue
from nnmat.verification.references import closed_forms


def torus(around: int = 64) -> Iterator[Check]:
    """A membrane's hoop stress is p r (2 R + r cos a) / (2 t (R + r cos a)), at an angle a from the outer curve."""
    bend, radius, thickness, pressure = 40.0, 12.0, 0.4, 4.0
    wall = nnmat.aneurysm(
        radius=radius, bulge=0, length=np.pi * bend, bend=180, thickness=thickness, around=around, along=2 * around
    )
    segments = {"middle": (0.35 * np.pi * bend, 0.65 * np.pi * bend)}
    result = nnmat.wall_stress(
        wall, "neo-hooke:c10=3MPa", pressure=pressure, imaged_at=pressure, segments=segments, comm=MPI.COMM_SELF
    )
    for side, r in zip(CURVES, (radius, -radius)):
        exact = pressure * radius * (2 * bend + r) / (2 * thickness * (bend + r))
        found = result.summary["segments"][f"middle, {side}"]["circumferential_kPa"]["median"]
        yield compared(f"torus, {side}: circumferential stress (kPa)", "membrane solution", exact, found, 0.03)


def pulled_tube(
    material: Material, prestretch: float, motion: float, *, engine: Literal["kernel", "ufl"] = "kernel"
) -> Iterator[Check]:
    """An exact tube is imaged at 80 mmHg with a prestretch. At 120 mmHg, one end has moved by a share of its length."""
    layers, length = [(2.4, tissue(material))], 20.0
    image = closed_forms.tube(11, layers, 80 * MMHG, prestretch)
    wall = nnmat.tube(
        radius=image.radius, thickness=np.ptp(image.deformed), length=length, around=96, along=2, layers=6
    )
    result = nnmat.wall_stress(
        wall,
        material,
        ends="sliding",
        prestretch=prestretch,
        end_motion=motion * length or None,
        bulk_modulus="1000 MPa",
        engine=engine,
        comm=MPI.COMM_SELF,
    )
    exact = closed_forms.tube(11, layers, 120 * MMHG, prestretch * (1 + motion))
    # The mean through the wall is by imaged depth.
    means = np.trapezoid(exact.stress, image.deformed, axis=0) / np.ptp(image.deformed)
    name = f"tube of {material.law.name}, prestretched by {prestretch:g} and pulled by {motion:.0%}"
    for direction, mean in zip(("circumferential", "axial"), means):
        found = result.summary["stress_kPa"][direction]["median"]
        yield compared(f"{name}: {direction} stress (kPa)", "closed form", mean, found, 0.01)
    radius = np.hypot(*(wall.points + result.solution.displacement)[wall.lumen[0, 0], :2])
    yield compared(f"{name}: radius (mm)", "closed form", exact.radius, radius, 0.001)
