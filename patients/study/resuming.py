"""Telling whether a folder already holds the result of a scan."""

import hashlib
import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import nnmat
from nnmat import fem_plugin, meshes, patients
from nnmat.fem_plugin.model.case import UflEnergy
from nnmat.io.writer import is_whole
from nnmat.materials.files import record
from nnmat.meshes.io.geometry import files_of
from nnmat.options import Settings

# These count by their content, not by their names.
NAMED = ("material", "regions", "thrombus_material", "calcification_material", "outer", "segment_labels")


@cache
def _code() -> str:
    folders = [Path(package.__path__[0]) for package in (nnmat, meshes, fem_plugin, patients)]
    files = [file for folder in folders for file in sorted([*folder.rglob("*.py"), *folder.rglob("*.json")])]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def digest(geometry: Path, settings: Settings, options: Mapping[str, object]) -> str | None:
    """Of all that a result rests on: its files, its options and the solver's own code.

    None if an option is a function or the like: nothing tells whether it has changed.
    """
    tissues = [*settings.tissues, *settings.regions.items(), *settings.inclusions.items()]
    materials = [(key, record(one)) for key, one in tissues if not isinstance(one, UflEnergy)]
    if len(materials) < len(tissues):
        return None
    others = sorted((name, value) for name, value in options.items() if name not in NAMED)
    try:
        key = json.dumps([_code(), materials, settings.by_default, others], default=lambda x: x.tolist())
    except AttributeError:
        return None
    hashed = hashlib.sha256(key.encode())
    for path in geometry, settings.outer, settings.segment_labels:
        hashed.update(b"\0".join([b"", *(file.read_bytes() for file in files_of(path))]) + b"\1")
    return hashed.hexdigest()


def finished(folder: Path, inputs: str | None) -> dict[str, Any] | None:
    """The summary of a whole result with that digest, if there is one."""
    summary = json.loads((folder / "summary.json").read_bytes()) if is_whole(folder, "stress") else {}
    return summary if summary and summary.get("inputs_sha256") == inputs else None
