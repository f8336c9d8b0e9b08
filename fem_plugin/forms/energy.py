"""A material as a UFL strain energy, for the user's own dolfinx program."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Literal, TypedDict

import numpy as np
import ufl
from dolfinx import fem
from ufl.core.expr import Expr

from nnmat.codegen import ufl_backend
from nnmat.errors import InputError
from nnmat.laws.law import LAWS, Law
from nnmat.laws.ops import Ops, Value
from nnmat.laws.terms import SparseLaw
from nnmat.materials.files import MaterialLike, load_material
from nnmat.materials.formula import formula_of, law_of
from nnmat.materials.material import Material

UFL = Ops(ufl_backend.exp, ufl_backend.log, ufl_backend.cos, ufl_backend.sin, ufl_backend.select)
PARALLEL = 1e-12  # the squared sine between two axes, below which rounding would choose the plane of the fibres

type Vector = Expr | Sequence[float]


class EnergyOptions(TypedDict, total=False):
    """The further keywords of `nnmat.strain_energy`."""

    bulk_modulus: Expr | float | None
    weights: Expr | None
    parameters: Mapping[str, Expr | float] | None
    plane: Literal["strain", "stress"] | None


def law_in_ufl(law: Law) -> Law:
    """A law of the user's own goes by its formula, in which a real power is safe at zero."""
    shipped = isinstance(law, SparseLaw) or law is LAWS.get(law.name)
    return law if shipped else law_of(law.name, formula_of(law), law.columns)


def weights_of(
    material: Material, domain: ufl.Mesh, weights: Expr | None, parameters: Mapping[str, Value] | None
) -> Value:
    """The weights (units, columns) as UFL scalars."""
    if parameters and weights is not None:
        raise InputError("give either weights or parameters: the one follows from the other")
    if parameters:
        return material.weights_in(UFL, parameters)
    if weights is None or isinstance(weights, np.ndarray):
        weights = fem.Constant(domain, np.array(material.weights if weights is None else weights, float, order="C"))
    if weights.ufl_shape != material.weights.shape:
        raise InputError(f"weights has shape {weights.ufl_shape}; this material needs {material.weights.shape}")
    return weights


def check_axes(circumferential: Vector, axial: Vector, domain: ufl.Mesh) -> None:
    """Refuse axes that span no plane, at the centre of any cell. All ranks must call it."""
    if not all(len(axis) in (2, 3) for axis in (circumferential, axial)):
        raise InputError("each axis needs three components, or two in a plane problem")
    c, z = map(ufl_backend.in_space, (circumferential, axial))
    sound = sum((c[i] * z[j] - c[j] * z[i]) ** 2 for i, j in combinations(range(3), 2)) - PARALLEL * sum(
        c[i] ** 2 * z[j] ** 2 for i, j in np.ndindex(3, 3)
    )
    if not ufl.domain.extract_domains(sound := ufl.as_ufl(sound)):
        bad = not float(sound) > 0
    else:
        faults = ufl.conditional(ufl.gt(sound, 0), 0.0, 1.0) * ufl.dx(domain, degree=1)
        bad = (mesh := domain.ufl_cargo()) is not None and mesh.comm.allreduce(
            fem.assemble_scalar(fem.form(faults))
        ) > 0
    if bad:
        raise InputError(
            "the circumferential and axial vectors are zero or parallel in some cells, where the fibres would have "
            "no direction; give both a value everywhere before you build the form"
        )


def isochoric(material: Material, C: Expr, J: Expr, axes: Sequence[Vector], weights: Value) -> Expr:
    """The energy of inputs that need no check."""
    return law_in_ufl(material.law).energy(UFL, ufl_backend.invariants(C, J, *axes), weights, len(material.weights))


def _embedded(C: Expr, plane: str | None) -> Expr:
    """Plane stress is that of an incompressible sheet."""
    if (C.ufl_shape, plane) not in (((3, 3), None), ((2, 2), "strain"), ((2, 2), "stress")):
        raise InputError('give F or C of shape (3, 3), or of shape (2, 2) with plane="strain" or plane="stress"')
    across = 1 / ufl.det(C) if plane == "stress" else 1
    return ufl.as_matrix([[C[0, 0], C[0, 1], 0], [C[1, 0], C[1, 1], 0], [0, 0, across]]) if plane else C


def strain_energy(
    material: MaterialLike,
    F: Expr | None = None,
    *,
    circumferential: Vector,
    axial: Vector,
    C: Expr | None = None,
    bulk_modulus: Expr | float | None = None,
    weights: Expr | None = None,
    parameters: Mapping[str, Expr | float] | None = None,
    plane: Literal["strain", "stress"] | None = None,
) -> Expr:
    """The isochoric strain energy in kPa, for a UFL deformation gradient F (3, 3), or else for C = F^T F.

    The axes are UFL vectors or three numbers, in the reference configuration; they are made orthonormal.
    Add your own pressure term, or give `bulk_modulus` K in kPa to add K / 2 (J - 1)^2. The weights enter
    as a constant, so another subject needs no new compilation. To change them in place or in space, pass
    as `weights` a `fem.Constant` or `fem.Function` with the shape of `material.weights`. To differentiate
    the energy by subject parameters, such as m1, m2 and angle, pass those as UFL scalars in `parameters`.
    With `plane`, F or C is (2, 2). In plane stress the sheet is incompressible, and needs no pressure term.
    Call it on every rank.
    """
    material, given = load_material(material), C if F is None else F
    if given is None or (F is not None and C is not None) or len(given.ufl_shape) != 2:
        raise InputError("give either F or C, as a UFL matrix")
    # UFL differentiates by all nine components of a variable C, as if they were free.
    C, domain = _embedded(ufl.sym(given) if F is None else F.T * F, plane), ufl.domain.extract_unique_domain(given)
    J = 1.0 if plane == "stress" else ufl.sqrt(ufl.det(C)) if F is None else ufl.det(F)
    if set(material.law.invariants) - {"I1", "I2"}:
        check_axes(circumferential, axial, domain)
    energy = isochoric(material, C, J, (circumferential, axial), weights_of(material, domain, weights, parameters))
    return energy if bulk_modulus is None else energy + bulk_modulus / 2 * (J - 1) ** 2


def frame(circumferential: Vector, axial: Vector) -> Expr:
    """The matrix whose columns are the three material axes."""
    c, z = ufl_backend.orthonormal(circumferential, axial)
    return ufl.as_tensor([c, z, ufl.cross(c, z)]).T
