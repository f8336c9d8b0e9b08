"""Abaqus input files: nodes, elements and element sets, in parts and instances or without them."""

import re
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from nnmat.errors import InputError
from nnmat.meshes.cells import unit
from nnmat.meshes.io.source import ORIENTATION, Block, Content, Fields, rows_of

# The start of an element's type, up to its number of nodes. Letters after that change only how it is integrated.
_ELEMENTS = {
    "tetrahedron": r"D?C3D(4|10)",
    "hexahedron": r"D?C3D(8|20|27)",
    "wedge": r"D?C3D(6|15)",
    "pyramid": r"D?C3D(5)",
    "triangle": r"(?:S|STRI|M3D|R3D|SFM3D|CPS|CPE)(3|6)5?",
    "quadrilateral": r"(?:S|M3D|R3D|SFM3D|CPS|CPE)(4|8|9)",
    "line": r"(?:T3D|T2D)(2|3)",
}
# Keywords that make or move nodes and elements in ways that this reader does not follow.
_UNREAD = ("NGEN", "NFILL", "NCOPY", "NMAP", "ELGEN", "ELCOPY", "IMPORT", "IMPERFECTION", "SYMMETRICMODELGENERATION")
MAX_SET_ENTRIES = 2e8  # sets times elements: a model with a set for each element would fill the memory
MAX_DEPTH = 20  # of includes, which is deeper only if a file includes itself


class _Card(NamedTuple):
    """A keyword without blanks and in capitals, its parameters, its data lines, and where it stands."""

    keyword: str
    parameters: dict[str, str]
    lines: list[str]
    place: str

    def rows(self) -> list[list[str]]:
        return [[word.strip().strip('"') for word in line.rstrip(",").split(",")] for line in self.lines]

    def numbers(self, width: int) -> np.ndarray:
        """A row for each line, with zeros for what is left blank."""
        rows = [
            ([word.lower().replace("d", "e") or "0" for word in row] + ["0"] * width)[:width] for row in self.rows()
        ]
        return np.array(rows, dtype=float).reshape(-1, width)


@dataclass
class _Part:
    """Labelled nodes (n, 4), elements with their labels first, sets of those labels, and distributions."""

    nodes: list[np.ndarray] = field(default_factory=list)
    elements: list[tuple[str, np.ndarray]] = field(default_factory=list)
    sets: dict[str, list[np.ndarray]] = field(default_factory=dict)
    vectors: dict[str, np.ndarray] = field(default_factory=dict)
    orientations: dict[str, _Card] = field(default_factory=dict)
    sections: dict[str, str] = field(default_factory=dict)
    """The orientation of each set."""


def _lines(path: Path, depth: int = 0) -> Iterator[tuple[str, str]]:
    """Each line that is no comment, with its place, and with every INPUT file read in."""
    if not path.is_file() or depth > MAX_DEPTH:
        raise InputError(f"the included file {path.name} is missing, or includes itself")
    begun = ""
    for number, text in enumerate(path.read_text(encoding="utf-8-sig", errors="replace").splitlines(), 1):
        if not (line := text.strip()) or line.startswith("**"):
            continue
        line, begun = begun + line, ""
        if line[0] == "*" and line[-1] == ",":
            begun = line
            continue
        if not re.match(r"\*\s*include\b", line, re.I):
            yield line, f"{path.name}, line {number}" if line[0] == "*" else ""
        if line[0] == "*" and (found := re.search(r',\s*input\s*=\s*"?([^,"]+)', line, re.I)):
            yield from _lines(path.parent / found[1].strip().replace("\\", "/"), depth + 1)


def _cards(path: Path) -> list[_Card]:
    cards: list[_Card] = []
    for line, place in _lines(path):
        if place:
            keyword, *words = re.findall(r'(?:"[^"]*"|[^,])+', line[1:]) or [""]
            pairs = {k.replace(" ", "").upper(): v.strip().strip('"') for k, _, v in (w.partition("=") for w in words)}
            cards.append(_Card(keyword.replace(" ", "").upper(), pairs, [], place))
            # Some programs end a keyword line with a comma, though data follow it.
            if data := [word for word in words if re.match(r"\s*[-+.\d]", word)]:
                cards[-1].lines.append(",".join(data))
        elif cards:
            cards[-1].lines.append(line)
    return cards


def _nodes(card: _Card) -> np.ndarray:
    if card.parameters.get("SYSTEM", "R").upper() not in ("R", "C"):
        raise InputError("spherical coordinates are not read; write the nodes in Cartesian ones")
    label, x, y, z = card.numbers(4).T
    if card.parameters.get("SYSTEM", "R").upper() == "C":
        x, y = x * np.cos(np.radians(y)), x * np.sin(np.radians(y))
    return np.column_stack([label, x, y, z])


