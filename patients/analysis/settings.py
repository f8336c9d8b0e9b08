"""What the options of a stress analysis mean together."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nnmat import units
from nnmat.errors import InputError
from nnmat.fem_plugin.model.case import UflEnergy, interfaces
from nnmat.materials.files import DEFAULT_MATERIAL
from nnmat.meshes.coordinates.chart import CURVES
from nnmat.meshes.options import mesh_settings
from nnmat.meshes.wall.layers import IN_PLACE
from nnmat.options import Settings
from nnmat.patients.options import PROTOCOLS, Materials, StressOptions, tissue

MAX_SAMPLES, MAX_PRESSURES = 10_000, 100
ROUNDED = 0.015  # by which shares may miss their sum, as three of 0.33 do


def sheets(depths: np.ndarray, between: np.ndarray, *, by_shares: bool) -> np.ndarray:
    """The depths of a grown wall's sheets of nodes: about those asked for, with one between each two materials."""
    bounds = np.array([0, *between, 1])
    if by_shares:
        return np.union1d(bounds, depths[np.abs(depths[:, None] - bounds).min(1) > IN_PLACE])
    each = -(-(len(depths) - 1) // (len(bounds) - 1))
    return np.unique(np.linspace(bounds[:-1], bounds[1:], each + 1))


def _faults(s: Settings) -> dict[str, Any]:
    """Each message, with whether it applies."""
    shares, sampled = [share for share, _ in s.tissues], s.samples or s.thickness_sd or s.pressure_sd
    walls = [*(one for _, one in s.tissues), *s.regions.values()]
    known = dict.fromkeys(name for one in walls for name in one.parameters)
    return {
        f"the layers' shares add up to {sum(shares):.3g}; give shares of the thickness, which add up to 1": (
            max(shares) < 1 and abs(sum(shares) - 1) > ROUNDED
        ),
        f"no material has a parameter {min(set(s.vary) - set(known), default='')}; there are {', '.join(known)}": (
            set(s.vary) - set(known)
        ),
        "--ends free needs bcs of your own": s.ends == "free" and not (s.terms or s.bcs),
        "--end-motion needs ends that are clamped or sliding": s.end_motion and s.ends == "free",
        "--end-motion takes one length, outward along the end's axis, or three, along x, y and z": (
            len(s.end_motion) not in (0, 1, 3)
        ),
        "--moving-end needs --end-motion": s.moving_end and not s.end_motion,
        "--strength takes one stress, or a circumferential, an axial and perhaps a shear one": len(s.strength) > 3,
        f"--sweep takes up to {MAX_PRESSURES} pressures": len(s.sweep) > MAX_PRESSURES,
        f"a segment needs another name than {' or '.join(CURVES)}": set(s.segments) & set(CURVES),
        "--unloaded needs a geometry imaged under pressure, not --imaged-at 0": s.unloaded and not s.imaged_at,
        "--unloaded holds the ends in place, so it takes neither --prestretch nor --end-motion": (
            s.unloaded and (s.end_motion or s.prestretch != 1)
        ),
        f"intervals need --samples from 10 to {MAX_SAMPLES}": sampled and not 10 <= (s.samples or 0) <= MAX_SAMPLES,
        "intervals need a pressure": sampled and not s.pressure,
        "an energy of your own needs --engine ufl": s.own_energy and s.engine != "ufl",
        "an energy, terms or bcs of your own take neither --unloaded nor --samples": (
            (s.own_energy or s.terms or s.bcs) and (s.unloaded or sampled)
        ),
    }


def stress_settings(material: Materials | None, options: Mapping[str, Any]) -> Settings:
    """Check the arguments of `nnmat.wall_stress`.

    `tissues` are the wall's (share, material) pairs, with `interfaces` between them, and `by_default` says that they
    were left to nnmat. `inclusions` are the materials of thrombus and calcification.
    """
    stated = {name: value for name, value in options.items() if value is not None}
    protocol = dict(PROTOCOLS.get(stated.get("protocol", ""), {}))
    material = own if (own := protocol.pop("material", None)) and material is None else material
    s = mesh_settings(dict(options) | protocol | stated, StressOptions)
    s.given = [name for name in s.given if name in stated]
    if s.protocol == "bioparr" and "imaged_at" not in stated:
        s.imaged_at = s.pressure
    if s.age and material not in (None, DEFAULT_MATERIAL):
        raise InputError(f"--age moves {DEFAULT_MATERIAL}; another material has a stiffness of its own")
    given: Any = material if isinstance(material, list | tuple) else [(1.0, material or DEFAULT_MATERIAL)]
    s.tissues = [(units.parse(share, units.RATIO, "a layer's share"), tissue(one)) for share, one in given]
    s.by_default, s.interfaces = material is None, interfaces(s.tissues)
    s.inclusions = {"thrombus": s.thrombus_material, "calcification": s.calcification_material}
    s.regions, s.vary, s.segments = s.regions or {}, s.vary or {}, s.segments or {}
    everything = [*(one for _, one in s.tissues), *s.regions.values(), *s.inclusions.values()]
    s.own_energy = any(isinstance(one, UflEnergy) for one in everything)
    s.engine = s.engine or ("ufl" if s.own_energy else "kernel")
    for message, applies in _faults(s).items():
        if applies:
            raise InputError(message)
    if len(s.tissues) > 1:
        s.depths = sheets(s.depths, s.interfaces, by_shares=np.ndim(s.layers) > 0)
    return s
