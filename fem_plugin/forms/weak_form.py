"""The wall's equilibrium in UFL. This is the definition of the problem; the compiled kernels are its fast twin.

Find the displacement u from the imaged shape, and a mean stress p in each cell, such that for all v and q

    d/du [ W(F Fp) + p (J - 1) ] . v dx  +  P J F^-T N . v ds(lumen)  +  k u . v ds(outer)  =  0
    ( J - 1 - (p - p0) / K ) q dx  =  0

with F = I + grad u and J = det F. W is the isochoric energy, Fp the prestrain and p0 the mean stress in the image,
P the blood's pressure, k the stiffness of the tissue around, and K the bulk modulus. u is trilinear on hexahedra
and quadratic on tetrahedra, and p is constant in each cell, so neither locks.
"""

from collections.abc import Callable

import ufl
from ufl.core.expr import Expr

Energy = Callable[[Expr], Expr]
"""The isochoric strain energy, in kPa, of a deformation gradient from the stress-free state."""


def deformation_gradient(u: Expr) -> Expr:
    """F."""
    return ufl.Identity(3) + ufl.grad(u)


def wall_forces(energy: Energy, u: Expr, p: Expr, prestrain: Expr, v: Expr, dx: ufl.Measure) -> ufl.Form:
    """The virtual work of the wall's stress."""
    F = deformation_gradient(u)
    return ufl.derivative((energy(F * prestrain) + p * (ufl.det(F) - 1)) * dx, u, v)


def follower_pressure(pressure: Expr | float, u: Expr, v: Expr, ds: ufl.Measure) -> ufl.Form:
    """The term that a pressure, in kPa, on the displaced surface `ds` adds to the residual."""
    normal = ufl.FacetNormal(ufl.domain.extract_unique_domain(u))
    return pressure * ufl.dot(ufl.cofac(deformation_gradient(u)) * normal, v) * ds


def kirchhoff_stress(energy: Energy, u: Expr, prestrain: Expr) -> Expr:
    """J times the deviator of the Cauchy stress."""
    F = ufl.variable(deformation_gradient(u) * prestrain)
    return ufl.diff(energy(F), F) * F.T
