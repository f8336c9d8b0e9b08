"""Inflate a synthetic aneurysm in FElupe, with stress and tangent from nnmat's NumPy call. Units: mm, kPa."""

import felupe
import numpy as np

import nnmat

material = nnmat.load_material("human-aorta-synthetic")
wall = nnmat.aneurysm(around=16, along=20, bend=45)


def response(fields):
    # FElupe puts the tensor's indices first, then quadrature points and cells; nnmat puts them last.
    F = np.moveaxis(fields[0], (0, 1), (-2, -1))
    return material.response(F, circumferential=wall.axes[:, :, 0], axial=wall.axes[:, :, 1])


law = felupe.Material(
    stress=lambda fields: [np.moveaxis(response(fields).stress, (-2, -1), (0, 1)), None],
    elasticity=lambda fields: [np.moveaxis(response(fields).tangent, (-4, -3, -2, -1), (0, 1, 2, 3))],
)
mesh = felupe.Mesh(wall.points, wall.cells, "hexahedron")
nodes = np.arange(len(wall.points))
field = felupe.FieldContainer([felupe.Field(felupe.RegionHexahedron(mesh), dim=3)])
lumen = felupe.RegionHexahedronBoundary(mesh, mask=np.isin(nodes, wall.lumen))
pressure = felupe.SolidBodyPressure(felupe.FieldContainer([felupe.Field(lumen, dim=3)]))
step = felupe.Step(
    items=[felupe.SolidBodyNearlyIncompressible(law, field, bulk=50_000), pressure],
    ramp={pressure: 16 * np.linspace(0.1, 1, 10) ** 2},
    boundaries={"ends": felupe.Boundary(field[0], mask=np.isin(nodes, np.concatenate(wall.ends)))},
)
felupe.Job([step]).evaluate(verbose=0, tol=1e-6)

displacement = field[0].values
print(f"Largest displacement, for a synthetic material: {np.linalg.norm(displacement, axis=1).max():.4f} mm")
