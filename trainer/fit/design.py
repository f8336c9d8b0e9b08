"""Which test to do next: the protocol that would narrow a subject's posterior most."""

from typing import NamedTuple

import numpy as np

from nnmat.errors import InputError
from nnmat.materials.files import MaterialLike, load_material
from nnmat.mechanics.sheet import Sheet, stretched, stretches_at
from nnmat.trainer.data.tests import Tests
from nnmat.trainer.fit.misfit import scored_stresses
from nnmat.trainer.fit.posterior import POINTS_PER_PROTOCOL

# Circumferential and axial Cauchy stress, as shares of the peak. None holds that direction at its unloaded length.
PROTOCOLS = {
    "equibiaxial": (1, 1),
    **{f"stress ratio {a}:{b}": (a, b) for a, b in ((1, 0.75), (1, 0.5), (1, 0.3), (0.75, 1), (0.5, 1), (0.3, 1))},
    "circumferential pull, axial length held": (1, None),
    "axial pull, circumference held": (None, 1),
    "circumferential strip": (1, 0),
    "axial strip": (0, 1),
}
LEVELS = np.linspace(0.1, 1, 12)[:, None] ** 2


class Advice(NamedTuple):
    """A protocol, the information that it would add in bits, and the share of each parameter's error that stays."""

    protocol: str
    bits: float
    remaining: dict[str, float]

    def __str__(self) -> str:
        shares = ", ".join(f"{name} to {share:.0%}" for name, share in self.remaining.items())
        return f"{self.protocol}, which would bring the errors of {shares} of today's"


def next_protocol(material: MaterialLike, tests: Tests, *, subject: str | None = None) -> list[Advice]:
    """Planar protocols up to the peak stress of the subject's `tests` so far, the most informative first.

    `material` is the fit to those tests. The figures are those of its linearised posterior. Ratios are of the
    circumferential to the axial stress.
    """
    material = load_material(material)
    if not ((known := material.uncertainty) and known.scatter_kPa):
        raise InputError("this material was not fitted to tests, so it has no posterior to narrow")
    law, peak, advice = material.law, abs(scored_stresses(tests.one(subject))).max(), []
    raw = law.to_raw(material.weights)
    parameters = known.spread
    if material.model:
        by_parameter = material.model.network.linearise(np.array(list(material.parameters.values())))[1]
        parameters = np.linalg.lstsq(by_parameter, known.spread)[0]
    for name, shares in PROTOCOLS.items():
        target = peak * LEVELS * np.array(shares, dtype=float)
        stretches = stretches_at(law, material.weights, np.nan_to_num(target), np.where(np.isnan(target), 1.0, np.nan))
        if np.isnan(stretches).any():
            continue
        stress, slope = Sheet(stretched(stretches)).linearise(law, raw)
        scaled = slope @ known.spread / (known.scatter_kPa * np.sqrt(2))  # the fit weighs all points alike
        rows = scaled.reshape(-1, scaled.shape[-1]) * np.sqrt(POINTS_PER_PROTOCOL / stress.size)
        precision = np.eye(rows.shape[1]) + rows.T @ rows
        after = np.sqrt(np.einsum("ik,ki->i", parameters, np.linalg.solve(precision, parameters.T)))
        remaining = dict(zip(material.parameters, (after / np.linalg.norm(parameters, axis=1)).tolist()))
        advice.append(Advice(name, float(np.linalg.slogdet(precision)[1] / np.log(4)), remaining))
    return sorted(advice, key=lambda one: -one.bits)
