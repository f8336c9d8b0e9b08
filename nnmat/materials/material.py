"""A model is a class of tissue. A material is one subject of it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import numpy as np
from numpy.typing import ArrayLike

import nnmat
from nnmat import units
from nnmat.errors import InputError
from nnmat.laws.law import NNMAT, NNMAT_1, Law
from nnmat.laws.ops import NUMPY, Ops, Value
from nnmat.laws.terms import SparseLaw
from nnmat.materials.network import ClassNetwork
from nnmat.materials.printing import formula_text
from nnmat.mechanics.response import PointResponse, point_response
from nnmat.mechanics.tube import Tube, TubeCurve
from nnmat.units import Quantity

if TYPE_CHECKING:
    from ufl.core.expr import Expr

    from nnmat.fem_plugin.forms.energy import EnergyOptions
    from nnmat.fem_plugin.forms.stresses import StressOptions
    from nnmat.trainer.data.tests import Tests

BULK_MODULUS = 50_000.0
UNCONVERGED = "The fit did not converge, so these are not the best parameters; check the tests, or try another law."
SYNTHETIC = "This material rests on synthetic data, not on measured tissue."


@dataclass(frozen=True)
class Provenance:
    """Where the data came from, and their [least, greatest] circumferential and axial stretch."""

    source: str
    synthetic: bool = False
    stretch_range: list[list[float]] | None = None


@dataclass(frozen=True)
class Scatter:
    """How closely fits follow a cohort: the median 1 - R2, and the factor that makes a 90% band hold 90%."""

    misfit: float
    band_factor: float = 1.0


@dataclass(frozen=True)
class Restraint:
    """How firmly a fit holds down the stress beyond its data, and the cohort's usual stress in the corners of a
    subject's range of strain, over its peak (corners, 2)."""

    strength: float = 2.0
    corners: list[list[float]] | None = None


@dataclass(frozen=True, eq=False)
class Model:
    """A trained class: its network, the parameters of its cohort, and the Gaussian prior that they give.

    A priori, a subject's raw weights depart from the class's by `refinement` times standard normals.
    With an expert `law`, it is only the prior, and its parameters are that law's raw weights.
    """

    network: ClassNetwork
    subjects: dict[str, list[float]]
    mean: np.ndarray
    covariance: np.ndarray
    refinement: np.ndarray
    plain: Scatter
    refined: Scatter
    provenance: Provenance
    typical_stretch_range: list[list[float]]
    law: Law = NNMAT
    restraint: Restraint = Restraint()

    def __repr__(self) -> str:
        return f"<Model of {len(self.subjects)} subjects: {self.provenance.source}>"

    @property
    def is_class(self) -> bool:
        """Whether it is a class of NNMat, and not the prior of an expert law."""
        return self.law in (NNMAT, NNMAT_1) or isinstance(self.law, SparseLaw)

    @property
    def cohort(self) -> str:
        """The source of its data, unless that is a list of files or folders which would name its subjects."""
        names = re.split(r", | and \d+ more$", self.provenance.source)
        named = any(name in self.subjects or Path(name).stem in self.subjects for name in names)
        return f"a cohort of {len(self.subjects)} subjects" if named else self.provenance.source

    @cached_property
    def root(self) -> np.ndarray:
        """The Cholesky factor of the cohort's covariance."""
        return np.linalg.cholesky(self.covariance)

    def whitened(self, parameters: np.ndarray) -> np.ndarray:
        """Subject parameters as the standard normals that the cohort's Gaussian makes them of."""
        return np.linalg.solve(self.root, parameters - self.mean)

    def coloured(self, normals: np.ndarray) -> np.ndarray:
        """The inverse of `whitened`."""
        return self.mean + self.root @ normals

    def material(self, **parameters: float) -> Material:
        """The subject with these parameters. With none, the typical subject, as uncertain as the cohort is wide."""
        raw, slope = self.network.linearise(self.mean)
        source = f"{'a' if parameters else 'the typical'} subject of {self.cohort}"
        provenance = Provenance(source, self.provenance.synthetic, self.typical_stretch_range)
        if self.is_class:
            named = dict(zip(self.network.names, self.mean.tolist()))
            uncertainty = Uncertainty(self.covariance, slope @ self.root)
            typical = Material(self.law, self.law.from_raw(raw), named, provenance, self, uncertainty)
        else:
            typical = estimated_material(self.law, raw[0], self.root, provenance)
        return typical.with_parameters(**parameters) if parameters else typical

    def outside(self, parameters: np.ndarray) -> list[str]:
        """A note if the subject is farther out than one in a thousand of the cohort would be."""
        from scipy.special import chdtri

        distance = np.linalg.norm(self.whitened(parameters))
        note = f"The subject lies outside the cohort, {distance:.1f} standard deviations from its mean."
        return [note] if distance**2 > chdtri(len(parameters), 0.001) else []

    def fit(self, tests: Tests, *, subject: str | None = None, refine: bool | None = None) -> Material:
        """See `nnmat.fit`."""
        return nnmat.fit(tests, self, subject=subject, refine=refine)

    def save(self, path: str | Path) -> None:
        """Write a model file."""
        nnmat.save(self, path)


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """A Gaussian posterior.

    `covariance` is that of the subject parameters. Raw weights vary as `spread` (weights, k) times k
    standard normals. Measurements scatter about the curve by hypot(`scatter_kPa`, `scatter_share` * stress).
    """

    covariance: np.ndarray
    spread: np.ndarray
    scatter_kPa: float = 0.0
    scatter_share: float = 0.0


