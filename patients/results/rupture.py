"""The wall's strength: an abdominal aneurysm's by Vande Geest and others 2006, and the Tsai-Hill criterion."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

NORMAL_DIAMETER = 22.0  # mm, of an infrarenal aorta, where the patient's own is not known
# kPa. Under thick thrombus in a wide sac the regression falls below zero. This floor is our own choice.
FLOOR = 300.0
STRENGTH_SPREAD = 0.25  # of the logarithm of the true strength about the regression's; also our own choice
THICKEST, WIDEST = 36.0, 3.9  # mm of thrombus, and normal diameters: beyond them the regression has no data
CAUTION = (
    "The rupture index is wall stress over an estimate of strength from a regression. In retrospective studies it was "
    "higher in ruptured than in intact aneurysms, but one study of 220 patients found no significant difference at "
    "equal diameter. nnmat's index has not been validated on patients, and it is no basis for a clinical decision."
)


@dataclass(frozen=True)
class Patient:
    """What the regression needs to know. What is None counts as halfway between its two values."""

    male: bool | None = None
    family_history: bool | None = None
    normal_diameter: float = NORMAL_DIAMETER

    def strength(self, thrombus: np.ndarray, dilation: np.ndarray) -> np.ndarray:
        """In kPa, under thrombus of some thickness in mm, where the sac is so many normal diameters wide."""
        male, history = (0.0 if fact is None else fact - 0.5 for fact in (self.male, self.family_history))
        under = 379 * (np.sqrt(np.minimum(thrombus, THICKEST) / 10) - 0.81)
        wide = 156 * (np.clip(dilation, 1, WIDEST) - 2.46)
        return np.maximum(719 - under - wide - 213 * history + 193 * male, FLOOR)


def over_strength(stress: dict[str, np.ndarray], strength: Sequence[float]) -> np.ndarray | None:
    """Stress over a stated strength; with two strengths, the larger of the two ratios."""
    names = ["principal"] if len(strength) == 1 else ["circumferential", "axial"]
    return np.max([stress[name] / one for name, one in zip(names, strength)], axis=0) if strength else None


def tsai_hill(stress: dict[str, np.ndarray], strength: Sequence[float]) -> np.ndarray | None:
    """The root of Tsai and Hill's sum, which rises in proportion to the stress and is 1 at failure.

    `strength` is circumferential, axial and, if known, in shear. The default for that is our own choice: it gives von
    Mises's criterion where the other two are equal.
    """
    if len(strength) < 2:
        return None
    around, along, shear = (*strength, np.sqrt(strength[0] * strength[1] / 3))[:3]
    c, a = stress["circumferential"], stress["axial"]
    return np.sqrt(
        (c / around) ** 2 - c * a / max(around, along) ** 2 + (a / along) ** 2 + (stress["shear"] / shear) ** 2
    )
