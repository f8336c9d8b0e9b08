"""Seeded damage to a surface, of the kinds that segmentation and CAD tools leave. None of it changes the vessel."""

from collections.abc import Callable
from pathlib import Path

import meshio
import numpy as np

from nnmat.meshes import cells
from nnmat.meshes.surface.triangles import Surface

type Damage = Callable[[np.ndarray, np.random.Generator], np.ndarray]
"""From the corners of triangles (n, 3, 3) in mm to others."""


def _near(corners: np.ndarray, random: np.random.Generator, radius: float, places: int = 3) -> np.ndarray:
    centres = corners.mean(1)
    return cells.length(centres[:, None] - random.choice(centres, places)).min(1) < radius


def _normals(corners: np.ndarray) -> np.ndarray:
    return cells.unit(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))


def flipped(corners: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Patches that face inward."""
    return np.where(_near(corners, random, 12)[:, None, None], corners[:, ::-1], corners)


def doubled(corners: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Patches that stand twice, facing either way."""
    return np.vstack([corners, corners[_near(corners, random, 8)], corners[_near(corners, random, 8), ::-1]])


def t_junctions(corners: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Triangles that are halved without their neighbours."""
    chosen = random.random(len(corners)) < 0.01
    a, b, c = corners[chosen].swapaxes(0, 1)
    return np.vstack([corners[~chosen], np.stack([a, (a + b) / 2, c], 1), np.stack([(a + b) / 2, b, c], 1)])


def slits(corners: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Patches that have shrunk away from the rest, by up to 0.3 mm."""
    corners = corners.copy()
    for _ in range(3):
        own = _near(corners, random, 8, 1)
        corners[own] += random.uniform(0.005, 0.04) * (corners[own].mean((0, 1)) - corners[own])
    return corners


def soup(corners: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """No two corners coincide."""
    return corners + random.normal(0, 0.01, corners.shape)


def crossings(corners: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Patches that lie over the wall once more, and weave through it."""
    patch = corners[_near(corners, random, 10)]
    return np.vstack([corners, patch + 0.1 * np.sin(np.roll(patch, 1, axis=-1))])


def leftovers(corners: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Shreds of surface inside the lumen."""
    own = _near(corners, random, 3, 2)
    outward = np.sign(np.vdot(corners[:, 0] - corners.mean((0, 1)), np.cross(*np.diff(corners, axis=1).swapaxes(0, 1))))
    return np.vstack([corners, corners[own] - 2 * outward * _normals(corners[own])[:, None]])


def touching(corners: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A small body that meets the wall in one corner."""
    points = corners.reshape(-1, 3)
    direction = cells.unit(random.normal(size=3))
    tip = points[(points @ direction).argmax()]
    body = np.vstack([tip, tip + 4 * direction + np.cross(direction, random.normal(size=(3, 3)))])
    return np.vstack([corners, body[[[0, 1, 2], [0, 2, 3], [0, 3, 1], [1, 3, 2]]]])


KINDS: list[Damage] = [flipped, doubled, t_junctions, slits, soup, crossings, leftovers, touching]


def save_damaged(surface: Surface, kinds: list[Damage], seed: int, path: Path) -> Path:
    """Write an STL."""
    corners, random = surface.points[surface.triangles], np.random.default_rng(seed)
    for kind in kinds:
        corners = kind(corners, random)
    triangles = np.arange(3 * len(corners)).reshape(-1, 3)
    meshio.write(path, meshio.Mesh(corners.reshape(-1, 3), [("triangle", triangles)]), binary=True)
    return path
