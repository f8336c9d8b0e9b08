"""A plot as SVG. This takes a tenth of matplotlib's time, which would be a third of a whole analysis."""

import base64
import io
import textwrap
from collections.abc import Callable, Iterator
from html import escape

import numpy as np
from PIL import Image, ImageDraw

from nnmat.io.plots import DOTS_PER_PIXEL, RING, Band, Line, Note, Panel, Patches, Plot, Scale

DOTS = {"o": 7, ".": 3}  # pixels across
FONT, LINE, LETTER = 12, 13, 6.4  # pixels: the height of the text and of a line, and about the width of a letter
Place = Callable[..., np.ndarray]


def picture(polygons: np.ndarray, rgb: np.ndarray, width: float, height: float) -> str:
    """Polygons in pixels, on white, as the address of an embedded PNG."""
    image = Image.new("RGB", (max(1, round(width)), max(1, round(height))), "white")
    fill = ImageDraw.Draw(image).polygon
    for corners, ink in zip(
        polygons.reshape(len(rgb), -1).tolist(), (rgb.round() @ (1, 256, 65536)).astype(int).tolist()
    ):
        fill(corners, ink)
    image.save(buffer := io.BytesIO(), "png", compress_level=2)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def _text(x: float, y: float, words: str, anchor: str = "middle", more: str = "") -> str:
    words = escape("".join(letter if letter.isprintable() else " " for letter in words))
    return f'<text transform="translate({x:.1f} {y:.1f}){more}" dy=".35em" text-anchor="{anchor}">{words}</text>'


def _lines(words: str, room: float, most: int = 2) -> list[str]:
    """Words in lines that fit some pixels, cut short if they still do not."""
    lines = textwrap.wrap(words, max(2, int(room / LETTER)))
    return [*lines[: most - 1], lines[most - 1][:-1] + "\N{HORIZONTAL ELLIPSIS}"] if len(lines) > most else lines


def _path(points: np.ndarray) -> str:
    known = np.isfinite(points).all(1)
    moves = np.where(np.append(False, known[:-1]), "L", "M")
    points = points.clip(-1e4, 1e4)  # a law that overflows runs far off the page
    return "".join(f"{move}{x:.1f} {y:.1f}" for move, (x, y) in zip(moves[known], points[known].tolist()))


def _mark(mark: Line | Band | Note, place: Place, middle: float = np.inf) -> str:
    if isinstance(mark, Note):
        ((x, y),) = place(mark.x, mark.y)
        side = 1 if x < middle else -1
        ring = f'<circle cx="{x:.1f}" cy="{y:.1f}" r="6" fill="none" stroke="{RING}" stroke-width="2"/>'
        words = _text(x + 9 * side * mark.ring, y, mark.text, ["end", "middle", "start"][1 + side * mark.ring])
        return (
            f'{ring if mark.ring else ""}<g stroke="white" stroke-width="3" stroke-linejoin="round">{words}</g>{words}'
        )
    if isinstance(mark, Band):
        return f'<path d="{_path(place(*mark.outline.T))}" fill="{mark.colour}" opacity=".22"/>'
    points = place(mark.x, mark.y)
    if width := DOTS.get(mark.style):
        dots = "".join(f"M{x:.1f} {y:.1f}h0" for x, y in points[np.isfinite(points).all(1)].tolist())
        return f'<path d="{dots}" stroke="{mark.colour}" stroke-width="{width}" stroke-linecap="round" opacity=".85"/>'
    dashes = ' stroke-dasharray="5 3"' if mark.style == "--" else ""
    return f'<path d="{_path(points)}" fill="none" stroke="{mark.colour}" stroke-width="1.6"{dashes}/>'


def _scale(scale: Scale, x: float, top: float, bottom: float) -> Iterator[str]:
    name, last = "scale" + scale.colours[0][1:] + f"at{top:.0f}", len(scale.colours) - 1
    stops = "".join(f'<stop offset="{i / last}" stop-color="{colour}"/>' for i, colour in enumerate(scale.colours))
    yield f'<linearGradient id="{name}" x1="0" y1="1" x2="0" y2="0">{stops}</linearGradient>'
    yield f'<rect x="{x}" y="{top}" width="12" height="{bottom - top}" fill="url(#{name})"/>'
    for words, y in zip(scale.labels, np.linspace(bottom, top, len(scale.ticks))):
        yield _text(x + 16, y, words, "start")
    yield _text(x + 58, (top + bottom) / 2, scale.label, more=" rotate(-90)")


def _legend(panel: Panel, left: float, right: float, top: float) -> tuple[list[str], float]:
    """Its parts, in rows above the axes, and where it ends."""
    parts, x = [], np.inf
    for mark in (mark for mark in panel.marks if isinstance(mark, Line | Band) and mark.label):
        label = "".join(_lines(mark.label, right - left - 22, 1))
        if x + (room := 32 + LETTER * len(label)) > right + 10:
            x, top = left, top + FONT + 3
        across = [x + 8] if isinstance(mark, Line) and mark.style in DOTS else [x, x + 16]
        key = (
            mark._replace(x=across, y=top - 7)
            if isinstance(mark, Line)
            else Band(across, top - 12, top - 2, colour=mark.colour)
        )
        parts += [_mark(key, _stacked), _text(x + 20, top - 7, label, "start")]
        x += room
    return parts, top


