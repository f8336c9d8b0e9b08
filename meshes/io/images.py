"""Segmentations: one label of an image, and where its voxels lie."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from nnmat.errors import InputError, listed

MAX_VOXELS = 1e9
_NIFTI_UNITS = {"meter": 1e3, "micron": 1e-3}


class _Segment(NamedTuple):
    name: str
    layer: int
    value: int


@dataclass(frozen=True, eq=False)
class Image:
    """Labels (i, j, k, layers), the matrix (4, 4) from (i, j, k, 1) to space, and the segments that have names."""

    voxels: np.ndarray
    affine: np.ndarray
    segments: list[_Segment]

    @cached_property
    def labels(self) -> list[_Segment]:
        """The segments, or else the labels with their numbers as names."""
        return self.segments or self._numbered()

    def same_grid(self, other: Image) -> bool:
        """Whether the voxels of two images coincide."""
        return self.voxels.shape[:3] == other.voxels.shape[:3] and np.allclose(self.affine, other.affine, atol=1e-3)

    def segment(self, word: str | None, besides: Sequence[_Segment] = ()) -> _Segment:
        """A segment by its name or its number. With no word, the only one."""
        left = [one for one in self.labels if one not in besides]
        chosen = [one for one in left if word is None or one.name.casefold() == word.casefold()]
        if len(chosen := chosen or [one for one in left if str(one.value) == word]) != 1:
            known = f"{'segments' if self.segments else 'labels'} {listed([one.name for one in self.labels], 20)}"
            raise InputError(
                f"it has the {known}; "
                + ("choose the lumen with --label" if word is None else f'"{word}" is not one of them')
            )
        return chosen[0]

    def mask(self, words: Sequence[str]) -> np.ndarray:
        """The voxels of some segments."""
        mask = reduce(np.logical_or, (self.voxels[..., one.layer] == one.value for one in map(self.segment, words)))
        if not mask.any():
            raise InputError(f'the segment "{words[0]}" is empty')
        return mask

    def shells(self) -> dict[str, np.ndarray]:
        """The centres, in space, of the outermost voxels of each segment that has any."""
        found = {}
        for one in self.labels:
            mask = self.voxels[..., one.layer] == one.value
            for box in ndimage.find_objects(mask.astype(np.uint8)):
                voxels = np.argwhere(mask[box] & ~ndimage.binary_erosion(mask[box])) + [side.start for side in box]
                found[one.name] = voxels @ self.affine[:3, :3].T + self.affine[:3, 3]
        return found

    def _numbered(self) -> list[_Segment]:
        if self.voxels.shape[3] != 1:
            raise InputError("not a 3D image with one label a voxel; export one label map")
        labels = np.unique(self.voxels[self.voxels != 0])
        if len(labels) > 256 or np.any(labels != np.round(labels)):
            raise InputError("it holds grey values, not labels; segment the lumen first")
        if not len(labels):
            raise InputError("the segmentation is empty")
        return [_Segment(str(int(value)), 0, int(value)) for value in labels]


def _check_shape(shape: tuple[int, ...], layers: int = 1) -> None:
    if len(shape) < 3 or np.prod(shape[3:]) != 1:
        raise InputError("not a 3D image with one label a voxel; export one label map")
    if np.prod(shape, dtype=float) * layers > MAX_VOXELS:
        raise InputError(f"more than {MAX_VOXELS:.0e} voxels; crop the image around the vessel")


def _nifti(path: Path) -> Image:
    """By nibabel, which keeps a sheared sform, as a tilted gantry gives."""
    import nibabel

    image = nibabel.load(path)
    header = image.header
    _check_shape(image.shape)
    affine = (
        image.affine.copy() if header["sform_code"] or header["qform_code"] else np.diag([*header.get_zooms()[:3], 1.0])
    )
    affine[:3] *= _NIFTI_UNITS.get(header.get_xyzt_units()[0], 1.0)
    return Image(np.asanyarray(image.dataobj).reshape(*image.shape[:3], 1), affine, [])


def _itk(path: Path) -> Image:
    """NRRD, with 3D Slicer's segments, and MetaImage."""
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if path.suffix.lower() in (".nrrd", ".nhdr") else "MetaImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    _check_shape(reader.GetSize(), layers := reader.GetNumberOfComponents())
    notes = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
    # Before version 4.11, Slicer gave each segment a layer of its own and stated neither.
    segments = [
        _Segment(name, int(notes.get(f"{found[1]}_Layer") or found[2]), int(notes.get(f"{found[1]}_LabelValue", 1)))
        for key, name in notes.items()
        if (found := re.fullmatch(r"(Segment(\d+))_Name", key))
    ]
    image, affine, size = reader.Execute(), np.eye(4), reader.GetDimension()
    affine[:3, :3] = (np.reshape(image.GetDirection(), (size, size)) * image.GetSpacing())[:3, 2::-1]
    affine[:3, 3] = image.GetOrigin()[:3]
    return Image(sitk.GetArrayFromImage(image).reshape(*image.GetSize()[2::-1], layers), affine, segments)


def read_image(path: Path) -> Image:
    """A segmentation in the file's own axes: RAS for NIfTI, and LPS for the others."""
    return _nifti(path) if path.name.lower().endswith((".nii", ".nii.gz")) else _itk(path)
