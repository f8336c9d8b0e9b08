"""The options of a stress analysis, checked and in mm and kPa."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, Unpack

import numpy as np

from nnmat import units
from nnmat.errors import InputError
from nnmat.fem_plugin.model.case import (
    Conditions,
    EndMotion,
    EnergyFunction,
    Loading,
    Terms,
    UflEnergy,
    Variation,
    interfaces,
)
from nnmat.fem_plugin.post.rupture import NORMAL_DIAMETER, Patient, either
from nnmat.fem_plugin.studies.sampling import Sampling
from nnmat.fem_plugin.studies.sweep import pressures
from nnmat.io.materials import ABDOMINAL_MATERIAL, DEFAULT_MATERIAL, MaterialLike, load_material
from nnmat.laws.material import BULK_MODULUS, Material
from nnmat.meshes.coordinates.segments import Bound, Segments, point
from nnmat.meshes.wall.layers import IN_PLACE
from nnmat.meshes.wall.settings import MeshOptions, MeshSettings
from nnmat.meshes.wall.wall import Wall
from nnmat.units import Quantity

Tissue = MaterialLike | EnergyFunction | ModuleType
Materials = Tissue | Sequence[tuple[Quantity, Tissue]]
"""One material, or (share of the thickness, material) for each layer from the lumen outward."""

AGES = (20, 95)  # years, for which a stiffness is published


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
    thrombus_material: Tissue
    calcification_material: Tissue
    porous_thrombus: bool
    age: float | None
    sex: str | None
    family_history: str | bool | None
    normal_diameter: Quantity
    inlet: Sequence[float] | None
    segments: Mapping[str, Sequence[Bound]] | None
    segment_labels: str | Path | None
    prestretch: float
    end_motion: Quantity | Sequence[Quantity] | None
    moving_end: int | Sequence[float] | None
    sweep: Quantity | Sequence[Quantity] | None


def _loaded(given: Tissue) -> Material | UflEnergy:
    return UflEnergy.of(given) if callable(given) or isinstance(given, ModuleType) else load_material(given)


def _several(given: Any) -> list[Any]:
    """An option that takes one value or more."""
    return [] if given is None else np.array(given, dtype=object, ndmin=1).tolist()


def _end_motion(motion: list[Quantity], end: list[float]) -> EndMotion | None:
    if not motion:
        if end:
            raise InputError("--moving-end needs --end-motion")
        return None
    if len(motion) not in (1, 3):
        raise InputError("--end-motion takes one length, outward along the end's axis, or three, along x, y and z")
    chosen = None if not end else int(end[0]) if len(end) == 1 else point(end, "--moving-end")
    return EndMotion(np.array([units.signed(part, units.LENGTH, "--end-motion") for part in motion]), chosen)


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
    inclusions: dict[str, Material | UflEnergy]
    patient: Patient | None
    by_default: bool
    """Whether the wall's material was left to nnmat."""
    age: float | None
    mesh: MeshSettings
    mesh_options: list[str]
    inlet: np.ndarray | None
    segments: Segments
    sweep: list[float]

    @property
    def interfaces(self) -> np.ndarray:
        """The depths, from 0 to 1, between the layers."""
        return interfaces(self.layers)

    def for_wall(self, wall: Wall) -> StressSettings:
        """With the default material that thrombus or an age brings."""
        if self.loading.porous and not wall.thrombus:
            raise InputError("--porous-thrombus needs thrombus; give it with --thrombus or --outer")
        layers = self.layers
        if wall.thrombus and self.by_default:
            note = "--age does not enter: no published stiffness of abdominal aneurysms by age was found."
            layers = [(1.0, replace(load_material(ABDOMINAL_MATERIAL), notes=[note] if self.age else []))]
        elif self.age:
            from nnmat.fem_plugin.studies.calibration import at_age  # SciPy's optimisers are slow to load

            layers = [(1.0, at_age(self.age))]
        return replace(self, layers=layers, patient=self.patient or (Patient() if wall.thrombus else None))

    @staticmethod
    def parse(material: Materials | None, **options: Unpack[StressOptions]) -> StressSettings:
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
            left.pop("porous_thrombus", False),
            left.pop("prestretch", 1.0),
            _end_motion(_several(left.pop("end_motion", None)), _several(left.pop("moving_end", None))),
        )
        strength = [units.parse(s, units.STRESS, "--strength") for s in _several(left.pop("strength", None))]
        if len(strength) > 3:
            raise InputError("--strength takes one stress, or a circumferential, an axial and perhaps a shear one")
        sweep = pressures(_several(left.pop("sweep", None)), loading)
        inlet, bounds, mask = (left.pop(name, None) for name in ("inlet", "segments", "segment_labels"))
        if (unloaded := left.pop("unloaded", False)) and not loading.imaged_at:
            raise InputError(
                "--unloaded needs a geometry imaged under pressure; with --imaged-at 0 it is unloaded already"
            )
        if unloaded and (loading.end_motion or loading.prestretch != 1):
            raise InputError("--unloaded holds the ends in place, so it takes neither --prestretch nor --end-motion")
        spreads = (
            left.pop("samples", 0),
            quantity("thickness_sd", 0.0, units.LENGTH),
            quantity("pressure_sd", 0.0, units.STRESS),
        )
        sampling = Sampling(*spreads) if any(spreads) else None
        if sampling and not loading.pressure:
            raise InputError("intervals need a pressure")

        by_default = material is None
        if (age := left.pop("age", None)) is not None:
            if not (by_default or material == DEFAULT_MATERIAL):
                raise InputError(f"--age moves {DEFAULT_MATERIAL}; another material has a stiffness of its own")
            if not AGES[0] <= age <= AGES[1]:
                raise InputError(f"--age is {age:g}; published values reach from {AGES[0]} to {AGES[1]} years")
        material = DEFAULT_MATERIAL if material is None else material
        inclusions = {name: _loaded(left.pop(f"{name}_material", name)) for name in ("thrombus", "calcification")}
        known_patient = any(left.get(name) is not None for name in ("sex", "family_history", "normal_diameter"))
        patient = Patient(
            either(left.pop("sex", None), "--sex", ("male", "m", "man"), ("female", "f", "woman", "w")),
            either(
                left.pop("family_history", None),
                "--family-history",
                ("yes", "y", "true", "1"),
                ("no", "n", "false", "0"),
            ),
            quantity("normal_diameter", NORMAL_DIAMETER, units.LENGTH, zero=False),
        )
        given: Any = material if isinstance(material, list | tuple) else [(1.0, material)]
        layers = [(units.parse(share, {"": 1.0, "%": 0.01}, "a layer's share"), _loaded(one)) for share, one in given]
        regions = {name: _loaded(one) for name, one in (left.pop("regions", None) or {}).items()}
        vary = left.pop("vary", None) or {}
        tissues = [*(one for _, one in layers), *regions.values(), *inclusions.values()]
        needs_ufl = loading.is_custom or any(isinstance(one, UflEnergy) for one in tissues)
        if (engine := left.pop("engine", "ufl" if needs_ufl else "kernel")) not in ("kernel", "ufl"):
            raise InputError(f'--engine is "{engine}"; it must be kernel or ufl')
        if needs_ufl and (engine != "ufl" or unloaded or sampling):
            raise InputError("an energy, terms or bcs of your own need --engine ufl, without --unloaded or --samples")
        if loading.porous and engine == "ufl":
            raise InputError("--porous-thrombus presses on a surface inside the mesh, which only --engine kernel does")
        known = dict.fromkeys(name for one in tissues[:-2] for name in one.parameters)
        if unknown := set(vary) - set(known):
            raise InputError(f"no material has a parameter {min(unknown)}; there are {', '.join(known)}")
        mesh = MeshSettings.parse(**left)
        if len(layers) > 1:
            mesh = replace(
                mesh, depths=_sheets(mesh.depths, interfaces(layers), by_shares=np.ndim(left.get("layers", 0)) > 0)
            )
        mesh_options = sorted(name for name, value in left.items() if value is not None)
        return StressSettings(
            layers,
            regions,
            vary,
            loading,
            strength,
            unloaded,
            sampling,
            engine,
            inclusions,
            patient if known_patient else None,
            by_default,
            age,
            mesh,
            mesh_options,
            None if inlet is None else point(inlet, "--inlet"),
            Segments.parse(bounds, mask, mesh.selection.scale),
            sweep,
        )
