"""What is to be solved: a wall, its materials, its pressures and its supports."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType

import numpy as np
from ufl.core.expr import Expr

from nnmat.errors import InputError
from nnmat.laws.law import STRESSES
from nnmat.materials.files import MaterialLike, load_material
from nnmat.materials.material import SYNTHETIC, Material, Provenance
from nnmat.meshes.io.source import TAG_FIELDS
from nnmat.meshes.options import Field
from nnmat.meshes.wall.wall import Wall
from nnmat.options import Settings, point

MAX_UNKNOWNS = 6_000_000
LAYER_ERROR = 0.04  # of the thickness, by which whole cells may miss a layer's boundary on average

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
        return [SYNTHETIC] if self.provenance.synthetic else []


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
class Case:
    """`loading` has the checked values of `LoadOptions`."""

    wall: Wall
    parts: list[Part]
    loading: Settings

    @property
    def is_prestressed(self) -> bool:
        """Whether the wall is under stress in the image."""
        return bool(self.loading.imaged_at) or self.loading.prestretch != 1

    @property
    def is_custom(self) -> bool:
        """Whether the user has added terms or boundary conditions."""
        return bool(self.loading.terms or self.loading.bcs)

    @cached_property
    def end_motion(self) -> tuple[int, np.ndarray] | None:
        """The number, from 1, of the end that moves, and its displacement."""
        wall, motion, end = self.wall, np.array(self.loading.end_motion), self.loading.moving_end
        if not len(motion):
            return None
        numbers = wall.end_numbers.tolist()
        if len(end) == 1 and end[0] not in numbers:
            raise InputError(f"--moving-end is {end[0]:g}, but {wall.source} has {len(numbers)} ends")
        if len(end) > 1:
            loop = wall.end_near(point(end, "--moving-end"), "--moving-end")
        else:
            loop = numbers.index(end[0]) if end else wall.centreline.ends[wall.landmarks.root]
        return numbers[loop], motion if len(motion) == 3 else -motion * wall.lumen_surface().rings[loop][1]

    @property
    def is_tethered(self) -> bool:
        """Whether the root of an imaged arch moves. The tissue around the arch and below it then resists."""
        wall, motion = self.wall, self.end_motion
        if not (motion and self.is_prestressed and wall.landmarks.arch):
            return False
        return bool(motion[0] == wall.end_numbers[wall.centreline.ends[wall.landmarks.root]])

    def __post_init__(self) -> None:
        if 3 * len(self.wall.points) * (7 if self.wall.cells.shape[1] == 4 else 1) > MAX_UNKNOWNS:
            raise InputError(
                f"the wall has more than {MAX_UNKNOWNS:,} unknowns; use larger cells or a part of the vessel"
            )


def whole(wall: Wall, material: MaterialLike) -> list[Part]:
    """One material throughout."""
    material = load_material(material)
    return [Part("wall", material, np.arange(len(wall.cells)), material.weights[None])]


def _members(wall: Wall, region: str | int) -> np.ndarray:
    """The cells of "FIELD=VALUE", of a named set, or with a number as their tag."""
    name, _, value = str(region).partition("=")
    if not value and name.isdigit():
        name, value = next((tag for tag in TAG_FIELDS if tag in wall.fields), TAG_FIELDS[0]), name
    try:
        number = float(value) if value else None
    except ValueError:
        raise InputError(f'region "{region}": "{value}" is not a number') from None
    return wall.field_named(name) != 0 if number is None else wall.field_named(name) == number


def _diluted(part: Part, shares: np.ndarray) -> Part:
    """A cell that is partly blood, or partly another tissue, has that much less of this one's stiffness."""
    if (shares == 1).all():
        return part
    kinds = ["stress"] if isinstance(part.material, UflEnergy) else list(part.material.law.columns.values())
    stresses = np.isin(kinds, STRESSES)
    return replace(part, weights=part.weights * np.where(stresses, shares[:, None, None], 1))


def interfaces(layers: Sequence[tuple[float, Material | UflEnergy]]) -> np.ndarray:
    """The depths, from 0 to 1, between (share, material) pairs."""
    shares = np.array([share for share, _ in layers])
    return np.cumsum(shares)[:-1] / shares.sum()


def assign(
    wall: Wall,
    layers: Sequence[tuple[float, Material | UflEnergy]],
    regions: Mapping[str | int, Material | UflEnergy],
    vary: Mapping[str, str | Field],
    inclusions: Mapping[str, Material | UflEnergy],
    graded: Callable[[Part], Part] = lambda part: part,
) -> list[Part]:
    """The parts of a wall, from (share, material) pairs, inside first.

    `inclusions` has the materials of "thrombus" and "calcification", for the cells that the wall marks so.
    `graded` may give the wall's own part weights that vary from cell to cell.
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
    if wall.thrombus:
        owner[~wall.in_wall] = len(named)
        named.append(("thrombus", inclusions["thrombus"]))
    hard = wall.fields.get("calcification", np.zeros(len(owner))).astype(float)
    for region, material in regions.items():
        if not (members := _members(wall, region)).any():
            raise InputError(f'no cell of {wall.source} lies in region "{region}"')
        owner[members], hard[members] = len(named), 0
        named.append((f"region {region}", material))
    soft = wall.fields.get("solid_share", np.ones(len(owner))) - hard
    cells = [np.flatnonzero((owner == i) & (soft > 0)) for i in range(len(named))]
    parts = [Part(name, one, own, one.weights[None]) for (name, one), own in zip(named, cells) if len(own)]

    centres = wall.points[wall.cells].mean(1) if vary else wall.points
    values = {name: wall.field_named(how) if isinstance(how, str) else how(centres) for name, how in vary.items()}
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
        elif part.name == "wall":
            parts[i] = graded(part)
    plaque = Part("calcification", stiff := inclusions["calcification"], np.flatnonzero(hard), stiff.weights[None])
    return [
        _diluted(part, (hard if part is plaque else soft)[part.cells]) for part in [*parts, plaque] if len(part.cells)
    ]