def _elements(card: _Card) -> tuple[str, np.ndarray]:
    name = card.parameters.get("TYPE", "").upper()
    for kind, pattern in _ELEMENTS.items():
        if found := re.fullmatch(pattern + r"(?:[A-Z]+5?)?", name):
            labels = np.array(" ".join(card.lines).replace(",", " ").split(), dtype=np.int64)
            if len(labels) % (width := 1 + int(found[1])):
                raise InputError(f"not every {name} element has {found[1]} nodes; the file may be truncated")
            return kind, labels.reshape(-1, width)
    raise InputError(f"elements of type {name} cannot be solved; a wall needs C3D8, C3D20, C3D4 or C3D10")


def _add_set(card: _Card, scope: _Part, instances: dict[str, _Part]) -> None:
    """An entry is a label or an earlier set, of this part or, behind its name, of an instance."""
    name = card.parameters["ELSET"].lower()
    scope = instances[card.parameters["INSTANCE"].lower()] if "INSTANCE" in card.parameters else scope
    if "GENERATE" in card.parameters:
        ranges = card.numbers(3).astype(np.int64)
        scope.sets.setdefault(name, []).extend(np.arange(first, last + 1, step or 1) for first, last, step in ranges)
        return
    words = [word.lower() for row in card.rows() for word in row if word]
    scope.sets.setdefault(name, []).append(np.array([word for word in words if word.isdigit()], dtype=np.int64))
    for word in (word for word in words if not word.isdigit()):
        instance, _, entry = word.rpartition(".")
        owners = (
            [instances[instance]]
            if instance in instances
            else [scope, *instances.values()]
            if not scope.elements
            else [scope]
        )
        entry = entry if instance in instances else word
        if not (entry.isdigit() or any(entry in owner.sets for owner in owners)):
            raise InputError(f'the set "{word}" is not defined')
        for owner in owners:
            members = [np.array([int(entry)])] if entry.isdigit() else owner.sets.get(entry, [])
            owner.sets.setdefault(name, []).extend(list(members))


def _placed(points: np.ndarray, instance: _Card) -> np.ndarray:
    """An instance is first moved, and then turned about an axis through two points."""
    rows = instance.numbers(7)
    points = points + (rows[0, :3] if len(rows) else 0)
    if len(rows) < 2 or not rows[1, 6]:
        return points
    start, axis = rows[1, :3], rows[1, 3:6] - rows[1, :3]
    return Rotation.from_rotvec(np.radians(rows[1, 6]) * axis / np.linalg.norm(axis)).apply(points - start) + start


def _instances(cards: list[_Card]) -> Iterator[tuple[str, _Part, _Card]]:
    """Each instance with its name and its placing. What lies outside all parts is one with no name."""
    scope = model = _Part()
    parts, instances, placings = dict[str, _Part](), dict[str, _Part](), dict[str, _Card]()
    for card in cards:
        keyword, name = card.keyword, card.parameters.get("NAME", "").lower()
        try:
            if (
                keyword in _UNREAD
                or (keyword == "SYSTEM" and card.lines)
                or (keyword == "INSTANCE" and "PART" not in card.parameters)
            ):
                raise InputError("this keyword is not read; import the file into Abaqus/CAE and write it out again")
            if keyword == "PART":
                scope = parts[name] = _Part()
            elif keyword == "INSTANCE":
                part = parts[card.parameters["PART"].lower()]
                scope = instances[name] = deepcopy(part)
                placings[name] = card
            elif keyword in ("ENDPART", "ENDINSTANCE"):
                scope = model
            elif keyword == "NODE":
                scope.nodes.append(_nodes(card))
            elif keyword == "ELEMENT":
                scope.elements.append(_elements(card))
                if "ELSET" in card.parameters:
                    scope.sets.setdefault(card.parameters["ELSET"].lower(), []).append(scope.elements[-1][1][:, 0])
            elif keyword == "ELSET":
                _add_set(card, scope, instances)
            elif keyword == "DISTRIBUTION" and all(row[0].isdigit() or not row[0] for row in card.rows()):
                if (widths := {len(row) for row in card.rows()}) in ({2}, {7}):
                    scope.vectors[name] = card.numbers(*widths)
            elif keyword == "ORIENTATION":
                scope.orientations[name] = card
            elif keyword == "SOLIDSECTION" and "ORIENTATION" in card.parameters:
                scope.sections[card.parameters["ELSET"].lower()] = card.parameters["ORIENTATION"].lower()
        except KeyError as error:
            raise InputError(f"{card.place}, *{keyword}: {error} is missing or not defined") from error
        except ValueError as error:
            raise InputError(f"{card.place}, *{keyword}: {error}") from error
    if not (instances or model.elements) and len(parts) == 1:  # a part exported with no assembly
        (model,) = parts.values()
    yield "", model, _Card("", {}, [], "")
    yield from ((name, part, placings[name]) for name, part in instances.items())


