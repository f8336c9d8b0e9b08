"""Groups of subjects or patients, compared by ranks."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nnmat.io import page
from nnmat.io.plots import COLOURS, Line, Panel, Plot, in_rows
from nnmat.io.tables import MISSING

MAX_GROUPS = 12  # a column with more values holds measurements, not groups
TEST = (
    "p is that of a two-sided Mann-Whitney test for two groups, or of a Kruskal-Wallis test for more, and is not "
    "corrected for the number of measures."
)
HEADER = ("measure", "group", "n", "median", "lower_quartile", "upper_quartile", "mean", "sd", "p")


def plain(name: str) -> str:
    """A name whatever its case, and however its accents were typed."""
    return unicodedata.normalize("NFC", name).casefold()


def grouped(names: Sequence[str]) -> dict[str, list[int]]:
    """The members of each group, by its `plain` name. A missing value is no group."""
    spelled: dict[str, str] = {}
    groups: dict[str, list[int]] = {}
    for i, name in enumerate(names):
        if plain(name) not in MISSING:
            groups.setdefault(spelled.setdefault(plain(name), name), []).append(i)
    return groups


def _samples(values: Sequence[float | None], groups: Mapping[str, list[int]]) -> dict[str, np.ndarray]:
    samples = {name: np.array(values, dtype=float)[members] for name, members in groups.items()}
    return {name: own[np.isfinite(own)] for name, own in samples.items() if np.isfinite(own).any()}


def compared(measures: Mapping[str, Sequence[float | None]], groups: Mapping[str, list[int]]) -> list[dict[str, Any]]:
    """A row with the keys of `HEADER` for each measure and group. Values that are None or NaN are left out."""
    from scipy import stats

    rows = []
    for measure, values in measures.items():
        samples, p = _samples(values, groups), None
        if len(samples) > 1 and np.ptp(np.concatenate([*samples.values()])):
            p = float((stats.mannwhitneyu if len(samples) == 2 else stats.kruskal)(*samples.values()).pvalue)
        for name, own in samples.items():
            spread = float(own.std(ddof=1)) if len(own) > 1 else None
            figures = (
                measure,
                name,
                len(own),
                *np.quantile(own, [0.5, 0.25, 0.75]).tolist(),
                float(own.mean()),
                spread,
                p,
            )
            rows.append(dict(zip(HEADER, figures)))
    return rows


def _strips(title: str, values: Sequence[float | None], groups: Mapping[str, list[int]]) -> Panel:
    """A dot for each member, and a bar at each group's median."""
    marks, samples = [], _samples(values, groups)
    for i, name in enumerate(groups):
        if (own := samples.get(name)) is not None:
            jitter = 0.4 * (0.618 * np.arange(len(own)) + 0.5) % 0.4 - 0.2
            marks.append(Line(i + jitter, own, colour=COLOURS[i % len(COLOURS)], style="o"))
            marks.append(Line([i - 0.3, i + 0.3], np.median(own), colour=COLOURS[6]))
    return Panel(
        marks, "", title, x_limits=(-0.6, len(groups) - 0.4), x_ticks={float(i): n for i, n in enumerate(groups)}
    )


def strip_plot(
    measures: Mapping[str, Sequence[float | None]],
    groups: Mapping[str, list[int]],
    titles: Mapping[str, str],
    caption: str,
    footnote: str,
) -> Plot:
    """A panel for each measure."""
    panels = [_strips(titles[name], values, groups) for name, values in measures.items()]
    across = min(len(panels), 3 if len(groups) <= 2 else 2 if len(groups) <= 6 else 1)
    return Plot(in_rows(panels, across), caption, 220, footnote=footnote)


def group_section(
    figure: page.Block | None, rows: Sequence[Mapping[str, Any]], titles: Mapping[str, str]
) -> list[page.Block]:
    """The figure of the groups, if there is one, with the rows of `compared`."""
    header = ["Measure", "Group", "n", "Median", "Lower quartile", "Upper quartile", "p"]
    cells = [[titles[r["measure"]], *(r[name] for name in HEADER[1:6]), r["p"] and f"{r['p']:.2g}"] for r in rows]
    return [figure, page.table(header, cells), page.text(TEST)] if figure else []
