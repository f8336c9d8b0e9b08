"""A segmentation to a lumen surface, in the image's physical coordinates."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from nnmat.errors import InputError, place
from nnmat.meshes.io.source import Source
from nnmat.meshes.surface.repair import STRAY, largest_piece
from nnmat.meshes.surface.triangles import contour
from nnmat.options import Settings

# A twig is thinner than this radius in mm, than a tenth of the widest, or than a voxel. No wall of cells fits on it.
TWIG = 1.5
VESSEL = 1.3  # twigs' radii: what swells to this beyond a narrowing is a vessel, and stays
SAMPLED = 5000  # voxels, among which the widest place is sought
THICK_SLICES = 1.5  # times the pixel's size: from there on, the shapes between the slices are interpolated


def _skin(mask: np.ndarray, spacing: np.ndarray) -> KDTree:
    """The voxels of a mask that have a neighbour outside it. No other is nearest to a point outside."""
    skin = np.zeros_like(mask)
    for axis in range(3):
        own, inside = np.moveaxis(skin, axis, 0), np.moveaxis(mask, axis, 0)
        own[1:] |= inside[1:] > inside[:-1]
        own[:-1] |= inside[:-1] > inside[1:]
    return KDTree(_voxels(skin) * spacing, balanced_tree=False)


def _voxels(mask: np.ndarray) -> np.ndarray:
    return np.column_stack(np.unravel_index(np.flatnonzero(mask), mask.shape))


def _between_slices(mask: np.ndarray, spacing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A field that is positive in the lumen, on nearly cubic voxels, and how many of those each voxel became.

    Thick slices are joined by interpolating the distance to each slice's outline, which keeps every outline.
    """
    axis, factors = int(spacing.argmax()), np.ones(3, dtype=int)
    if spacing[axis] < THICK_SLICES * np.median(spacing):
        # A slight blur joins voxels that touch only at an edge, so that the contour is a manifold.
        return ndimage.gaussian_filter(mask.astype(np.float32), 0.5) - 0.5, factors
    from scipy.interpolate import PchipInterpolator  # slow to load

    factors[axis], pixel = round(spacing[axis] / np.median(spacing)), np.delete(spacing, axis)
    limit = 2 * spacing[axis]
    depths = np.full(np.moveaxis(mask, axis, 0).shape, -limit, dtype=np.float32)
    for depth, inside in zip(depths, np.moveaxis(mask, axis, 0)):
        if inside.any():
            signed = ndimage.distance_transform_edt(inside, pixel) - ndimage.distance_transform_edt(~inside, pixel)
            depth[:] = np.clip(signed - np.sign(signed) * pixel.min() / 2, -limit, limit)
    # An outline with no neighbour in the next slice closes halfway there, however far other outlines are.
    nearby = ndimage.maximum_filter(depths, (3, *[2 * factors[axis] + 1] * 2))
    depths = np.where(nearby > 0, np.maximum(depths, -np.maximum(nearby, pixel.min())), depths)
    filled = np.flatnonzero(mask.any(tuple({0, 1, 2} - {axis})))
    for last, beyond in (filled[0], filled[0] - 1), (filled[-1], filled[-1] + 1):
        depths[beyond] = -np.abs(depths[last])  # the label stops flat, halfway to the next slice
    levels = np.arange((len(depths) - 1) * factors[axis] + 1) / factors[axis]
    field = PchipInterpolator(np.arange(len(depths)), depths)(levels + 1e-3).astype(np.float32)
    return ndimage.gaussian_filter(np.moveaxis(field, 0, axis), 0.5), factors


