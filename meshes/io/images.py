"""Segmentations: their segments, and where their voxels lie. No name of a patient is read."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from nnmat import units
from nnmat.errors import InputError, listed
from nnmat.meshes.io.source import Grid, words

MAX_VOXELS = 1e9
WHOLE = 1e-3  # a label that a slope has scaled lies this near to a whole number
SAME_SIZE = 0.01  # within which a NIfTI's two statements of its voxels' size agree
_NIFTI_UNITS = {"meter": 1e3, "micron": 1e-3}


class Segment(NamedTuple):
    """`voxels` gives its indices (n, 3). They are found only when asked for, as a whole body has a hundred."""

    name: str
    value: int
    voxels: Callable[[], np.ndarray]


@dataclass(frozen=True, eq=False)
class Image:
    """`frame` is LPS or RAS, if the file has an orientation. Its grid is in a `unit` of so many mm."""

    grid: Grid
    frame: str | None
    segments: list[Segment]
    unit: float = 1.0

    def named(self, labels: int | str | None) -> list[Segment]:
        """Segments by their names or numbers, with commas between them unless a name holds one."""
        found = []
        whole = any(one.name.casefold() == str(labels).casefold() for one in self.segments)
        for word in [str(labels)] if whole else words(labels):
            chosen = [one for one in self.segments if one.name.casefold() == word.casefold()]
            if len(chosen := chosen or [one for one in self.segments if str(one.value) == word]) != 1:
                raise InputError(f'{self.contents}; "{word}" is not one of them')
            found += chosen
        return found

    @property
    def contents(self) -> str:
        """For a message."""
        names = [one.name for one in self.segments]
        return f"it has the {'labels' if all(map(str.isdigit, names)) else 'segments'} {listed(names, 20)}"

    def places(self, voxels: np.ndarray) -> np.ndarray:
        """The centres of some voxels."""
        return voxels @ self.grid.affine[:3, :3].T + self.grid.affine[:3, 3]


def _indices(labels: np.ndarray, value: int, boxes: Sequence[tuple[int, slice, slice]], way: int) -> np.ndarray:
    """From a box in each slice, so that a stray voxel adds no work. With a `way` of -1, the axes are reversed."""
    found = [np.zeros((0, 3), dtype=int)]
    for i, rows, columns in boxes:
        row, column = np.divmod(np.flatnonzero(labels[i, rows, columns] == value), columns.stop - columns.start)
        found.append(np.column_stack([np.full(len(row), i), row + rows.start, column + columns.start][::way]))
    return np.vstack(found)


def _labels(slices: np.ndarray) -> dict[int, Callable[[], np.ndarray]]:
    """The voxels of each label of an array. Any other than whole numbers is converted slice by slice."""
    labels = slices.T if (turned := slices.flags.f_contiguous) else slices
    if labels.dtype.kind != "u":
        values, labels = labels, np.empty(labels.shape, np.uint16)
        for i, plane in enumerate(values):
            if not ((np.abs(plane - (whole := np.rint(plane))) < WHOLE) & (whole >= 0) & (whole < 2**16)).all():
                raise InputError("it holds grey values, not labels; segment the lumen first")
            labels[i] = whole
    filled = np.flatnonzero(labels.reshape(len(labels), -1).any(1))
    boxes = defaultdict[int, list[tuple[int, slice, slice]]](list)
    for i in filled.tolist():
        for value, box in enumerate(ndimage.find_objects(labels[i]), 1):
            if box:
                boxes[value].append((i, box[0], box[1]))
        if len(boxes) > 256:
            raise InputError("it holds grey values, not labels; segment the lumen first")
    return {value: partial(_indices, labels, value, own, -1 if turned else 1) for value, own in sorted(boxes.items())}


def _numbered(voxels: np.ndarray) -> list[Segment]:
    if not (labels := _labels(voxels)):
        raise InputError("the segmentation is empty")
    return [Segment(str(value), value, found) for value, found in labels.items()]


def _check_shape(shape: tuple[int, ...], layers: int = 1) -> None:
    if len(shape) < 3 or np.prod(shape[3:]) != 1:
        raise InputError("not a 3D image with one label a voxel; export one label map")
    if np.prod(shape, dtype=float) * layers > MAX_VOXELS:
        raise InputError(f"more than {MAX_VOXELS:.0e} voxels; crop the image around the vessel")


def _nifti(path: Path, segments: Callable[[np.ndarray], list[Segment]] | None) -> Image:
    """By nibabel, which keeps a sheared sform, as a tilted gantry gives."""
    import nibabel

    image = nibabel.load(path)
    header, sizes = image.header, np.array(image.header.get_zooms()[:3], dtype=float)
    _check_shape(image.shape)
    oriented = bool(header["sform_code"] or header["qform_code"])
    affine = image.affine.copy() if oriented else np.diag([*sizes, 1.0])
    # Between tilted slices, a voxel's size may be stated along the table or across the slices.
    along, across = np.linalg.norm(affine[:3, :3], axis=0), 1 / np.linalg.norm(np.linalg.inv(affine[:3, :3]), axis=1)
    if (np.abs(np.array([along, across]) / sizes - 1) > SAME_SIZE).all(0).any() and (sizes != 1).any():
        stated, own = (" x ".join(f"{x:.3g}" for x in one) for one in (sizes, along))
        raise InputError(f"its sform has voxels of {own}, but its pixdim of {stated}; mend the one that is wrong")
    found = []
    if segments:
        proxy = image.dataobj
        raw = np.asarray(proxy.get_unscaled()).reshape(image.shape[:3], order="F")
        scaled = (proxy.slope, proxy.inter) != (1, 0)
        found = segments(raw * np.float32(proxy.slope) + np.float32(proxy.inter) if scaled else raw)
    unit = _NIFTI_UNITS.get(header.get_xyzt_units()[0], 1.0)
    return Image(Grid(image.shape[:3], affine, ".nii.gz"), "RAS" if oriented else None, found, unit)


def _itk(path: Path, segments: Callable[[np.ndarray], list[Segment]] | None) -> Image:
    """NRRD, with 3D Slicer's segments, and MetaImage. ITK turns any anatomical space into LPS."""
    import SimpleITK as sitk

    reader, nrrd = sitk.ImageFileReader(), path.suffix.lower() in (".nrrd", ".nhdr")
    reader.SetImageIO("NrrdImageIO" if nrrd else "MetaImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    _check_shape(size := reader.GetSize(), layers := reader.GetNumberOfComponents())
    with path.open("rb") as file:
        header = file.read(1 << 16).partition(b"\n\n")[0].decode("latin-1")
    stated = set(re.findall(r'"(.+?)"', "".join(re.findall(r"(?m)^space units:.*", header))))
    if len(stated) > 1:
        raise InputError(f"its space units differ ({', '.join(sorted(stated))}); save it in mm")
    affine = np.eye(4)
    affine[:3, :3] = (np.reshape(reader.GetDirection(), (len(size), -1)) * reader.GetSpacing())[:3, 2::-1]
    affine[:3, 3], notes = reader.GetOrigin()[:3], {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
    found = []
    if segments:
        voxels = sitk.GetArrayFromImage(reader.Execute()).reshape(*size[2::-1], layers)
        named = [key.removesuffix("_Name") for key in notes if re.fullmatch(r"Segment\d+_Name", key)]
        if layers > 1 and not named:
            raise InputError("not a 3D image with one label a voxel; export one label map")
        labels = [_labels(np.ascontiguousarray(voxels[..., i])) for i in range(layers * bool(named))]
        for key in named:
            # Before version 4.11, Slicer gave each segment a layer of its own and stated neither.
            layer, value = int(notes.get(f"{key}_Layer") or key[7:]), int(notes.get(f"{key}_LabelValue", 1))
            found.append(
                Segment(notes[f"{key}_Name"], value, labels[layer].get(value, partial(_indices, voxels, 0, [], 1)))
            )
        found = found or segments(voxels[..., 0])
    anatomical = re.search(r"(?mi)^space: *(left|right|LPS|RAS|LAS)|^AnatomicalOrientation *= *[A-Z]{3}", header)
    unit = units.factor(stated.pop(), units.LENGTH, "its space units") if stated else 1.0
    return Image(Grid(size[2::-1], affine, ".nrrd"), "LPS" if anatomical else None, found, unit)


def _dicom(path: Path) -> Image:
    """A DICOM-SEG object. Its grid spans the slices that it holds."""
    import pydicom

    file = pydicom.dcmread(path)
    if file.get("Modality") != "SEG":
        raise InputError("it is no DICOM segmentation (DICOM-SEG); segment the images first")

    def each(name: str) -> list[Any]:
        shared = file.SharedFunctionalGroupsSequence[0].get(name)
        return [(frame.get(name) or shared)[0] for frame in file.PerFrameFunctionalGroupsSequence]

    origins = np.array([one.ImagePositionPatient for one in each("PlanePositionSequence")], dtype=float)
    plane = np.array(each("PlaneOrientationSequence")[0].ImageOrientationPatient, dtype=float).reshape(2, 3)
    heights = origins @ np.cross(*plane)
    gaps = np.diff(np.sort(heights))
    slices = np.rint((heights - heights.min()) / gaps[gaps > WHOLE].min(initial=np.inf)).astype(int)
    low, step = origins[slices.argmin()], (origins[slices.argmax()] - origins[slices.argmin()]) / max(slices.max(), 1)
    if not np.abs(origins - low - slices[:, None] * step).max() < 0.1 * np.linalg.norm(step):
        raise InputError("its slices do not lie on one even grid; export it as NRRD or NIfTI")
    _check_shape(shape := (int(slices.max()) + 1, file.Rows, file.Columns))
    pixel = plane[::-1].T * np.array(each("PixelMeasuresSequence")[0].PixelSpacing, dtype=float)
    affine = np.vstack([np.column_stack([step, pixel, low]), np.eye(4)[3]])

    def voxels(number: int) -> np.ndarray:
        if mapped := file.SegmentationType == "LABELMAP":
            frames = list(range(len(slices)))
        else:
            owners = each("SegmentIdentificationSequence")
            frames = [i for i, one in enumerate(owners) if one.ReferencedSegmentNumber == number]
        half, planes = file.get("MaximumFractionalValue", 1) / 2, pydicom.pixels.iter_pixels(file, indices=frames)
        found = [
            np.insert(np.argwhere(values == number if mapped else values > half), 0, slices[i], axis=1)
            for i, values in zip(frames, planes)
        ]
        return np.vstack([np.zeros((0, 3), dtype=int), *found])

    names = {one.SegmentNumber: str(one.SegmentLabel) for one in file.SegmentSequence if one.SegmentNumber}
    return Image(
        Grid(shape, affine, ".nrrd"), "LPS", [Segment(name, n, partial(voxels, n)) for n, name in names.items()]
    )


def read_image(path: Path, segments: Callable[[np.ndarray], list[Segment]] | None = _numbered) -> Image:
    """A segmentation in the file's own axes: RAS for NIfTI, and LPS for the others. With no `segments`, its header."""
    if path.suffix.lower() == ".dcm":
        return _dicom(path)
    return (_nifti if path.name.lower().endswith((".nii", ".nii.gz")) else _itk)(path, segments)


def read_folder(files: dict[str, Path]) -> Image:
    """A mask for each structure, by its name. They must share one grid."""
    first = read_image(next(iter(files.values())), None)

    def voxels(path: Path) -> np.ndarray:
        own = read_image(path, lambda array: [Segment("", 1, found) for found in _labels(array).values()])
        if own.grid.shape != first.grid.shape or not np.allclose(own.grid.affine, first.grid.affine, atol=1e-3):
            raise InputError(f"{path.name} lies on another grid than the other masks; keep one scan's in a folder")
        return np.vstack([np.zeros((0, 3), dtype=int), *(one.voxels() for one in own.segments)])

    found = [Segment(name, 0, partial(voxels, path)) for name, path in files.items()]
    return Image(first.grid, first.frame, found, first.unit)
