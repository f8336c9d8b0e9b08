"""Statistics of a field, by area or by volume."""

from typing import TypedDict

import numpy as np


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