def _one_piece(mask: np.ndarray, affine: np.ndarray, settings: Settings, notes: list[str]) -> np.ndarray:
    """The largest piece, with its cavities filled."""
    piece = ndimage.label(mask)[0]
    sizes = np.bincount(piece[mask])
    if len(sizes) > 2:
        second = np.argsort(sizes)[-2]
        if sizes[second] > STRAY * sizes.max() and not settings.largest_piece:
            where = place((affine @ np.append(np.argwhere(piece == second).mean(0), 1))[:3] * settings.scale)
            raise InputError(
                f"the label is in separate pieces, and the one at {where} mm holds {sizes[second] / sizes.sum():.0%} "
                "of it; join them, or pass --largest-piece to leave it out"
            )
        notes.append(f"Left out stray pieces, {1 - sizes.max() / sizes.sum():.1%} of the label.")
    outside = ndimage.label(piece != sizes.argmax())[0]
    return outside != outside[0, 0, 0]


def _without_twigs(lumen: np.ndarray, spacing: np.ndarray, scale: float, notes: list[str]) -> np.ndarray:
    """Trim the twigs. A narrowing is none, however tight, as long as a vessel goes on beyond it."""
    voxels, (cores, kept) = _voxels(lumen), np.zeros((2, *lumen.shape), dtype=bool)
    places, outside = voxels * spacing, _skin(~lumen, spacing)
    widest = outside.query(places[:: 1 + len(voxels) // SAMPLED])[0].max()
    # Distances run between voxels' centres, so they overstate a radius by up to half a voxel.
    thinnest = max(min(TWIG / scale, 0.1 * widest), spacing.min()) + spacing.max() / 2
    if widest < 1.5 * thinnest:
        raise InputError("the label is only a few voxels wide, too thin to mesh")
    inward = outside.query(places, distance_upper_bound=VESSEL * thinnest * 1.001)[0]
    cores[*voxels.T] = inward > thinnest
    core = ndimage.label(cores)[0][*voxels.T]
    vessels = np.unique(core[inward > min(VESSEL * thinnest, 0.9 * widest)])
    kept[*voxels.T] = within = np.isin(core, vessels)
    gaps = _skin(kept, spacing).query(places[~within], distance_upper_bound=1.001 * (thinnest + spacing.max()))[0]
    kept[*voxels[~within].T] = np.isfinite(gaps)
    if len(vessels) > 1:
        bodies, thin = ndimage.label(kept)[0], ndimage.label(lumen & ~kept)[0]
        touching = ndimage.binary_dilation(kept) & (thin > 0)
        contacts = np.unique([thin[touching], ndimage.maximum_filter(bodies, 3)[touching]], axis=1)[0]
        kept |= np.isin(thin, np.flatnonzero(np.bincount(contacts) > 1))
    piece = ndimage.label(kept)[0]
    kept = piece == np.bincount(piece[kept]).argmax()
    if (lost := lumen.sum() - kept.sum()) > 5e-5 * lumen.sum():
        notes.append(
            f"Trimmed twigs thinner than {2 * thinnest * scale:.2g} mm, {lost / lumen.sum():.2%} of the lumen."
        )
    return kept


def mask_surface(mask: np.ndarray, affine: np.ndarray, settings: Settings, notes: list[str]) -> Source:
    """The closed surface of some voxels, without its twigs. `affine` (4, 4) takes their indices to space."""
    affine = affine.copy()
    spans = [np.flatnonzero(mask.any(others)) for others in ((1, 2), (0, 2), (0, 1))]
    mask = np.pad(np.ascontiguousarray(mask[tuple(slice(span[0], span[-1] + 1) for span in spans)]), 3)
    affine[:3, 3] += affine[:3, :3] @ [span[0] - 3 for span in spans]
    spacing = np.linalg.norm(affine[:3, :3], axis=0)

    field, factors = _between_slices(mask, spacing)
    affine[:3, :3] /= factors
    lumen = _one_piece(field > 0, affine, settings, notes)
    lumen = _without_twigs(lumen, spacing / factors, settings.scale, notes)
    field = np.where(lumen == (field > 0), field, np.where(lumen, 0.4, -0.4))
    drawn = largest_piece(contour(field.astype(np.float32), affine))
    step = max(min(spacing.max(), 1.25 * np.median(spacing)), 0.3 * spacing.max())
    return Source(drawn.points, drawn.triangles, voxel=float(step))
