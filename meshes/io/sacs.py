"""The lumen, thrombus and calcification of a sac: from the labels of one image, or from two on one grid."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from nnmat.errors import InputError
from nnmat.meshes.io.images import Image, Segment
from nnmat.meshes.io.roles import role_of, roles
from nnmat.meshes.io.source import Sac, Source, of_the_lumen
from nnmat.meshes.surface.masks import mask_surface
from nnmat.meshes.surface.triangles import Surface
from nnmat.options import Settings

# A piece of another label lies inside the vessel's outline if it rests on the lumen with this many mm^2 and this share
# of its own surface, as a crescent does with 40%. A vertebra or a vein touches with less. So does a thick ring, but
# the normals of its contact have a mean that is shorter than that of an arc of 150 degrees.
CONTACT, RESTING, WRAP_AREA, WRAP_NORMAL = 25.0, 0.24, 200.0, 0.74
FLAP = 4.0  # mm, the widest gap between a dissection's two lumens that is taken as its flap
BLOCK, SPECK = 8, 0.01  # voxels: what lies a block or more apart and holds under this share is not even cropped with
_STEPS = np.vstack([np.eye(3, dtype=int), -np.eye(3, dtype=int)])


class _Crop(NamedTuple):
    """A box of an image's voxels."""

    low: np.ndarray
    shape: tuple[int, ...]

    @staticmethod
    def around(voxels: np.ndarray, margin: int = 2) -> _Crop:
        return _Crop(low := voxels.min(0) - margin, tuple(voxels.max(0) + margin + 1 - low))

    def holds(self, voxels: np.ndarray) -> np.ndarray:
        return ((voxels >= self.low) & (voxels < self.low + self.shape)).all(1)

    def mask(self, voxels: np.ndarray) -> np.ndarray:
        mask = np.zeros(self.shape, dtype=bool)
        mask[*(voxels[self.holds(voxels)] - self.low).T] = True
        return mask

    def at(self, mask: np.ndarray, voxels: np.ndarray) -> np.ndarray:
        return self.holds(voxels) & mask[*np.clip(voxels - self.low, 0, np.array(self.shape) - 1).T]


def _voxels(segments: Sequence[Segment]) -> np.ndarray:
    return np.vstack([np.zeros((0, 3), dtype=int), *(one.voxels() for one in segments)])


