"""The errors that nnmat raises on purpose. Each message names a cause and a cure."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


class NNMatError(Exception):
    """Base of the errors below."""


class InputError(NNMatError, ValueError):
    """A file or an option cannot be used."""


class SolveError(NNMatError, RuntimeError):
    """No converged solution was found."""


def place(point: Iterable[float]) -> str:
    """A point in a message."""
    return f"({', '.join(f'{x:.4g}' for x in point)})"


@contextmanager
def reading(path: Path, expected: str) -> Iterator[None]:
    """Name the file in any error raised while a library parses it. Parsers raise errors of every type."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (Exception, SystemExit) as error:
        reason = (str(error).strip().splitlines() or [type(error).__name__])[-1]
        raise InputError(f"{path}: cannot be read as {expected} ({reason}); save it again") from error
