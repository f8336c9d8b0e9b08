"""What is to be solved: a wall, its materials, its pressures and its supports."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nnmat import units
from nnmat.errors import InputError
from nnmat.io.materials import MaterialLike, load_material
from nnmat.laws.material import BULK_MODULUS, Material
from nnmat.meshes.io.source import TAG_FIELDS
from nnmat.meshes.wall.wall import Wall

MAX_PRESSURE = 1000 * units.STRESS["mmHg"]
MAX_UNKNOWNS = 6_000_000
LAYER_ERROR = 0.04  # of the thickness, by which whole cells may miss a layer's boundary on average

Variation = Mapping[str, str | Callable[[np.ndarray], np.ndarray]]
"""For each subject parameter that varies: the name of a field of the geometry, or a function of points (n, 3)."""


@dataclass(frozen=True, eq=False)
class Part:
    """The cells of one material. `weights` is (1, units, columns), or has a row for each cell."""

    name: str
    material: Material
    cells: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Loading:
    """Pressures and the bulk modulus in kPa, how the ends are held, and the tissue's `support` in kPa/mm."""

    pressure: float
    imaged_at: float = 0.0
    ends: str = "clamped"
    support: float = 0.0
    bulk_modulus: float = BULK_MODULUS

    def __post_init__(self) -> None:
        if self.ends not in ("clamped", "sliding"):
            raise InputError(f'--ends is "{self.ends}"; it must be clamped or sliding')
        if (highest := max(self.pressure, self.imaged_at)) > MAX_PRESSURE:
            raise InputError(f"{highest:.4g} kPa is above 1000 mmHg; check the pressure's unit")


@dataclass(frozen=True, eq=False)
class Case:
    """`layers` holds the depths between the layers that are reported."""

    wall: Wall
    parts: list[Part]
    loading: Loading
    layers: tuple[float, ...] = (0.5,)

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


def interfaces(layers: Sequence[tuple[float, Material]]) -> np.ndarray:
    """The depths, from 0 to 1, between (share, material) pairs."""
    shares = np.array([share for share, _ in layers])
    return np.cumsum(shares)[:-1] / shares.sum()


def assign(
    wall: Wall, layers: Sequence[tuple[float, Material]], regions: Mapping[str | int, Material], vary: Variation
) -> list[Part]:
    """The parts of a wall, from (share, material) pairs, inside first."""
    between = interfaces(layers)
    owner = np.searchsorted(between, wall.depth)
    named = [("wall" if len(layers) == 1 else f"layer {i + 1}", material) for i, (_, material) in enumerate(layers)]
    if empty := [name for i, (name, _) in enumerate(named) if not (owner == i).any()]:
        raise InputError(f"no cell of {wall.source} lies in {empty[0]}; use more cells through the wall")
    for i, depth in enumerate(between):
        found = wall.columns @ (owner <= i)
        if np.average(np.abs(found - depth), weights=wall.areas) > LAYER_ERROR:
            raise InputError(
                f"the cells of {wall.source} cannot be parted at {depth:.0%} of the thickness; mesh the wall with a "
                "surface of nodes there, or tag its layers and give them with --region"
            )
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
            if name in part.material.parameters
        }
        if own:
            parts[i] = replace(
                part, name=f"{part.name}, varying in {', '.join(own)}", weights=part.material.weights_for(own)
            )
    return parts
