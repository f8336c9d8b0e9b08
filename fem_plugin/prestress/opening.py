"""Residual stress: the prestrain of a tube that would spring open if it were cut lengthwise."""

from typing import Any

import numpy as np
import ufl
from ufl.core.expr import Expr

from nnmat.errors import InputError
from nnmat.fem_plugin.forms.elements import CELLS
from nnmat.fem_plugin.forms.energy import Vector, frame
from nnmat.fem_plugin.model.case import Case
from nnmat.mechanics.sheet import Sheet, stretched
from nnmat.meshes import cells as topology

SAMPLED = 2000  # cells of each material, which place the depth that is free of stress


def _hoop(radius: Any, closed: Any, opened: Any, angle: Any, prestretch: Any) -> Any:
    """The hoop stretch at a radius of an incompressible tube, in which the radius `opened` became `closed`."""
    closing = 360 / (360 - angle)
    return closing * radius / (opened**2 + closing * prestretch * (radius**2 - closed**2)) ** 0.5


def opening_prestrain(
    radius: Expr,
    *,
    inner_radius: Expr | float,
    opened_radius: Expr | float,
    opening_angle: Expr | float,
    circumferential: Vector,
    axial: Vector,
    prestretch: Expr | float = 1.0,
) -> Expr:
    """The deformation gradient from a stress-free, opened sector to a closed tube, as a `prestrain`.

    `radius` is each point's distance from the tube's axis, and `inner_radius` the lumen's in the mesh. The sector has
    the inner `opened_radius`, lacks `opening_angle` degrees of a full circle, and is shorter by `prestretch`.
    """
    hoop, axes = _hoop(radius, inner_radius, opened_radius, opening_angle, prestretch), frame(circumferential, axial)
    return axes * ufl.diag(ufl.as_vector([hoop, prestretch, 1 / (hoop * prestretch)])) * axes.T


def residual_stretches(case: Case) -> np.ndarray:
    """The three stretches (cells, points, 3) of an unloaded wall, whose rings then carry no net force."""
    from scipy.optimize import brentq  # slow to load

    wall, angle, lumen = case.wall, case.loading.opening_angle, case.wall.lumen_surface()
    if wall.thrombus or case.is_prestressed or case.loading.unloaded:
        raise InputError(
            "--opening-angle is for an unloaded wall with no thrombus, prestretch or --unloaded; pass --imaged-at 0"
        )
    across = lumen.cast(lumen.points - 1e-3 * lumen.radius * lumen.normals, -lumen.normals)[1] / 2
    radii = lumen.averaged(np.where(across < 3 * lumen.radius, across, lumen.radius), 6)
    inner, thickness = radii[lumen.triangles[wall.foot]].mean(1, keepdims=True), wall.thickness[wall.foot, None]
    depths = topology.length(wall.points - wall.roots)[wall.cells]
    shape = CELLS[8 if wall.cells.shape[1] == 8 else 10]
    points = shape.quadrature[0]
    radius = (
        inner
        + depths @ (shape.tabulate()[1] if depths.shape[1] == 8 else np.column_stack([1 - points.sum(1), points])).T
    )

    def hoop(neutral: float) -> np.ndarray:
        middle = inner + neutral * thickness
        return _hoop(radius, middle, middle * 360 / (360 - angle), angle, 1.0)

    def force(neutral: float) -> float:
        total, stretches, volumes = 0.0, hoop(neutral), topology.volumes(wall.points, wall.cells)[:, None] / radius
        for part in case.parts:
            cells = np.random.default_rng(0).permutation(part.cells)[:SAMPLED]
            F = stretched(np.column_stack([stretches[cells].ravel(), np.ones(stretches[cells].size)]))
            stress = Sheet(F).stress(part.known.law, part.weights.mean(0))[:, 0]
            total += stress @ volumes[cells].ravel() * len(part.cells) / len(cells)
        return total

    stretches = hoop(brentq(force, -0.1, 1.1, xtol=1e-4))
    return np.stack([stretches, np.ones_like(stretches), 1 / stretches], axis=-1)
