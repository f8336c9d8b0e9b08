"""A material as a UFL strain energy, for the user's own dolfinx program."""

from typing import Any

import numpy as np
import ufl
from dolfinx import fem

from nnmat.errors import InputError
from nnmat.files import MaterialLike, load_material
from nnmat.ops import Ops

UFL = Ops(ufl.exp, ufl.ln, ufl.cos, ufl.sin, lambda test, a, b: ufl.conditional(ufl.ge(test, 0), a, b))


def strain_energy(
    material: MaterialLike, F: Any, *, circumferential: Any, axial: Any, bulk_modulus: Any = None, weights: Any = None
) -> Any:
    """The isochoric strain energy in kPa, for a UFL deformation gradient F (3, 3).

    The axes are UFL vectors or three numbers, in the reference configuration; they are made orthonormal.
    Add your own pressure term, or give `bulk_modulus` K in kPa to add K / 2 (J - 1)^2. The weights enter
    as a constant, so another subject needs no new compilation. To change them in place or in space, pass
    as `weights` a `fem.Constant` or `fem.Function` with the shape of `material.weights`.
    """
    material = load_material(material)
    if F.ufl_shape != (3, 3):
        raise InputError(f"F has shape {F.ufl_shape}; it must be (3, 3), so embed a plane problem in 3D")
    if weights is None:
        weights = fem.Constant(ufl.domain.extract_unique_domain(F), np.array(material.weights))
    elif weights.ufl_shape != material.weights.shape:
        raise InputError(f"weights has shape {weights.ufl_shape}; this material needs {material.weights.shape}")
    first, second = (v if hasattr(v, "ufl_shape") else ufl.as_vector(list(v)) for v in (circumferential, axial))
    first = first / ufl.sqrt(ufl.dot(first, first))
    second = second - ufl.dot(second, first) * first
    second = second / ufl.sqrt(ufl.dot(second, second))
    columns = [F * axis for axis in (first, second, ufl.cross(first, second))]
    energy = material.energy(UFL, [[column[i] for column in columns] for i in range(3)], weights)
    return energy if bulk_modulus is None else energy + bulk_modulus / 2 * (ufl.det(F) - 1) ** 2
