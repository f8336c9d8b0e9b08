"""Inverting a law point by point: the strain at which it carries a given stress."""

import numpy as np

from nnmat.errors import SolveError
from nnmat.laws import Law
from nnmat.mechanics import SLOT, VOIGT, batched

CHUNK = 2048
# The velocity gradients that keep the volume, the circumferential direction and the wall's plane.
_MODES = np.zeros((5, 3, 3))
_MODES[[0, 1, 2, 3, 4], [0, 1, 0, 0, 1], [0, 1, 1, 2, 2]] = 1
_MODES[:2, 2, 2] = -1
_ROWS, _COLUMNS = np.array(VOIGT).T
_RATES = (_MODES + _MODES.mT)[:, _ROWS, _COLUMNS] * [0.5, 0.5, 0.5, 1, 1, 1]


def _invert(law: Law, weights: np.ndarray, stress: np.ndarray, U: np.ndarray) -> None:
    target, active = stress[:, _ROWS, _COLUMNS], np.arange(len(stress))
    limit, previous = np.full(len(stress), 0.15), np.zeros((len(stress), 5))
    for _ in range(400):
        _, tau, tangent = batched(law, weights if len(weights) == 1 else weights[active], U[active], 0.0, order=2)
        convected = _MODES @ tau[:, None, np.array(SLOT)]
        slope = tangent @ _RATES.T + (convected + convected.mT)[..., _ROWS, _COLUMNS].mT
        step = np.linalg.solve(_RATES @ slope, _RATES @ (target[active] - tau)[..., None])[..., 0]
        size = np.abs(step).max(1)
        # A step that turns back has crossed a knee of the law: shorter steps end the cycle.
        limit = np.where((step * previous).sum(1) < 0, limit / 2, np.minimum(1.3 * limit, 0.15))
        previous = step * np.minimum(1, limit / np.maximum(size, 1e-300))[:, None]
        change = np.tensordot(previous, _MODES, 1)
        change[:, range(3), range(3)] = np.exp(change[:, range(3), range(3)])
        U[active] = change @ U[active]
        going = ~(size < 1e-6)
        active, limit, previous = active[going], limit[going], previous[going]
        if not len(active):
            return
    raise SolveError(f"the material cannot carry the imaged stress in {len(active)} cell(s); is it far too soft?")


def prestrain(law: Law, weights: np.ndarray, stress: np.ndarray) -> np.ndarray:
    """Upper triangular U (n, 3, 3), with det 1, at which the law's stress is the deviator of `stress` (n, 3, 3).

    Both are in the wall's axes. Being triangular, U leaves the fibres in the wall's plane.
    `weights` is (1, units, columns), or has a row for each point.
    """
    U = np.tile(np.eye(3), (len(stress), 1, 1))
    for start in range(0, len(stress), CHUNK):
        rows = slice(start, start + CHUNK)
        with np.errstate(all="ignore"):
            _invert(law, weights if len(weights) == 1 else weights[rows], stress[rows], U[rows])
    return U
