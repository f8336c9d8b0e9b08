"""Reports: one HTML file that opens offline, built from sections of text, tables and figures."""

import base64
import io
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2
import numpy as np

from nnmat.io.output import write_text
from nnmat.io.plots import Plot
from nnmat.io.svg import svg

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Block(NamedTuple):
    """A piece of a section. Its `kind` is text, warning, tiles, table, index, image or viewer."""

    kind: str
    content: Any


@contextmanager
def figure(rows: int, columns: int, *, width: float = 3.3, height: float = 2.7) -> Iterator[tuple[Figure, np.ndarray]]:
    """A matplotlib figure, for what a `Plot` cannot show, and its axes (rows, columns). Save it within the block."""
    from nnmat.io.mpl import STYLE, Figure, matplotlib

    with matplotlib.rc_context(STYLE | {"svg.hashsalt": "nnmat"}):
        made = Figure(figsize=(width * columns, height * rows), layout="constrained")
        yield made, made.subplots(rows, columns, squeeze=False)


def _image(drawing: bytes, caption: str) -> Block:
    return Block("image", {"data": base64.b64encode(drawing).decode(), "caption": caption})


def write_plots(folder: Path, plots: Mapping[str, Plot]) -> dict[str, Block]:
    """Write each plot as NAME.svg, and return it as a figure with its caption."""
    drawings = {name: svg(plot) for name, plot in plots.items()}
    for name, drawing in drawings.items():
        write_text(folder / f"{name}.svg", drawing)
    return {name: _image(drawings[name].encode(), plot.caption) for name, plot in plots.items()}


def image(made: Figure, caption: str) -> Block:
    """A figure with its caption."""
    buffer = io.BytesIO()
    made.savefig(buffer, format="svg", dpi=170, metadata={"Date": None, "Creator": None})
    return _image(buffer.getvalue(), caption)


def text(content: str) -> Block:
    """A paragraph."""
    return Block("text", content)


def warnings(lines: Sequence[str]) -> list[Block]:
    """Paragraphs that stand out."""
    return [Block("warning", line) for line in dict.fromkeys(lines)]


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
