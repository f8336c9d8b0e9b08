"""Tissue tests in memory, and the plain table."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from nnmat.errors import InputError, listed
from nnmat.io.output import write_csv
from nnmat.materials.material import Provenance
from nnmat.mechanics.sheet import PLANES

SHEARS, RADIAL = (12, 21, 13, 31, 23, 32), 33
_BY_POINT = "subject", "protocol", "F", "cauchy", "mode"
CURVE_POINTS = 400  # a protocol counts as about seven independent points, however finely it is sampled


@dataclass(frozen=True, eq=False)
class Tests:
    """n test points. Axis 1 is circumferential.

    `F` (n, 2, 2) is the in-plane deformation gradient; NaN on its diagonal marks the free, unmeasured
    side of a uniaxial test. `cauchy` (n, 3) holds the 11, 22 and 12 stress in kPa, NaN where unmeasured.
    Both are in the axes of the point's `plane`, which are 1 and 2 unless its `mode` says otherwise.
    """

    subject: np.ndarray
    protocol: np.ndarray
    F: np.ndarray
    cauchy: np.ndarray
    source: str = "tests"
    synthetic: bool = False
    notes: tuple[str, ...] = ()
    """What the reader understood, and what it left out."""
    named_by_file: bool = False
    """True if nothing but the files' names told the subjects apart."""
    groups: dict[str, str] = field(default_factory=dict)
    """The group of each subject that has one."""
    files: tuple[Path, ...] = ()
    """Those that were read."""
    mode: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=int))
    """Of each point: that of simple shear, such as 13; `RADIAL` for a uniaxial test along axis 3; or else 0."""
    strengths: dict[str, float] = field(default_factory=dict)
    """The Cauchy stress in kPa at which a subject tore, if it did."""

    __test__ = False  # not a test class, whatever pytest makes of the name

    def __post_init__(self) -> None:
        if not len(self.mode):
            object.__setattr__(self, "mode", np.zeros(len(self.F), dtype=int))

    def __repr__(self) -> str:
        origin = f"{self.source}, synthetic" if self.synthetic else self.source
        return f"<Tests: {len(self)} points of {len(self.subjects)} subject(s), {origin}>"

    def __len__(self) -> int:
        return len(self.F)

    def __getitem__(self, rows: np.ndarray | slice) -> Tests:
        parts = {name: getattr(self, name)[rows] for name in _BY_POINT}
        return replace(self, **parts)

    @property
    def subjects(self) -> list[str]:
        """The subjects, in order of appearance."""
        return list(dict.fromkeys(self.subject.tolist()))

    @property
    def protocols(self) -> list[str]:
        """The protocols, in order of appearance."""
        return list(dict.fromkeys(self.protocol.tolist()))

    @property
    def stretches(self) -> np.ndarray:
        """The stretch of the plane's two axes (n, 2)."""
        return np.linalg.norm(self.F, axis=1)

    @property
    def plane(self) -> np.ndarray:
        """Each point's row of `PLANES`."""
        return np.isin(self.mode, (13, 31, RADIAL)) + 2 * np.isin(self.mode, (23, 32))

    @property
    def strains(self) -> np.ndarray:
        """Those (n, 3) that the three stresses work on: two logarithmic ones, 0 on a free side, and the shear."""
        normal = np.log(np.nan_to_num(self.F[:, [0, 1], [0, 1]], nan=1.0))
        return np.column_stack([normal, self.F[:, 0, 1] + self.F[:, 1, 0]])

    @property
    def in_tension(self) -> bool:
        """Whether all are tests of a wall that is pulled in its own plane, as an artery's are."""
        stresses = self.cauchy[scored(self.cauchy)]
        return not self.mode.any() and bool(stresses.max(initial=0) >= -4 * stresses.min(initial=0))

    @property
    def provenance(self) -> Provenance:
        """The source, and the range of stretch. Rest belongs to the range: every law is exact there."""
        stretches = np.ones((len(self), 3))
        np.put_along_axis(stretches, PLANES[self.plane, :2], np.nan_to_num(self.stretches, nan=1.0), axis=1)
        stretches = stretches[:, :2]
        limits = np.stack([stretches.min(0, initial=1.0), stretches.max(0, initial=1.0)], axis=1)
        return Provenance(self.source, self.synthetic, limits.tolist())

    def by_subject(self) -> dict[str, Tests]:
        """Each subject's tests."""
        rows: dict[str, list[int]] = {}
        for row, name in enumerate(self.subject.tolist()):
            rows.setdefault(name, []).append(row)
        return {name: self[np.array(indices)] for name, indices in rows.items()}

    def find(self, subject: str) -> str:
        """A subject's name as these tests spell it."""
        for name in self.subjects:
            if name.casefold() == subject.strip().casefold():
                return name
        raise InputError(f'{self.source}: no subject "{subject}"; it has {listed(self.subjects)}')

    def one(self, subject: str | None = None) -> Tests:
        """The tests of one subject. Files that name no subject count as one subject's protocols."""
        if subject is not None:
            return self[self.subject == self.find(subject)]
        if len(self.subjects) == 1:
            return self
        if self.named_by_file:
            subjects = np.full(len(self), "+".join(self.subjects))
            strengths = {str(subjects[0]): min(self.strengths.values())} if self.strengths else {}
            return replace(self, subject=subjects, protocol=self.subject + "/" + self.protocol, strengths=strengths)
        raise InputError(
            f"{self.source} holds several subjects ({listed(self.subjects)}); choose one with --subject, or fit "
            "them all into a folder"
        )

    def thinned(self, limit: int) -> Tests:
        """At most `limit` points, evenly spread."""
        return self if len(self) <= limit else self[np.linspace(0, len(self) - 1, limit).round().astype(int)]

    def for_fitting(self) -> Tests:
        """At most `CURVE_POINTS` evenly spread points of each curve: more would change no fit."""
        if len(self) <= CURVE_POINTS:
            return self
        subject, protocol = (np.unique(names, return_inverse=True)[1] for names in (self.subject, self.protocol))
        curve = subject * len(self) + protocol
        order = np.argsort(curve, kind="stable")
        curves = np.split(order, np.flatnonzero(np.diff(curve[order])) + 1)
        kept = [
            rows[np.linspace(0, len(rows) - 1, min(len(rows), CURVE_POINTS)).round().astype(int)] for rows in curves
        ]
        return self[np.sort(np.concatenate(kept))]

    def write(self, path: str | Path, extra: dict[str, np.ndarray] | None = None) -> None:
        """Write the plain table, with further columns only for other kinds of test, synthetic origin or `extra`."""
        columns = {"subject": self.subject, "protocol": self.protocol}

        def only(rows: np.ndarray, named: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
            return {name: np.where(rows, values, np.nan) for name, values in named.items()} if rows.any() else {}

        planar, F = self.mode == 0, self.F
        columns |= only(planar, {f"stretch_{i + 1}": self.stretches[:, i] for i in range(2)})
        columns |= only(planar, {f"cauchy_{i + 1}_kPa": self.cauchy[:, i] for i in range(2)})
        columns |= {"group": np.array([self.groups.get(name, "") for name in self.subject])} if self.groups else {}
        if F[planar][:, [0, 1], [1, 0]].any():
            columns |= only(planar, {f"F{i + 1}{j + 1}": F[:, i, j] for i in range(2) for j in range(2)})
            columns |= only(planar & np.isfinite(self.cauchy[:, 2]), {"cauchy_12_kPa": self.cauchy[:, 2]})
        columns |= only(self.mode == RADIAL, {"stretch_3": F[:, 1, 1], "cauchy_3_kPa": self.cauchy[:, 1]})
        if (sheared := np.isin(self.mode, SHEARS)).any():
            columns["shear_mode"] = np.where(sheared, self.mode.astype(str), "")
            columns |= only(sheared, {"shear_strain": self.strains[:, 2], "shear_stress_kPa": self.cauchy[:, 2]})
        columns |= (extra or {}) | ({"origin": np.full(len(self), "synthetic")} if self.synthetic else {})
        write_csv(path, list(columns), zip(*(column.tolist() for column in columns.values())))


def scored(cauchy: np.ndarray) -> np.ndarray:
    """Which measured stresses (n, 3) count in a score: the normal ones, and the shear where there are none."""
    known = np.isfinite(cauchy)
    return known & np.where(known[:, :2].any(1, keepdims=True), np.arange(cauchy.shape[1]) < 2, True)


def joined(parts: Sequence[Tests]) -> Tests:
    """Several sets of tests as one."""
    subject, protocol, F, cauchy, mode = (np.concatenate([getattr(p, name) for p in parts]) for name in _BY_POINT)
    source = listed(list(dict.fromkeys(part.source for part in parts)), 3)
    notes = tuple(dict.fromkeys(note for part in parts for note in part.notes))
    synthetic = any(p.synthetic for p in parts)
    by_file = all(p.named_by_file for p in parts)
    groups = {name: group for part in parts for name, group in part.groups.items()}
    strengths = dict(sorted((pair for part in parts for pair in part.strengths.items()), reverse=True))
    files = tuple(file for part in parts for file in part.files)
    return Tests(subject, protocol, F, cauchy, source, synthetic, notes, by_file, groups, files, mode, strengths)
