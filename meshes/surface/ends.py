"""Opening a lumen's closed ends. Only the very tip of an end goes, and a tip that is in doubt stays."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nnmat.errors import InputError, place
from nnmat.meshes.cells import length, unit
from nnmat.meshes.surface.remesh import cut
from nnmat.meshes.surface.repair import largest_piece
from nnmat.meshes.surface.skeleton import skeleton
from nnmat.meshes.surface.tips import LONG_TUBE, STUB, Tip, examined, extremities
from nnmat.meshes.surface.triangles import Surface

# Blood that enters must leave: with less than this share of the widest end's area in the others, one is missing.
OUTFLOW = 0.25
FACING = 0.15  # the cosine to the axis above which the wall still belongs to the tip, not to the tube behind it
COMPACT = 1.8  # radii from the tip's ball, within which all that is cut off must lie; an oblique corner needs 1.7
# A flattened lumen's section is up to so many times as wide as high. The ball in its corner is under this share of
# the mean radius.
FLATTEST, NARROW = 4.0, 0.8
SWOLLEN = 1.3  # times the widest end's radius, above which a closed tip is a sac
SQUARE = 0.9  # the cosine to the axis above which a flat face counts as square to it
POINTED_AT = 1.5  # local radii, within which a user's point means an end or a tip


@dataclass(frozen=True)
class EndChoices:
    """Points (n, 3) in mm near the tips that the user names as ends, and near those that are none."""

    ends: np.ndarray
    not_ends: np.ndarray

    def rejects(self, centre: np.ndarray, radius: float) -> bool:
        """Whether the user has said that the tip or cap about this centre is no end."""
        return bool((length(self.not_ends - centre) < POINTED_AT * radius).any())


class _Plane(NamedTuple):
    """A plane across a tip, by its outward normal and its height, and the ball that what it cuts off must lie in."""

    normal: np.ndarray
    height: float
    centre: np.ndarray
    reach: float


def _planes(surface: Surface, tip: Tip, rounding: float, widest: float) -> Iterator[_Plane]:
    """The planes that might part a tip from its vessel, the best first. `widest` is the radius of its widest end."""
    if tip.radius > SWOLLEN * widest and not (tip.face or tip.run >= LONG_TUBE):
        # The vessel stops in a sac, which loses no more than an opening as wide as that end.
        normal = unit(surface.points[tip.vertex] - tip.centre)
        yield _Plane(
            normal, surface.points[tip.vertex] @ normal - widest**2 / (2 * tip.radius), tip.centre, 3 * tip.radius
        )
        return

    def behind(normal: np.ndarray, top: float, deepest: float, centre: np.ndarray, radius: float) -> list[_Plane]:
        heights = surface.points @ normal
        cap = surface.around(tip.vertex, (heights > top - deepest) & (surface.normals @ normal > FACING))
        depth = min(top - heights[cap].min(initial=top - 0.3 * deepest) + 0.05 * radius, deepest)
        reach = max(COMPACT * radius, 1.2 * float(length(surface.points[tip.vertex] - centre)))
        # A branch right beside the tip would be cut with it, so the plane then moves outward.
        return [_Plane(normal, top - share * depth, centre, reach) for share in (1.0, 0.7, 0.45, 0.25)]

    point, face = surface.points[tip.vertex], tip.face
    across = behind(tip.axis, point @ tip.axis, (point - tip.centre) @ tip.axis, tip.centre, tip.radius)
    flat = behind(face.normal, face.height, rounding, face.centre, face.radius) if face else []
    oblique = face and tip.run >= 1 and face.normal @ tip.axis < SQUARE
    yield from across[:1] + flat + across[1:] if oblique else flat + across
    if tip.run >= LONG_TUBE:  # a ragged or flared end
        yield _Plane(tip.axis, tip.centre @ tip.axis - tip.radius / 2, tip.centre, 1.5 * COMPACT * tip.radius)
        if tip.radius < NARROW * surface.radius:
            reach = min(2 * FLATTEST * tip.radius, FLATTEST * surface.radius)
            yield _Plane(tip.course, tip.centre @ tip.course - tip.radius, tip.centre, reach)


def _level(surface: Surface, tip: Tip, rounding: float, widest: float = np.inf) -> np.ndarray | None:
    """A function that is negative on the tip alone, up to a plane across the vessel. None if no plane parts it."""
    for normal, height, centre, reach in _planes(surface, tip, rounding, widest):
        level = height - surface.points @ normal
        part = surface.around(tip.vertex, level < 0)
        if part.any() and not part[surface.border].any() and length(surface.points[part] - centre).max() < reach:
            return np.where(part, level, np.abs(level))
    return None


def _lacks_an_end(radii: list[float]) -> bool:
    areas = np.sort(np.square(radii))
    return len(areas) < 2 or areas[:-1].sum() < OUTFLOW * areas[-1]


def _nearest_vertex(surface: Surface, point: np.ndarray, option: str) -> int:
    vertex = int(length(surface.points - point).argmin())
    if length(surface.points[vertex] - point) > 2 * surface.radius:
        raise InputError(f"{option} {place(point)} is far from the vessel; give it in mm, in the file's axes")
    return vertex


def with_open_ends(
    surface: Surface, rounding: float, choices: EndChoices, notes: list[str], *, came_open: bool
) -> Surface:
    """Cut the closed ends off an evenly meshed surface, whose edges are rounded over `rounding`.

    Flat cuts and long tubes are ends, and so are short branches unless the file `came_open`. A doubtful tip is an
    end only where the vessel would otherwise lack an outlet.
    """
    rings = surface.rings
    for point in choices.not_ends:
        _nearest_vertex(surface, point, "--not-end")
    wanted = [p for p in choices.ends if not any(length(p - centre) < POINTED_AT * r for centre, _, r in rings)]
    vertices, named = extremities(surface), [_nearest_vertex(surface, point, "--end") for point in wanted]
    for i, vertex in enumerate(named):  # a point near a tip means that tip
        gaps = length(surface.points[vertices] - surface.points[vertex])
        named[i] = vertices[gaps.argmin()] if gaps.min(initial=np.inf) < surface.calibre[vertex] else vertex
    goals = np.vstack([surface.points[vertices], *(centre for centre, _, _ in rings)])
    bones = skeleton(surface)
    tips = [examined(surface, bones, vertex, goals, rounding) for vertex in dict.fromkeys([*named, *vertices])]

    def rank(tip: Tip) -> tuple[bool, ...]:
        return tip.vertex in named, tip.is_end, tip.is_stub and not came_open, tip.face is not None

    radii, level, kept = [radius for *_, radius in rings], np.full(len(surface.points), np.inf), []
    for tip in sorted(tips, key=lambda tip: (rank(tip), tip.run), reverse=True):
        radius = tip.face.radius if tip.face else tip.radius
        if level[tip.vertex] < 0 or choices.rejects(surface.points[tip.vertex], radius):
            continue
        widest = max(radii, default=np.inf)
        outlet = tip.could_be_end and (tip.face or radius < SWOLLEN * widest) and _lacks_an_end(radii)
        needed = not came_open and (outlet or (len(radii) == 1 and not tip.lateral))
        if not (any(rank(tip)[:3]) or needed):
            doubtful = tip.opens and tip.run >= (STUB if tip.aside else STUB / 2)
            if doubtful and _level(surface, tip, rounding) is not None:
                kept.append(tip)
        elif (own := _level(surface, tip, rounding, np.inf if tip.is_stub else widest)) is not None and not (
            (own < 0) & (level < 0)
        ).any():
            level = np.where((own < 0) | ((level >= 0) & (own < level)), own, level)
            # A flattened end is far wider than its ball.
            section = np.sqrt(length(surface.vertex_areas * (own < 0) @ surface.normals) / np.pi)
            radii.append(section if section > 2 * radius else radius)
        elif tip.vertex in named:
            raise InputError(f"no plane cuts a tip off at --end {place(surface.points[tip.vertex])}; use --box there")
        elif own is None and tip.is_end and tip.face:
            kept.append(tip)
    if len(radii) < 2:
        raise InputError("no two ends of a tube were found, so it is not a vessel; if it is, name its ends with --end")
    if len(radii) > len(rings):
        divided, keep = cut(surface, level)
        notes.append(f"Cut off {len(radii) - len(rings)} closed end(s).")
    if doubts := [place(surface.points[tip.vertex].round() + 0) for tip in kept if level[tip.vertex] > tip.radius]:
        notes.append(f"Kept the tip(s) at {', '.join(doubts[:5])} mm closed; if one is an end, name it with --end.")
    return largest_piece(divided.only(keep)) if len(radii) > len(rings) else surface
