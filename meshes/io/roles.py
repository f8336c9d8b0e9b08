"""What each segment of an image is: lumen, thrombus or calcification, by the options and then by its name."""

import re
from typing import NamedTuple

from nnmat.errors import InputError
from nnmat.meshes.io.images import Image, Segment
from nnmat.options import Settings

# In the spellings of 3D Slicer, TotalSegmentator, Mimics and the dissection challenges. The first that matches counts.
NAMES = {
    "thrombus": r"thromb|trombo|\b(ilt|flt|clot)\b",
    "calcification": r"calci|kalk",
    "dissected": r"\b(true|false|wahres|falsches) ?lumen|^(aorta )?[tf]l$|\b(flap|septum)\b",
    "lumen": r"lumen|\bblood",
    "vessel": r"^(?!.*(wall|valve|outer))(.*\baorta\b|(?!.*internal)(?=.*iliac).*arter)",
}


class Roles(NamedTuple):
    """`stated` are those that the user named as thrombus or calcification, and `others` have no role."""

    lumen: list[Segment]
    thrombus: list[Segment]
    calcification: list[Segment]
    stated: list[Segment]
    others: list[Segment]


def role_of(segment: Segment) -> str:
    """A key of `NAMES`, or nothing."""
    name = re.sub(r"[\W_]+", " ", segment.name.casefold()).strip()
    return next((role for role, pattern in NAMES.items() if re.search(pattern, name)), "")


def roles(image: Image, settings: Settings) -> Roles:
    """A dissection's two lumens always go together, unless one is ignored."""
    given = [
        image.named(labels) for labels in (settings.label, settings.thrombus, settings.calcification, settings.ignore)
    ]
    lumen, thrombus, calcification, ignored = given
    if twice := [one for one in lumen if one in thrombus + calcification + ignored]:
        raise InputError(f"the label {twice[0].name} is given as the lumen and as something else")
    left = [one for one in image.segments if not any(one in own for own in given)]
    named = {role: [one for one in left if role_of(one) == role] for role in ("", *NAMES)}
    if not lumen:
        lumen = named["dissected"] or named["lumen"] or named["vessel"] or named[""] * (len(named[""]) == 1)
        if not lumen:
            raise InputError(f"{image.contents}; choose the lumen with --label")
    elif any(role_of(one) == "dissected" for one in lumen):
        lumen = lumen + named["dissected"]
    others = [one for one in left if one not in lumen + named["thrombus"] + named["calcification"]]
    stated = thrombus + calcification
    return Roles(lumen, thrombus + named["thrombus"], calcification + named["calcification"], stated, others)
