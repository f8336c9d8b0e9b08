"""Every field on the wall, declared once. From here it reaches wall.vtu, the figures, the viewer and the tables."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nnmat.meshes import cells as topology
from nnmat.patients.results import rupture

if TYPE_CHECKING:
    from nnmat.patients.results.recovery import Recovery


class Field(NamedTuple):
    """`of` gives its value on each inner face of the wall, or None where it does not apply.

    A `mapped` field gets a map in the report. A `criterion` is 1 where the wall fails. In wall.vtu, its name has a
    `prefix`, and its unit.
    """

    title: str
    unit: str
    of: Callable[[Recovery], np.ndarray | None]
    mapped: bool = False
    criterion: bool = False
    prefix: str = ""

    @property
    def label(self) -> str:
        """Its title with its unit."""
        return f"{self.title} ({self.unit})" if self.unit else self.title

    def key(self, name: str) -> str:
        """Its name with its unit."""
        return f"{name}_{self.unit}" if self.unit else name


def _stress(name: str, title: str) -> dict[str, Field]:
    return {name: Field(title, "kPa", lambda r: r.stress[name], prefix="wall_mean_")}


def _criterion(title: str, of: Callable[[Recovery], np.ndarray | None]) -> Field:
    return Field(title, "", of, mapped=True, criterion=True)


FIELDS = {
    **_stress("principal", "Largest principal stress"),
    **_stress("circumferential", "Circumferential stress"),
    **_stress("axial", "Axial stress"),
    **_stress("von_mises", "Von Mises stress"),
    **_stress("shear", "Shear stress in the wall's plane"),
    "strain": Field("Green strain", "", lambda r: r.strain["strain"], mapped=True, prefix="wall_mean_"),
    "strain_from_image": Field(
        "Strain from the image", "", lambda r: r.strain["strain_from_image"], prefix="wall_mean_"
    ),
    "stress_over_strength": _criterion("Stress over strength", lambda r: rupture.over_strength(r.stress, r.strength)),
    "tsai_hill": _criterion("Tsai-Hill index", lambda r: rupture.tsai_hill(r.stress, r.strength)),
    "rupture_index": _criterion("Rupture index", lambda r: r.rupture_index),
    "strength": Field("Strength", "kPa", lambda r: r.local_strength),
    "displacement": Field(
        "Displacement",
        "mm",
        lambda r: topology.centres(topology.length(r.solution.displacement), r.wall.lumen),
        prefix="lumen_",
    ),
    "thrombus_thickness": Field(
        "Thrombus thickness", "mm", lambda r: r.wall.thrombus.thickness if r.wall.thrombus else None, mapped=True
    ),
    "thickness": Field("Wall thickness", "mm", lambda r: r.wall.thickness, mapped=True),
}
CRITERIA = {name: field.title for name, field in FIELDS.items() if field.criterion}
