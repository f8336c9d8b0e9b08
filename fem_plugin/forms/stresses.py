"""A material's stresses as UFL expressions, and any field as a function that can be written."""

from typing import Literal, Required, Unpack

import numpy as np
import ufl
from dolfinx import fem
from dolfinx.mesh import Mesh
from ufl.core.expr import Expr

from nnmat.errors import InputError
from nnmat.fem_plugin.forms.energy import EnergyOptions, Vector, frame, strain_energy
from nnmat.materials.files import MaterialLike


class StressOptions(EnergyOptions, total=False):
    """The keywords of `stress`."""

    circumferential: Required[Vector]
    axial: Required[Vector]
    mean_stress: Expr | float
    material_axes: bool


def stress(
    material: MaterialLike,
    F: Expr,
    measure: Literal["cauchy", "first_piola", "second_piola"],
    *,
    circumferential: Vector,
    axial: Vector,
    mean_stress: Expr | float = 0.0,
    material_axes: bool = False,
    **options: Unpack[EnergyOptions],
) -> Expr:
    """A stress in kPa, of the shape of F, from the options of `strain_energy`.

    `mean_stress` is the p of a term p (J - 1) of your own. With `material_axes`, the components are those along the
    three axes; for the Cauchy stress, and the rows of the first Piola-Kirchhoff one, as F has turned them.
    """
    C, J = ufl.variable(F.T * F), 1.0 if options.get("plane") == "stress" else ufl.det(F)
    S = 2 * ufl.diff(strain_energy(material, C=C, circumferential=circumferential, axial=axial, **options), C)
    S += mean_stress * J * ufl.inv(C)
    if material_axes:
        if options.get("plane"):
            raise InputError("material_axes needs F of shape (3, 3)")
        before = frame(circumferential, axial)
        S, F = before.T * S * before, frame(F * before[:, 0], F * before[:, 1]).T * F * before
    return {"cauchy": F * S * F.T / J, "first_piola": F * S, "second_piola": S}[measure]


def cell_means(**fields: Expr) -> list[fem.Function]:
    """Each expression's mean in every cell, as a function of that name, ready for `VTXWriter`."""
    functions = []
    for name, field in fields.items():
        domain = ufl.domain.extract_unique_domain(field)
        space = fem.functionspace(Mesh(domain.ufl_cargo(), domain), ("DG", 0, field.ufl_shape))
        test, function = ufl.TestFunction(space), fem.Function(space, name=name)
        ones = ufl.as_tensor(np.ones(field.ufl_shape).tolist()) if field.ufl_shape else 1.0
        sums, volumes = (
            fem.assemble_vector(fem.form(ufl.inner(f, test) * ufl.dx(degree=3))).array for f in (field, ones)
        )
        function.x.array[:] = sums / np.where(volumes > 0, volumes, 1)
        function.x.scatter_forward()
        functions.append(function)
    return functions
