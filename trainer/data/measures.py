"""From the measures that a lab records to the deformation gradient and the Cauchy stress."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from nnmat.errors import InputError
from nnmat.mechanics.sheet import stretched
from nnmat.trainer.data.tests import RADIAL, SHEARS

AXES = ("11", "22")
WORDS = {"F": "deformation gradient", "green": "Green strain", "engineering": "engineering strain"}
WORDS |= {"cauchy": "Cauchy stress", "nominal": "nominal stress", "pk2": "second Piola-Kirchhoff stress"}
DEFORMATIONS = ("F", "stretch", "green", "engineering", "size", "displacement", "position")
LOADS = ("cauchy", "nominal", "pk2", "force")


@dataclass
class Record:
    """One table's numbers in mm, kPa and mN, by (quantity, component), and the sample's unloaded dimensions."""

    place: str
    rows: np.ndarray
    values: dict[tuple[str, str], np.ndarray]
    names: dict[tuple[str, str], str]
    curves: np.ndarray
    """For each row, the index of its subject and protocol."""
    dimensions: dict[tuple[str, str], np.ndarray | float]
    used: dict[tuple[str, str], None] = field(default_factory=dict)
    started: dict[tuple[str, str], None] = field(default_factory=dict)
    """The columns whose first value was taken as the unloaded one."""

    def refuse(self, bad: np.ndarray, cause: str) -> None:
        """Raise for the first bad row."""
        if bad.any():
            raise InputError(f"{self.place}, row {self.rows[bad.argmax()]}: {cause}")

    def only(self, rows: np.ndarray) -> Record:
        """Some rows, without the columns that are empty in them."""
        values = {key: one[rows] for key, one in self.values.items() if rows.all() or not np.isnan(one[rows]).all()}
        dimensions = {key: np.broadcast_to(one, len(rows))[rows] for key, one in self.dimensions.items()}
        return replace(self, rows=self.rows[rows], values=values, curves=self.curves[rows], dimensions=dimensions)

    def has(self, quantities: Sequence[str], components: Sequence[str]) -> np.ndarray:
        """Which rows belong to a curve with a value in any such column."""
        filled = [np.isfinite(one) for (q, c), one in self.values.items() if q in quantities and c in components]
        return np.bincount(self.curves, sum(filled, np.zeros(len(self.rows))))[self.curves] > 0

    def first(self, quantities: tuple[str, ...]) -> str | None:
        """The first of these quantities that has a column."""
        return next((q for q in quantities if any(key[0] == q for key in self.values)), None)

    def get(self, quantity: str, component: str, absent: float | None = None, *, gaps: bool = False) -> np.ndarray:
        """A column. With `gaps`, whole protocols may leave it empty, as uniaxial tests do."""
        key = quantity, component
        if key not in self.values:
            if absent is None:
                raise InputError(f"{self.place}: no column for {quantity} {component}".rstrip())
            return np.full(len(self.rows), absent)
        self.used[key] = None
        empty = np.isnan(self.values[key])
        if gaps:
            empty &= np.bincount(self.curves, ~empty)[self.curves] > 0
        self.refuse(empty, f'no value in column "{self.names[key]}"; fill it in or delete the row')
        return self.values[key]

    def axes(self, quantity: str) -> np.ndarray:
        """Both normal components (n, 2). A column that names no axis belongs to a uniaxial test along axis 1."""
        if (quantity, "") in self.values:
            if any((quantity, axis) in self.values for axis in AXES):
                raise InputError(f'{self.place}: column "{self.names[quantity, ""]}" names no axis; end it in 1 or 2')
            return np.stack([self.get(quantity, ""), np.full(len(self.rows), np.nan)], axis=1)
        return np.stack([self.get(quantity, axis, np.nan, gaps=True) for axis in AXES], axis=1)

    def dimension(self, keys: Sequence[tuple[str, str]], what: str, option: str) -> np.ndarray:
        """An unloaded dimension by the first of its keys that an option, a column or a first value gives."""
        stated = [key for key in keys if key in self.dimensions and not key[0].startswith("first_")]
        for key in [*stated, *keys]:
            if key in self.dimensions:
                self.started |= {(key[0].removeprefix("first_"), key[1]): None} if key[0].startswith("first_") else {}
                return np.broadcast_to(self.dimensions[key], len(self.rows))
            if key in self.values:
                self.refuse(self.get(*key) <= 0, f"the {what} must be positive")
                return self.get(*key)
        raise InputError(f"{self.place}: these columns need the unloaded sample's {what}; pass {option}")

    def thickness(self) -> np.ndarray:
        """The unloaded sample's."""
        return self.dimension([("thickness", "")], "thickness", "--thickness, such as 2mm")

    def extents(self, loaded: np.ndarray, *, across: bool) -> np.ndarray:
        """The unloaded sample's extent (n, 2) along each `loaded` axis (n, 2), or across it.

        One width serves both sides of a biaxial sample. It is never a strip's length.
        """
        extents, strip = np.full(loaded.shape, np.nan), ~loaded.all(1)
        for i, axis in enumerate(AXES[::-1] if across else AXES):
            own, first = [("width", axis)] if across else [("gauge_length", ""), ("width", axis)], ("first_size", axis)
            if (rows := loaded[:, i] & (across | ~strip)).any():
                extents[rows, i] = self.dimension([*own, ("width", ""), first], "width", "--width, such as 10mm")[rows]
            if not across and (rows := loaded[:, i] & strip).any():
                keys = [*own, first, ("first_size", "")]
                extents[rows, i] = self.dimension(keys, "length between the grips", "--length, such as 30mm")[rows]
        return extents


