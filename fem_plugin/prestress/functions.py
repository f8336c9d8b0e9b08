"""A result as dolfinx functions, from which a user's own model can go on."""

from dataclasses import dataclass

import basix
import numpy as np
from dolfinx import fem
from dolfinx.mesh import Mesh
from scipy.spatial import KDTree

from nnmat.errors import InputError
from nnmat.fem_plugin.forms.elements import CELLS, at_points
from nnmat.fem_plugin.model.building import nodes_of
from nnmat.fem_plugin.prestress.solution import Solution
from nnmat.meshes.io.domain import cell_function, displacement_space
from nnmat.meshes.wall.wall import Wall

SAME_PLACE = 1e-3  # mm: above the rounding of a file in single precision, and far below any cell's size


@dataclass(frozen=True, eq=False)
class Functions:
    """Fields on the imaged mesh, in mm and kPa.

    `prestrain` (3, 3) lives at the quadrature points: with F = I + grad u, the wall's energy is that of
    F * prestrain. With `mean_stress` added in each cell, u = 0 balances the imaged pressure. `displacement` and
    `stress`, each cell's mean Cauchy stress, are those at the result's own pressure.
    """

    displacement: fem.Function
    stress: fem.Function
    prestrain: fem.Function
    mean_stress: fem.Function
    circumferential: fem.Function
    axial: fem.Function

    def __repr__(self) -> str:
        return f"<Functions: {', '.join(vars(self))}>"


def _found(places: np.ndarray, among: np.ndarray) -> np.ndarray:
    gaps, rows = KDTree(among.reshape(-1, 3)).query(places)
    if gaps.max(initial=0) > SAME_PLACE:
        raise InputError("this mesh is not the result's wall, in mm; use result.wall.to_dolfinx()")
    return rows


def functions_of(wall: Wall, solution: Solution, mesh: Mesh) -> Functions:
    """The fields on any dolfinx mesh of the wall's cells, however it is numbered and partitioned."""
    points, cells = nodes_of(wall)[:2]
    shape, displacement = CELLS[cells.shape[1]], fem.Function(displacement_space(mesh), name="displacement")
    nodes = _found(displacement.function_space.tabulate_dof_coordinates(), points)
    displacement.x.array[:] = solution.nodal_displacement[nodes].ravel()
    corners = basix.create_element(basix.ElementFamily.P, shape.cell, 1).tabulate(0, shape.quadrature[0])[0, ..., 0]
    places = corners @ mesh.geometry.x[mesh.geometry.dofmaps[0][:, : corners.shape[1]]]
    own, point = np.divmod(_found(places, shape.tabulate()[1] @ points[cells]), shape.points)
    axes = wall.axes[own[:, 0]]
    strained = at_points(axes, cells.shape[1]) if solution.prestrain is None else solution.prestrain[own, point]
    strained = strained / np.cbrt(np.linalg.det(strained))[..., None, None]  # a change of volume would be growth
    mean_stress = np.trace(solution.imaged_cauchy[own[:, 0]], axis1=1, axis2=2) / 3
    return Functions(
        displacement,
        cell_function(mesh, solution.cauchy[own[:, 0]], "stress"),
        cell_function(mesh, strained @ axes.mT[:, None], "prestrain", by_point=True),
        cell_function(mesh, mean_stress, "mean_stress"),
        cell_function(mesh, axes[..., 0], "circumferential"),
        cell_function(mesh, axes[..., 1], "axial"),
    )
