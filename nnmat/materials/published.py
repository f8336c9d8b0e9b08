"""Materials from the literature, by name. Each value was read in a program that cites its paper, not in the paper."""

from dataclasses import replace

import numpy as np

from nnmat.laws.law import NEO_HOOKE, QUARTIC, YEOH
from nnmat.materials.material import Material, Provenance, Uncertainty

# Of the logarithm of a thrombus's stiffness. It is our own choice: 90% then lie between half and twice the median.
THROMBUS_SPREAD = 0.42
_LAYERS = {"luminal": 2.62, "medial": 1.98, "abluminal": 1.73}


def _thrombus(c: float, which: str) -> Material:
    material = Material.stated(QUARTIC, {"c": c}, Provenance(f"{which} thrombus of Gasser and others 2008"))
    return replace(
        material, uncertainty=Uncertainty(np.array([[(THROMBUS_SPREAD * c) ** 2]]), np.array([[THROMBUS_SPREAD]]))
    )


PUBLISHED = {
    "thrombus": _thrombus(sum(_LAYERS.values()) / 3, "the mean of the three layers of"),
    **{f"thrombus-{layer}": _thrombus(c, layer) for layer, c in _LAYERS.items()},
    "calcification": Material.stated(
        NEO_HOOKE, {"c10": 8929}, Provenance("calcification, at its stiffest in the program 4C")
    ),
    "raghavan-vorp": Material.stated(
        YEOH, {"c10": 174, "c20": 1881, "c30": 0}, Provenance("the abdominal aneurysm wall of Raghavan and Vorp 2000")
    ),
}
