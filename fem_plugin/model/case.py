"""What is to be solved: a wall, its materials, its pressures and its supports."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import ModuleType

import numpy as np
import ufl
from dolfinx import fem
from ufl.core.expr import Expr

from nnmat import units
from nnmat.errors import InputError, place
from nnmat.io.materials import MaterialLike, load_material
from nnmat.laws.material import BULK_MODULUS, SYNTHETIC, Material, Provenance
from nnmat.meshes.cells import length
from nnmat.meshes.io.domain import Domain
from nnmat.meshes.io.source import TAG_FIELDS
from nnmat.meshes.wall.wall import Wall

MAX_PRESSURE = 1000 * units.MMHG
PRESTRETCH = (0.8, 2.0)  # a mouse's aorta reaches 1.8; other values are more likely percentages or strains
MAX_UNKNOWNS = 6_000_000
LAYER_ERROR = 0.04  # of the thickness, by which whole cells may miss a layer's boundary on average

Variation = Mapping[str, str | Callable[[np.ndarray], np.ndarray]]
"""For each subject parameter that varies: the name of a field of the geometry, or a function of points (n, 3)."""


Terms = Callable[[Domain, Expr, Expr], ufl.Form]
"""Further terms of the residual, for a displacement u and a test function v."""
Conditions = Callable[[Domain], Sequence[fem.DirichletBC]]
"""Boundary conditions on `domain.space`."""
EnergyFunction = Callable[[Expr, Expr, Expr], Expr]
"""An isochoric energy in kPa, of F and the circumferential and axial directions."""


@dataclass(frozen=True, eq=False)
class UflEnergy:
    """An energy of the user's own, in the place of a material. nnmat knows no more of it than UFL does."""

    function: EnergyFunction
    provenance: Provenance

    @staticmethod
    def of(given: EnergyFunction | ModuleType) -> UflEnergy:
        """From a function, or from a module as `export --to ufl` writes it."""
        function = getattr(given, "strain_energy", given)
        if not callable(function):
            raise InputError("the module has no function strain_energy(F, circumferential, axial)")
        synthetic = bool(getattr(function, "__globals__", {}).get("SYNTHETIC"))
        return UflEnergy(function, Provenance(getattr(given, "__name__", "a function"), synthetic))

    @property
    def parameters(self) -> dict[str, float]:
        """It has none that nnmat can vary."""
        return {}

    @property
    def weights(self) -> np.ndarray:
        """Its only weight is a factor on all of it."""
        return np.ones((1, 1))

    @property
    def remarks(self) -> list[str]:
        """What every output should say about it."""
        return [SYNTHETIC] * self.provenance.synthetic


@dataclass(frozen=True, eq=False)
class Part:
    """The cells of one material. `weights` is (1, units, columns), or has a row for each cell."""

    name: str
    material: Material | UflEnergy
    cells: np.ndarray
    weights: np.ndarray

    @property
    def known(self) -> Material:
        """The material, for what needs its law."""
        if isinstance(self.material, UflEnergy):
            raise InputError("this needs a material, not a UFL energy")
        return self.material

    @property
    def law_name(self) -> str:
        """For reports."""
        return "a UFL energy" if isinstance(self.material, UflEnergy) else self.material.law.name


@dataclass(frozen=True, eq=False)
class EndMotion:
    """An end moves by a vector, or by one length along its outward normal, in mm.

    `end` is its number, a point near it, or None for the inlet.
    """

    motion: np.ndarray
    end: int | np.ndarray | None = None

    def on(self, wall: Wall) -> tuple[int, np.ndarray]:
        """The end's number, from 1, and its displacement."""
        numbers = wall.end_numbers.tolist()
        centres, inward, radii = map(np.array, zip(*wall.lumen_surface().rings))
        if isinstance(self.end, np.ndarray):
            loop = int((gaps := length(centres - self.end)).argmin())
            if gaps[loop] > 2 * radii[loop]:
                raise InputError(f"no end is near {place(self.end)}; they are at {', '.join(map(place, centres))}")
        elif self.end is None or self.end in numbers:
            loop = wall.centreline.ends[0] if self.end is None else numbers.index(self.end)
        else:
            raise InputError(f"--moving-end is {self.end}, but {wall.source} has {len(numbers)} ends")
        return numbers[loop], self.motion if len(self.motion) == 3 else -self.motion * inward[loop]


@dataclass(frozen=True)
class Loading:
    """Pressures and the bulk modulus in kPa, how the ends are held, and the tissue's `support` in kPa/mm.

    `prestretch` is the imaged length of the wall over its stress-free length.
    """

    pressure: float
    imaged_at: float = 0.0
    ends: str = "clamped"
    support: float = 0.0
    bulk_modulus: float = BULK_MODULUS
    terms: Terms | None = None
    bcs: Conditions | None = None
    porous: bool = False
    prestretch: float = 1.0
    end_motion: EndMotion | None = None

    def __post_init__(self) -> None:
        if self.ends not in ("clamped", "sliding") and not (self.ends == "free" and self.is_custom):
            raise InputError(f'--ends is "{self.ends}"; it must be clamped or sliding, or free with bcs of your own')
        if (highest := max(self.pressure, self.imaged_at)) > MAX_PRESSURE:
            raise InputError(f"{highest:.4g} kPa is above 1000 mmHg; check the pressure's unit")
        if not PRESTRETCH[0] <= self.prestretch <= PRESTRETCH[1]:
            raise InputError(
                f"--prestretch is {self.prestretch:g}; it is a ratio of lengths, such as 1.18, "
                f"from {PRESTRETCH[0]:g} to {PRESTRETCH[1]:g}"
            )
        if self.end_motion and self.ends == "free":
            raise InputError("--end-motion needs ends that are clamped or sliding")

    @property
    def is_prestressed(self) -> bool:
        """Whether the wall is under stress in the image."""
        return bool(self.imaged_at) or self.prestretch != 1

    @property
    def is_custom(self) -> bool:
        """Whether the user has added terms or boundary conditions."""
        return bool(self.terms or self.bcs)