def _deformation(record: Record) -> np.ndarray:
    measure = record.first(DEFORMATIONS)
    if measure is None:
        raise InputError(f"{record.place}: no column of stretch, strain or F; name one stretch_1, or pass --columns")
    normal = record.axes(measure)
    if measure == "position":
        starts = [[("first_position", axis), ("first_position", "")] for axis in AXES]
        for i in np.flatnonzero(np.isfinite(normal).any(0)):
            normal[:, i] -= record.dimension(starts[i], "position", "a column of displacement")
    if measure in ("size", "displacement", "position"):
        normal = normal / record.extents(np.isfinite(normal), across=False) + (measure != "size")
    elif measure in ("green", "engineering"):
        normal = 1 + normal * (2 if measure == "green" else 1)
    record.refuse(np.isnan(normal).all(1), f"no {WORDS.get(measure, measure)}; fill it in or delete the row")
    record.refuse((normal <= 0).any(1), f"the {WORDS.get(measure, measure)} gives a stretch that is not positive")
    F = stretched(np.sqrt(normal) if measure == "green" else normal)
    if measure == "F":
        F[:, 0, 1], F[:, 1, 0] = (record.get("F", component, 0.0) for component in ("12", "21"))
        record.refuse(F[:, 0, 0] * F[:, 1, 1] <= F[:, 0, 1] * F[:, 1, 0], "det F is not positive")
    elif measure == "green" and ("green", "12") in record.values:
        C = stretched(normal) + 2 * record.get("green", "12")[:, None, None] * (1 - np.eye(2))
        area = C[:, 0, 0] * C[:, 1, 1] - C[:, 0, 1] ** 2
        record.refuse(~(area > 0), "no deformation has this Green strain")
        root = np.sqrt(area)[:, None, None]
        F = (C + root * np.eye(2)) / np.sqrt(normal.sum(1)[:, None, None] + 2 * root)
    record.refuse((F > 20).any((1, 2)), "a stretch above 20; if it is in percent, end the column's name in (%)")
    return F


def _planar(record: Record, stress_needed: bool) -> tuple[np.ndarray, np.ndarray]:
    F, measure = _deformation(record), record.first(LOADS)
    if measure is None:
        if stress_needed:
            raise InputError(f"{record.place}: no column of stress or force; name one cauchy_1_kPa, or pass --columns")
        return F, np.full((len(F), 3), np.nan)
    normal, free = record.axes(measure), np.isnan(F[:, [0, 1], [0, 1]])
    record.refuse((free & (np.nan_to_num(normal) != 0)).any(1), "an axis has a stress but no stretch")
    held = np.array([np.bincount(record.curves, F[:, i, i] != 1)[record.curves] == 0 for i in range(2)]).T
    record.refuse((~free & ~held & np.isnan(normal)).any(1), "an axis has a stretch but no stress; give a free side 0")
    if measure == "force":
        normal = normal / (record.thickness()[:, None] * record.extents(~free, across=True))
    tensor, known = stretched(np.nan_to_num(normal)), np.nan_to_num(F)
    upper, lower = (record.get(measure, component, np.nan, gaps=True) for component in ("12", "21"))
    if measure in ("cauchy", "pk2"):
        upper, lower = np.where(np.isnan(upper), lower, upper), np.where(np.isnan(lower), upper, lower)
    tensor[:, 0, 1] = np.nan_to_num(upper)
    tensor[:, 1, 0] = np.nan_to_num(lower)
    if measure != "cauchy":
        tensor = (known @ tensor if measure == "pk2" else tensor) @ known.mT
    shear = np.where(np.isnan(upper + lower), np.nan, (tensor[:, 0, 1] + tensor[:, 1, 0]) / 2)
    return F, np.column_stack([np.where(np.isnan(normal) | free, np.nan, tensor[:, [0, 1], [0, 1]]), shear])


