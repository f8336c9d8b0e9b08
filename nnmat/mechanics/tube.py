"""A law in a long, thick, incompressible tube that is free of stress when unloaded."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nnmat import units
from nnmat.errors import InputError
from nnmat.laws.law import Law
from nnmat.mechanics.sheet import Sheet, stretched
from nnmat.units import Quantity

DEPTHS, WEIGHTS = np.polynomial.legendre.leggauss(12)
STRAINS = np.linspace(-0.7, 1.6, 461)  # logarithmic, of the lumen: from half its width to five times


def laplace(law: Law, weights: np.ndarray, around: np.ndarray, along: float, share: ArrayLike) -> np.ndarray:
    """Laplace's law for thin shells at these stretches, whose sections are a `share` of the area inside them.

    Gives the pressure that each carries, and its pull beyond that pressure's own, over the area inside (2, ...).
    """
    F = stretched(np.stack(np.broadcast_arrays(around, along), axis=-1))
    hoop, axial = Sheet(F).stress(law, weights).T.reshape(2, *around.shape)
    return np.array([hoop / 2, axial - hoop / 2]) * share


class TubeCurve(NamedTuple):
    """At each pressure in kPa: diameters in mm, the wall-mean stresses in kPa, and the stretch at mid-wall.

    `force` is what the grips add to the pressure's own pull, in mN. All are NaN past the pressure that balloons it.
    """

    pressure: np.ndarray
    inner_diameter: np.ndarray
    outer_diameter: np.ndarray
    circumferential_stress: np.ndarray
    axial_stress: np.ndarray
    circumferential_stretch: np.ndarray
    force: np.ndarray


class Tube(NamedTuple):
    """The unloaded inner radius and thickness in mm, and the axial stretch at which the tube is held.

    For several tubes at once, the first two are arrays (n, 1).
    """

    radius: Any
    thickness: Any
    prestretch: float = 1.0

    @staticmethod
    def parse(diameter: Quantity, thickness: Quantity, prestretch: float) -> Tube:
        """From the unloaded inner diameter and thickness."""
        radius = units.parse(diameter, units.LENGTH, "the tube's diameter") / 2
        if not 0.5 <= prestretch <= 4:
            raise InputError(f"--prestretch is {prestretch:g}; it is a ratio of lengths, such as 1.18")
        return Tube(radius, units.parse(thickness, units.LENGTH, "the tube's thickness"), prestretch)

    @staticmethod
    def imaged(inner: np.ndarray, thickness: np.ndarray, strains: np.ndarray) -> Tube:
        """The tubes that have these sizes once their lumens have these logarithmic strains."""
        radius = inner * np.exp(-strains)
        return Tube(radius[:, None], (np.sqrt(radius**2 + thickness * (2 * inner + thickness)) - radius)[:, None])

    def states(self, law: Law, weights: np.ndarray, strains: np.ndarray) -> TubeCurve:
        """At some logarithmic strains of the lumen. The wall is a nest of thin shells."""
        inner = self.radius * np.exp(strains)[:, None]
        R = self.radius + self.thickness * np.append((DEPTHS + 1) / 2, [0.5, 1])
        r = np.sqrt(inner**2 + (R**2 - self.radius**2) / self.prestretch)
        shares = np.append(WEIGHTS, [0, 0]) * self.thickness * R / (r**2 * self.prestretch)
        carried, pulls = laplace(law, weights, r / R, self.prestretch, shares)
        pressure, force, a, b = carried.sum(1), np.pi * (pulls * r**2).sum(1), inner[:, 0], r[:, -1]
        axial = (force + np.pi * a**2 * pressure) / (np.pi * (b**2 - a**2))
        return TubeCurve(pressure, 2 * a, 2 * b, pressure * a / (b - a), axial, (r / R)[:, -2], force)

    def inflated(self, law: Law, weights: np.ndarray, pressures: np.ndarray) -> TubeCurve:
        """The states that a rising pressure leads to."""
        with np.errstate(all="ignore"):
            table = np.nan_to_num(self.states(law, weights, STRAINS).pressure, nan=np.inf)
            start = max(int(np.argmax(table >= 0)) - 1, 0)
            stop = start + 1 + int(np.argmin(np.append(np.diff(table[start:]) > 0, False)))
            above = start + np.searchsorted(table[start:stop], pressures)
            low, high = STRAINS[np.clip(above, start + 1, stop - 1) - np.array([[1], [0]])]
            for _ in range(30):
                below = self.states(law, weights, middle := (low + high) / 2).pressure < pressures
                low, high = np.where(below, middle, low), np.where(below, high, middle)
            return self.states(law, weights, np.where(above < stop, low, np.nan))._replace(pressure=pressures)
