"""The measures that compare across laws: stiffness, anisotropy and stored energy at a stated load, and the knee."""

from dataclasses import dataclass

import numpy as np

from nnmat.errors import InputError
from nnmat.laws.law import Law
from nnmat.materials.material import Material
from nnmat.mechanics.sheet import Sheet, stiffness, stretched, stretches_at
from nnmat.mechanics.tube import Tube
from nnmat.units import MMHG

MEASURES = {
    "stiffness_circumferential_kPa": "Circumferential stiffness (kPa)",
    "stiffness_axial_kPa": "Axial stiffness (kPa)",
    "anisotropy": "Anisotropy",
    "stored_energy_kPa": "Stored energy (kPa)",
    "onset_stretch_circumferential": "Circumferential onset stretch",
    "onset_stretch_axial": "Axial onset stretch",
    "stretch_circumferential": "Circumferential stretch",
    "stretch_axial": "Axial stretch",
}
TOE = np.array([0.01, 0.02])  # shares of the stated stress, between which a curve's first slope is taken
STIFFENING = 1.2  # times its first slope: a curve that ends no steeper than this has no knee to place
NUDGE = 1e-3  # of a standard deviation, for the measures' slopes


@dataclass(frozen=True)
class StatedLoad:
    """Equal Cauchy stress in both directions or, with a tube, a pressure. Both are in kPa."""

    value: float
    tube: Tube | None = None

    def __str__(self) -> str:
        if not self.tube:
            return f"an equibiaxial Cauchy stress of {self.value:.4g} kPa"
        radius, thickness, prestretch = self.tube
        return (
            f"{self.value / MMHG:.4g} mmHg, at mid-wall of a tube {2 * radius:.4g} mm wide inside and {thickness:.4g} "
            f"mm thick when unloaded, held at an axial stretch of {prestretch:g}"
        )

    def stretches(self, law: Law, weights: np.ndarray) -> np.ndarray:
        """The two stretches under it."""
        if self.tube:
            around = self.tube.inflated(law, weights, np.array([self.value])).circumferential_stretch[0]
            return np.array([around, self.tube.prestretch])
        return stretches_at(law, weights, np.full((1, 2), self.value))[0]


def _values(law: Law, weights: np.ndarray, load: StatedLoad) -> np.ndarray:
    reached = load.stretches(law, weights)[None]
    if np.isnan(reached).any():
        return np.full(len(MEASURES), np.nan)
    stress, slope = stiffness(law, weights, reached)
    moduli = np.diag(slope[0])
    # The knee is where the first and the last tangent of the equibiaxial curve meet.
    levels = stress[0, 0] * np.array([*TOE, 0.99, 1.0])
    a, b, c, d = stretches_at(law, weights, np.repeat(levels[:, None], 2, axis=1))
    first, last = (levels[1] - levels[0]) / (b - a), (levels[3] - levels[2]) / (d - c)
    knee = (levels[3] - levels[0] + first * a - last * d) / (first - last)
    onset = np.where((first > 0) & (last > STIFFENING * first), knee, np.nan)
    return np.array(
        [*moduli, moduli[0] / moduli[1], *Sheet(stretched(reached)).energy(law, weights), *onset, *reached[0]]
    )


def measures(material: Material, load: StatedLoad) -> dict[str, float]:
    """Each of `MEASURES` and, with "_sd" after its name, its standard deviation. NaN where a measure does not exist."""
    law, raw = material.law, material.law.to_raw(material.weights)
    if not load.value > 0:
        raise InputError("the stated stress or pressure must be positive")
    with np.errstate(all="ignore"):
        values, errors = _values(law, material.weights, load), np.full(len(MEASURES), np.nan)
        if material.uncertainty:
            nudged = (law.from_raw(raw + NUDGE * shift.reshape(raw.shape)) for shift in material.uncertainty.spread.T)
            errors = np.linalg.norm([_values(law, weights, load) - values for weights in nudged], axis=0) / NUDGE
    return {
        name + suffix: float(x) for name, *pair in zip(MEASURES, values, errors) for suffix, x in zip(("", "_sd"), pair)
    }
