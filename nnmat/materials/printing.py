"""What a network has found, as a formula for a paper."""

import numpy as np

from nnmat.laws.law import NNMAT, Law
from nnmat.laws.terms import SparseLaw

_DIRECTIONS = (
    "C[a] is the squared stretch along a, and K[a] the squared stretch of the area across it. <x> is max(x, 0), "
    "and +- sums two directions."
)


def formula_text(law: Law, weights: np.ndarray) -> str:
    """Lines of plain text, in kPa. None for a law whose form is fixed."""
    if isinstance(law, SparseLaw):
        parts = [f"{weight:.4g} {law.text(name)}" for name, weight in zip(law.columns, weights[0])]
        legend = [_DIRECTIONS] if any("[" in part for part in parts) else []
    elif law is NNMAT:
        parts = [f"{weights[:, 0].sum():.4g} (I1 - 3)"]
        parts += [
            f"G(k1 {k1:.4g}, k2 {sharpness**2:.4g}, kappa {dispersion / 3:.3f}, +-{angle:z.1f} deg, onset {onset:.3g})"
            for _, k1, sharpness, onset, dispersion, angle in weights
        ]
        legend = ["G is GOH's pair of fibres up to a fibre strain of about the onset, and grows as a quartic past it."]
    else:
        return ""
    return "\n".join(["W / kPa = " + "\n        + ".join(parts), *legend])
