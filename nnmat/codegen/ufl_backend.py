"""The operations and the invariants in UFL. An exported module carries this file's text, so it imports nothing else."""

from types import SimpleNamespace
from typing import Any

import ufl

exp, log, cos, sin = ufl.exp, ufl.ln, ufl.cos, ufl.sin


def select(test: Any, a: Any, b: Any) -> Any:
    """b where test < 0, and a elsewhere, so that a fibre with no direction spoils the energy, and is not just slack."""
    return ufl.conditional(ufl.lt(test, 0), b, a)


def in_space(vector: Any) -> Any:
    """A UFL vector of three components, from two or three."""
    return vector if getattr(vector, "ufl_shape", None) == (3,) else ufl.as_vector([*vector, 0][:3])


def orthonormal(circumferential: Any, axial: Any) -> tuple[Any, Any]:
    """Unit axes at right angles, from UFL vectors or from numbers."""
    c, z = map(in_space, (circumferential, axial))
    c = c / ufl.sqrt(ufl.dot(c, c))
    z = z - ufl.dot(z, c) * c
    return c, z / ufl.sqrt(ufl.dot(z, z))


def invariants(C: Any, J: Any, circumferential: Any, axial: Any) -> SimpleNamespace:
    """Those of J^(-2/3) C, in the wall's axes."""
    c, z = orthonormal(circumferential, axial)
    scale = J ** (-2 / 3)
    return SimpleNamespace(
        I1=scale * ufl.tr(C),
        I2=scale**2 * (ufl.tr(C) ** 2 - ufl.inner(C, C)) / 2,
        cc=scale * ufl.dot(c, C * c),
        zz=scale * ufl.dot(z, C * z),
        cz=scale * ufl.dot(c, C * z),
        cr=scale * ufl.dot(c, C * ufl.cross(c, z)),
        zr=scale * ufl.dot(z, C * ufl.cross(c, z)),
    )
