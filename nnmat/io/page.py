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
    """A piece of a section. Its `kind` is text, warning, tiles, table, index, image or viewer."""

    kind: str
    content: Any


def image(plot: Plot, path: Path | None = None) -> Block:
    """A figure with its caption. With a `path`, it is also written there as SVG."""
    drawing = svg(plot)
    if path:
        write_text(path, drawing)
    return Block("image", {"data": base64.b64encode(drawing.encode()).decode(), "caption": plot.caption})


def write_plots(folder: Path, plots: Mapping[str, Plot]) -> dict[str, Block]:
    """The `image` of each plot, written as figures/NAME.svg."""
    return {name: image(plot, folder / "figures" / f"{name}.svg") for name, plot in plots.items()}


def text(content: str) -> Block:
    """A paragraph."""
    return Block("text", content)


def warnings(*lines: str | None) -> list[Block]:
    """Paragraphs that stand out, of the lines that are not empty."""
    return [Block("warning", line) for line in dict.fromkeys(lines) if line]


def table(header: Sequence[str], rows: Sequence[Sequence[Any]], number: str = ".4g") -> Block:
    """A table, with floats in the given format and a dash for None."""

    def cell(value: Any) -> str:
        return "\N{EN DASH}" if value is None else format(value, number) if isinstance(value, float) else str(value)

    return Block("table", {"header": header, "rows": [[cell(value) for value in row] for row in rows]})


def write_page(
    path: str | Path, title: str, sections: Mapping[str, Sequence[Block] | None], unprinted: Collection[str] = ()
) -> None:
    """Write a report, without its empty sections. All text is escaped. `unprinted` sections are for the screen."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"), autoescape=True
    )
    write_text(path, environment.get_template("page.html").render(title=title, sections=sections, unprinted=unprinted))
