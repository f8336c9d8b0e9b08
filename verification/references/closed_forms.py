"""Reference solutions. They take a law's name and its weights, and share no code with the solver or the laws."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.integrate import cumulative_simpson, simpson
from scipy.optimize import brentq
from scipy.special import expit

ISOTROPIC = ("neo-hooke", "mooney-rivlin", "yeoh", "quartic", "ogden")


class Tissue(NamedTuple):
    """A law's name, and its weights (units, columns) as a material file lists them."""

    law: str
    weights: np.ndarray


def _families(tissue: Tissue, C: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each fibre family, its structure tensor H and the slope of its energy in x = H : C - 1."""

    def strain(degrees: float, dispersion: float) -> tuple[np.ndarray, np.ndarray]:
        fibre = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), 0])
        H = dispersion / 3 * np.eye(3) + (1 - dispersion) * np.outer(fibre, fibre)
        return H, np.maximum(np.einsum("ij,...ij", H, C) - 1, 0)

    if tissue.law in ISOTROPIC:
        return
    if tissue.law == "nnmat":
        for _, k1, sharpness, onset, dispersion, angle in tissue.weights:
            knee = min((sharpness * onset) ** 2 / 2, 8)
            for H, x in (strain(angle, dispersion), strain(-angle, dispersion)):
                u = (sharpness * x) ** 2 / 2 - knee
                yield H, k1 * x * np.logaddexp(0, u) * expit(u) / (np.logaddexp(0, -knee) * expit(-knee))
        return
    if tissue.law == "nnmat-1":
        for _, stiffness, k, onset, dispersion, angle in tissue.weights:
            for H, x in (strain(angle, dispersion), strain(-angle, dispersion)):
                recruited = np.logaddexp(0, k * (x - onset)) - np.logaddexp(0, -k * onset)
                yield H, stiffness / (2 * k) * recruited * expit(k * (x - onset))
        return
    if tissue.law == "holzapfel-ogden":
        a, b, *others = tissue.weights[0]
        f, _, s = np.eye(3)
        yield np.eye(3), a / 2 * np.expm1(b * (np.einsum("...ii", C) - 3)) - a / 2
        for H, k1, k2 in zip((np.outer(f, f), np.outer(s, s), np.outer(f, s)), others[::2], others[1::2]):
            x = np.maximum(np.einsum("ij,...ij", H, C) - 1, 0) if H.trace() else C[..., 0, 2]
            yield (H + H.T) / 2, k1 * x * np.exp(k2 * x**2)
        return
    _, k1, k2, angle, *more = tissue.weights[0]
    dispersion = 3 * more[0] if tissue.law == "goh" else 0
    families = [(angle, k1, k2), (-angle, k1, k2)] + (
        [(0, *more[:2]), (90, *more[2:])] if tissue.law == "four-fiber" else []
    )
    for degrees, k1, k2 in families:
        H, x = strain(degrees, dispersion)
        yield H, k1 * x * np.exp(k2 * x**2)


def cauchy(tissue: Tissue, F: np.ndarray, bulk: float = 0.0) -> np.ndarray:
    """The closed-form Cauchy stress for F (..., 3, 3), with x circumferential and y axial."""
    J = np.linalg.det(F)[..., None, None]
    distortion = F / np.cbrt(J)
    S = 2 * tissue.weights[:, 0].sum() * np.eye(3)
    I1 = (distortion**2).sum((-2, -1), keepdims=True)
    if tissue.law == "mooney-rivlin":
        S = S + 2 * tissue.weights[0, 1] * (I1 * np.eye(3) - distortion.mT @ distortion)
    if tissue.law == "quartic":
        S = 4 * tissue.weights[0, 0] * distortion.mT @ distortion
    if tissue.law == "ogden":
        (mu, alpha), (squares, axes) = tissue.weights[0], np.linalg.eigh(distortion.mT @ distortion)
        S = 2 * mu / alpha * axes * squares[..., None, :] ** (alpha / 2 - 1) @ axes.mT
    if tissue.law == "yeoh":
        S = S + (4 * tissue.weights[0, 1] * (I1 - 3) + 6 * tissue.weights[0, 2] * (I1 - 3) ** 2) * np.eye(3)
    for H, slope in _families(tissue, distortion.mT @ distortion):
        S = S + 2 * slope[..., None, None] * H
    stress = distortion @ S @ distortion.mT / J
    return stress + (bulk * (J - 1) - np.einsum("...ii", stress)[..., None, None] / 3) * np.eye(3)


class TubeState(NamedTuple):
    """The inner radius, the wall's axial force (mN), and by undeformed radius the radius and the stresses.

    `stress` is (points, 3): circumferential, axial, radial.
    """

    radius: float
    force: float
    undeformed: np.ndarray
    deformed: np.ndarray
    stress: np.ndarray


def tube(
    inner: float, layers: Sequence[tuple[float, Tissue]], pressure: float, axial: float, opening: float = 0.0
) -> TubeState:
    """An incompressible tube of (thickness, tissue) layers, by quadrature of d(sigma_r)/dr = (sigma_t - sigma_r) / r.

    Free of stress it is a sector of inner radius `inner` that lacks `opening` degrees.
    """
    closing = 360 / (360 - opening)
    faces = inner + np.cumsum([0, *(thickness for thickness, _ in layers)])
    R = np.linspace(faces[:-1], faces[1:], 401, axis=1)

    def state(radius: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        r = np.sqrt(radius**2 + (R**2 - inner**2) / (closing * axial))
        hoop = closing * r / R
        F = np.stack([hoop, np.full_like(hoop, axial), 1 / (hoop * axial)], axis=-1)[..., None] * np.eye(3)
        deviator = np.array([np.einsum("nii->ni", cauchy(tissue, part)) for (_, tissue), part in zip(layers, F)])
        difference = deviator - deviator[..., 2:]
        rise = cumulative_simpson(difference[..., 0] / r, x=r, initial=0)
        return r, difference, rise + (np.cumsum(rise[:, -1]) - rise[:, -1])[:, None]

    def excess(radius: float) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            return float(np.nan_to_num(state(radius)[2][-1, -1] - pressure, nan=1e300, posinf=1e300))

    low = high = inner / closing / np.sqrt(axial)
    while excess(low) > 0:
        low /= 1.05
    while excess(high) < 0 and high < 20 * inner:
        high *= 1.05
    radius = brentq(excess, low, high, xtol=1e-13)
    r, difference, rise = state(radius)
    stress = difference + (rise - pressure)[..., None]
    force = simpson(2 * np.pi * r * stress[..., 1], x=r).sum()
    return TubeState(radius, float(force), R.ravel(), r.ravel(), stress.reshape(-1, 3))


def lame(radii: np.ndarray, shear_moduli: np.ndarray, pressure: float, r: np.ndarray) -> np.ndarray:
    """Circumferential and radial stress (n, 2) at radii r of bonded, incompressible cylinders in plane strain."""
    # The displacement is C / r throughout, so the radial stress rises by 2 mu C (1 / a^2 - 1 / b^2) from a to b.
    C = pressure / (2 * shear_moduli @ -np.diff(radii**-2.0))
    radial = 2 * C * (radii[:-1] ** -2.0 - np.clip(r[:, None], radii[:-1], radii[1:]) ** -2.0) @ shear_moduli - pressure
    return np.column_stack([radial + 4 * shear_moduli[np.searchsorted(radii[1:-1], r)] * C / r**2, radial])


def manufactured(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A smooth displacement of the unit cube that keeps every fibre taut (..., 3), and its gradient (..., 3, 3)."""
    mean = np.diag([0.1, 0.08, -0.155])
    waves = np.array([[1.0, 2.0, 1.5], [2.0, -1.0, 1.0], [1.5, 1.0, -2.0]])
    phases = np.array([0.3, 1.1, 2.0])
    angle = X @ waves.T + phases
    return X @ mean + 0.015 * np.sin(angle), mean + 0.015 * np.cos(angle)[..., None] * waves


def hexahedral_quadrature(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For corners (cells, 8, 3): shape functions (27, 8), gradients (cells, 27, 8, 3), volumes (cells, 27)."""
    abscissae, weights = np.polynomial.legendre.leggauss(3)
    index = np.array(list(np.ndindex(3, 3, 3)))
    signs = np.array([(x, y, z) for z in (-1, 1) for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1))])
    factors = (1 + abscissae[index][:, None] * signs) / 2
    N = factors.prod(-1)
    slopes = N[..., None] / factors * signs / 2
    jacobian = np.einsum("cai,qaj->cqij", corners, slopes)
    return N, slopes @ np.linalg.inv(jacobian), np.linalg.det(jacobian) * weights[index].prod(1)
