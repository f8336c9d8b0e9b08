"""A material as a UFL strain energy, for the user's own dolfinx program."""

from collections.abc import Mapping, Sequence

import numpy as np
import ufl
from dolfinx import fem
from ufl.core.expr import Expr

from nnmat.codegen import ufl_backend
from nnmat.errors import InputError
from nnmat.laws.ops import Ops
from nnmat.materials.files import MaterialLike, load_material

UFL = Ops(ufl_backend.exp, ufl_backend.log, ufl_backend.cos, ufl_backend.sin, ufl_backend.select)


def strain_energy(
    material: MaterialLike,
    F: Expr | None = None,
    *,
    circumferential: Expr | Sequence[float],
    axial: Expr | Sequence[float],
    C: Expr | None = None,
    bulk_modulus: Expr | float | None = None,
    weights: Expr | None = None,
    parameters: Mapping[str, Expr | float] | None = None,
) -> Expr:
    """The isochoric strain energy in kPa, for a UFL deformation gradient F (3, 3), or else for C = F^T F.

    The axes are UFL vectors or three numbers, in the reference configuration; they are made orthonormal.
    Add your own pressure term, or give `bulk_modulus` K in kPa to add K / 2 (J - 1)^2. The weights enter
    as a constant, so another subject needs no new compilation. To change them in place or in space, pass
    as `weights` a `fem.Constant` or `fem.Function` with the shape of `material.weights`. To differentiate
    the energy by subject parameters, such as m1, m2 and angle, pass those as UFL scalars in `parameters`.
    """
    material, given = load_material(material), C if F is None else F
    if given is None or (F is not None and C is not None) or given.ufl_shape != (3, 3):
        raise InputError("give either F or C, of shape (3, 3); embed a plane problem in 3D")
    C, J = (given, ufl.sqrt(ufl.det(given))) if F is None else (F.T * F, ufl.det(F))
    if parameters and weights is not None:
        raise InputError("give either weights or parameters: the one follows from the other")
    if parameters:
        weights = material.weights_in(UFL, parameters)
    elif weights is None:
        weights = fem.Constant(ufl.domain.extract_unique_domain(C), np.array(material.weights, order="C"))
    elif weights.ufl_shape != material.weights.shape:
        raise InputError(f"weights has shape {weights.ufl_shape}; this material needs {material.weights.shape}")
    I = ufl_backend.invariants(C, J, circumferential, axial)
    energy = material.law.energy(UFL, I, weights, len(material.weights))
    return energy if bulk_modulus is None else energy + bulk_modulus / 2 * (J - 1) ** 2
