"""A plot as a matplotlib figure, for users to edit. matplotlib is slow to load, so it is loaded on first use."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from nnmat.errors import InputError
from nnmat.io.plots import PIXELS_PER_INCH, RING, Band, Line, Note, Panel, Plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

STYLE = {
    "text.parse_math": False,  # names of subjects and files stay text
    "font.size": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def _draw(panel: Panel, axes: Axes) -> None:
    from matplotlib import cm, collections, colors, patheffects

    for mark in panel.marks:
        if isinstance(mark, Line):
            axes.plot(*np.broadcast_arrays(mark.x, mark.y), mark.style, color=mark.colour, label=mark.label, ms=4)
        elif isinstance(mark, Band):
            axes.fill(*mark.outline.T, color=mark.colour, label=mark.label, alpha=0.22, lw=0)
        elif isinstance(mark, Note):
            if mark.ring:
                axes.plot(mark.x, mark.y, "o", mfc="none", mec=RING, mew=1.5, ms=9)
            axes.annotate(
                mark.text,
                mark[:2],
                (7 * mark.ring, 0),
                textcoords="offset points",
                ha="left" if mark.ring else "center",
                va="center",
                path_effects=[patheffects.withStroke(linewidth=2, foreground="white")],
            )
        else:
            faces = collections.PolyCollection(mark.polygons, color=mark.rgb / 255, linewidths=0.2, rasterized=True)
            axes.add_collection(faces)
    (*x_limits, x_ticks), (*y_limits, y_ticks) = panel.axis(0), panel.axis(1)
    axes.set(xlim=x_limits, ylim=y_limits, xlabel=panel.x_label, ylabel=panel.y_label, title=panel.title)
    axes.set_xticks([*x_ticks], [*x_ticks.values()])
    axes.set_yticks([*y_ticks], [*y_ticks.values()])
    if panel.bare:
        axes.set_aspect(1)
        axes.set_axis_off()
    if axes.get_legend_handles_labels()[0]:
        axes.set_title("")
        axes.legend(title=panel.title, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, fontsize="small")
    if scale := panel.scale:
        ramp = colors.LinearSegmentedColormap.from_list("", scale.colours)
        colours = cm.ScalarMappable(colors.Normalize(*scale.ticks[[0, -1]]), ramp)
        axes.figure.colorbar(colours, ax=axes, label=scale.label).set_ticks(scale.ticks, labels=scale.labels)


def drawn(plot: Plot) -> Figure:
    """A figure of 300 dots an inch, which needs no display. Its `savefig` writes PDF, PNG, TIFF and more."""
    import matplotlib
    from matplotlib.figure import Figure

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


def figure_named(plots: Mapping[str, Plot], name: str) -> Figure:
    """The figure of one of a report's plots."""
    if name not in plots:
        raise InputError(f'no figure "{name}"; there are {", ".join(plots) or "none"}')
    return drawn(plots[name])