@dataclass(frozen=True, eq=False)
class Material:
    """A law with its weights (units, columns), in kPa and degrees. `parameters` describe the subject."""

    law: Law
    weights: np.ndarray
    parameters: dict[str, float]
    provenance: Provenance
    model: Model | None = None
    uncertainty: Uncertainty | None = None
    r2: float | None = None
    notes: list[str] = field(default_factory=list)
    departure: np.ndarray | float = 0.0
    """What refinement added to the class's raw weights."""

    def __post_init__(self) -> None:
        self.law.check(self.weights)

    @staticmethod
    def stated(law: Law, values: Mapping[str, float], provenance: Provenance | None = None) -> Material:
        """A law of one unit with its parameters in kPa and degrees."""
        if set(values) != set(law.columns):
            raise InputError(f"{law.name} needs the weights {', '.join(law.columns)}")
        parameters = {name: float(values[name]) for name in law.columns}
        return Material(
            law, np.array([list(parameters.values())]), parameters, provenance or Provenance("stated values")
        )

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={value:.4g}" for name, value in self.parameters.items())
        return f"<Material {self.law.name}: {values}{', synthetic' if self.provenance.synthetic else ''}>"

    def __str__(self) -> str:
        lines = [f"{self.law.name}, {self.provenance.source}"]
        for i, (name, value) in enumerate(self.parameters.items()):
            unit = {"stress": " kPa", "signed": " kPa", "angle": " degrees"}.get(self.law.columns.get(name, ""), "")
            error = f" +- {np.sqrt(self.uncertainty.covariance[i, i]):.2g}" if self.uncertainty else ""
            lines.append(f"  {name} = {value:.4g}{error}{unit}")
        lines += [f"  {line}" for line in self.formula.splitlines()]
        lines += [] if self.r2 is None else [f"  R2 of the fit = {self.r2:.4f}"]
        return "\n".join(lines + self.remarks)

    @property
    def formula(self) -> str:
        """The energy that a network has found, with its weights. That of an expert law is in the manual."""
        return formula_text(self.law, self.weights)

    @property
    def converged(self) -> bool:
        """False if it comes from a fit that did not."""
        return UNCONVERGED not in self.notes

    @property
    def remarks(self) -> list[str]:
        """What every output should say about this material."""
        return [SYNTHETIC, *self.notes] if self.provenance.synthetic else list(self.notes)

    def _replaced(self, parameters: Mapping[str, Value]) -> list[Value]:
        if unknown := set(parameters) - set(self.parameters):
            raise InputError(f"no parameter {min(unknown)} in this material; it has {', '.join(self.parameters)}")
        return list({**self.parameters, **parameters}.values())

    def _weights(self, values: np.ndarray, ops: Ops) -> np.ndarray:
        if not self.model:
            return values[..., None, :]
        return self.law.from_raw(self.model.network.raw(values, ops) + self.departure, ops)

    def weights_for(self, parameters: Mapping[str, ArrayLike]) -> np.ndarray:
        """Weights (..., units, columns) with some subject parameters replaced, by numbers or by arrays (...)."""
        weights = self._weights(np.stack(np.broadcast_arrays(*self._replaced(parameters)), -1).astype(float), NUMPY)
        self.law.check(weights)
        return weights

    def weights_in(self, ops: Ops, parameters: Mapping[str, Value]) -> np.ndarray:
        """Weights (units, columns) as expressions of subject parameters that are another back end's scalars."""
        values = self._replaced(parameters)
        return self._weights(ops.each(values.__getitem__, np.arange(len(values))), ops)

    def with_parameters(self, **parameters: float) -> Material:
        """The same material with some subject parameters replaced."""
        weights = self.weights_for(parameters)
        named = self.parameters | parameters
        return replace(self, weights=weights, parameters=named, uncertainty=None, r2=None, notes=[])

    def response(
        self,
        F: ArrayLike,
        *,
        circumferential: ArrayLike = (1, 0, 0),
        axial: ArrayLike = (0, 1, 0),
        bulk_modulus: float = 0.0,
        weights: ArrayLike | None = None,
    ) -> PointResponse:
        """Energy, stress and tangent for deformation gradients (..., 3, 3), in NumPy.

        The axes are vectors (3,) or (..., 3). A bulk modulus K in kPa adds K / 2 (J - 1)^2. `weights`
        (..., units, columns), such as `weights_for` gives, are each point's own.
        """
        F = np.asarray(F, dtype=float)
        if F.shape[-2:] != (3, 3):
            raise InputError(f"F has shape {F.shape}; it must be (..., 3, 3)")
        self.law.check(weights := self.weights if weights is None else np.asarray(weights, dtype=float))
        F = np.broadcast_to(F, (*np.broadcast_shapes(F.shape[:-2], weights.shape[:-2]), 3, 3))
        return point_response(self.law, weights, F, orthonormal_axes(circumferential, axial), bulk_modulus)

    def strain_energy(
        self,
        F: Expr | None = None,
        *,
        circumferential: Expr | Sequence[float],
        axial: Expr | Sequence[float],
        C: Expr | None = None,
        **options: Unpack[EnergyOptions],
    ) -> Expr:
        """See `nnmat.strain_energy`."""
        return nnmat.strain_energy(self, F, circumferential=circumferential, axial=axial, C=C, **options)

    def cauchy_stress(self, F: Expr, **options: Unpack[StressOptions]) -> Expr:
        """As a UFL expression; see `nnmat.stress`."""
        return nnmat.stress(self, F, "cauchy", **options)

    def first_piola(self, F: Expr, **options: Unpack[StressOptions]) -> Expr:
        """The first Piola-Kirchhoff stress as a UFL expression; see `nnmat.stress`."""
        return nnmat.stress(self, F, "first_piola", **options)

    def second_piola(self, F: Expr, **options: Unpack[StressOptions]) -> Expr:
        """The second Piola-Kirchhoff stress as a UFL expression; see `nnmat.stress`."""
        return nnmat.stress(self, F, "second_piola", **options)

    def pressure_diameter(
        self, pressures: Sequence[Quantity], *, inner_diameter: Quantity, thickness: Quantity, prestretch: float = 1.0
    ) -> TubeCurve:
        """The states of a thick tube of this unloaded size, which is held at an axial `prestretch`."""
        kPa = np.array([units.parse(one, units.STRESS, "a pressure", zero=True) for one in pressures])
        return Tube.parse(inner_diameter, thickness, prestretch).inflated(self.law, self.weights, kPa)

    def save(self, path: str | Path) -> None:
        """Write a material file."""
        nnmat.save(self, path)


