"""Reports: one HTML file that opens offline, built from sections of text, tables and figures."""

import base64
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from nnmat.io.output import write_text

STYLE = {
    "text.parse_math": False,  # names of subjects and files stay text
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.hashsalt": "nnmat",
}


class Block(NamedTuple):
    """A piece of a section. Its `kind` is text, warning, table, image or viewer."""

    kind: str
    content: Any


@contextmanager
def figure(rows: int, columns: int, *, width: float = 3.3, height: float = 2.7) -> Iterator[tuple[Figure, np.ndarray]]:
    """A figure that needs no display, and its axes (rows, columns). Save it within the block."""
    with matplotlib.rc_context(STYLE):
        made = Figure(figsize=(width * columns, height * rows), layout="constrained")
        yield made, made.subplots(rows, columns, squeeze=False)


def image(made: Figure, caption: str) -> Block:
    """A figure with its caption."""
    buffer = io.BytesIO()
    made.savefig(buffer, format="svg", dpi=170, metadata={"Date": None, "Creator": None})
    return Block("image", {"data": base64.b64encode(buffer.getvalue()).decode(), "caption": caption})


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


def write_page(path: str | Path, title: str, sections: dict[str, list[Block]]) -> None:
    """Write a report. All text is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"), autoescape=True
    )
    write_text(path, environment.get_template("page.html").render(title=title, sections=sections))
