"""Reports: one HTML file that opens offline, built from sections of text, tables and figures."""

import base64
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from nnmat.io.plots import Plot
from nnmat.io.svg import svg
from nnmat.io.writer import write_text


class Block(NamedTuple):
    """A piece of a section. Its `kind` is text, warning, back, tiles, flow, table, scale, image or viewer."""

    kind: str
    content: Any


class Cell(NamedTuple):
    """A table's cell that sorts by a `key`, leads to a `link`, or has a `picture` beside its words."""

    words: str
    key: object = ""
    link: str = ""
    picture: str = ""


def image(plot: Plot, path: Path | None = None, anchor: str = "") -> Block:
    """A figure with its caption, and laid out again for a phone. With a `path`, it is also written there as SVG."""
    pictures: dict[int, str] = {}
    drawings = svg(plot, pictures), svg(plot.narrow, pictures)
    if path:
        write_text(path, drawings[0])
    wide, narrow = ("data:image/svg+xml;base64," + base64.b64encode(one.encode()).decode() for one in drawings)
    return Block("image", {"wide": wide, "narrow": narrow, "caption": plot.caption, "anchor": anchor})


def write_plots(folder: Path, plots: Mapping[str, Plot]) -> dict[str, Block]:
    """The `image` of each plot, written as figures/NAME.svg."""
    return {name: image(plot, folder / "figures" / f"{name}.svg") for name, plot in plots.items()}


def text(content: str) -> Block:
    """A paragraph."""
    return Block("text", content)


def warnings(*lines: str | None) -> list[Block]:
    """Paragraphs that stand out, of the lines that are not empty."""
    return [Block("warning", line) for line in dict.fromkeys(lines) if line]


def table(header: Sequence[str], rows: Sequence[Sequence[Any]], number: str = ".4g", *, sorts: bool = False) -> Block:
    """A table, with floats in the given format and a dash for None. If it `sorts`, its headings are buttons."""

    def cell(value: Any) -> Cell:
        if value is None or isinstance(value, Cell):
            return value or Cell("\N{EN DASH}")
        return Cell(format(value, number) if isinstance(value, float) else str(value), value)

    return Block("table", {"header": header, "rows": [list(map(cell, row)) for row in rows], "sorts": sorts})


def write_page(
    path: str | Path, title: str, sections: Mapping[str, Sequence[Block] | None], unprinted: Collection[str] = ()
) -> None:
    """Write a report, without its empty sections. All text is escaped. `unprinted` sections are for the screen."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"), autoescape=True
    )
    write_text(path, environment.get_template("page.html").render(title=title, sections=sections, unprinted=unprinted))
