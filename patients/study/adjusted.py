"""Differences between groups at equal diameter, and how well each measure tells two groups apart."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from nnmat.io import page

METHOD = (
    "Each difference is that of a group from the first at equal diameter, with its 95% confidence interval, by "
    "analysis of covariance. It is left empty where the patients are too few, or where diameter alone gives the group. "
    "The area under the ROC curve is the chance that a patient of the second group has a higher value than one of the "
    "first; that of the diameter is for the same patients."
)


def _area(values: np.ndarray, group: np.ndarray) -> float:
    from scipy.stats import mannwhitneyu

    higher, lower = values[group == 1], values[group == 0]
    return float(mannwhitneyu(higher, lower).statistic / (len(higher) * len(lower)))


def adjusted(
    rows: Sequence[Mapping[str, Any]], measure: str, diameter: str, groups: Mapping[str, list[int]]
) -> Iterator[dict[str, Any]]:
    """A row of adjusted.csv for each group but the first. Patients who lack either value are left out."""
    from statsmodels.regression.linear_model import OLS

    values = np.array([[row.get(measure), row.get(diameter)] for row in rows], dtype=float)
    known = {name: own for name, all_ in groups.items() if (own := [i for i in all_ if np.isfinite(values[i]).all()])}
    if len(known) < 2:
        return
    y, x = values[np.concatenate([*known.values()])].T
    group = np.repeat(np.arange(len(known)), [len(own) for own in known.values()])
    design = np.column_stack([np.ones(len(y)), np.eye(len(known))[group, 1:], x])
    solvable = measure != diameter and np.ptp(y) and len(y) > design.shape[1] == np.linalg.matrix_rank(design)
    fit = OLS(y, design).fit() if solvable else None
    areas = [_area(one, group) if len(known) == 2 else None for one in (y, x)]
    reference, *others = known
    for i, name in enumerate(others, 1):
        found = np.array([fit.params[i], *fit.conf_int()[i], fit.pvalues[i]]).tolist() if fit else [None] * 4
        row = {"measure": measure, "group": name, "reference": reference, "n": len(y), "adjusted_for": diameter}
        yield row | dict(zip(("difference", "low", "high", "p", "auc", "diameter_auc"), [*found, *areas]))


def adjusted_section(rows: Sequence[Mapping[str, Any]], titles: Mapping[str, str]) -> list[page.Block]:
    """Those rows for the index."""
    cells = [
        [
            titles[r["measure"]],
            f"{r['group']} less {r['reference']}",
            r["n"],
            None if r["p"] is None else "{difference:.3g} ({low:.3g} to {high:.3g})".format(**r),
            None if r["p"] is None else f"{r['p']:.2g}",
            r["auc"],
            r["diameter_auc"],
        ]
        for r in rows
    ]
    header = ["Measure", "Groups", "n", "Adjusted difference", "p", "ROC area", "Diameter's ROC area"]
    return [page.table(header, cells, ".2f"), page.text(METHOD)] if rows else []
