"""What a figure shows, apart from how it is drawn: as SVG for reports, or by matplotlib for further editing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import batched
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

# Okabe and Ito's colours, and samples of viridis and of a blue-white-brown scale. All suit colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#777777")
RISING = ("#440154", "#472d7b", "#3b528b", "#2c728e", "#21918c", "#28ae80", "#5ec962", "#addc30", "#fde725")
DIVERGING = ("#053061", "#4393c3", "#f7f7f7", "#e08214", "#7f3b08")
RING, GREY = "#d6008f", 200
PHONE = 358  # pixels: a screen of 390, less the page's margins
PIXELS_PER_INCH = 96  # sizes are in CSS pixels
DOTS_PER_PIXEL = 3.2  # a picture inside a figure then has over 300 dots an inch


def round_ticks(low: float, high: float, most: int = 6) -> np.ndarray:
    """Multiples of 1, 2 or 5 times a power of ten that reach from `low` or below to `high` or above."""
    least = ((high - low) or abs(high) or 1) / most
    power = 10.0 ** math.floor(math.log10(least))
    step = next(power * k for k in (1, 2, 5, 10) if power * k >= least * (1 - 1e-9))
    first = math.floor(low / step + 1e-9)
    return step * np.arange(first, max(math.ceil(high / step - 1e-9), first + 1) + 1) + 0.0


class Scale(NamedTuple):
    """A colour scale from its first tick to its last. It is `clipped` if some values lie above that."""

    label: str
    ticks: np.ndarray
    colours: Sequence[str] = RISING
    clipped: bool = False

    @property
    def labels(self) -> list[str]:
        """Of the ticks."""
        *lower, top = (f"{tick:.6g}" for tick in self.ticks)
        return [*lower, f"\N{GREATER-THAN OR EQUAL TO}{top}" if self.clipped else top]

    def rgb(self, values: np.ndarray) -> np.ndarray:
        """The colours (n, 3), from 0 to 255. Values beyond the scale get the colour of its end, and NaN is grey."""
        anchors = np.array([list(bytes.fromhex(colour[1:])) for colour in self.colours])
        levels = np.linspace(self.ticks[0], self.ticks[-1], len(anchors))
        return np.nan_to_num(np.stack([np.interp(values, levels, channel) for channel in anchors.T], -1), nan=GREY)


class Line(NamedTuple):
    """A curve, broken at NaN. `style` is "-", "--" or, for large or small dots alone, "o" or "."."""

    x: ArrayLike
    y: ArrayLike
    label: str = ""
    colour: str = COLOURS[0]
    style: str = "-"


class Band(NamedTuple):
    """The area between two curves. If it lies `sideways`, they are functions of y, which stands in place of `x`."""

    x: ArrayLike
    low: ArrayLike
    high: ArrayLike
    label: str = ""
    colour: str = COLOURS[0]
    sideways: bool = False

    @property
    def outline(self) -> np.ndarray:
        """Its corners (n, 2), where both curves are known."""
        rows = np.column_stack(np.broadcast_arrays(self.x, self.low, self.high)).astype(float)
        rows = rows[np.isfinite(rows).all(1)]
        return np.vstack([rows[:, [0, 1]], rows[::-1, [0, 2]]])[:, :: -1 if self.sideways else 1]


class Note(NamedTuple):
    """Words at a place, or beside a ring around it."""

    x: float
    y: float
    text: str
    ring: bool = False


class Patches(NamedTuple):
    """Polygons (n, corners, 2) with colours (n, 3), the later over the earlier. They are drawn as a picture."""

    polygons: np.ndarray
    rgb: np.ndarray


@dataclass(frozen=True, eq=False)
class Panel:
    """One pair of axes. Limits that are None follow the marks. A `bare` panel has no axes, and is true to scale."""

    marks: Sequence[Line | Band | Note | Patches]
    x_label: str = ""
    y_label: str = ""
    title: str = ""
    x_limits: tuple[float | None, float | None] = (None, None)
    y_limits: tuple[float | None, float | None] = (None, None)
    x_ticks: dict[float, str] = field(default_factory=dict)
    y_ticks: dict[float, str] = field(default_factory=dict)
    bare: bool = False
    scale: Scale | None = None

    def axis(self, index: int, most: int = 6) -> tuple[float, float, dict[float, str]]:
        """The limits and the labelled ticks of x (0) or y (1)."""
        values = [np.zeros(0)]
        for mark in self.marks:
            shape = mark.polygons if isinstance(mark, Patches) else mark.outline if isinstance(mark, Band) else None
            values.append(np.ravel(mark[index] if shape is None else shape[..., index]))  # type: ignore[arg-type]
        known = (joined := np.concatenate(values))[np.isfinite(joined)]
        (low, high), named = (self.x_limits, self.x_ticks) if index == 0 else (self.y_limits, self.y_ticks)
        least, greatest = (known.min(), known.max()) if len(known) else (0.0, 1.0)
        ticks = round_ticks(least if low is None else low, greatest if high is None else high, most)
        ends = (least, greatest) if self.bare else ticks[[0, -1]]
        low, high = float(ends[0] if low is None else low), float(ends[1] if high is None else high)
        return low, high, named or {float(t): f"{t:.6g}" for t in ticks if low - 1e-9 <= t <= high + 1e-9}


@dataclass(frozen=True, eq=False)
class Plot:
    """Rows of panels, with a caption. `height` is that of a row. A `footnote` stands in the figure itself."""

    rows: Sequence[Sequence[Panel]]
    caption: str
    height: int = 210
    width: int = 700
    footnote: str = ""

    @property
    def narrow(self) -> Plot:
        """The same for a phone, where shrinking it would leave its text too small to read."""
        rows = [own for row in self.rows for own in in_rows(row, 2 if row[0].bare else 1, row[-1].scale)]
        return replace(self, rows=rows, width=PHONE, height=min(self.height, 280))


def in_rows(panels: Sequence[Panel], across: int, scale: Scale | None = None) -> list[list[Panel]]:
    """Panels in rows, each of which ends with the colour scale."""
    return [[*row[:-1], replace(row[-1], scale=scale)] for row in batched(panels, across, strict=False)]