def _stacked(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.column_stack(np.broadcast_arrays(np.ravel(x), np.ravel(y))).astype(float)


def _panel(panel: Panel, left: float, right: float, top: float, bottom: float, pictures: dict) -> Iterator[str]:
    (x0, x1, x_ticks), (y0, y1, y_ticks) = panel.axis(0, max(4, int(right - left) // 70)), panel.axis(1)
    title = _lines(panel.title, (right - left) * 0.92)
    for i, line in enumerate(title):
        yield f'<g font-weight="bold">{_text((left + right) / 2, top + 8 + LINE * i, line)}</g>'
    top += LINE * len(title) + (5 if title else 0)
    if not panel.bare:
        for i, line in enumerate(_lines(panel.y_label, bottom - top - 20)):
            yield _text(left + 7 + LINE * i, (top + bottom - 20) / 2, line, more=" rotate(-90)")
        left, right = left + 64, right - 14
        names = [
            _lines(words, (right - left) / len(x_ticks)) if panel.x_ticks else [words] for words in x_ticks.values()
        ]
        below = _lines(panel.x_label, right - left + 28)
        bottom -= 10 + LINE * (max(map(len, names), default=1) + len(below)) + (3 if below else 0)
    legend, top = _legend(panel, left, right, top)
    yield from legend
    top += 8
    if panel.scale:
        yield from _scale(panel.scale, right + 18 - 10 * panel.bare, top, bottom - 8 * panel.bare)
    if panel.bare:
        zoom = min((right - left - 16) / (x1 - x0), (bottom - top - 8) / (y1 - y0))
        left, right = (left + right) / 2 + np.array([-0.5, 0.5]) * zoom * (x1 - x0)
        top, bottom = (top + bottom - 8) / 2 + np.array([-0.5, 0.5]) * zoom * (y1 - y0)
    width, height = right - left, bottom - top

    def place(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (_stacked(x, y) - (x0, y1)) / (x1 - x0, y0 - y1) * (width, height) + (left, top)

    for mark in panel.marks:
        if isinstance(mark, Patches):
            if id(mark) not in pictures:
                dots = (place(mark.polygons[..., 0], mark.polygons[..., 1]) - (left, top)) * DOTS_PER_PIXEL
                pictures[id(mark)] = picture(dots, mark.rgb, width * DOTS_PER_PIXEL, height * DOTS_PER_PIXEL)
            box = f'x="{left:.1f}" y="{top:.1f}" width="{width:.1f}" height="{height:.1f}"'
            yield f'<image {box} preserveAspectRatio="none" xlink:href="{pictures[id(mark)]}"/>'
        elif isinstance(mark, Note):
            yield _mark(mark, place, (left + right) / 2)
        else:
            clip = left - 4, top - 4, width + 8, height + 8  # a nested drawing clips what runs off the axes
            frame = 'x="{0:.1f}" y="{1:.1f}" width="{2:.1f}" height="{3:.1f}" viewBox="{0:.1f} {1:.1f} {2:.1f} {3:.1f}"'
            yield f"<svg {frame.format(*clip)}>{_mark(mark, place)}</svg>"
    if not panel.bare:
        across, up = place(np.array([*x_ticks]), np.zeros(1))[:, 0], place(np.zeros(1), np.array([*y_ticks]))[:, 1]
        ticks = "".join([*(f"M{x:.1f} {bottom}v4" for x in across), *(f"M{left} {y:.1f}h-4" for y in up)])
        yield f'<path d="M{left} {top}V{bottom}H{right}{ticks}" fill="none" stroke="black"/>'
        yield from (
            _text(x, bottom + 12 + LINE * i, line) for x, own in zip(across, names) for i, line in enumerate(own)
        )
        yield from (_text(left - 6, y, words, "end") for y, words in zip(up, y_ticks.values()))
        yield from (_text((left + right) / 2, bottom + 28 + LINE * i, line) for i, line in enumerate(below))


def svg(plot: Plot, pictures: dict[int, str]) -> str:
    """The text of an SVG file. Lines and letters are vectors, and patches are a picture of over 300 dots an inch.

    `pictures` keeps those, for another layout of the same plot.
    """
    room = (plot.width - 72 * any(row[-1].scale for row in plot.rows)) / len(plot.rows[0])
    height = plot.height * len(plot.rows) + 16 * bool(plot.footnote)
    parts = [
        part
        for i, row in enumerate(plot.rows)
        for j, panel in enumerate(row)
        for part in _panel(panel, j * room, (j + 1) * room, i * plot.height, (i + 1) * plot.height, pictures)
    ]
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" '
        f'width="{plot.width}" height="{height}" viewBox="0 0 {plot.width} {height}" font-size="{FONT}" '
        'font-family="Helvetica, Arial, sans-serif"><desc>Made by nnmat</desc>'
        '<rect width="100%" height="100%" fill="white"/>\n'
        + "\n".join(parts)
        + f'<g font-size="10" fill="#555">{_text(2, height - 7, plot.footnote, "start")}</g></svg>\n'
    )
