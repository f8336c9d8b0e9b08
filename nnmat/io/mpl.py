"""A plot as a matplotlib figure."""

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from nnmat.io.plots import PIXELS_PER_INCH, Band, Line, Note, Panel, Plot
from nnmat.io.svg import RING

STYLE = {
    "text.parse_math": False,  # names of subjects and files stay text
    "font.size": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def _draw(panel: Panel, axes: Axes) -> None:
    for mark in panel.marks:
        if isinstance(mark, Line):
            axes.plot(*np.broadcast_arrays(mark.x, mark.y), mark.style, color=mark.colour, label=mark.label, ms=4)
        elif isinstance(mark, Band):
            axes.fill(*mark.outline.T, color=mark.colour, label=mark.label, alpha=0.22, lw=0)
        elif isinstance(mark, Note):
            axes.plot([mark.x] * mark.ring, [mark.y] * mark.ring, "o", mfc="none", mec=RING, mew=1.5, ms=9)
            axes.annotate(
                mark.text,
                mark[:2],
                (7 * mark.ring, 0),
                textcoords="offset points",
                ha="left" if mark.ring else "center",
                va="center",
                path_effects=[withStroke(linewidth=2, foreground="white")],
            )
        else:
            axes.add_collection(PolyCollection(mark.polygons, color=mark.rgb / 255, linewidths=0.2, rasterized=True))
    (*x_limits, x_ticks), (*y_limits, y_ticks) = panel.axis(0), panel.axis(1)
    axes.set(xlim=x_limits, ylim=y_limits, xlabel=panel.x_label, ylabel=panel.y_label, title=panel.title)
    axes.set_xticks([*x_ticks], [*x_ticks.values()])
    axes.set_yticks([*y_ticks], [*y_ticks.values()])
    if panel.bare:
        axes.set_aspect(1)
        axes.set_axis_off()
    if axes.get_legend_handles_labels()[0]:
        axes.legend()
    if scale := panel.scale:
        colours = ScalarMappable(Normalize(*scale.ticks[[0, -1]]), LinearSegmentedColormap.from_list("", scale.colours))
        axes.figure.colorbar(colours, ax=axes, label=scale.label, ticks=scale.ticks)


def drawn(plot: Plot) -> Figure:
    """A figure that needs no display."""
    with matplotlib.rc_context(STYLE):
        size = np.array([plot.width, plot.height * len(plot.rows)]) / PIXELS_PER_INCH
        figure = Figure(figsize=size, dpi=300, layout="constrained")
        for row, cells in zip(plot.rows, figure.subplots(len(plot.rows), len(plot.rows[0]), squeeze=False)):
            for panel, axes in zip(row, cells):
                _draw(panel, axes)
            for axes in cells[len(row) :]:
                axes.remove()
        if plot.footnote:
            figure.supxlabel(plot.footnote, x=0, ha="left", size=6, color="#555")
    return figure
