"""A segmentation to a lumen surface, in the image's physical coordinates."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from nnmat.errors import InputError
from nnmat.meshes.surface import Surface

MAX_VOXELS = 1e9
THINNEST = 0.1  # of the widest radius: narrower branches are trimmed


def _image(path: Path) -> sitk.Image:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    if reader.GetDimension() != 3 or reader.GetNumberOfComponents() != 1:
        raise InputError("not a 3D image with one label a voxel; export one label map")
    if np.prod(reader.GetSize(), dtype=float) > MAX_VOXELS:
        raise InputError(f"more than {MAX_VOXELS:.0e} voxels; crop the image around the vessel")
    if ".nii" in path.name.lower():
        _refuse_truncated(path, reader)
    return reader.Execute()


def _refuse_truncated(path: Path, reader: sitk.ImageFileReader) -> None:
    """The NIfTI reader fills a short file with zeros, which would cut the vessel silently."""
    import gzip

    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        size = file.seek(0, 2)
    needed = float(reader.GetMetaData("vox_offset")) + np.prod(reader.GetSize()) * int(reader.GetMetaData("bitpix")) / 8
    if size < needed:
        raise InputError("the file is truncated; copy or export it again")


def _chosen(voxels: np.ndarray, label: int | None) -> np.ndarray:
    labels = np.unique(voxels[voxels != 0])
    if len(labels) > 256 or np.any(labels != np.round(labels)):
        raise InputError("it holds grey values, not labels; segment the lumen first")
    if not len(labels):
        raise InputError("the segmentation is empty")
    if label is None and len(labels) == 1:
        label = labels[0]
    if label not in labels:
        raise InputError(f"it has the labels {', '.join(f'{x:g}' for x in labels[:20])}; choose the lumen with --label")
    return voxels == label


def _largest(mask: np.ndarray) -> np.ndarray:
    piece = ndimage.label(mask)[0]
    return piece == np.bincount(piece[mask]).argmax()


def _distance(mask: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """The distance from each voxel to the nearest voxel of the mask; not positive within it."""
    image = sitk.GetImageFromArray(mask.astype(np.uint8))
    image.SetSpacing(spacing[::-1].tolist())
    return sitk.GetArrayFromImage(sitk.SignedMaurerDistanceMap(image, squaredDistance=False, useImageSpacing=True))


def read_mask(path: Path, label: int | None, notes: list[str]) -> tuple[Surface, float]:
    """The closed surface of a label, without its thinnest branches, and the largest side of a voxel."""
    import pyvista

    image = _image(path)
    mask = _chosen(sitk.GetArrayViewFromImage(image), label)
    spacing = np.array(image.GetSpacing())[::-1]
    spans = [np.flatnonzero(mask.any(others)) for others in ((1, 2), (0, 2), (0, 1))]
    mask = np.pad(mask[tuple(slice(span[0], span[-1] + 1) for span in spans)], 3)
    lumen = _largest(mask)
    if strays := mask.sum() - lumen.sum():
        notes.append(f"Left out stray pieces, {strays / mask.sum():.1%} of the label.")
    lumen = ~_largest(~lumen)

    inward = _distance(~lumen, spacing)
    # Distances run between voxels' centres, so they overstate a radius by up to half a voxel.
    thinnest = max(THINNEST * inward.max(), spacing.min()) + spacing.max() / 2
    if inward.max() < 1.5 * thinnest:
        raise InputError("the label is only a few voxels wide, too thin to mesh")
    trimmed = _largest(lumen & (_distance(_largest(inward > thinnest), spacing) <= thinnest + spacing.max()))
    if lost := lumen.sum() - trimmed.sum():
        notes.append(f"Trimmed branches thinner than {2 * thinnest:.2g} mm, {lost / lumen.sum():.2%} of the lumen.")

    # A slight blur joins voxels that touch only at an edge, so that the contour is a manifold.
    grid = pyvista.ImageData(dimensions=trimmed.shape[::-1])
    grid["inside"] = ndimage.gaussian_filter(trimmed.astype(np.float32), 0.5).ravel()
    contour = grid.contour([0.5], method="flying_edges")
    index = np.array(contour.points, dtype=float) + np.array([span[0] - 3 for span in spans])[::-1]
    points = (index * spacing[::-1]) @ np.reshape(image.GetDirection(), (3, 3)).T + image.GetOrigin()
    if ".nii" in path.name.lower():
        points *= (-1, -1, 1)  # SimpleITK turns NIfTI's own RAS axes into LPS
    return Surface(points, contour.regular_faces.astype(np.int64)), float(spacing.max())
