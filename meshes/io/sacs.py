"""The lumen, thrombus and calcification of a sac: from the labels of one image, or from two files."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from nnmat.errors import InputError
from nnmat.meshes.io.images import Image
from nnmat.meshes.io.source import Sac, Source, of_the_lumen, words
from nnmat.meshes.surface.masks import mask_surface
from nnmat.meshes.surface.triangles import Surface
from nnmat.options import Settings

# Another label wraps the lumen where they share this many mm^2, with normals whose mean is shorter than that of an
# arc of 150 degrees. A vertebra that a sac has eroded touches along less, and a continuing vessel across a flat face.
WRAP_AREA, WRAP_NORMAL = 200.0, 0.74


def _refuse_wrapping(image: Image, chosen: np.ndarray, used: list[str], settings: Settings) -> None:
    others = [
        one for one in image.labels if one not in [image.segment(word) for word in (*used, *words(settings.ignore))]
    ]
    if not others:
        return
    box = tuple(
        slice(max(0, side.start - 3), side.stop + 3) for side in ndimage.find_objects(chosen.astype(np.uint8))[0]
    )
    inside, spacing = chosen[box], settings.scale * np.linalg.norm(image.affine[:3, :3], axis=0)
    shell = ndimage.binary_dilation(inside) & ~inside
    slopes = np.stack(
        [slope[shell] for slope in np.gradient(ndimage.gaussian_filter(inside.astype(np.float32), 1), *spacing)], 1
    )
    # Half of the slope's integral lies in the shell, so each of its voxels stands for about this area.
    areas = 2.8 * slopes * spacing.prod()
    for other in others:
        patch = ndimage.label(shell & (image.voxels[box][..., other.layer] == other.value), np.ones((3, 3, 3)))[0][
            shell
        ]
        touched = np.bincount(patch, np.linalg.norm(areas, axis=1))[1:]
        net = np.linalg.norm([np.bincount(patch, part)[1:] for part in areas.T], axis=0)
        if ((touched > WRAP_AREA) & (net < WRAP_NORMAL * touched)).any():
            raise InputError(
                f"the label {other.name} wraps the chosen one, as thrombus does; pass --thrombus {other.name} to "
                f"model it, or --ignore {other.name} to leave it out"
            )


def image_source(image: Image, outer: Image | None, settings: Settings, notes: list[str]) -> Source:
    """The surface that carries the wall: the lumen's or, with thrombus, that around both."""
    thrombus, calcification = words(settings.thrombus), words(settings.calcification)
    taken = [image.segment(word) for word in (*thrombus, *calcification, *words(settings.ignore))]
    labels = words(settings.label) or [image.segment(None, besides=taken).name]
    if twice := [word for word in labels if image.segment(word) in taken]:
        raise InputError(f"the label {twice[0]} is given as the lumen and as something else")
    lumen = whole = image.mask(labels)
    if thrombus or calcification:
        whole = lumen | image.mask(thrombus + calcification)
    if outer is not None:
        whole = whole | outer.voxels.any(3)
    if not settings.outer:
        _refuse_wrapping(image, whole, labels + thrombus + calcification, settings)
    source = mask_surface(whole, image.affine, settings, notes)
    if whole is lumen:
        return source
    hard, to_voxels = image.mask(calcification) if calcification else None, np.linalg.inv(image.affine)

    def calcified(points: np.ndarray) -> np.ndarray:
        voxels = points / settings.scale @ to_voxels[:3, :3].T + to_voxels[:3, 3]
        return ndimage.map_coordinates(hard, voxels.T, order=0)

    inside: list[str] = []
    channel = mask_surface(lumen, image.affine, settings, inside)
    notes += of_the_lumen(inside)
    return replace(
        source, sac=Sac(Surface(channel.points * settings.scale, channel.cells), calcified if calcification else None)
    )