def _fields(part: _Part, labels: np.ndarray, instance: str, placing: _Card, sets: list[str]) -> Fields:
    fields: Fields = {}
    for name in sets:
        fields[name] = np.isin(labels, np.concatenate([[], *part.sets[name]])).astype(np.int8)
        fields |= {f"{instance}.{name}": fields[name]} if instance else {}
    for name in filter(re.compile(r"region_\d+").fullmatch, sets):  # as nnmat writes its numbered tags
        fields["region"] = np.where(fields.pop(name), int(name[7:]), fields.get("region", 0))
    for name in part.vectors:
        values = _distributed(part, name, labels)
        if values.shape[1] == 1:
            fields[name] = values[:, 0]
        else:
            fields |= {f"{name}_{i}": _turned(half, placing) for i, half in enumerate(np.hsplit(values, 2), 1)}
    fields.pop("all_cells", None)
    return fields


def _turned(vectors: np.ndarray, placing: _Card) -> np.ndarray:
    return _placed(vectors, placing) - _placed(np.zeros(3), placing)


def _distributed(part: _Part, name: str, labels: np.ndarray) -> np.ndarray:
    """A line with no label gives the default."""
    table = part.vectors[name]
    return table[rows_of(table[:, 0], np.where(np.isin(labels, table[:, 0]), labels, 0), f"in {name}, element"), 1:]


def _local_axes(part: _Part, card: _Card, labels: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """An orientation's axes (elements, 3, 3), as columns."""
    system, first = card.parameters.get("SYSTEM", "RECTANGULAR").upper(), "".join(card.lines[:1]).strip('", ').lower()
    if system not in ("RECTANGULAR", "CYLINDRICAL") or card.parameters.get("DEFINITION", "C")[0] not in "Cc":
        return np.zeros((len(labels), 3, 3))
    if first in part.vectors:
        a, b = np.hsplit(_distributed(part, first, labels), 2)
    else:
        a, b, origin = np.hsplit(card._replace(lines=card.lines[:1]).numbers(9), 3)
        a, b = (a, b) if system == "CYLINDRICAL" else (a - origin, b - origin)
    third = unit(b - a if system == "CYLINDRICAL" else np.cross(a, b)) + 0 * centres
    second = unit(np.cross(third, centres - a if system == "CYLINDRICAL" else a))
    axes = np.stack([np.cross(second, third), second, third], axis=-1)
    about, angle, *_ = [*"".join(card.lines[1:2]).lower().replace(" ", "").split(","), ""]
    degrees = _distributed(part, angle, labels) if angle in part.vectors else float(angle or 0)
    return axes @ Rotation.from_rotvec(np.radians(degrees) * np.eye(3)[int(about or 1) - 1]).as_matrix()


def _orientation(part: _Part, labels: np.ndarray, centres: np.ndarray, placing: _Card) -> Fields:
    """The axes that the sections give their elements, which are zero for the others. A sole orientation is for all."""
    sole = {"": next(iter(part.orientations))} if len(part.orientations) == 1 else {}
    axes = np.zeros((len(labels), 3, 3))
    for members, name in (part.sections or sole).items():
        own = np.isin(labels, np.concatenate([[], *part.sets.get(members, [labels])]))
        if name in part.orientations:
            axes[own] = _local_axes(part, part.orientations[name], labels[own], centres[own])
    return {name: _turned(axes[..., i], placing) for i, name in enumerate(ORIENTATION)} if part.orientations else {}


def read_abaqus(path: Path, notes: list[str]) -> Content:
    """The assembly, in place. Each set is a field, in small letters; so is each axis of a distribution, as NAME_1."""
    points, blocks = [np.zeros((0, 3))], []
    instances = [instance for instance in _instances(_cards(path)) if instance[1].elements]
    for name, part, placing in instances:
        nodes, start = np.vstack([np.zeros((0, 4)), *part.nodes]), sum(map(len, points))
        # Abaqus/CAE's own, internal sets begin with an underscore.
        sets = sorted(
            (key for key in part.sets if not key.startswith("_")), key=lambda key: -sum(map(len, part.sets[key]))
        )
        if len(sets) > (most := int(MAX_SET_ENTRIES / sum(len(rows) for _, rows in part.elements))):
            notes.append(f"Of the file's {len(sets):,} sets, only the {most:,} largest can be named as regions.")
        for kind in dict.fromkeys((kind, rows.shape[1]) for kind, rows in part.elements):
            table = np.vstack([rows for own, rows in part.elements if (own, rows.shape[1]) == kind])
            fields = _fields(part, table[:, 0], name * (len(instances) > 1), placing, sets[:most])
            fields |= {name: np.ones(len(table), np.int8)} if name else {}
            cells = rows_of(nodes[:, 0], table[:, 1:], "node")
            fields |= _orientation(part, table[:, 0], nodes[cells, 1:].mean(1), placing)
            blocks.append(Block(kind[0], start + cells, fields))
        points.append(_placed(nodes[:, 1:], placing))
    return Content(np.vstack(points), blocks, {})
