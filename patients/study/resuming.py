"""Telling whether a folder already holds the result of a scan."""

import hashlib
import json
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import nnmat
from nnmat import fem_plugin, meshes, patients
from nnmat.fem_plugin.model.case import UflEnergy
from nnmat.io.writer import discard, is_whole
from nnmat.materials.files import record
from nnmat.meshes.io.geometry import MAX_BYTES, files_of
from nnmat.options import Settings
from nnmat.patients.study.table import Scan

# These count by their content, not by their names.
NAMED = ("material", "regions", "thrombus_material", "calcification_material", "outer", "segment_labels")


@cache
def _code() -> str:
    folders = [Path(package.__path__[0]) for package in (nnmat, meshes, fem_plugin, patients)]
    files = [file for folder in folders for file in sorted([*folder.rglob("*.py"), *folder.rglob("*.json")])]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def digest(scan: Scan, settings: Settings) -> str | None:
    """Of all that a result rests on: its files, its options and the solver's own code.

    None if an option is a function or the like: nothing tells whether it has changed.
    """
    tissues = [*settings.tissues, *settings.regions.items(), *settings.inclusions.items()]
    materials = [(key, record(one)) for key, one in tissues if not isinstance(one, UflEnergy)]
    if len(materials) < len(tissues):
        return None
    others = sorted((name, value) for name, value in scan.options.items() if name not in NAMED)
    try:
        key = json.dumps(
            [_code(), materials, settings.by_default, others, scan.title, scan.defaults], default=lambda x: x.tolist()
        )
    except AttributeError:
        return None
    hashed = hashlib.sha256(key.encode())
    for role, path in enumerate((scan.geometry, settings.outer, settings.segment_labels)):
        for file in files_of(path):
            if file.stat().st_size > MAX_BYTES:  # it will be refused
                return None
            with file.open("rb") as opened:
                hashed.update(bytes([role]) + hashlib.file_digest(opened, "sha256").digest())
    return hashed.hexdigest()


def finished(folder: Path, inputs: str | None) -> dict[str, Any] | None:
    """The summary of a whole result with that digest, if there is one."""
    summary = json.loads((folder / "summary.json").read_bytes()) if is_whole(folder, "stress") else {}
    return summary if summary and summary.get("inputs_sha256") == inputs else None


def discard_others(top: Path, folders: Collection[Path], inputs: list[Path]) -> None:
    """Remove the results that an earlier study left in `top`, of rows that have been renamed or removed since."""
    for summary in list(top.glob("*/summary.json")):
        if summary.parent not in folders and b'"inputs_sha256"' in summary.read_bytes():
            discard(summary.parent, "stress", inputs)
            with suppress(OSError):
                summary.parent.rmdir()
