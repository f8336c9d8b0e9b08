"""The whole analysis in one call: geometry and material in, wall stress out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from mpi4py import MPI

import nnmat
from nnmat import units
from nnmat.errors import InputError, SolveError
from nnmat.fem_plugin.case import Case, Variation, assign, interfaces
from nnmat.fem_plugin.inflation import inflate
from nnmat.fem_plugin.partition import on_root
from nnmat.fem_plugin.recovery import Recovery
from nnmat.fem_plugin.result import Result
from nnmat.fem_plugin.sampling import MAX_SAMPLES, intervals
from nnmat.fem_plugin.unloading import unload
from nnmat.files import DEFAULT_MATERIAL, MaterialLike, load_material
from nnmat.material import BULK_MODULUS
from nnmat.meshes.extrusion import layer_depths
from nnmat.meshes.layers import IN_PLACE, with_interfaces
from nnmat.meshes.sources import SOLIDS
from nnmat.meshes.wall import Wall
from nnmat.units import Quantity


def wall_of(geometry: str | Path | Wall, comm: Any, mesh_options: dict[str, Any]) -> Wall:
    """A geometry's wall, meshed once and given to every rank."""
    if not isinstance(geometry, Wall):
        return on_root(comm, lambda: nnmat.mesh(geometry, **mesh_options))
    if mesh_options:
        raise InputError(f"{min(mesh_options)} is no option for a wall that is already meshed")
    return geometry


def _cell_layers(asked: int | Sequence[float], between: np.ndarray) -> list[float]:
    """The shares of the layers of cells: those asked for, with a sheet of nodes between each two materials."""
    bounds, depths = np.array([0, *between, 1]), layer_depths(asked)
    if isinstance(asked, int):
        each = -(-asked // (len(between) + 1))
        return np.repeat(np.diff(bounds) / each, each).tolist()
    return np.diff(np.union1d(bounds, depths[np.abs(depths[:, None] - bounds).min(1) > IN_PLACE])).tolist()


def wall_stress(
    geometry: str | Path | Wall,
    material: MaterialLike | Sequence[tuple[float, MaterialLike]] = DEFAULT_MATERIAL,
    *,
    pressure: Quantity = "120 mmHg",
    imaged_at: Quantity = "80 mmHg",
    ends: str = "clamped",
    support: Quantity = 0.0,
    regions: Mapping[str | int, MaterialLike] | None = None,
    vary: Variation | None = None,
    strength: Quantity | Sequence[Quantity] = (),
    bulk_modulus: Quantity = BULK_MODULUS,
    unloaded: bool = False,
    samples: int = 0,
    thickness_sd: Quantity = 0.0,
    pressure_sd: Quantity = 0.0,
    comm: Any = MPI.COMM_WORLD,
    **mesh_options: Any,
) -> Result:
    """The wall stress at `pressure` of a vessel that was imaged under `imaged_at` (0 if unloaded).

    `material` is one material, or (share of the thickness, material) for each layer from the lumen outward.
    `regions` gives tagged cells materials of their own, and `vary` makes subject parameters fields.
    `strength` is one stress, or a circumferential and an axial one. `unloaded` also seeks the stress-free
    shape. `samples` carries the uncertainty of material, thickness and pressure to intervals.
    Other options go to `nnmat.mesh`. Under MPI, call it on every rank.
    """
    loads = {"--pressure": pressure, "--imaged-at": imaged_at, "--pressure-sd": pressure_sd}
    load, imaged, load_sd = (units.parse(value, units.STRESS, name, zero=True) for name, value in loads.items())
    springs = units.parse(support, units.SUPPORT, "--support", zero=True)
    bulk = units.parse(bulk_modulus, units.STRESS, "--bulk-modulus")
    wall_sd = units.parse(thickness_sd, units.LENGTH, "--thickness-sd", zero=True)
    strengths = [
        units.parse(s, units.STRESS, "--strength")
        for s in ([strength] if isinstance(strength, str | float | int) else strength)
    ]
    if len(strengths) > 2:
        raise InputError("--strength takes one stress, or a circumferential and an axial one")
    if unloaded and not imaged:
        raise InputError("--unloaded needs a geometry imaged under pressure; with --imaged-at 0 it is unloaded already")
    if (samples or wall_sd or load_sd) and not (10 <= samples <= MAX_SAMPLES and load):
        raise InputError(f"intervals need a pressure, and --samples from 10 to {MAX_SAMPLES}")
    given: Any = material if isinstance(material, list | tuple) else [(1.0, material)]
    layers = [(units.parse(share, {"": 1.0, "%": 0.01}, "a layer's share"), load_material(one)) for share, one in given]
    if len(layers) > 1 and not isinstance(geometry, Wall) and Path(geometry).suffix.lower() not in SOLIDS:
        mesh_options["layers"] = _cell_layers(mesh_options.get("layers") or 1, interfaces(layers))

    wall = with_interfaces(wall_of(geometry, comm, mesh_options), interfaces(layers))
    parts, between = assign(wall, layers, regions or {}, vary or {})
    case = Case(wall, parts, load, imaged, ends, springs, bulk, between)
    try:
        recovery = Recovery(case, inflate(case, comm), strengths)
    except SolveError as error:
        raise SolveError(f"{wall.source}: {error}") from error
    result = Result(
        recovery, comm, uncertainty=intervals(recovery, samples, wall_sd, load_sd, comm) if samples else None
    )
    try:
        return replace(result, unloaded=unload(case, comm)) if unloaded else result
    except SolveError as error:
        return replace(result, unloaded=str(error))
