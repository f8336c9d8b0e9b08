"""The one rule for the wall's material where the user names none. Thrombus has no say in it.

The wall is that of a typical aorta, or of one of the patient's age. An aorta with an aneurysm below its arch is
stiffer. That holds for all of it below the arch, as a change of stiffness within a sac would invent a peak of stress.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnmat.fem_plugin.model.case import Part
from nnmat.materials.files import ABDOMINAL_MATERIAL, load_material
from nnmat.meshes.coordinates.aneurysms import ANEURYSMAL, DILATED, TOO_WIDE, Aneurysm
from nnmat.meshes.wall.wall import Wall

STIFF_SITES = ("descending", "abdominal", "iliac")
FADE = 30.0  # mm to either side of the arch's top, over which the one material becomes the other


def _grown(one: Aneurysm) -> float:
    """From 0 for a sac that is only just found to 1, so that nothing jumps as it grows."""
    by_width = np.interp(one.diameter, (TOO_WIDE, TOO_WIDE + 5), (0, 1))
    return float(max(np.interp(one.diameter / one.neck, (DILATED, ANEURYSMAL), (0, 1)), by_width))


def default_part(wall: Wall, normal: Part, aneurysms: Sequence[Aneurysm]) -> Part:
    """The wall's part, from the one that it would have with no aneurysm."""
    grown = max((_grown(one) for one in aneurysms if one.site in STIFF_SITES), default=0.0)
    if not grown:
        return normal
    base, stiff = normal.known, load_material(ABDOMINAL_MATERIAL)
    past = wall.landmarks.past_arch(wall.coordinates.distance)[wall.foot[normal.cells]]
    shares = grown * np.interp(past, (-FADE, FADE), (0, 1))
    if (shares == 1).all():
        notes = ["The age does not enter: no published stiffness of such aneurysms by age was found."]
        return replace(normal, material=replace(stiff, notes=notes if base.notes else []), weights=stiff.weights[None])
    first, last = (base.law.to_raw(one.weights) for one in (base, stiff))
    source = f"between {base.provenance.source} and {stiff.provenance.source}"
    blend = replace(stiff, provenance=replace(base.provenance, source=source), notes=base.notes)
    return replace(normal, material=blend, weights=base.law.from_raw(first + shares[:, None, None] * (last - first)))
