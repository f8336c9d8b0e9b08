"""The options of a stress analysis, checked and in mm and kPa."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, Literal, Unpack

import numpy as np

from nnmat import units
from nnmat.errors import InputError
from nnmat.fem_plugin.model.case import Conditions, EnergyFunction, Loading, Terms, UflEnergy, Variation, interfaces
from nnmat.fem_plugin.studies.sampling import Sampling
from nnmat.io.materials import MaterialLike, load_material
from nnmat.laws.material import BULK_MODULUS, Material
from nnmat.meshes.wall.layers import IN_PLACE
from nnmat.meshes.wall.settings import MeshOptions, MeshSettings
from nnmat.units import Quantity

Tissue = MaterialLike | EnergyFunction | ModuleType
Materials = Tissue | Sequence[tuple[Quantity, Tissue]]
"""One material, or (share of the thickness, material) for each layer from the lumen outward."""


class StressOptions(MeshOptions, total=False):
    """The keywords of `nnmat.wall_stress`, which describes them."""

    pressure: Quantity
    imaged_at: Quantity
    ends: str
    support: Quantity
    regions: Mapping[str | int, Tissue] | None
    vary: Variation | None
    strength: Quantity | Sequence[Quantity]
    bulk_modulus: Quantity
    unloaded: bool
    samples: int
    thickness_sd: Quantity
    pressure_sd: Quantity
    engine: Literal["kernel", "ufl"]
    terms: Terms | None
    bcs: Conditions | None


def _loaded(given: Tissue) -> Material | UflEnergy:
    return UflEnergy.of(given) if callable(given) or isinstance(given, ModuleType) else load_material(given)


def _sheets(depths: np.ndarray, between: np.ndarray, *, by_shares: bool) -> np.ndarray:
    """The depths of a grown wall's sheets of nodes: about those asked for, with one between each two materials."""
    bounds = np.array([0, *between, 1])
    if by_shares:
        return np.union1d(bounds, depths[np.abs(depths[:, None] - bounds).min(1) > IN_PLACE])
    each = -(-(len(depths) - 1) // (len(bounds) - 1))
    return np.unique(np.linspace(bounds[:-1], bounds[1:], each + 1))


@dataclass(frozen=True, eq=False)
class StressSettings:
    """All that an analysis needs besides its geometry. `mesh_options` names the options of meshing that were given."""

    layers: list[tuple[float, Material | UflEnergy]]
    regions: dict[str | int, Material | UflEnergy]
    vary: Variation
    loading: Loading
    strength: list[float]
    unloaded: bool
    sampling: Sampling | None
    engine: str
    mesh: MeshSettings
    mesh_options: list[str]

    @property
    def interfaces(self) -> np.ndarray:
        """The depths, from 0 to 1, between the layers."""
        return interfaces(self.layers)

    @staticmethod
    def parse(material: Materials, **options: Unpack[StressOptions]) -> "StressSettings":
        """Check the arguments of `nnmat.wall_stress`."""
        left: dict[str, Any] = dict(options)

        def quantity(name: str, default: Quantity, known: dict[str, float], *, zero: bool = True) -> float:
            return units.parse(left.pop(name, default), known, f"--{name.replace('_', '-')}", zero=zero)

        loading = Loading(
            quantity("pressure", "120 mmHg", units.STRESS),
            quantity("imaged_at", "80 mmHg", units.STRESS),
            left.pop("ends", "clamped"),
            quantity("support", 0.0, units.SUPPORT),
            quantity("bulk_modulus", BULK_MODULUS, units.STRESS, zero=False),
            left.pop("terms", None),
            left.pop("bcs", None),
        )
        strength = left.pop("strength", ())
        strength = [units.parse(s, units.STRESS, "--strength") for s in np.array(strength, dtype=object, ndmin=1)]
        if len(strength) > 2:
            raise InputError("--strength takes one stress, or a circumferential and an axial one")
        if (unloaded := left.pop("unloaded", False)) and not loading.imaged_at:
            raise InputError(
                "--unloaded needs a geometry imaged under pressure; with --imaged-at 0 it is unloaded already"
            )
        spreads = (
            left.pop("samples", 0),
            quantity("thickness_sd", 0.0, units.LENGTH),
            quantity("pressure_sd", 0.0, units.STRESS),
        )
        sampling = Sampling(*spreads) if any(spreads) else None
        if sampling and not loading.pressure:
            raise InputError("intervals need a pressure")

        given: Any = material if isinstance(material, list | tuple) else [(1.0, material)]
        layers = [(units.parse(share, {"": 1.0, "%": 0.01}, "a layer's share"), _loaded(one)) for share, one in given]
        regions = {name: _loaded(one) for name, one in (left.pop("regions", None) or {}).items()}
        vary = left.pop("vary", None) or {}
        tissues = [*(one for _, one in layers), *regions.values()]
        needs_ufl = loading.is_custom or any(isinstance(one, UflEnergy) for one in tissues)
        if (engine := left.pop("engine", "ufl" if needs_ufl else "kernel")) not in ("kernel", "ufl"):
            raise InputError(f'--engine is "{engine}"; it must be kernel or ufl')
        if needs_ufl and (engine != "ufl" or unloaded or sampling):
            raise InputError("an energy, terms or bcs of your own need --engine ufl, without --unloaded or --samples")
        known = dict.fromkeys(name for one in tissues for name in one.parameters)
        if unknown := set(vary) - set(known):
            raise InputError(f"no material has a parameter {min(unknown)}; there are {', '.join(known)}")
        mesh = MeshSettings.parse(**left)
        if len(layers) > 1:
            mesh = replace(
                mesh, depths=_sheets(mesh.depths, interfaces(layers), by_shares=np.ndim(left.get("layers", 0)) > 0)
            )
        mesh_options = sorted(name for name, value in left.items() if value is not None)
        return StressSettings(layers, regions, vary, loading, strength, unloaded, sampling, engine, mesh, mesh_options)
