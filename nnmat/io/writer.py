"""The one way in which files are written: whole or not at all, and never over an input or a user's own file.

Files are first written aside, and then moved into place. A folder's `.nnmat/KIND` records the files of that kind of
result with their digests. Only those are replaced by a later run of the kind, or removed if it does not write them.
"""

import errno
import hashlib
import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import count
from pathlib import Path

from nnmat import progress
from nnmat.errors import InputError, SetupError

RECORDS, ASIDE = ".nnmat", ".nnmat-unfinished-"
INPUTS = ContextVar[list[Path]]("the files that a command reads")


def _digest(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha1").hexdigest()


def _recorded(folder: Path, kind: str) -> dict[str, str]:
    """The digest of each file of an earlier result. No record can name a file outside the folder."""
    try:
        record = dict(json.loads((folder / RECORDS / kind).read_bytes()))
    except OSError, ValueError, TypeError:
        return {}
    return {name: digest for name, digest in record.items() if not (Path(name).anchor or ".." in Path(name).parts)}


def is_whole(folder: Path, kind: str) -> bool:
    """Whether a folder holds a result of this kind, just as it was written."""
    record = _recorded(folder, kind)
    return bool(record) and all(_digest(folder / name) == digest for name, digest in record.items())


def _identities(inputs: Iterable[Path]) -> set[Path]:
    return {path.resolve() for path in (*inputs, *INPUTS.get(()))}


@contextmanager
def _naming(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        words = f"cannot write to {target} ({error.strerror or error})"
        raise SetupError(f"{words}; make room") if full else InputError(f"{words}; choose another output") from error


def check(folder: Path, kind: str, names: Iterable[str], inputs: Iterable[Path] = ()) -> None:
    """Refuse files that cannot or must not be written. A file whose name is `kind` is one that the user named."""
    with _naming(folder):
        tempfile.TemporaryFile(dir=next(filter(os.path.exists, (folder, *folder.absolute().parents)))).close()
    own = {kind, *_recorded(folder, kind)}
    for name in (name for name in names if os.path.lexists(folder / name)):
        if (path := folder / name).resolve() in _identities(inputs):
            raise InputError(f"the output would replace the input {path}; choose another output")
        if name not in own or not path.is_file():
            raise InputError(
                f"the output would replace {path}, which is not its own; move it, or choose another output"
            )


def discard(folder: Path, kind: str, inputs: Iterable[Path] = ()) -> None:
    """Remove an earlier result. A file that is an input stays, and one that was edited since gets another name."""
    spared = _identities(inputs)
    for name, digest in _recorded(folder, kind).items():
        if (path := folder / name).resolve() in spared or not path.is_file():
            continue
        if _digest(path) == digest:
            path.unlink()
        else:
            kept = next(p for i in count(1) if not os.path.lexists(p := path.with_stem(f"{path.stem}.edited-{i}")))
            progress.note("%s was changed after it was written, and is kept as %s.", path, path.rename(kept).name)
        if path.parent != folder:
            with suppress(OSError):
                path.parent.rmdir()
    with suppress(OSError):
        (folder / RECORDS / kind).unlink()
        (folder / RECORDS).rmdir()


@contextmanager
def writing(folder: Path, kind: str, inputs: Iterable[Path] = (), target: Path | None = None) -> Iterator[Path]:
    """A folder aside. On success its files take the place of the earlier result of this kind."""
    with _naming(target or folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=ASIDE) as temporary:
            yield (aside := Path(temporary))
            names = sorted(path.relative_to(aside).as_posix() for path in aside.rglob("*") if path.is_file())
            check(folder, kind, names, inputs)
            read = {n: d for n, d in _recorded(folder, kind).items() if (folder / n).resolve() in _identities(inputs)}
            if record := read | {name: _digest(aside / name) for name in names if name != kind}:
                write_text(aside / RECORDS / kind, json.dumps(record))
                names.insert(0, f"{RECORDS}/{kind}")
            discard(folder, kind, inputs)
            for name in names:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (aside / name).replace(folder / name)


@contextmanager
def writing_file(path: str | Path, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """The place aside for a file that the user named. Files that are written beside it belong to it."""
    path = Path(path)
    if any(part.startswith(ASIDE) for part in path.parts):
        path.parent.mkdir(parents=True, exist_ok=True)
        yield path
    else:
        with writing(path.parent, path.name, inputs, path) as aside:
            yield aside / path.name


def write_text(path: str | Path, text: str) -> None:
    """Write a text file."""
    with writing_file(path) as aside:
        aside.write_text(text, encoding="utf-8", errors="backslashreplace")
