"""A material as a UFL strain energy, for the user's own dolfinx program."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import ufl
from dolfinx import fem

from nnmat.errors import InputError
from nnmat.io.materials import MaterialLike, load_material
from nnmat.laws.ops import Ops

UFL = Ops(ufl.exp, ufl.ln, ufl.cos, ufl.sin, lambda test, a, b: ufl.conditional(ufl.ge(test, 0), a, b))


def strain_energy(
    material: MaterialLike,
    F: Any = None,
    *,
    circumferential: Any,
    axial: Any,
    C: Any = None,
    bulk_modulus: Any = None,
    weights: Any = None,
) -> Any:
    """The isochoric strain energy in kPa, for a UFL deformation gradient F (3, 3), or else for C = F^T F.

    The axes are UFL vectors or three numbers, in the reference configuration; they are made orthonormal.
    Add your own pressure term, or give `bulk_modulus` K in kPa to add K / 2 (J - 1)^2. The weights enter
    as a constant, so another subject needs no new compilation. To change them in place or in space, pass
    as `weights` a `fem.Constant` or `fem.Function` with the shape of `material.weights`.
    """
    material = load_material(material)
    if (F is None) == (C is None) or (C if F is None else F).ufl_shape != (3, 3):
        raise InputError("give either F or C, of shape (3, 3); embed a plane problem in 3D")
    C, J = (C, ufl.sqrt(ufl.det(C))) if F is None else (F.T * F, ufl.det(F))
    if weights is None:
        weights = fem.Constant(ufl.domain.extract_unique_domain(C), np.array(material.weights, order="C"))
    elif weights.ufl_shape != material.weights.shape:
        raise InputError(f"weights has shape {weights.ufl_shape}; this material needs {material.weights.shape}")
    c, z = (v if hasattr(v, "ufl_shape") else ufl.as_vector(list(v)) for v in (circumferential, axial))
    c = c / ufl.sqrt(ufl.dot(c, c))
    z = z - ufl.dot(z, c) * c
    z = z / ufl.sqrt(ufl.dot(z, z))
    parts = {"I1": ufl.tr(C), "cc": ufl.dot(c, C * c), "zz": ufl.dot(z, C * z), "cz": ufl.dot(c, C * z)}
    energy = material.law.energy(
        UFL, SimpleNamespace(**{k: J ** (-2 / 3) * v for k, v in parts.items()}), weights, len(material.weights)
    )
    return energy if bulk_modulus is None else energy + bulk_modulus / 2 * (J - 1) ** 2