@dataclass(frozen=True, eq=False)
class Case:
    """`layers` holds the depths between the layers that are reported."""

    wall: Wall
    parts: list[Part]
    loading: Loading
    layers: tuple[float, ...] = (0.5,)
    engine: str = "kernel"

    def __post_init__(self) -> None:
        if 3 * len(self.wall.points) * (7 if self.wall.cells.shape[1] == 4 else 1) > MAX_UNKNOWNS:
            raise InputError(
                f"the wall has more than {MAX_UNKNOWNS:,} unknowns; use larger cells or a part of the vessel"
            )


def whole(wall: Wall, material: MaterialLike) -> list[Part]:
    """One material throughout."""
    material = load_material(material)
    return [Part("wall", material, np.arange(len(wall.cells)), material.weights[None])]


def _field(wall: Wall, name: str) -> np.ndarray:
    for known, values in wall.fields.items():
        if known.casefold() == name.casefold():
            return values
    raise InputError(f'{wall.source} has no field or set "{name}"; it has {", ".join(wall.fields) or "none"}')


def _members(wall: Wall, region: str | int) -> np.ndarray:
    """The cells of "FIELD=VALUE", of a named set, or with a number as their tag."""
    name, _, value = str(region).partition("=")
    if not value and name.isdigit():
        name, value = next((tag for tag in TAG_FIELDS if tag in wall.fields), TAG_FIELDS[0]), name
    try:
        number = float(value) if value else None
    except ValueError:
        raise InputError(f'region "{region}": "{value}" is not a number') from None
    return _field(wall, name) != 0 if number is None else _field(wall, name) == number


def _diluted(part: Part, shares: np.ndarray) -> Part:
    """A cell that is partly blood has that much less stiffness."""
    if (shares == 1).all():
        return part
    kinds = ["stress"] if isinstance(part.material, UflEnergy) else list(part.material.law.columns.values())
    stresses = np.isin(kinds, ("stress", "signed"))
    return replace(part, weights=part.weights * np.where(stresses, shares[:, None, None], 1))


def interfaces(layers: Sequence[tuple[float, Material | UflEnergy]]) -> np.ndarray:
    """The depths, from 0 to 1, between (share, material) pairs."""
    shares = np.array([share for share, _ in layers])
    return np.cumsum(shares)[:-1] / shares.sum()


def assign(
    wall: Wall,
    layers: Sequence[tuple[float, Material | UflEnergy]],
    regions: Mapping[str | int, Material | UflEnergy],
    vary: Variation,
    inclusions: Mapping[str, Material | UflEnergy],
) -> list[Part]:
    """The parts of a wall, from (share, material) pairs, inside first.

    `inclusions` has the materials of "thrombus" and "calcification", for the cells that the wall marks so.
    """
    between = interfaces(layers)
    owner = np.searchsorted(between, wall.depth)
    named = [("wall" if len(layers) == 1 else f"layer {i + 1}", material) for i, (_, material) in enumerate(layers)]
    if empty := [name for i, (name, _) in enumerate(named) if not (owner[wall.in_wall] == i).any()]:
        raise InputError(f"no cell of {wall.source} lies in {empty[0]}; use more cells through the wall")
    for i, depth in enumerate(between):
        found = wall.columns @ (owner <= i)
        if np.average(np.abs(found - depth), weights=wall.areas) > LAYER_ERROR:
            raise InputError(
                f"the cells of {wall.source} cannot be parted at {depth:.0%} of the thickness; mesh the wall with a "
                "surface of nodes there, or tag its layers and give them with --region"
            )
    for name, material in inclusions.items():
        if name in wall.fields and (wall.thrombus or name != "thrombus"):
            owner[wall.fields[name] != 0] = len(named)
            named.append((name, material))
    for region, material in regions.items():
        if not (members := _members(wall, region)).any():
            raise InputError(f'no cell of {wall.source} lies in region "{region}"')
        owner[members] = len(named)
        named.append((f"region {region}", material))
    parts = [
        Part(n, m, np.flatnonzero(owner == i), m.weights[None]) for i, (n, m) in enumerate(named) if (owner == i).any()
    ]

    centres = wall.points[wall.cells].mean(1) if vary else wall.points
    values = {name: _field(wall, how) if isinstance(how, str) else how(centres) for name, how in vary.items()}
    for i, part in enumerate(parts):
        own = {
            name: np.broadcast_to(v, len(centres))[part.cells]
            for name, v in values.items()
            if name in part.material.parameters and part.name not in inclusions
        }
        if own:
            parts[i] = replace(
                part, name=f"{part.name}, varying in {', '.join(own)}", weights=part.known.weights_for(own)
            )
    return (
        [_diluted(part, wall.fields["solid_share"][part.cells]) for part in parts]
        if "solid_share" in wall.fields
        else parts
    )
