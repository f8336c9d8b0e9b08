"""The errors that nnmat raises on purpose. Each message names a cause and a cure."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


class NNMatError(Exception):
    """Base of the errors below."""


class InputError(NNMatError, ValueError):
    """A file or an option cannot be used."""


class SolveError(NNMatError, RuntimeError):
    """No converged solution was found."""


class SetupError(NNMatError, RuntimeError):
    """The machine or its libraries failed, or do not suit: nothing is wrong with the input."""


def exit_code(error: BaseException) -> int:
    """2 for bad input, and 1 for any other failure."""
    return 2 if isinstance(error, InputError | OSError) else 1


def listed(names: Sequence[str], most: int = 8) -> str:
    """The first few names, for a message."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def sentences(*parts: object) -> str:
    """One paragraph of the parts that are text, such as those of `condition and "words"` that apply."""
    return " ".join(part for part in parts if part and isinstance(part, str))


def readable(name: str) -> str:
    """A name from the file system or the command line as text that can be written, whatever the locale made of it."""
    return name.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def place(point: Iterable[float]) -> str:
    """A point in a message."""
    return f"({', '.join(f'{x:.4g}' for x in point)})"


@contextmanager
def reading(path: Path, expected: str, *, folder: bool = False) -> Iterator[None]:
    """Name the file in any error raised while a library parses it. Parsers raise errors of every type."""
    if not (path.is_file() or (folder and path.is_dir())):
        raise InputError(f"{path}: no such file")
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except MemoryError, ImportError:
        raise
    except (Exception, SystemExit) as error:
        if re.search("(?i)bad_alloc|(cannot|unable to|failed to) allocate|out of memory", str(error)):
            raise MemoryError from error
        reason = (str(error).strip().splitlines() or [type(error).__name__])[-1]
        raise InputError(f"{path}: cannot be read as {expected} ({reason}); save it again") from error
