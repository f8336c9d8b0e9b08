"""Cohorts: the public mouse aortas, and generated, synthetic ones."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import ndtri

from nnmat.errors import InputError, reading
from nnmat.laws.law import GOH
from nnmat.materials.material import Material, Provenance
from nnmat.mechanics.sheet import stretched, stretches_at
from nnmat.trainer.data.tests import Tests, joined

MOUSE_URL = (
    "https://raw.githubusercontent.com/zer13/G2Phinet/"
    "829d2c5a9edc103ce1a5749e9374c4db821c28c5/data/data_unstructured.mat"
)
MOUSE_SHA256 = "3d6b540664a5214dd8934e93583a26f9444b25a0e973a9d7e96465f5360c592a"
MOUSE_SOURCE = "33 mouse aortas of Zhang et al. 2022 (doi 10.1371/journal.pcbi.1010660; G2Phinet, MIT licence)"
MOUSE_PROTOCOLS = ["Pd_low", "Pd_mid", "Pd_high", "fl_10mmHg", "fl_60mmHg", "fl_100mmHg", "fl_140mmHg"]
STRESS_RATIOS = [(1, 1), (1, 0.75), (1, 0.5), (1, 0.3), (0.75, 1), (0.5, 1), (0.3, 1)]


def mouse_cohort(path: str | Path | None = None) -> Tests:
    """The measured mouse cohort, from its published MATLAB file. With no path, the file is downloaded once."""
    from scipy.io import loadmat

    if path is None:
        import pooch

        try:
            path = pooch.retrieve(MOUSE_URL, f"sha256:{MOUSE_SHA256}", path=pooch.os_cache("nnmat"))
        except (OSError, ValueError) as error:
            raise InputError(f"cannot download the mouse cohort; fetch {MOUSE_URL} and pass its path") from error
    with reading(Path(path), "the mouse cohort's MATLAB file"):
        content, parts = loadmat(path), []
        for i, counts in enumerate(content["num_points_types"].astype(int)):
            name = f"g{int(content['gtp_all'][i, 0])}_m{i + 1:02d}"
            for protocol, rows in zip(MOUSE_PROTOCOLS, np.split(content["dat_all"][i], np.cumsum(counts))):
                rows = rows[::-1]  # the file runs from high load to low, and puts the axial direction first
                parts.append(_curve(name, protocol, rows[:, [1, 0]], rows[:, [3, 2]] / 1e3, MOUSE_SOURCE, False))
    return joined(parts)


def _curve(name: str, protocol: str, stretches: np.ndarray, cauchy: np.ndarray, source: str, synthetic: bool) -> Tests:
    count = len(cauchy)
    cauchy = np.column_stack([cauchy, np.full(count, np.nan)])
    return Tests(np.full(count, name), np.full(count, protocol), stretched(stretches), cauchy, source, synthetic)


def synthetic_humans(count: int, seed: int) -> list[Material]:
    """GOH materials drawn to have about the stiffness and the distensibility of an aged human aorta."""
    materials = []
    for z in np.random.default_rng(seed).normal(size=(count, 5)):
        values = {
            "c10": 30 * np.exp(0.3 * z[0]),
            "k1": 250 * np.exp(0.5 * z[1]),
            "k2": 12 * np.exp(0.5 * z[2]),
            "angle": 38 + 6 * z[3],
            "kappa": 1 / 3 / (1 + np.exp(-0.3 - 0.5 * z[4])),
        }
        materials.append(Material.stated(GOH, values, Provenance("a synthetic GOH subject", synthetic=True)))
    return materials


def _rescaled(material: Material, extensibility: float) -> Material:
    """A GOH subject that reaches each stress at about this many times the strain."""
    values = material.parameters
    scaled = {
        "c10": values["c10"] / extensibility,
        "k1": values["k1"] / extensibility,
        "k2": values["k2"] / extensibility**2,
    }
    return Material.stated(GOH, values | scaled, material.provenance)


def synthetic_class(kind: str, extensibility: float, spread: float, subjects: int = 63) -> Tests:
    """Tests of human-like subjects whose strains are scaled by a log-normal factor with this median and spread."""
    factors = extensibility * np.exp(spread * ndtri((np.arange(subjects) + 0.5) / subjects))
    tests = biaxial_tests(list(map(_rescaled, synthetic_humans(subjects, 0), factors)), noise=0.02, seed=0)
    return replace(tests, source=f"{tests.source} as distensible as {kind}")


def biaxial_tests(materials: Sequence[Material], *, noise: float, seed: int, peak: float = 400.0) -> Tests:
    """Synthetic tests at seven ratios of Cauchy stress, up to `peak` kPa.

    Each stress gets Gaussian noise of `noise` times hypot(the stress, a tenth of the peak).
    """
    random, parts = np.random.default_rng([seed, 1]), []
    source = f"{len(materials)} synthetic {materials[0].law.name.upper()} subjects"
    target = peak * np.array(STRESS_RATIOS)[:, None] * np.linspace(0.05, 1, 20)[:, None] ** 2
    for i, material in enumerate(materials):
        stretches = stretches_at(material.law, material.weights, target.reshape(-1, 2)).reshape(target.shape)
        cauchy = target + noise * np.hypot(target, peak / 10) * random.normal(size=target.shape)
        for (a, b), curve, stress in zip(STRESS_RATIOS, stretches, cauchy):
            protocol = "equibiaxial" if a == b else f"ratio_{a}_to_{b}"
            parts.append(_curve(f"synthetic_{seed}_{i + 1:02d}", protocol, curve, stress, source, True))
    return joined(parts)


def synthetic_cohort(subjects: int = 63, *, noise: float = 0.02, seed: int = 0) -> Tests:
    """Noisy, synthetic biaxial tests of human-like GOH subjects."""
    return biaxial_tests(synthetic_humans(subjects, seed), noise=noise, seed=seed)
