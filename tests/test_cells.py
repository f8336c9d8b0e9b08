"""Where the cells of a grown wall lie, and how they fit its folds."""

import numpy as np
import pytest
from shapes import lofted, open_tube, save

import nnmat
from nnmat.meshes import cells
from nnmat.meshes.surface.fillets import filleted
from nnmat.meshes.wall.untangling import untangled


@pytest.mark.parametrize("along", [41, 81])
def test_a_groove_is_rounded_as_far_as_a_ball_reaches_into_it(along):
    groove = lofted(lambda turn, z: 20 + np.minimum(np.abs(z), 8), 40, around=2 * along, along=along - 1)
    rounded = filleted(groove, np.full(len(groove.points), 4.0), [])
    assert np.hypot(*rounded.points[:, :2].T).min() - 20 == pytest.approx(4 * (np.sqrt(2) - 1), rel=0.15)
    assert rounded.volume > groove.volume
    far = np.abs(groove.points[:, 2]) > 17
    assert (rounded.points[far] == groove.points[far]).all()


def test_an_inverted_cell_is_mended_without_moving_the_lumen_or_thinning_the_wall():
    wall = nnmat.tube(radius=12, thickness=2, length=24, around=90, along=30, layers=1)
    count = len(wall.points) // 2
    normals, tangled = cells.unit(wall.points[:count] * (1, 1, 0)), wall.points.copy()
    tangled[count + count // 2, 2] += 1.5 * np.ptp(wall.points[:, 2]) / 30
    assert cells.quality(tangled, wall.cells).min() < 0
    nodes, stuck = untangled(tangled, wall.lumen, normals)
    assert not len(stuck) and cells.quality(nodes, wall.cells).min() >= 0.1
    assert cells.length(nodes - tangled)[:count].max() < 0.05 and (nodes != tangled).any(1).sum() < 40
    assert np.vecdot(nodes[count:] - nodes[:count], normals) == pytest.approx(2, abs=0.1)


def test_large_flat_cells_keep_the_width_of_a_tube(tmp_path):
    wall = nnmat.mesh(save(open_tube(12), tmp_path / "tube.stl"), size=4)
    polygon = 24 * np.sqrt(72 / (2 * np.pi) * np.sin(2 * np.pi / 72))
    inscribed = 24 * 4**2 / (12 * 12**2)  # what chords of that size lose
    assert np.median(wall.centreline.diameter) == pytest.approx(polygon, abs=inscribed * 2 / 3)


def test_cells_are_small_in_an_aneurysm_and_larger_away_from_it(tmp_path):
    vessel = lofted(lambda turn, z: 13 + 11 * np.exp(-((z / 18) ** 2)), 360, along=200)
    wall = nnmat.mesh(save(vessel, tmp_path / "long.stl"))
    away, sizes = np.abs(cells.centres(wall.points, wall.lumen)[:, 2]), np.sqrt(wall.areas)
    assert np.median(sizes[away < 30]) == pytest.approx(2, rel=0.1) and np.median(sizes[away > 80]) > 2.6
