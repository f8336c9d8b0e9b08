"""Statistics of a field, by area or by volume."""

from typing import TypedDict

import numpy as np
from scipy.spatial import KDTree


class Statistics(TypedDict):
    """The median, the 99th percentile and the peak."""

    median: float
    p99: float
    peak: float


def quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    """A weighted quantile, continuous in the values."""
    order = np.argsort(values)
    return float(np.interp(share * weights.sum(), np.cumsum(weights[order]) - weights[order] / 2, values[order]))


def statistics(values: np.ndarray, weights: np.ndarray) -> Statistics:
    """Of some values with these weights."""
    return {
        "median": quantile(values, weights, 0.5),
        "p99": quantile(values, weights, 0.99),
        "peak": float(values.max()),
    }


class Patches:
    """Round patches of a surface, each with a weight that falls from its centre to its edge.

    Their centres are faces, a third of a radius apart or more, so the cost grows only as the faces do.
    """

    def __init__(self, centres: np.ndarray, areas: np.ndarray, radius: float) -> None:
        self.faces = np.unique(np.floor(centres / (radius / 3)), axis=0, return_index=True)[1]
        gaps = KDTree(centres[self.faces]).sparse_distance_matrix(KDTree(centres), radius, output_type="coo_array")
        gaps.data = (1 - (gaps.data / radius) ** 2) * areas[gaps.col]
        self._weights = gaps.tocsr()

    def highest(self, values: np.ndarray, within: np.ndarray) -> tuple[float, int]:
        """The highest mean of a field over a patch of some faces, and the face at that patch's centre."""
        if not (own := np.flatnonzero(within[self.faces])).size:
            return float(np.mean(values[within])), int(within.argmax())
        sums, areas = (self._weights @ np.column_stack([np.where(within, values, 0), within]))[own].T
        return float((sums / areas).max()), int(self.faces[own[(sums / areas).argmax()]])