def estimated_material(
    law: Law, raw: np.ndarray, spread: np.ndarray, provenance: Provenance, scatter: tuple[float, float] = (0.0, 0.0)
) -> Material:
    """A law of one unit whose raw weights vary as `spread` times standard normals. Angles come out from 0 to 90."""
    weights, angle = law.from_raw(raw), np.array(list(law.columns.values())) == "angle"
    folded = np.where(angle, 90 - abs(90 - weights % 180), weights)
    spread = np.where(angle & (weights % 180 > 90), -1, 1)[:, None] * spread
    natural = ((law.from_raw(raw + 1e-6) - weights) * 1e6)[:, None] * spread
    material = Material.stated(law, dict(zip(law.columns, folded)), provenance)
    return replace(material, uncertainty=Uncertainty(natural @ natural.T, spread, *scatter))


def orthonormal_axes(circumferential: ArrayLike, axial: ArrayLike) -> np.ndarray:
    """Matrices (..., 3, 3) whose columns are the circumferential, axial and radial unit vectors."""
    first, second = np.broadcast_arrays(np.asarray(circumferential, float), np.asarray(axial, float))
    radial = np.cross(first, second)
    axes = np.stack([first, np.cross(radial, first), radial], axis=-1)
    lengths = np.linalg.norm(axes, axis=-2, keepdims=True)
    if not np.all(lengths > 0):
        raise InputError("the circumferential and axial vectors must be non-zero and not parallel")
    return axes / lengths