def _tube(record: Record) -> tuple[np.ndarray, np.ndarray]:
    """Wall-mean stresses of a closed, incompressible tube, with the stretch at mid-wall."""
    wall = record.thickness()
    stated = [side for side in ("outer_diameter", "inner_diameter") if (side, "") in record.dimensions]
    if len(stated) != 1:
        raise InputError(f"{record.place}: a tube test needs one of --outer-diameter and --inner-diameter, unloaded")
    middle = (record.dimensions[stated[0], ""] + (wall if stated[0] == "inner_diameter" else -wall)) / 2
    record.refuse(middle <= wall / 2, "the unloaded wall is thicker than the tube's radius")
    if not any((measure, "22") in record.values for measure in DEFORMATIONS):
        raise InputError(f"{record.place}: a tube test needs a column axial_stretch")
    axial = _deformation(record)[:, 1, 1]
    measures = [side + size for side in ("outer_", "inner_", "") for size in ("diameter", "radius")]
    if (column := record.first(tuple(measures))) is None:
        raise InputError(f"{record.place}: a tube test needs a column such as outer_diameter_mm or inner_radius_mm")
    radius, ring = record.get(column, "") / (2 if column.endswith("diameter") else 1), 2 * middle * wall / axial
    squared = radius**2 - ring * (column if "_" in column else stated[0]).startswith("outer")
    record.refuse(~((squared > 0) & (radius > 0)), "this diameter leaves no lumen; check the unloaded dimensions")
    inner, outer = np.sqrt(squared), np.sqrt(squared + ring)
    pressure = record.get("pressure", "")
    force = record.get("force", "22" if ("force", "22") in record.values else "")
    stress = [pressure * inner / (outer - inner), (force + pressure * np.pi * squared) / (np.pi * ring), force * np.nan]
    return stretched(np.stack([(inner + outer) / (2 * middle), axial], axis=1)), np.stack(stress, axis=1)


def _radial(record: Record, stress_needed: bool) -> tuple[np.ndarray, np.ndarray]:
    """A uniaxial test along axis 3, which is the second of its plane."""
    own = {(q, "22" if c == "33" else c): (q, c) for q, c in record.values if c in ("33", "")}
    values = {key: record.values[old] for key, old in own.items()}
    names = {key: record.names[old] for key, old in own.items()}
    found = _planar(turned := replace(record, values=values, names=names, used={}), stress_needed)
    record.used |= dict.fromkeys(own[key] for key in turned.used)
    return found


def _sheared(record: Record, stress_needed: bool) -> tuple[np.ndarray, np.ndarray]:
    """Simple shear, whose nominal shear stress is its Cauchy one."""
    if ("shear_mode", "") not in record.values:
        raise InputError(f"{record.place}: simple shear needs a column shear_mode, in which 12 means F12")
    mode, amount = record.get("shear_mode", ""), record.get("shear_strain", "")
    record.refuse(~np.isin(mode, SHEARS), f"shear_mode must be one of {', '.join(map(str, SHEARS))}")
    record.refuse(abs(amount) > 5, "a shear above 5; if it is in percent, end the column's name in (%)")
    F, cauchy, upper = stretched(np.ones((len(mode), 2))), np.full((len(mode), 3), np.nan), mode // 10 < mode % 10
    F[:, 0, 1], F[:, 1, 0] = amount * upper, amount * ~upper
    cauchy[:, 2] = record.get("shear_stress", "", None if stress_needed else np.nan, gaps=not stress_needed)
    return F, cauchy


def convert(record: Record, *, stress_needed: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """F (n, 2, 2), Cauchy stress (n, 3) and modes, from the most direct measures of each kind of test."""
    sheared = record.has(["shear_strain"], [""])
    across = LOADS if record.first(LOADS) else DEFORMATIONS
    radial = record.has(across, ["33"]) & ~record.has(across, [*AXES, ""])
    tube = record.has(["pressure"], [""]) & ~record.has(LOADS[:3], [*AXES, ""])
    kinds = np.select([sheared, radial, tube], range(3), 3)
    F, cauchy = np.empty((len(kinds), 2, 2)), np.empty((len(kinds), 3))
    for kind in np.unique(kinds):
        own = record.only(rows := kinds == kind)
        F[rows], cauchy[rows] = (_sheared, _radial, lambda own, _: _tube(own), _planar)[kind](own, stress_needed)
    return F, cauchy, np.where(sheared, record.values.get(("shear_mode", ""), 0), RADIAL * radial).astype(int)
