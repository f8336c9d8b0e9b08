"""The imaged state knows the materials, and every plausible shape gets an answer."""

import numpy as np
import pytest
import pyvista
from conftest import HGO
from shapes import lofted, open_tube, save, tetrahedral_tube

import nnmat
from nnmat.verification.cases import imaged
from nnmat.verification.cases.check import tissue
from nnmat.verification.references import closed_forms

SOFT, STIFF = (f"hgo:c10={c10}kPa,k1=0,k2=1,angle=0" for c10 in (100, 500))


def dented(depth):
    def radius(turn, z):
        return 11 + np.exp(-((z / 30) ** 2)) * 22 - depth * np.exp(-((z / 16) ** 2) - (turn / 0.7) ** 2)

    return lofted(radius)


def test_a_stiff_layer_and_a_wall_around_thrombus_have_their_true_stress():
    checks = [*imaged.two_layers(24), *imaged.around_thrombus(nnmat.load_material(HGO), 24)]
    assert [check.passed for check in checks] == [True] * 4


def test_each_law_gives_the_true_stress_of_a_known_aneurysm(material):
    checks = imaged.known_truth("", nnmat.aneurysm(around=20, along=28), [(1, material)])
    assert [check.passed for check in checks] == [True] * 2


def test_tetrahedra_carry_the_imaged_pressure_by_laplace(tmp_path):
    summary = nnmat.wall_stress(tetrahedral_tube(tmp_path / "t.msh", length=40), pressure=10.0, imaged_at=10.0).summary
    assert summary["median_stress_kPa"] == pytest.approx(10 * 12 / 2, rel=0.015)


def test_a_dent_is_named_marked_and_counted_both_ways(tmp_path):
    result = nnmat.wall_stress(nnmat.mesh(save(dented(17), tmp_path / "d.stl"), size="3mm"), samples=20)
    found = result.summary["outside_support"]
    (dent,) = (place for place in found["places"] if place["kind"] == "dent")
    assert found["held"] > 0.9 and dent["location_mm"] == pytest.approx([16, 0, 0], abs=4)
    assert found["stress_kPa_with"]["p99"] == result.summary["p99_stress_kPa"] > found["stress_kPa_without"]["p99"]
    assert "a dent at" in str(result) and "Something outside the model" in result.write(tmp_path).read_text()
    assert result.max_displacement_mm > 0.3
    marked = pyvista.read(tmp_path / "wall.vtu").cell_centers()
    near, far = (np.linalg.norm(marked.points - at, axis=1) < 6 for at in ((17, 0, 0), (-34, 0, 0)))
    assert marked["needs_support"][near].all() and not marked["needs_support"][far].any() and far.any()
    # The wall alone carries the pressure: across the plane y = 0, its force is the pressure on the lumen's section.
    band, z = abs(marked.points[:, 1]) < 3, np.linspace(-60, 60, 99)
    volumes = pyvista.read(tmp_path / "wall.vtu").compute_cell_sizes()["Volume"]
    section = np.trapezoid(22 + 44 * np.exp(-((z / 30) ** 2)) - 17 * np.exp(-((z / 16) ** 2)), z)
    assert result.solution.cauchy[band, 1, 1] @ volumes[band] / 6 == pytest.approx(16 * section, rel=0.1)


def test_a_plain_sac_needs_no_support(tmp_path):
    result = nnmat.wall_stress(save(dented(0), tmp_path / "d.stl"), size="3mm")
    assert result.summary["outside_support"] is None and result.summary["max_displacement_mm"] > 0.3


@pytest.mark.parametrize("depth", [0, 17])
def test_a_soft_matrix_with_abrupt_fibres_solves(depth, tmp_path):
    material = "hgo:c10=10kPa,k1=50kPa,k2=300,angle=38"
    result = nnmat.wall_stress(nnmat.mesh(save(dented(depth), tmp_path / "d.stl"), size="3mm"), material)
    # Between Laplace's stress in the necks and that in a cylinder as wide as the sac.
    assert 16 * 11 / 2 < result.summary["median_stress_kPa"] < 16 * 33 / 2


@pytest.mark.parametrize("share", [0.3, 0.5, 0.7])
def test_a_meshed_wall_gets_the_shares_of_its_layers(share):
    layers = [(share, SOFT), (1 - share, STIFF)]
    result = nnmat.wall_stress(
        nnmat.tube(along=4), layers, pressure=16.0, imaged_at=0, ends="sliding", bulk_modulus=5e6
    )
    exact = closed_forms.tube(12, [(2 * s, tissue(nnmat.load_material(m))) for s, m in layers], 16.0, 1.0)
    assert result.summary["max_displacement_mm"] == pytest.approx(exact.radius - 12, rel=0.01)


def test_cells_that_cannot_be_parted_into_layers_are_refused(tmp_path):
    with pytest.raises(nnmat.InputError, match="cannot be parted at 30%"):
        nnmat.wall_stress(tetrahedral_tube(tmp_path / "t.msh", length=20), [(0.3, SOFT), (0.7, STIFF)])


def test_shares_of_cells_and_of_materials_combine(tmp_path):
    path = save(open_tube(length=30), tmp_path / "t.stl")
    wall = nnmat.wall_stress(path, [(0.7, SOFT), (0.3, STIFF)], layers=[0.2, 0.8], size="4mm").wall
    assert np.unique(wall.depth.round(3)) == pytest.approx([0.1, 0.45, 0.85])


def test_equilibrium_that_could_not_be_checked_is_not_called_perfect(tmp_path):
    result = nnmat.wall_stress(nnmat.tube(around=8, along=1, length=10))
    assert result.summary["equilibrium_error"] is None and "not checked" in str(result)
    assert "not checked" in result.write(tmp_path).read_text()