def _without_specks(voxels: np.ndarray, notes: list[str]) -> np.ndarray:
    """So that the work follows the size of the vessel, and not that of the scan."""
    crop = _Crop.around(blocks := voxels // BLOCK)
    piece = ndimage.label(crop.mask(blocks), np.ones((3, 3, 3)))[0][*(blocks - crop.low).T]
    kept = np.bincount(piece)[piece] >= SPECK * np.bincount(piece).max()
    notes += [] if kept.all() else [f"Left out {np.count_nonzero(~kept):,} stray voxel(s) far from the vessel."]
    return voxels[kept]


def _lies_inside(voxels: np.ndarray, crop: _Crop, vessel: np.ndarray, spacing: np.ndarray) -> bool:
    """Whether a piece of another label lies against the vessel, inside its outline."""
    near = voxels[crop.holds(voxels)]
    if not any(crop.at(vessel, near + step).any() for step in _STEPS):
        return False
    if not len(voxels := voxels[~crop.at(vessel, voxels)]):
        return False
    own = _Crop.around(voxels)
    pieces, count = ndimage.label(mask := own.mask(voxels), np.ones((3, 3, 3)))
    piece, faces = pieces[*(voxels - own.low).T], np.tile(spacing.prod() / spacing, 2)[:, None]
    touching = faces * [np.bincount(piece, crop.at(vessel, voxels + step), count + 1) for step in _STEPS]
    surface = (faces * [np.bincount(piece, ~own.at(mask, voxels + step), count + 1) for step in _STEPS]).sum(0)
    # The steps of voxels add a third to an area.
    area, net = touching.sum(0) / 1.3, np.linalg.norm(touching[:3] - touching[3:], axis=0)
    resting, wrapping = touching.sum(0) > RESTING * surface, (area > WRAP_AREA) & (net < WRAP_NORMAL * area)
    return bool(((area > CONTACT) & resting | wrapping).any())


def _joined(lumens: list[np.ndarray], spacing: np.ndarray) -> np.ndarray:
    """A dissection's lumens with the flap between them."""
    gaps = np.sort([ndimage.distance_transform_edt(~one, spacing) for one in lumens], axis=0)
    closed = ndimage.distance_transform_edt(gaps[0] <= FLAP, spacing) > FLAP
    return (gaps[0] == 0) | (closed & (gaps[0] + gaps[1] <= FLAP + spacing.max()))


def image_source(image: Image, outer: Image | None, settings: Settings, notes: list[str]) -> Source:
    """The surface that carries the wall: the lumen's or, with thrombus, that around both."""
    role, spacing = roles(image, settings), settings.scale * np.linalg.norm(image.grid.affine[:3, :3], axis=0)
    blood = [one.voxels() for one in role.lumen]
    if not sum(map(len, blood)):
        raise InputError(f'the segment "{role.lumen[0].name}" is empty')
    tissues = {one: one.voxels() for one in role.thrombus + role.calcification}
    if empty := [one for one in role.stated if not len(tissues[one])]:
        raise InputError(f'the segment "{empty[0].name}" is empty')
    everything = _without_specks(
        np.vstack([*blood, *tissues.values(), _voxels(outer.segments if outer else [])]), notes
    )
    overlaid = all(role_of(one) == "vessel" for one in role.lumen)
    dissected = sum(len(own) > 0 and role_of(one) == "dissected" for one, own in zip(role.lumen, blood)) > 1
    crop = _Crop.around(everything, 2 + dissected * int(FLAP / spacing.min() + 1))
    lumen = (
        _joined([crop.mask(own) for own in blood if len(own)], spacing) if dissected else crop.mask(np.vstack(blood))
    )
    # Where a segment of thrombus overlaps that of the whole aorta, it is no blood.
    lumen &= ~crop.mask(np.vstack([np.zeros((0, 3), dtype=int), *(tissues.values() if overlaid else ())]))
    whole, affine = lumen | crop.mask(everything), image.grid.affine.copy()
    if unasked := [one for one in tissues if one not in role.stated and len(tissues[one])]:
        pieces = ndimage.label(whole)[0]
        whole = np.isin(pieces, np.unique(pieces[lumen])) | crop.mask(_voxels(role.stated))
        notes += [f'Took the segment "{one.name}" as {role_of(one)}, where it adjoins the vessel.' for one in unasked]
    if settings.label is None and len(image.segments) > 1:
        notes.append(f"Took {' and '.join(one.name for one in role.lumen)} as the lumen.")
    if dissected:
        notes.append("The dissection's two lumens together load the outer wall. Its flap is not modelled.")
    for other in [] if settings.outer else role.others:
        if _lies_inside(other.voxels(), crop, whole, spacing):
            name = other.name if other.name.isalnum() else f'"{other.name}"'
            raise InputError(
                f"the label {name} wraps or lines the lumen, as thrombus does; pass --thrombus {name} or "
                f"--calcification {name} to model it, add it to --label, or pass --ignore {name} to leave it out"
            )
    affine[:3, 3] = image.places(crop.low)
    source = replace(mask_surface(whole, affine, settings, notes), frame=image.frame, grid=image.grid)
    hard = np.vstack([np.zeros((0, 3), dtype=int), *(tissues[one] for one in role.calcification)])
    if not (outer or (whole & ~lumen).any()):
        return source
    inside: list[str] = []
    channel = mask_surface(lumen & ~crop.mask(hard), affine, settings, inside)
    notes += of_the_lumen(inside)
    calcified = image.places(hard[crop.at(whole, hard)]) * settings.scale
    volume = abs(np.linalg.det(affine[:3, :3])) * settings.scale**3
    return replace(source, sac=Sac(Surface(channel.points * settings.scale, channel.cells), True, calcified, volume))
