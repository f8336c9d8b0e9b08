"""A first guess of a wall's displacement: one step of Newton's method from the hoop strain of Laplace's law.

At no strain, tissue is many times softer than under load, and has no tension to resist bending. A step from there is
far too long, and its factor is of no use later.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nnmat.fem_plugin.forms.elements import at_points
from nnmat.fem_plugin.model.body import Body, Kinematics
from nnmat.fem_plugin.model.regions import KernelRegion
from nnmat.fem_plugin.model.terms import Load
from nnmat.fem_plugin.solver.linear import LinearSystem
from nnmat.mechanics.tube import laplace

STRAINS = np.geomspace(1e-4, 0.7, 120)  # logarithmic, among which that strain is sought
SLOPE_STEP = 1e-4  # of the strain, for the slope of the forces in it
ACCURACY = 3e-3


class Guess(NamedTuple):
    """The displacement at the local nodes, and the cells' mean stress."""

    u: np.ndarray
    p: np.ndarray


def laplace_strain(body: Body, pressure: float, enclosed: float, *, widens: bool) -> float | None:
    """None where no strain carries the pressure, or nnmat does not know the laws. `enclosed` is the volume inside."""
    regions = [region for region in body.regions if isinstance(region, KernelRegion)]
    if len(regions) < len(body.regions) or not pressure:
        return None
    volumes, carried = body.forces(np.zeros_like(body.partition.points), Load()).cells.volumes[:, 0], 0 * STRAINS
    for region in (region for region in regions if len(region.cells)):
        own = volumes[region.cells]
        typical = np.average(np.broadcast_to(region.weights, (len(own), *region.weights.shape[1:])), 0, own)
        carried += laplace(region.law, typical, np.exp(STRAINS), 1.0, own.sum() / enclosed)[0]
    enough = body.partition.comm.allreduce(carried) > pressure * np.exp(2 * widens * STRAINS)
    return float(STRAINS[enough.argmax()]) if enough.any() else None


def widened(body: Body, strain: float) -> Body:
    """The body with a hoop strain in every cell, at the cost of thickness."""
    prestrain = at_points(body.axes * np.exp([strain, 0, -strain]), body.partition.cells.shape[1])
    return replace(body, kinematics=Kinematics(prestrain))


def step_from(at: Callable[[float], Body], strain: float, system: LinearSystem, pressure: float) -> Guess | None:
    """Solve the problem that is linearised about a strain. `at` gives the body with any such strain."""
    near, far, load = at(strain), at(strain * (1 + SLOPE_STEP)), Load(pressure)
    forces, none = near.forces(rest := np.zeros_like(near.partition.points), load), np.zeros(len(near.axes))
    here, there = near.residual(forces, none), far.residual(far.forces(rest, load), none)
    system.begin(rest)
    near.assemble(system, rest, -near.radial_deviator(forces), load)
    system.finish()
    u = system.solve(here - (there - here) / SLOPE_STEP, ACCURACY, reuse=False)
    return None if u is None else Guess(u, near.volumetric_change(forces, u))
